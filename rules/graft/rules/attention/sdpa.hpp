#pragma once
// Scaled dot-product attention: the one description that `read_attention` fills in, and that is lowered to each
// operator.

#include <graft/analysis/mask.hpp>
#include <graft/core.hpp>

namespace graft::rules {

/// `softmax(cap(scale · query × keyᵀ) + bias) × value`, for each of `batch` by `heads` matrices.
/// A Lowering returns `[batch, queries, heads · value size]`. If it leaves the bias out, it sets that to null.
struct Sdpa {
  static constexpr std::string_view name = "attention";

  Dim batch;
  int64_t heads = 1;
  Dim queries;
  /// `[batch, heads, length, size]`, or shapes that broadcast to that.
  Value query = nullptr;
  Value key = nullptr;
  Value value = nullptr;
  double scale = 1;
  /// The `c` of `c · tanh(logit / c)`; 0 for none.
  double softcap = 0;
  /// Of rank 4, broadcasting to `[batch, heads, queries, keys]`; or null.
  Value bias = nullptr;
  /// What the bias provably does, for all inputs.
  MaskMeaning mask;
  /// Whether there is a NaN guard: a fully masked row yields zeros, not NaN.
  bool guarded = false;
  /// Whether the guard lets through a NaN that comes from the bias itself.
  bool keeps_nan = false;
  /// The type that the logits must be computed in.
  ElementType precision = ElementType::Float32;
  /// The original result: `[batch, queries, heads, value size]`, transposed by `result_order` and then reshaped.
  Value result = nullptr;
  Ints result_order{0, 2, 1, 3};
  /// The nodes to blame, if any, when the scale or the mask is refused.
  Culprit scaled_by;
  Node masked_by = nullptr;

  const Dim& keys() const { return value->dim(2); }
  const Dim& head_size() const { return query->dim(3); }
  Shape logits() const { return {batch, heads, queries, keys()}; }
};

/// `[batch, length, heads · size]`, from a shape that broadcasts to `[batch, heads, length, size]`.
inline Value merge_heads(Value x, int64_t heads, const Dim& length, const Sdpa& a, Builder& b) {
  const Dim& size = x->dim(3);
  Value tokens = b.transpose(b.expand(x, {x->dim(0), heads, x->dim(2), size}), {0, 2, 1, 3});
  tokens = b.reshape(tokens, {x->dim(0), x->dim(2), size * heads});
  return b.cast(b.expand(tokens, {a.batch, length, size * heads}), a.precision);
}

/// The bias in the logits' type, as `[batch or 1, heads or 1, queries, keys]`; or null.
inline Value full_bias(const Sdpa& a, Builder& b) {
  return a.bias ? b.expand(b.cast(a.bias, a.precision), {a.bias->dim(0), a.bias->dim(1), a.queries, a.keys()})
                : nullptr;
}

/// Drops a bias that is all zeros, or that a causal flag can express. Returns that flag. Runtimes align its diagonal
/// differently, unless there is a new key for each query.
inline bool take_causal_flag(Sdpa& a, bool has_key_for_each_query) {
  const bool flag = a.mask.causal && a.queries != 1;
  if (a.mask.rest == MaskMeaning::Rest::Nothing && a.mask.window == 0 && (!flag || has_key_for_each_query))
    a.bias = nullptr;
  return flag && !a.bias;
}

inline void require_no_soft_cap(const Sdpa& a, const Builder& b) {
  b.require(a.softcap == 0, "the logits have a soft cap{}, for which only GroupQueryAttention is exact",
            a.bias ? " and a mask" : "");
}

inline Value row_maxima(Value bias, Builder& b) { return b.op("ReduceMax", {bias}, {{"axes", Ints{3}}}); }

/// The replacement for `a.result`, from an operator's `[batch, queries, heads · value size]`.
inline Value as_result(Value fused, const Sdpa& a, Builder& b) {
  const Shape split{a.batch, a.queries, a.heads, a.value->dim(3)};
  Value result = b.cast(fused, a.result->type());
  if (a.bias && a.guarded) {  // providers disagree on a fully masked row, so the bias detects it
    Value largest = b.transpose(row_maxima(b.cast(a.bias, a.precision), b), {0, 2, 1, 3});
    Value sees_a_key = a.keeps_nan ? b.op("Not", {b.op("Equal", {largest, b.scalar(a.precision, -HUGE_VAL)})})
                                   : b.op("Less", {b.op("Abs", {largest}), b.scalar(a.precision, HUGE_VAL)});
    const bool per_head = a.bias->dim(1) != 1;
    if (!per_head) sees_a_key = b.reshape(sees_a_key, sub_shape(sees_a_key->shape(), 0, 3));
    result = b.op("Where", {sees_a_key, per_head ? b.reshape(result, split) : result, b.scalar(result->type(), 0)});
  }
  return b.reshape(b.transpose(b.reshape(result, split), a.result_order), a.result->shape());
}

}  // namespace graft::rules
