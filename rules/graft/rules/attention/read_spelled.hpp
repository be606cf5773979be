#pragma once
// Reads attention that is spelled out in MatMul and Softmax.

#include <graft/rules/attention/logits.hpp>

namespace graft::rules::detail::attention {

inline Sdpa read_spelled(const Match<Spelled>& m, Builder& b) {
  using ScaleOrView = Either<ScaleStep<"scale">, Rearrangement>;
  const Logits logits(m, b);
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
  a.guarded = m.maybe<"unguarded">() != nullptr;
  a.result = m.root();
  if (flipped) a.result_order = {0, 2, 3, 1};
  a.precision = common_float(m.values<"chain">().back()->type(), a.result->type());  // upcast logits stay upcast
  add_masks(logits.masks, a.precision, a, b);
  return a;
}

}  // namespace graft::rules::detail::attention
