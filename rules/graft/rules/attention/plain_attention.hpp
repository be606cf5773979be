#pragma once

#include <graft/rules/attention/read_attention.hpp>

namespace graft::rules {

namespace detail::attention {

struct Heads : Shaped<Any, "_ _ _ _"> {};
struct Product : Op<"MatMul", Heads, Var<"keys", Heads>> {};
struct Plain
    : Op<"MatMul", Op<"Softmax", Maybe<Var<"masked", Op<"Add", Inner, Any>>, Shaped<Product, "_ _ _ _">>>, Heads> {};

inline bool is_plain(Value root, const Sdpa& a, Builder& b) {
  const auto plain = match<Plain>(root);
  return plain && (plain->maybe<"masked">() != nullptr) == (a.bias != nullptr) &&
         bare<Either<ScaleStep<"scale">, Rearrangement>>(plain->value<"keys">(), b).scale == 1;
}

/// The replacement for `a.result`.
inline Value as_plain_attention(const Sdpa& a, Builder& b) {
  const auto whole = [&](Value x, const Dim& length) {
    return b.cast(b.expand(x, {a.batch, a.heads, length, x->dim(3)}), a.precision);
  };
  Value logits =
      b.op("MatMul", {b.scale(whole(a.query, a.queries), a.scale), b.transpose(whole(a.key, a.keys()), {0, 1, 3, 2})});
  if (a.softcap > 0) logits = b.scale(b.op("Tanh", {b.scale(logits, 1 / a.softcap)}), a.softcap);
  if (a.bias) logits = b.op("Add", {logits, b.cast(a.bias, a.precision)});
  Value result = b.op("MatMul", {b.op("Softmax", {logits}, {{"axis", 3}}), whole(a.value, a.keys())});
  return as_result(merge_heads(result, a.heads, a.queries, a, b), a, b);
}

}  // namespace detail::attention

///   Q ── Mul ──┐
///   Kᵀ ────── MatMul ── Add(mask) ── Softmax ──┐
///   V ──────────────────────────────────────── MatMul
///
/// Each operand is `[batch, heads, length, size]`, with no Reshape, Cast, scale or NaN guard between the MatMuls.
struct PlainAttention : Rule<"plain-attention", AttentionPattern> {
  static constexpr std::string_view summary = "Writes attention in the plain form that TensorRT fuses";
  static constexpr Stage stage = Stage::Fuse;
  static constexpr std::string_view follows = "attention";
  static constexpr std::string_view needs = "Attention/plain";
  static constexpr bool is_essential = true;

  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    using namespace detail::attention;
    Sdpa a = read_attention(m, b);
    b.require(a.softcap == 0, "the logits have a soft cap, which the plain form lacks");
    if (a.mask.rest == MaskMeaning::Rest::Nothing && !a.mask.causal) a.bias = nullptr;
    if (is_plain(m.root(), a, b)) Builder::decline();
    if (a.bias && a.mask.rest != MaskMeaning::Rest::Nothing) a.precision = common_float(a.precision, a.bias->type());
    b.require_target(needs, a.precision, a.head_size());
    b.require(std::isfinite(a.scale), a.scaled_by, "the scale is {}", a.scale);

    return as_plain_attention(a, b);
  }
};

}  // namespace graft::rules
