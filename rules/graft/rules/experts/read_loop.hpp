#pragma once
// The loop spelling: one expert after another adds its term to a sum. It runs on the tokens that NonZero finds for it,
// or on all of them.

#include <graft/rules/experts/read_dense.hpp>

namespace graft::rules::detail::experts {

struct ExpertResult
    : Repeat<Either<ReshapeStep, FloatCastStep>, Maybe<Op<"Add", Inner, Const<>>, Linear<Any, Const<>>>, 0, 3> {};

struct Term : Maybe<Op<"Expand", Inner, Any>, Maybe<FloatCastStep, Var<"term", Op<"Mul", ExpertResult, Any>>>> {};

struct Column : Repeat<Op<"@view|Gather|Slice", Inner, Rest<>, Ignore<>>, SparseWeights, 1, 4> {};

struct ScatteredTerm
    : Op<"ScatterElements", Var<"zeros">, Var<"targets">, Term, Attr<"axis", 0>, Ignore<"reduction">, As<"spread">> {};
struct DenseTerm : Var<"term", Op<"Mul", ExpertResult, Column>> {};

/// One turn of the loop. index_add has a spelling for each opset.
struct Turn : Either<Op<"Add", Var<"sum">, ScatteredTerm>,
                     Op<"ScatterElements", Var<"sum">, Var<"targets">, Term, Attr<"axis", 0>, Attr<"reduction", "add">>,
                     Op<"ScatterND", Var<"sum">, Var<"targets">, Term, Attr<"reduction", "add">>,
                     Op<"Add", Var<"sum">, DenseTerm>> {};

/// What one turn is routed by.
struct Dispatch {
  int64_t expert = -1;
  int64_t experts = 0;
  Value x = nullptr;
  /// With NonZero, the choices and their weights. Otherwise `weights` are sparse ones.
  Value chosen = nullptr;
  Value weights = nullptr;
};

/// Finds the expert whose choices `mask` marks. It has tokens on the axis `token_axis`, and choices on the other.
inline void read_mask(Value mask, size_t token_axis, Dispatch& dispatch) {
  struct Hot : Op<"OneHot", Var<"chosen">, Scalar<>, Const<"marks">, Attr<"axis", -1>> {};
  struct Same : Op<"Equal", Var<"chosen">, Var<"expert", Scalar<>>> {};
  const Dim choices = mask->shape()[1 - token_axis];
  if (match<Op<"Cast", Any, Attr<"to", 9>>>(mask)) mask = mask->producer()->input(0);
  dispatch.chosen = in_all_cases([&](Elements& elements) -> Value {
    const Shape index = elements.index_within(mask->shape());
    const Dim choice = index[token_axis] * choices + index[1 - token_axis];
    const auto found =
        trace(elements, {mask, index}, [](const Place& at) { return match<Either<Hot, Same>>(at.value).has_value(); });
    if (!found) return nullptr;
    if (const auto same = match<Same>(found->value)) {
      dispatch.expert = static_cast<int64_t>(std::clamp(same->scalar<"expert">(), -1.0, 1e9));
      return elements.proves_equal(found->offset(), choice) ? without_reshapes(same->value<"chosen">()) : nullptr;
    }
    const auto hot = match<Hot>(found->value);
    dispatch.expert = found->index.back().constant().value_or(-1);
    dispatch.experts = found->value->dim(-1).constant().value_or(-1);
    const bool fits = hot && hot->tensor<"marks">().values<double>() == List{0.0, 1.0} &&
                      elements.proves_equal(row_of(*found), choice);
    return fits ? without_reshapes(hot->value<"chosen">()) : nullptr;
  });
}

/// `targets` are the rows of the sum that the rows of the term go to.
inline Dispatch dispatch_by_non_zero(Value targets, const Weighted& term, const Network& network, Builder& b) {
  Node blamed = targets->producer();
  size_t token_axis = 0;
  Value places = targets->rank() != 2 ? nullptr : in_all_cases([&](Elements& elements) -> Value {
    const Shape index = elements.index_within(targets->shape());
    const auto found =
        trace(elements, {targets, index}, [](const Place& at) { return is_made_by(at.value, "NonZero"); });
    if (!found || !found->index[0].is_constant() || !elements.proves_equal(found->index[1], index[0])) return nullptr;
    token_axis = found->index[0] == 0 ? 0 : 1;
    return found->value;
  });
  b.require(places && places->dim(0) == 2, blamed, "its rows are not provably the tokens that NonZero finds");
  Value mask = places->producer()->input(0);
  Dispatch dispatch;
  read_mask(mask, token_axis, dispatch);
  b.require(dispatch.chosen != nullptr, places->producer(), "it does not provably find the choices of one expert");

  const Dim tokens = mask->shape()[token_axis];
  const Dim choices = mask->shape()[1 - token_axis];
  // TorchScript's index_add broadcasts to the first row of the sum. Without tokens there is none, and nothing is found.
  b.require(
      targets->dim(0) == places->dim(1) || targets->dim(0) == b.simplest(broadcast(places->dim(1), smaller(1, tokens))),
      blamed, "it does not provably have one row for each token that NonZero finds");
  const auto source = [&](Value gathered, int64_t width, bool is_per_choice) -> Value {
    if (count_of(gathered) != places->dim(1) * width) return nullptr;
    Value rows = b.reshape(without_reshapes(gathered), {places->dim(1), width});
    return in_all_cases([&](Elements& elements) {
      const Shape index = elements.index_within(rows->shape());
      const Shape found = elements.index_within(mask->shape());
      elements.given = [=](const Place& at) -> std::optional<Element> {
        if (at.value != places || at.index[1] != index[0] || !at.index[0].is_constant()) return std::nullopt;
        return Element::of(found[at.index[0] == 0 ? 0 : 1]);
      };
      const Dim row = is_per_choice ? found[token_axis] * choices + found[1 - token_axis] : found[token_axis];
      return holder_of(elements, {rows, index}, row * width + index[1], tokens * (is_per_choice ? choices : 1) * width);
    });
  };
  dispatch.x = source(network.input, network.width(), false);
  b.require(dispatch.x != nullptr, network.input->producer(), "it does not provably take the rows of those tokens");
  dispatch.weights = source(term.factors, 1, true);
  b.require(dispatch.weights != nullptr, term.factors->producer(), "it does not provably take those tokens' weights");
  return dispatch;
}

inline Dispatch dispatch_to_all(const Weighted& term, const Network& network, const Builder& b) {
  Dispatch dispatch{.x = without_reshapes(network.input)};
  dispatch.weights = in_all_cases([&](Elements& elements) -> Value {
    const Place start{term.factors, elements.index_within(term.factors->shape())};
    const auto found = trace(elements, start, has_sparse_weights);
    if (!found || !elements.proves_equal(row_of(*found), start.offset())) return nullptr;
    dispatch.expert = found->index.back().constant().value_or(-1);
    dispatch.experts = found->value->dim(-1).constant().value_or(-1);
    return found->value;
  });
  b.require(dispatch.weights != nullptr, term.factors->producer(),
            "it is not provably one expert's weight for each token");
  return dispatch;
}

/// Collects the turns of one loop.
class Loop {
 public:
  Loop(Value last, Builder& b) : total_(last), builder_(&b) {
    Value sum = last;
    while (const auto turn = sum == last || sum->uses().size() == 1 ? match<Turn>(sum) : std::nullopt) {
      add(turn->captures());
      sum = turn->value<"sum">();
    }
    // The clean-up drops a sum with constant zeros.
    const auto first = match<Either<ScatteredTerm, DenseTerm>>(sum);
    if (first) add(first->captures());
    start = first || uniform_number(sum) == 0.0 ? nullptr : sum;
  }

  /// What the terms are added to; null for zeros.
  Value start = nullptr;

  Mixture mixture() {
    Builder& b = *builder_;
    std::sort(turns_.begin(), turns_.end(), [](const Entry& x, const Entry& y) { return x.by.expert < y.by.expert; });
    const Dispatch& first = turns_[0].by;
    Mixture all = turns_[0].network.mixture();
    for (int64_t expert = 0; const auto& [by, network, node] : turns_) {
      b.require(by.expert == expert && (by.experts == 0 || by.experts == std::ssize(turns_)), node,
                "the loop does not have one turn for each expert");
      b.require(by.x == first.x && by.chosen == first.chosen && by.weights == first.weights, node,
                "this expert is routed otherwise than the first");
      b.require(network.nodes.equals(turns_[0].network.nodes), node,
                "this expert has another activation than the first");
      if (expert++ == 0) continue;
      append(all.down, network.down.layers, node, b);
      for (size_t layer = 0; layer < all.inner.size(); ++layer) append(all.inner[layer], network.inner[layer], node, b);
    }
    b.require(count_of(total_) == count_of(first.x), "the sum does not provably have a row for each token");
    all.is_dispatched = first.chosen != nullptr;
    if (!all.is_dispatched) {
      route_sparse(all, first.x, first.weights, b);
      return all;
    }
    const Dim choices = divide(count_of(first.chosen), total_->dim(0));
    route(all, first.x, first.chosen, first.weights, choices.constant().value_or(0), b);
    require_selection(all, b);
    return all;
  }

 private:
  struct Entry {
    Dispatch by;
    Network network;
    Node node;
  };

  void add(const Captures& turn) {
    Builder& b = *builder_;
    Node node = turn.root()->producer();
    Value targets = turn.value("targets");
    const auto term = as_weighted(turn.value("term"));
    if (!term) b.refuse(turn.node("term"), "it does not scale each row by one weight");
    b.require(turn.root()->shape() == total_->shape(), node, "it broadcasts the sum");
    const Network network(
        without_casts(term->rows, total_->type()), [&](Value result) { return read_linear(result, b); }, b);
    b.require(term->rows->dim(-1) == network.width() && total_->dim(-1) == network.width(), node,
              "its rows are not an expert's results");
    if (!targets) {
      b.require(term->rows->shape() == total_->shape(), node, "it broadcasts an expert's results");
      return void(turns_.push_back({dispatch_to_all(*term, network, b), network, node}));
    }
    Node scatter = turn.node("spread") ? turn.node("spread") : node;
    b.require(scatter->output()->shape() == total_->shape() && total_->rank() == 2 && targets->rank() == 2 &&
                  targets->dim(1) == (node->is("ScatterND") ? 1 : network.width()) &&
                  (!turn.value("zeros") || uniform_number(turn.value("zeros")) == 0.0) &&
                  (scatter_assigns(scatter) || required_attribute(scatter, "reduction").as_string() == "add"),
              scatter, "it does not provably add whole rows to the sum");
    turns_.push_back({dispatch_by_non_zero(targets, *term, network, b), network, node});
  }

  Value total_;
  Builder* builder_;
  List<Entry> turns_;
};

}  // namespace graft::rules::detail::experts
