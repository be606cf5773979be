#pragma once
// Scaled dot-product attention: the one description that rules fill in, and the one place that emits it.

#include <graft/core.hpp>

namespace graft::rules {

/// `softmax(scale · query × keyᵀ + bias) × value`, for each of `batch` by `heads` matrices.
struct Sdpa {
  Dim batch;
  int64_t heads = 1;
  Dim queries;
  /// `[batch, heads, length, size]`, or shapes that broadcast to that.
  Value query = nullptr;
  Value key = nullptr;
  Value value = nullptr;
  double scale = 1;
  /// Of rank 4, broadcasting to `[batch, heads, queries, keys]`; or null.
  Value bias = nullptr;
  /// Query `i` sees the keys up to `i`. Only with as many keys as queries, and no bias.
  bool causal = false;
  /// A query whose every key the bias hides yields zeros, not NaN.
  bool guarded = false;
  /// What the logits must be computed in, and the type of the result.
  ElementType precision = ElementType::Float32;
  ElementType result_type = ElementType::Float32;
};

/// The target's operator for it. Returns `[batch, heads, queries, value size]`.
inline Value emit_attention(const Sdpa& a, Builder& b) {
  b.require_target("MultiHeadAttention", a.precision);
  // The operator reads a scale of 0 as "the default", and tiled kernels assume that it keeps the largest logit largest.
  b.require(a.scale > 0 && std::isnormal(static_cast<float>(a.scale)), "the scale is {}, and must be positive",
            a.scale);
  const Dim keys = a.value->dim(2);
  const Dim value_size = a.value->dim(3);
  const auto merge_heads = [&](Value x, const Dim& length) {
    const Dim& size = x->dim(3);
    Value tokens = b.transpose(b.expand(x, {x->dim(0), a.heads, x->dim(2), size}), {0, 2, 1, 3});
    tokens = b.reshape(tokens, {x->dim(0), x->dim(2), size * a.heads});
    return b.cast(b.expand(tokens, {a.batch, length, size * a.heads}), a.precision);
  };
  Values inputs{merge_heads(a.query, a.queries), merge_heads(a.key, keys), merge_heads(a.value, keys)};
  Value bias = a.bias ? b.cast(a.bias, a.precision) : nullptr;
  if (bias) inputs.append({nullptr, nullptr, b.expand(bias, {bias->dim(0), bias->dim(1), a.queries, keys})});
  Attributes attributes{{"num_heads", a.heads}, {"scale", a.scale}};
  if (a.causal) attributes.push_back({"unidirectional", 1});

  Value result = b.cast(b.op("com.microsoft::MultiHeadAttention", inputs, attributes), a.result_type);
  result = b.reshape(result, {a.batch, a.queries, a.heads, value_size});
  if (bias && a.guarded) {  // providers differ in what they give for such a row, so the bias is asked
    Value largest = b.op("Abs", {b.op("ReduceMax", {bias}, {{"axes", Ints{-1}}})});
    Value sees_a_key = b.op("Less", {b.transpose(largest, {0, 2, 1, 3}), b.scalar(a.precision, INFINITY)});
    result = b.op("Where", {sees_a_key, result, b.scalar(a.result_type, 0)});
  }
  return b.transpose(result, {0, 2, 1, 3});
}

}  // namespace graft::rules
