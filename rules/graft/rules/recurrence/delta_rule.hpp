#pragma once

#include <graft/analysis/copies.hpp>
#include <graft/rules/lower/choose.hpp>
#include <graft/rules/lower/linear_attention.hpp>

namespace graft::rules {

namespace detail::recurrence {

template <class Pattern>
struct Reshaped : Repeat<ReshapeStep, Pattern, 0, 2> {};

/// `vectorᵀ × State`
template <class State, Name vector>
struct Read
    : Either<Op<"ReduceSum", Op<"Mul", State, Shaped<Var<vector>, "_ _ K 1">>, Attr<"axes", -2>, Ignore<"keepdims">>,
             Op<"MatMul", Shaped<Var<vector>, "_ _ 1 K">, State>> {};

struct Decayed
    : Var<"decayed", Op<"Mul", Shaped<Var<"past">, "_ _ _ _">, Var<"decay", Reshaped<Op<"Exp", Var<"log">>>>>> {};
struct Surprise : Op<"Sub", Var<"value">, Var<"recalled", Reshaped<Var<"read", Read<Var<"decayed">, "probe">>>>> {};
struct Correction : Shaped<Var<"row", Reshaped<Var<"delta", Op<"Mul", Surprise, Var<"beta">>>>>, "_ N 1 V"> {};
struct Update : Either<Op<"Mul", Shaped<Var<"key">, "_ _ K 1">, Correction>,
                       Op<"MatMul", Shaped<Var<"key">, "_ _ K 1">, Correction>> {};
struct Step : Read<Shaped<Var<"state", Op<"Add", Decayed, Update>>, "B N K V">, "query"> {};

inline Shape batch_and_heads(Value value) { return sub_shape(value->shape(), 0, 2); }

/// `[batch, heads / repeats, size]`, if `x` repeats each head so; or null. A norm of each head moves before the repeat.
inline Value without_repeated_heads(Value x, int64_t repeats, Builder& b) {
  struct Norm
      : Repeat<
            ReshapeStep,
            Var<"norm", Op<"SimplifiedLayerNormalization|RMSNormalization", Var<"heads">, Const<>, Attr<"axis", -1>>>> {
  };
  const auto norm = match<Norm>(x);
  if (norm && norm->value<"heads">()->dim(-1) == x->dim(2) && norm->node<"norm">()->input(1)->rank() == 1) {
    Value fewer = without_repeated_heads(b.reshape(norm->value<"heads">(), x->shape()), repeats, b);
    return fewer ? b.copy(norm->node<"norm">(), 0, fewer) : nullptr;
  }
  const auto found = without_repeats(x, 1, repeats);
  if (!found) return nullptr;
  return b.expand(b.transpose(b.reshape(found->value, found->shape), found->permutation),
                  {x->dim(0), divide(x->dim(1), repeats), x->dim(2)});
}

inline DeltaStep read_step(const Match<Step>& m, Builder& b) {
  const Dim& batch = m.dim<"B">();
  const int64_t heads = m.dim<"N">().constant().value_or(0);
  // `operand` broadcasts in a node whose result has this rank.
  const auto per_head = [&](Value operand, size_t rank) {
    const Shape shape = padded_to(operand->shape(), rank);
    const Dim width = product(sub_shape(shape, 2));
    return b.expand(b.reshape(operand, {shape[0], shape[1], width}), {batch, heads, width});
  };
  Value delta = m.value<"delta">();
  Value recalled = m.value<"recalled">();
  const Shape lanes = sub_shape(delta->shape(), 2);
  const auto has_lanes = [&](Value x) { return sub_shape(padded_to(x->shape(), delta->rank()), 2) == lanes; };
  bool recalls_lanes = recalled->rank() == delta->rank() && lanes.contains(m.dim<"V">());  // the past may broadcast
  for (size_t axis = 0; recalls_lanes && axis < lanes.size(); ++axis)
    recalls_lanes = lanes[axis] != 1 || recalled->shape()[axis + 2] == 1;
  b.require(heads > 0 && m.dim<"K">().at_least(1) && m.dim<"V">().at_least(1), "its heads have no fixed size");
  b.require(recalls_lanes && batch_and_heads(recalled) == batch_and_heads(m.value<"read">()) &&
                batch_and_heads(delta) == batch_and_heads(m.value<"row">()) && has_lanes(m.value<"value">()) &&
                m.root()->dim(0) == batch && m.value<"decay">()->rank() <= 4,
            delta->producer(), "it does not keep each head's values apart");
  b.require(without_reshapes(m.value<"probe">()) == without_reshapes(m.value<"key">()) &&
                batch_and_heads(m.value<"probe">()) == batch_and_heads(m.value<"key">()),
            m.node<"read">(), "it reads the state with another key than it writes");

  DeltaStep step{.value = per_head(m.value<"value">(), delta->rank()),
                 .log_decay = per_head(b.reshape(m.value<"log">(), m.value<"decay">()->shape()), 4),
                 .beta = per_head(m.value<"beta">(), delta->rank()),
                 .past = b.expand(m.value<"past">(), m.value<"state">()->shape())};
  b.require(step.beta->dim(2) == 1 && padded_to(m.value<"decay">()->shape(), 4)[3] == 1,
            "its beta or its decay differs among the values of a head");
  Value query = m.value<"query">();
  if (const auto scaled = match<Repeat<Either<ReshapeStep, ScaleStep<"scale">>, Var<"unscaled">>>(query)) {
    step.scale = scaled->factor<"scale">();
    query = b.reshape(scaled->value<"unscaled">(), query->shape());
  }
  step.query = per_head(query, 4);
  step.key = per_head(m.value<"key">(), 4);
  constexpr int64_t most_repeats = 64;
  for (int64_t repeats = std::min(heads, most_repeats); repeats > 1 && step.key->dim(1) == heads; --repeats) {
    Value fewer_keys = heads % repeats == 0 ? without_repeated_heads(step.key, repeats, b) : nullptr;
    Value fewer_queries = fewer_keys ? without_repeated_heads(step.query, repeats, b) : nullptr;
    if (fewer_queries) std::tie(step.query, step.key) = std::tuple(fewer_queries, fewer_keys);
  }
  return step;
}

}  // namespace detail::recurrence

///   past ── decay ─┬─ recall ── correct ── Add ─┬─ read   =>   past, Q, K, V ── LinearAttention ─┬─
///                  └───────────────────────┘    └─ state                                         └─ state
struct DeltaRule : Rule<"delta-rule", detail::recurrence::Step> {
  static constexpr std::string_view summary = "Fuses one token of the gated delta rule into LinearAttention";
  static constexpr Stage stage = Stage::Fuse;
  static constexpr std::string_view description = DeltaStep::name;
  static constexpr std::string_view needs = "LinearAttention";

  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    using namespace detail::recurrence;
    const auto lowering = choose_lowering<DeltaStep>(
        b.target(), {{"LinearAttention", {"com.microsoft::LinearAttention", as_linear_attention}}});
    DeltaStep step = read_step(Match<Step>(m.captures()), b);
    b.require(b.can_replace(m.value<"state">(), {step.query}), "the query depends on the new state");
    Value output = lowering.write(step, b);
    b.replace(m.value<"state">(), step.state);
    return b.reshape(output, m.root()->shape());
  }
};

}  // namespace graft::rules
