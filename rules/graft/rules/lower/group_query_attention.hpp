#pragma once
// Lowers to GroupQueryAttention: its sequence lengths, the remaining mask, and the target's limits.

#include <graft/rules/attention/keys.hpp>
#include <graft/rules/lower/empty_guard.hpp>
#include <graft/rules/lower/gqa_rotary.hpp>

namespace graft::rules::detail::attention {

inline bool is_input(Value value) { return value->is_input(); }

/// A graph input, perhaps cast to another float type.
struct Given : Maybe<FloatCastStep, Where<Any, is_input, "an input of the model">> {};

/// With per-row lengths, a short row's new entries land in different slots, so only the caller may read the KV cache.
inline bool can_take_lengths(const Sdpa& a, const Keys& keys, const Builder& b) {
  Node root = a.result->producer();
  for (Value present : {keys.key.present, keys.value.present, root->output(1), root->output(2)}) {
    if (!b.ends_in_match(present)) return false;
  }
  return a.mask.padding && (!keys.is_cached() || (match<Given>(keys.key.past) && match<Given>(keys.value.past)));
}

/// Refuses with every obstacle, and what would remove it.
inline void require_gqa(const Sdpa& a, bool has_bias, bool has_sinks, const Builder& b) {
  const Target& target = b.target();
  std::string missing;
  if (!target.runs("GroupQueryAttention", a.precision)) {
    missing = fmt::format("; it takes no {}", name_of(a.precision));
    if (target.runs("GroupQueryAttention", ElementType::Float16)) missing += " (--fp16 converts the model)";
  }
  if (a.softcap > 0 && !target.runs("GroupQueryAttention/softcap")) missing += "; it has no soft cap";
  if (has_bias && !target.runs("GroupQueryAttention/bias")) missing += "; it takes no mask";
  if (has_sinks && !b.uses("GroupQueryAttention/sinks", a.precision)) missing += "; it takes no sinks";
  b.require(missing.empty(), "GroupQueryAttention is not exact on {}{}", target.name, missing);
  b.require_target("GroupQueryAttention", a.precision, a.head_size());
}

inline void require_tokens(const Sdpa& a, Builder& b) {
  b.require((!b.may_be_zero(a.batch) && !b.may_be_zero(a.queries)) || b.assume(right_padding) || b.assume(non_empty),
            "GroupQueryAttention refuses an empty batch or sequence; --assume non-empty gives those up");
}

/// Whether it needs `query_seqlens`, because it may get a chunked prefill of several rows.
inline bool needs_chunk_lengths(const Sdpa& a, bool extends_past, Builder& b) {
  const Dim past = a.keys() - a.queries;
  if (a.batch == 1 || a.queries == 1 || past == 0) return false;
  if (extends_past && b.uses("GroupQueryAttention/chunks", a.precision)) return true;
  b.require(!a.batch.at_least(2) || !a.queries.at_least(2) || !past.at_least(1),
            "every call is a chunked prefill of more than one row, which GroupQueryAttention refuses");
  b.require(b.assume(right_padding),
            "GroupQueryAttention refuses a chunked prefill of more than one row; --assume right-padding gives that up");
  b.note(fmt::format("on {}, a step with a past and several new tokens must have one row", b.target().name));
  return false;
}

/// `[batch]`: how many of the padding mask's columns from `first` on are real tokens.
inline Value count_real_tokens(const Sdpa& a, const Dim& first, Builder& b) {
  Value mask = a.mask.padding;
  if (first != 0) mask = b.op("Slice", {mask, b.sizes({first}), b.sizes({INT64_MAX}), b.sizes({1})});
  Value real = a.mask.only_ones ? b.op("Equal", {mask, b.scalar(mask->type(), 1)}) : b.cast(mask, ElementType::Bool);
  return b.op("ReduceSum", {b.cast(real, ElementType::Int32)}, {{"axes", Ints{1}}, {"keepdims", 0}});
}

inline Value emit_gqa(Sdpa a, const Keys& keys, Value sinks, Builder& b) {
  constexpr ElementType int32 = ElementType::Int32;
  const bool takes_lengths = can_take_lengths(a, keys, b);
  if (takes_lengths || a.mask.rest == MaskMeaning::Rest::Nothing) a.bias = nullptr;
  require_gqa(a, a.bias != nullptr, sinks != nullptr, b);
  const bool has_chunk_lengths = keys.is_cached() && needs_chunk_lengths(a, true, b);
  require_tokens(a, b);

  // The past's own length is meaningless once it is a buffer with spare capacity.
  const Dim total = takes_lengths && keys.is_cached() ? b.simplest(a.mask.padding->dim(1)) : a.keys();
  Value longest = b.cast(b.sizes({total}), int32);
  // Otherwise every row is treated as full, which changes no real token of a first prompt.
  const bool uneven = takes_lengths && b.uses("GroupQueryAttention/uneven-rows", a.precision);
  Value last = b.expand(b.op("Sub", {uneven ? count_real_tokens(a, 0, b) : longest, b.scalar(int32, 1)}), {a.batch});

  Value query = merge_heads(a.query, a.heads, a.queries, a, b);
  const Values fresh_entries = keys.merged(a, b);
  NamedInputs inputs{{"query", query},
                     {"key", fresh_entries[0]},
                     {"value", fresh_entries[1]},
                     {"past_key", keys.key.past},
                     {"past_value", keys.value.past},
                     {"seqlens_k", last},
                     {"total_sequence_length", longest},
                     {"attention_bias", full_bias(a, b)},
                     {"head_sink", sinks}};
  if (has_chunk_lengths) {
    Value fresh = uneven ? count_real_tokens(a, total - a.queries, b) : b.cast(b.sizes({a.queries}), int32);
    inputs["query_seqlens"] = b.expand(fresh, {a.batch});
  }
  Attributes attributes{{"num_heads", a.heads}, {"kv_num_heads", keys.heads}};
  if (a.mask.window > 0) attributes.push_back({"local_window_size", a.mask.window});
  rotate_inside(inputs, attributes, a, total, !a.bias, b);
  // ONNX Runtime's CUDA optimizer would fold the rotation into the operator regardless of its positions. Any node on
  // the value input prevents that.
  if (match<Rotated>(inputs["query"]) && !b.target().runs("GroupQueryAttention/outer-rotary"))
    inputs["value"] = b.op("Max", {fresh_entries[1], fresh_entries[1]});

  if (keys.is_cached() && takes_lengths && !uneven)
    b.note(fmt::format("on {}, a step with a past must have no padding in any row", b.target().name));
  if (keys.is_cached() && !takes_lengths && b.may_assume(right_padding))
    b.note("the lengths cannot come from a padding mask, so past and present cannot be one buffer");
  return as_result(keys.emit("com.microsoft::GroupQueryAttention", inputs, 3, attributes, a, b), a, b);
}

/// For a layer that reads another's cache: no new keys, and that cache as the past. Padding stays in the bias, since
/// the other layer then keeps each token in its column.
inline Value emit_borrowing_gqa(Sdpa a, const Keys& keys, Value sinks, Builder& b) {
  constexpr ElementType int32 = ElementType::Int32;
  b.require_target("GroupQueryAttention/borrowed", a.precision);
  if (a.mask.rest == MaskMeaning::Rest::Nothing) a.bias = nullptr;
  require_gqa(a, a.bias != nullptr, sinks != nullptr, b);
  needs_chunk_lengths(a, false, b);
  require_tokens(a, b);
  const int64_t width = a.head_size().constant().value_or(0) * keys.heads;
  Value none = b.expand(b.constant(Tensor::of(a.precision, {1, 0, width}, List<double>{})), {a.batch, 0, width});
  Value total = b.cast(b.sizes({a.keys()}), int32);
  const NamedInputs inputs{{"query", merge_heads(a.query, a.heads, a.queries, a, b)},
                           {"key", none},
                           {"value", none},
                           {"past_key", keys.key.fresh},
                           {"past_value", keys.value.fresh},
                           {"seqlens_k", b.expand(b.op("Sub", {total, b.scalar(int32, 1)}), {a.batch})},
                           {"total_sequence_length", total},
                           {"attention_bias", full_bias(a, b)},
                           {"head_sink", sinks}};
  Attributes attributes{{"num_heads", a.heads}, {"kv_num_heads", keys.heads}};
  if (a.mask.window > 0) attributes.push_back({"local_window_size", a.mask.window});
  return as_result(keys.emit("com.microsoft::GroupQueryAttention", inputs, 1, attributes, a, b), a, b);
}

}  // namespace graft::rules::detail::attention
