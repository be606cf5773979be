#pragma once

#include <graft/rules/experts/read_gathered.hpp>
#include <graft/rules/experts/read_grouped.hpp>
#include <graft/rules/experts/read_loop.hpp>

namespace graft::rules {

namespace detail::experts {

// The pattern reaches back to the experts' last layer. The readers prove the rest.

template <class Pattern>
struct Moved : Repeat<Either<ReshapeStep, FloatCastStep>, Pattern, 0, 4> {};

template <class Pattern>
struct MaybeWeighted : Moved<Maybe<Op<"Mul", Moved<Inner>, Any>, Pattern>> {};

struct Stack : Shaped<Const<>, "_ _ _"> {};
struct Copies : Maybe<Op<"Transpose", Inner, Ignore<>>, Op<"Gather|GatherND", Stack, Any, Ignore<>>> {};

struct DenseResults : Maybe<Op<"Add", Inner, Const<>>, Var<"dense", Op<"MatMul", Any, Stack>>> {};
struct GatheredResults
    : Maybe<Op<"Add", Moved<Inner>, Any>, Either<Op<"MatMul", Copies, Any>, Op<"MatMul", Any, Copies>>> {};
struct SortedResults
    : MaybeWeighted<Maybe<Op<"Add", Inner, Any>, Var<"groups", Op<"Concat", ExpertResult, Rest<>, Ignore<>>>>> {};
struct GroupedResults
    : Either<Op<"ScatterND", Any, Any, SortedResults, Ignore<>>, Op<"Gather|GatherND", SortedResults, Any, Ignore<>>> {
};

struct Summed : Op<"ReduceSum", Var<"terms", MaybeWeighted<Either<DenseResults, GatheredResults, GroupedResults>>>,
                   Rest<>, Ignore<"keepdims noop_with_empty_axes">> {};

inline Mixture read_summed(const Captures& found, Builder& b) {
  Value terms = found.value("terms");
  const Ints axes = ints_attribute(found.root()->producer(), "axes", {});
  if (axes.size() != 1 || terms->rank() < 2) Builder::decline();
  const size_t axis = normal_axis(axes[0], terms->rank());
  if (found.value("dense")) {
    if (axis != 0) Builder::decline();
    return read_dense(terms, b);
  }
  const int64_t choices = terms->shape()[axis].constant().value_or(0);
  Value source = without_casts(terms, terms->type());
  const auto weighted = found.value("groups") ? as_weighted_unsorted(source) : as_weighted(source);
  const auto unsorted = match<Unsorted>(weighted ? without_casts(weighted->rows, terms->type()) : source);
  if (choices == 0 || (!unsorted && (!weighted || found.value("groups")))) Builder::decline();
  Mixture mixture = unsorted ? read_grouped(*unsorted, weighted ? weighted->factors : nullptr, choices, b)
                             : read_gathered(*weighted, choices, b);
  const int64_t width = mixture.down.outputs();
  b.require(product(sub_shape(terms->shape(), axis + 1)) == width && (!weighted || weighted->rows->dim(-1) == width),
            "the sum is not over each token's experts");
  return mixture;
}

inline bool is_continued(Value sum) {
  return sum->uses().size() == 1 && [&] {
    const auto turn = match<Turn>(sum->uses()[0].node->output());
    return turn && turn->value<"sum">() == sum;
  }();
}

}  // namespace detail::experts

/// A mixture of experts, in any of its spellings: a loop over the experts, dense, with gathered weights, or grouped.
struct ExpertsPattern : Either<detail::experts::Summed, detail::experts::Turn> {};

/// Proves that the match is a mixture of experts, and returns its replacement. `write` emits the mixture itself.
inline Value replace_experts(const Match<ExpertsPattern>& m, const std::function<Value(Mixture&, Builder&)>& write,
                             Builder& b) {
  using namespace detail::experts;
  Value root = m.root();
  const auto written = [&](Mixture mixture) {
    return b.reshape(b.cast(write(mixture, b), root->type()), root->shape());
  };
  if (m.maybe<"terms">()) return written(read_summed(m.captures(), b));
  if (is_continued(root)) Builder::decline();  // the last turn speaks for the loop
  Loop loop(root, b);
  Value sum = written(loop.mixture());
  return loop.start ? b.op("Add", {loop.start, sum}) : sum;
}

}  // namespace graft::rules
