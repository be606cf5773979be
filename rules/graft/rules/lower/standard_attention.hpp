#pragma once
// Sdpa as the standard's Attention.

#include <graft/rules/attention/keys.hpp>
#include <graft/rules/lower/empty_guard.hpp>

namespace graft::rules::detail::attention {

/// The standard's operator gives zeros for a row of -inf, where Softmax gives NaN. ONNX Runtime 1.32 also does for a
/// row of the lowest float, where Softmax gives the mean. This adjusts the bias so that neither case occurs.
inline Value with_hidden_rows_kept(const Sdpa& a, Builder& b) {
  constexpr float lowest = std::numeric_limits<float>::lowest();
  if (a.precision != ElementType::Float32 || !may_see_no_key(a.bias, a.logits(), lowest)) return a.bias;
  const auto number = [&](double value) { return b.scalar(a.precision, value); };
  Value bias = b.cast(a.bias, a.precision);
  const bool may_be_nan = !a.guarded && may_see_no_key(a.bias, a.logits(), -HUGE_VAL);
  Value raised = b.op("Where", {b.op("Equal", {bias, number(lowest)}), number(std::nextafter(lowest, 0.0F)), bias});
  return may_be_nan ? b.op("Add", {raised, b.op("Mul", {row_maxima(bias, b), number(0)})}) : raised;
}

inline bool is_computed(Value value) { return !value->constant(); }

struct ComputedView : Either<Op<"Reshape", Any, Where<Any, is_computed>>, Op<"Expand", Any, Any>> {};

/// If ONNX's shape inference cannot see the width of the merged values, it gives the result a width of 0, and the model
/// does not load. A Slice with computed bounds after the operator hides that.
inline bool misleads_inference(const Sdpa& a, const Keys& keys, const EmptyGuard& guard, Builder& b) {
  if (keys.is_cached()) return false;
  if (guard.is_needed()) return !guard.slices_result();
  return match<Repeat<Either<FloatCastStep, ReshapeStep, Op<"Transpose", Inner>>, ComputedView>>(keys.merged(a, b)[1])
      .has_value();
}

inline Value as_standard_attention(Sdpa& a, Builder& b) {
  if (a.bias) require_no_soft_cap(a, b);  // versions of the standard differ in which comes first
  b.require_target("Attention-23", a.precision, a.head_size());
  const EmptyGuard guard(a, EmptyGuard::Kernel::Standard, b);
  // ONNX Runtime 1.24 does not accept a per-head bias with grouped keys.
  Keys keys(a, !a.bias || a.bias->dim(1) == 1, b);
  if (!guard.is_needed()) keys.split_off_past(a, b);
  // In float16 and without a past, it reads grouped keys wrongly.
  if (a.precision == ElementType::Float16 && !keys.is_cached()) keys = Keys(a, false, b);
  Attributes attributes;
  if (take_causal_flag(a, keys.is_cached() || a.keys() == a.queries)) attributes.push_back({"is_causal", 1});
  Sdpa adjusted = a;
  adjusted.bias = with_hidden_rows_kept(a, b);

  // All three operands must have the same rank, and a KV cache should not be transposed.
  const bool by_head = (keys.are_held_by_head() && a.keys() != a.queries) || misleads_inference(a, keys, guard, b);
  const Shape split{a.batch, a.heads, a.queries, a.head_size()};
  Values in{by_head ? b.cast(b.expand(a.query, split), a.precision) : merge_heads(a.query, a.heads, a.queries, a, b)};
  in.append(by_head ? keys.by_head(a, b) : keys.merged(a, b));
  in.push_back(full_bias(adjusted, b));
  in = guard.widened(in, b);
  const NamedInputs inputs{{"Q", in[0]},
                           {"K", in[1]},
                           {"V", in[2]},
                           {"attn_mask", in[3]},
                           {"past_key", keys.key.past},
                           {"past_value", keys.value.past}};
  if (!by_head) attributes.append({{"q_num_heads", a.heads}, {"kv_num_heads", keys.heads}});
  Value result = keys.emit("Attention", inputs, 1, attributes, a, b);
  const Dim width = a.value->dim(3) * a.heads;
  if (by_head) result = b.reshape(b.transpose(result, {0, 2, 1, 3}), {result->dim(0), result->dim(2), width});
  return guard.narrowed(result, {a.batch, a.queries, width}, b);
}

}  // namespace graft::rules::detail::attention
