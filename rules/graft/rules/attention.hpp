#pragma once

#include <graft/rules/attention_keys.hpp>
#include <graft/rules/attention_spelled.hpp>
#include <graft/rules/attention_standard.hpp>

namespace graft::rules {

namespace detail::attention {

struct Pattern : Either<Spelled, Standard> {};

inline Sdpa read_attention(const Match<Pattern>& m, Builder& b) {
  Node root = m.root()->producer();
  return root->is("Attention") ? read_standard(root, b) : read_spelled(Match<Spelled>(m.captures()), b);
}

/// Drops a bias that is all zeros, or that a causal flag can say. Returns that flag.
inline bool take_causal_flag(Sdpa& a, const Keys& keys) {
  const bool flag = a.mask.causal && a.queries != 1;
  const bool aligned = keys.key.fresh->dim(2) == a.queries;  // else runtimes differ in where the diagonal lies
  if (a.mask.rest == MaskMeaning::Rest::Nothing && a.mask.window == 0 && (!flag || aligned)) a.bias = nullptr;
  return flag && !a.bias;
}

inline Value emit_multi_head(Sdpa a, Builder& b) {
  struct Transposed : Repeat<Either<ReshapeStep, Op<"Expand", Inner, Any>>, Op<"Transpose", Any>> {};
  b.require_target("MultiHeadAttention", a.precision, a.head_size());
  const Keys keys(a, false, b);
  Attributes attributes{{"num_heads", a.heads}};
  if (take_causal_flag(a, keys)) attributes.push_back({"unidirectional", 1});
  Values inputs = keys.merged(a, b);
  // Keys and values that the model holds head by head go in as they are.
  const auto is_split = [&](Value x) {
    return x->shape() == Shape{a.batch, a.heads, a.keys(), a.head_size()} && !match<Transposed>(x);
  };
  if (!keys.is_cached() && a.heads > 1 && is_split(a.key) && is_split(a.value))
    inputs = {inputs[0], b.cast(a.key, a.precision), b.cast(a.value, a.precision)};
  inputs.append({nullptr, nullptr, full_bias(a, b), keys.key.past, keys.value.past});
  return keys.emit("com.microsoft::MultiHeadAttention", inputs, 1, attributes, a, b);
}

inline Value emit_standard(Sdpa a, Builder& b) {
  b.require_target("Attention-23", a.precision, a.head_size());
  // ONNX Runtime takes no bias for each head beside grouped keys.
  Keys keys(a, !a.bias || a.bias->dim(1) == 1, b);
  // In float16 and without a past, it reads grouped keys wrongly.
  if (a.precision == ElementType::Float16 && !keys.is_cached()) keys = Keys(a, false, b);
  Attributes attributes{{"q_num_heads", a.heads}, {"kv_num_heads", keys.heads}};
  if (take_causal_flag(a, keys)) attributes.push_back({"is_causal", 1});
  Values inputs = keys.merged(a, b);
  inputs.append({full_bias(a, b), keys.key.past, keys.value.past});
  return keys.emit("Attention", inputs, 1, attributes, a, b);
}

}  // namespace detail::attention

///   Q ── views, scale ──┐
///   K ── views, scale ── MatMul ── scale, masks ── Softmax ── NaN guard ──┐        Q ─┐
///   V ── views ───────────────────────────────────────────────────────── MatMul  =>  K ─ MultiHeadAttention
///                                                                                    V ─┘
struct Attention : Rule<"attention", detail::attention::Pattern> {
  static constexpr std::string_view summary = "Fuses attention into MultiHeadAttention, or the standard's Attention";
  static constexpr std::string_view needs = "MultiHeadAttention or Attention-23";
  static constexpr bool is_essential = true;

  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    using namespace detail::attention;
    const bool standard = b.target().runs("Attention-23");
    if (standard && m.root()->producer()->is("Attention")) Builder::decline();
    Sdpa a = read_attention(m, b);
    b.require(a.softcap == 0 || (standard && !a.bias),
              "the logits have a soft cap{}, for which only GroupQueryAttention is exact", a.bias ? " and a mask" : "");
    if (a.bias && a.mask.rest != MaskMeaning::Rest::Nothing) a.precision = common_float(a.precision, a.bias->type());
    return standard ? emit_standard(a, b) : emit_multi_head(a, b);
  }
};

}  // namespace graft::rules
