#pragma once

#include <graft/rules/attention/empty_guard.hpp>
#include <graft/rules/attention/group_folding.hpp>
#include <graft/rules/attention/keys.hpp>
#include <graft/rules/attention/read_spelled.hpp>
#include <graft/rules/attention/read_standard.hpp>

namespace graft::rules {

namespace detail::attention {

struct Pattern : Either<Spelled, Standard> {};

inline Sdpa read_attention(const Match<Pattern>& m, Builder& b) {
  Node root = m.root()->producer();
  return root->is("Attention") ? read_standard(root, b) : read_spelled(Match<Spelled>(m.captures()), b);
}

/// Drops a bias that is all zeros, or that a causal flag can say. Returns that flag. Runtimes differ in where its
/// diagonal lies, unless there is a new key for each query.
inline bool take_causal_flag(Sdpa& a, bool has_key_for_each_query) {
  const bool flag = a.mask.causal && a.queries != 1;
  if (a.mask.rest == MaskMeaning::Rest::Nothing && a.mask.window == 0 && (!flag || has_key_for_each_query))
    a.bias = nullptr;
  return flag && !a.bias;
}

inline Value emit_multi_head(Sdpa a, Builder& b) {
  using Kernel = EmptyGuard::Kernel;
  b.require_target("MultiHeadAttention", a.precision, a.head_size());
  // Without a past, repeating the keys costs no more than folding.
  Keys keys(a, a.keys() != a.queries && b.target().runs("MultiHeadAttention/folded"), b);
  const bool folds = keys.heads != a.heads;
  const bool same_sizes = a.value->dim(3) == a.head_size();  // else it takes neither a past nor keys head by head
  const bool takes_past = same_sizes && (!folds || b.target().runs("MultiHeadAttention/folded-past"));
  if (takes_past && !EmptyGuard(a, Kernel::Plain, b).is_needed()) keys.split_off_past(a, b);
  Attributes attributes{{"num_heads", keys.heads}};
  const bool is_causal = take_causal_flag(a, !folds && (keys.is_cached() || a.keys() == a.queries));
  if (is_causal) attributes.push_back({"unidirectional", 1});

  const GroupFolding folding(a, keys.heads);
  const EmptyGuard guard(a, a.bias || keys.is_cached() ? Kernel::Plain : Kernel::Tiled, b);
  const Values kv = same_sizes && keys.are_held_by_head() ? keys.by_head(a, b) : keys.merged(a, b);
  const Values in = guard.widened({folding.query(b), kv[0], kv[1], folding.bias(b)}, b);
  const Values inputs{in[0], in[1], in[2], nullptr, nullptr, in[3], keys.key.past, keys.value.past};
  Value result = keys.emit("com.microsoft::MultiHeadAttention", inputs, 1, attributes, a, b);
  return as_result(folding.unfolded(guard.narrowed(result, folding.result_shape(), b), b), a, b);
}

/// The standard's operator gives zeros for a row of -inf, where Softmax gives NaN. ONNX Runtime 1.32 also does for a
/// row of the lowest float, where Softmax gives the mean. The bias is changed so that neither occurs.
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

/// Where it cannot see the width of merged values, the standard's shape inference gives the result a width of 0, and
/// the model does not load. A computed Slice after the operator hides that.
inline bool misleads_inference(const Sdpa& a, const Keys& keys, const EmptyGuard& guard, Builder& b) {
  if (keys.is_cached()) return false;
  if (guard.is_needed()) return !guard.slices_result();
  return match<Repeat<Either<FloatCastStep, ReshapeStep, Op<"Transpose", Inner>>, ComputedView>>(keys.merged(a, b)[1])
      .has_value();
}

inline Value emit_standard(Sdpa a, Builder& b) {
  b.require_target("Attention-23", a.precision, a.head_size());
  const EmptyGuard guard(a, EmptyGuard::Kernel::Standard, b);
  // ONNX Runtime 1.24 takes no bias for each head beside grouped keys.
  Keys keys(a, !a.bias || a.bias->dim(1) == 1, b);
  if (!guard.is_needed()) keys.split_off_past(a, b);
  // In float16 and without a past, it reads grouped keys wrongly.
  if (a.precision == ElementType::Float16 && !keys.is_cached()) keys = Keys(a, false, b);
  Attributes attributes;
  if (take_causal_flag(a, keys.is_cached() || a.keys() == a.queries)) attributes.push_back({"is_causal", 1});
  Sdpa adjusted = a;
  adjusted.bias = with_hidden_rows_kept(a, b);

  // All three operands have one rank, and a cache is not to be transposed.
  const bool by_head = (keys.are_held_by_head() && a.keys() != a.queries) || misleads_inference(a, keys, guard, b);
  const Shape split{a.batch, a.heads, a.queries, a.head_size()};
  Values in{by_head ? b.cast(b.expand(a.query, split), a.precision) : merge_heads(a.query, a.heads, a.queries, a, b)};
  in.append(by_head ? keys.by_head(a, b) : keys.merged(a, b));
  in.push_back(full_bias(adjusted, b));
  in = guard.widened(in, b);
  in.append({keys.key.past, keys.value.past});
  if (!by_head) attributes.append({{"q_num_heads", a.heads}, {"kv_num_heads", keys.heads}});
  Value result = keys.emit("Attention", in, 1, attributes, a, b);
  const Dim width = a.value->dim(3) * a.heads;
  if (by_head) result = b.reshape(b.transpose(result, {0, 2, 1, 3}), {result->dim(0), result->dim(2), width});
  return as_result(guard.narrowed(result, {a.batch, a.queries, width}, b), a, b);
}

}  // namespace detail::attention

///   Q ── views, scale ──┐
///   K ── views, scale ── MatMul ── scale, masks ── Softmax ── NaN guard ──┐        Q ─┐
///   V ── views ───────────────────────────────────────────────────────── MatMul  =>  K ─ MultiHeadAttention
///                                                                                    V ─┘
struct Attention : Rule<"attention", detail::attention::Pattern> {
  static constexpr std::string_view summary = "Fuses attention into MultiHeadAttention, or the standard's Attention";
  static constexpr std::string_view needs = "MultiHeadAttention or Attention-23";
  static constexpr std::string_view assumption = detail::attention::non_empty;
  static constexpr std::string_view promise = "attention never gets an empty batch, no queries or no keys";
  static constexpr std::string_view fused_ops =
      "Attention com.microsoft::Attention com.microsoft::GroupQueryAttention com.microsoft::MultiHeadAttention";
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
