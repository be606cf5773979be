#pragma once
// What can be proven about a router's choices and weights. Its nodes stay as they are.

#include <graft/rules/experts/mixture.hpp>
#include <graft/rules/experts/tracing.hpp>

namespace graft::rules::detail::experts {

template <Name name>
struct Best : Op<"ArgMax", Var<name>, Attr<"axis", -1>, Attr<"keepdims", 1>> {};

/// Whether `parts` are each the best of the scores that the earlier ones leave, as in Phi-3.5's sparse mixer.
inline bool picks_in_turn(const Values& parts, int64_t experts) {
  Value scores = nullptr;
  for (size_t turn = 0; turn < parts.size(); ++turn) {
    const auto best = match<Best<"scores">>(parts[turn]);
    if (!best || best->value<"scores">()->dim(-1) != experts) return false;
    Value earlier = std::exchange(scores, best->value<"scores">());
    const auto struck =
        match<Op<"ScatterElements", Var<"scores">, Var<"taken">, Var<"fill">, Attr<"axis", -1>>>(scores);
    if (earlier && (!struck || struck->value<"scores">() != earlier || struck->value<"taken">() != parts[turn - 1] ||
                    uniform_number(struck->value<"fill">()) != -HUGE_VAL || !scatter_assigns(scores->producer())))
      return false;
  }
  return std::ssize(parts) <= experts;
}

/// Whether each run of `choices` entries has distinct indices from 0 to `experts`.
inline bool is_selection(Value chosen, int64_t choices, int64_t experts) {
  struct Widened : Repeat<Either<ReshapeStep, Op<"Cast", Inner, Attr<"to", 7>>>, Var<"source">> {};
  const auto widened = match<Widened>(chosen);
  if (!widened) return false;
  Value source = widened->value<"source">();
  Node node = source->producer();
  if (match<Op<"ArgMax", Any, Attr<"axis", -1>>>(source)) return choices == 1 && node->input(0)->dim(-1) == experts;
  if (source->rank() == 0 || source->dim(-1) != choices) return false;
  if (match<Op<"TopK", Any, Rest<>, Attr<"axis", -1>, Output<1>>>(source)) return node->input(0)->dim(-1) == experts;
  return match<Op<"Concat", Rest<>, Attr<"axis", -1>>>(source) && picks_in_turn(node->inputs(), experts);
}

/// Sets the routing from values that have `tokens · choices` elements, in any shape.
inline void route(Mixture& mixture, Value x, Value chosen, Value weights, int64_t choices, Builder& b) {
  const int64_t width = mixture.down.outputs();
  const Dim tokens = divide(count_of(x), width);
  b.require(choices > 0 && count_of(chosen) == tokens * choices && count_of(weights) == tokens * choices,
            "the router does not provably give each token the same number of experts and weights");
  mixture.x = b.reshape(without_reshapes(x), {tokens, width});
  mixture.chosen = b.cast(b.reshape(without_reshapes(chosen), {tokens, choices}), ElementType::Int64);
  mixture.weights = b.reshape(without_reshapes(weights), {tokens, choices});
  mixture.may_repeat = !is_selection(chosen, choices, mixture.experts());
}

/// For a spelling that means something else for a repeated or negative index.
inline void require_selection(const Mixture& mixture, const Builder& b) {
  b.require(!mixture.may_repeat, without_reshapes(mixture.chosen)->producer(),
            "it does not provably choose distinct experts among {}", mixture.experts());
}

/// Whether no element is below 0. NaN counts as such.
inline bool is_non_negative(Value value, int reach = 12) {
  if (const Tensor* tensor = value->constant()) {
    const List<double> numbers = tensor->is_readable() ? tensor->values<double>() : List<double>{-1};
    return std::none_of(numbers.begin(), numbers.end(), [](double number) { return number < 0; });
  }
  if (match<Op<"Softmax|Sigmoid|Exp|Softplus|Relu|Abs|Sqrt", Any>>(value)) return true;
  const auto holds = [&](Value input) { return input && is_float(input->type()) && is_non_negative(input, reach - 1); };
  if (reach == 0) return false;
  if (match<Op<"Add|Mul|Div|Concat|Min|Max", Rest<>>>(value))
    return std::all_of(value->producer()->inputs().begin(), value->producer()->inputs().end(), holds);
  struct Keeps : Op<"@view|Cast|TopK|Gather|GatherElements|GatherND|Slice|ReduceSum|ReduceMax|Clip", Any, Rest<>> {};
  if (!match<Keeps>(value)) return false;
  Node node = value->producer();
  return holds(node->input(0)) && (!node->is("Clip") || (node->inputs().size() == 2 && holds(node->input(1))));
}

/// A router that takes the Softmax of its logits and keeps the best.
struct SoftmaxRouter {
  /// `[tokens, experts]`
  Value logits;
  /// Whether the weights that it keeps sum to 1.
  bool normalizes;
};

inline std::optional<SoftmaxRouter> as_softmax_router(const Mixture& mixture, Builder& b) {
  using Soft = Op<"Softmax", Var<"logits">, Attr<"axis", -1>>;
  using Top = Op<"TopK", Var<"scores">, Rest<>, Attr<"axis", -1>, Attr<"largest", 1>>;
  using Total = Op<"ReduceSum", Var<"best">, Attr<"axes", -1>, Attr<"keepdims", 1>>;
  struct Weights : Either<Op<"Div", Var<"best", Top>, Total>, Op<"Softmax", Var<"best", Top>, Attr<"axis", -1>>,
                          Var<"best", Top>> {};
  const ElementType type = mixture.x->type();
  const auto found = match<Weights>(without_casts(mixture.weights, type));
  if (!found || mixture.may_repeat || without_reshapes(mixture.chosen) != found->node<"best">()->output(1))
    return std::nullopt;
  Value logits = found->value<"scores">();
  if (!is_made_by(found->root(), "Softmax")) {
    // Rounding the probabilities to 16 bits makes ties that the logits do not have.
    if (!match<Soft>(logits) || !can_represent(logits->type(), ElementType::Float32)) return std::nullopt;
    logits = logits->producer()->input(0);
  }
  if (is_made_by(logits, "Cast") && is_upcast(logits)) logits = logits->producer()->input(0);
  if (logits->type() != type) return std::nullopt;
  return SoftmaxRouter{b.reshape(logits, {mixture.x->dim(0), mixture.experts()}),
                       found->root() != found->value<"best">()};
}

}  // namespace graft::rules::detail::experts
