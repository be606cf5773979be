#pragma once
// The wiring of GroupQueryAttention: lengths, what is left of the mask, and what the target cannot take.

#include <graft/rules/attention_keys.hpp>
#include <graft/rules/gqa_rotary.hpp>

namespace graft::rules::detail::attention {

inline bool is_input(Value value) { return value->is_input(); }

/// What the caller hands in, perhaps in another float type.
struct Given : Maybe<FloatCastStep, Where<Any, is_input>> {};

/// With lengths, a short row's new entries land in other slots, so only the caller may see the cache.
inline bool can_take_lengths(const Sdpa& a, const Keys& keys, const Builder& b) {
  Node root = a.result->producer();
  for (Value present : {keys.key.present, keys.value.present, root->output(1), root->output(2)}) {
    if (!b.ends_in_match(present)) return false;
  }
  return a.mask.padding && (!keys.is_cached() || (match<Given>(keys.key.past) && match<Given>(keys.value.past)));
}

/// Refuses with all that stands in the way, and what would lift it.
inline void require_gqa(const Sdpa& a, bool has_bias, bool could_take_lengths, const Builder& b) {
  const Target& target = b.target();
  std::string missing;
  if (!target.runs("GroupQueryAttention", a.precision)) {
    missing = fmt::format("; it takes no {}", name_of(a.precision));
    if (target.runs("GroupQueryAttention", ElementType::Float16)) missing += " (--fp16 converts the model)";
  }
  if (a.softcap > 0 && !target.runs("GroupQueryAttention/softcap")) missing += "; it has no soft cap";
  if (has_bias && !target.runs("GroupQueryAttention/bias"))
    missing += could_take_lengths ? "; it takes no mask (--assume right-padding needs none)" : "; it takes no mask";
  b.require(missing.empty(), "GroupQueryAttention is not exact on {}{}", target.name, missing);
  b.require_target("GroupQueryAttention", a.precision, a.head_size());
  for (Node reader : readers_of(a.result)) {
    b.require(!has_bias || !reader->op_type().starts_with("DynamicQuantize"),
              "it changes padded positions, which set the range of the quantisation after it");
  }
}

/// `[batch, keys or more]`: whether a key is a real token.
inline Value real_tokens(const MaskMeaning& mask, Builder& b) {
  return mask.only_ones ? b.op("Equal", {mask.padding, b.scalar(mask.padding->type(), 1)})
                        : b.cast(mask.padding, ElementType::Bool);
}

/// Finite, so that a padded query leaves no NaN in the cache. It is not expanded along the keys, so the operator
/// refuses a mask that is too short.
inline Value padding_bias(const Sdpa& a, Builder& b) {
  Value real = real_tokens(a.mask, b);
  if (real->dim(1) != a.keys()) real = b.op("Slice", {real, b.sizes({0}), b.sizes({a.keys()}), b.sizes({1})});
  Value bias = b.op("Where", {real, b.scalar(a.precision, 0), b.scalar(a.precision, finite_hiding_bias(a.precision))});
  return b.op("Expand", {b.op("Unsqueeze", {bias}, {{"axes", Ints{1, 2}}}), b.sizes({a.queries, 1})});
}

inline Value emit_gqa(Sdpa a, const Keys& keys, Builder& b) {
  using enum MaskMeaning::Rest;
  constexpr ElementType int32 = ElementType::Int32;
  const bool could_take_lengths = can_take_lengths(a, keys, b);
  const bool takes_lengths = could_take_lengths && b.assume(right_padding);
  require_gqa(a, a.mask.rest != Nothing && !takes_lengths, could_take_lengths, b);

  // The past's own length means nothing once it is a buffer with room to spare.
  const Dim total = takes_lengths && keys.is_cached() ? a.mask.padding->dim(1) : a.keys();
  b.require(!a.batch.at_least(2) || !a.queries.at_least(2) || !(total - a.queries).at_least(1),
            "every call is a chunked prefill of more than one row, which GroupQueryAttention refuses");
  Value longest = b.cast(b.sizes({total}), int32);
  // Otherwise every row passes for full, which no real token of a first prompt can tell.
  const bool uneven = takes_lengths && b.target().runs("GroupQueryAttention/uneven-rows");
  const Attributes each_row{{"axes", Ints{1}}, {"keepdims", 0}};
  Value lengths = uneven ? b.op("ReduceSum", {b.cast(real_tokens(a.mask, b), int32)}, each_row) : longest;
  Value last = b.expand(b.op("Sub", {lengths, b.scalar(int32, 1)}), {a.batch});
  if (a.mask.rest != Other) a.bias = nullptr;
  Value bias = a.mask.rest == Padding && !takes_lengths ? padding_bias(a, b) : full_bias(a, b);

  Values inputs = keys.merged(a, b);
  inputs.append({keys.key.past, keys.value.past, last, longest, nullptr, nullptr, nullptr, bias});
  Attributes attributes{{"num_heads", a.heads}, {"kv_num_heads", keys.heads}};
  if (a.mask.window > 0) attributes.push_back({"local_window_size", a.mask.window});
  rotate_inside(inputs, attributes, a, total, takes_lengths || a.mask.rest == Nothing, b);

  if (keys.is_cached() && takes_lengths && !uneven)
    b.note(fmt::format("on {}, a step with a past must have no padding in any row", b.target().name));
  if (a.mask.rest != Nothing) b.leave_padding_unspecified();
  if (keys.is_cached() && a.batch != 1 && a.queries != 1)
    b.note(
        "ONNX Runtime refuses a chunked prefill of more than one row; --skip gqa gives MultiHeadAttention, which runs "
        "it");
  if (keys.is_cached() && !takes_lengths && b.may_assume(right_padding))
    b.note("the lengths cannot come from a padding mask, so past and present cannot be one buffer");
  return keys.emit("com.microsoft::GroupQueryAttention", inputs, 3, attributes, a, b);
}

}  // namespace graft::rules::detail::attention
