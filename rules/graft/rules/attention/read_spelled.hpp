#pragma once
// Attention that is spelled out in MatMul and Softmax.

#include <graft/rules/attention/logits.hpp>

namespace graft::rules::detail::attention {

/// A plain matrix is a layer's weight: Linear, Softmax, Linear is not attention. An unknown rank is left to the rule.
inline bool is_batched(Value value) { return !value->has_shape() || value->rank() >= 3; }

struct Matrices : Where<Any, is_batched, "a batch of matrices, of rank 3 or more"> {};

struct Scores : Op<"MatMul", Var<"q", Matrices>, Var<"k", Matrices>> {};

/// Subtracting the row maximum does not change Softmax.
struct MinusMaximum
    : Op<"Sub", Var<"unshifted", Inner>, Op<"ReduceMax", Var<"unshifted">, Attr<"axes", -1>, Attr<"keepdims", 1>>> {};

struct LogitStep
    : Either<FloatCastStep, ReshapeStep, Op<"Tanh", Inner>, Op<"Mul", Inner, Any>, Op<"Div", Inner, Any>,
             Op<"Add", Inner, Any>, Op<"Sub", Inner, Any>, Op<"Where", Any, Inner, Any>, Op<"Where", Any, Any, Inner>> {
};

struct Softmax
    : Op<"Softmax", Maybe<Each<"chain", MinusMaximum>, Repeat<Each<"chain", LogitStep>, Each<"chain", Scores>, 0, 16>>,
         Because<Attr<"axis", -1>, "over the queries, or any axis but the keys, it is not attention">> {};

struct NanGuard : Op<"Where", Op<"IsNaN", Var<"unguarded">>, Scalar<0>, Var<"unguarded", Inner>> {};

struct Probabilities : Repeat<Each<"chain", Either<FloatCastStep, ReshapeStep, NanGuard>>, Each<"chain", Softmax>> {};

struct V : Var<"v", Matrices> {};

inline bool swaps_last_axes(Value result) {
  return result->rank() >= 2 && permutation_of(result->producer()) == last_axes_swapped(result->rank());
}

/// With channels first, as in the original Stable Diffusion VAE, the second MatMul is written transposed.
struct Flipped : Where<Op<"Transpose", Probabilities>, swaps_last_axes, "the last two axes swapped"> {};
struct Spelled : Either<Op<"MatMul", Probabilities, V>, Op<"MatMul", V, Var<"flipped", Flipped>>> {};

inline Sdpa read_spelled(const Match<Spelled>& m, Builder& b) {
  using ScaleOrView = Either<ScaleStep<"scale">, Rearrangement>;
  const Values chain = m.values<"chain">();
  const Logits logits(chain, m.root(), b);
  const Operand q = bare<ScaleOrView>(m.value<"q">(), b);
  const Operand k = bare<ScaleOrView>(m.value<"k">(), b);
  const Operand v = bare<Rearrangement>(m.value<"v">(), b);
  Value flipped = m.maybe<"flipped">();
  if (flipped) b.require_unshared(flipped, "the probabilities");

  Sdpa a;
  const Shape leading = leading_axes(m.root());
  a.heads = count_heads(leading, {q.value, v.value});
  a.batch = divide(product(leading), a.heads);
  a.queries = m.root()->dim(flipped ? -1 : -2);
  a.query = per_head(q.value, logits.leading, a, b);
  a.key = b.transpose(per_head(k.value, logits.leading, a, b), last_axes_swapped(4));
  a.value = per_head(v.value, leading, a, b);
  if (flipped) a.value = b.transpose(a.value, last_axes_swapped(4));
  require_same_split(a, b);
  a.scale = q.scale * k.scale * logits.scale;
  a.scaled_by = logits.negated_by.node ? logits.negated_by : q.negated_by.node ? q.negated_by : k.negated_by;
  a.masked_by = logits.masks.empty() ? nullptr : logits.masks.back().node;
  a.softcap = logits.softcap;
  a.guarded = logits.guarded;
  a.result = m.root();
  if (flipped) a.result_order = {0, 2, 3, 1};
  a.precision = common_float(chain.back()->type(), a.result->type());  // upcast logits stay upcast
  add_masks(logits.masks, a.precision, a, b);
  return a;
}

}  // namespace graft::rules::detail::attention
