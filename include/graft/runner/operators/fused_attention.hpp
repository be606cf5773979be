#pragma once
// ONNX Runtime's attention operators. A form on which its execution providers disagree, or are silently wrong, is an
// error here: a check that passed would promise too much.

#include <graft/runner/operators/shapes.hpp>
#include <graft/runner/operators/tiled_attention.hpp>

namespace graft::detail::operators {

/// Checks the shape of attention_bias, whose last two axes never broadcast.
inline Array exact_bias(const Array& bias, const TiledAttention& a) {
  if (!bias) return bias;
  require_rank(bias, 4, "attention_bias");
  require_shape(bias, {bias.dim(0), bias.dim(1), a.query.dim(2), a.key.dim(2)}, "attention_bias");
  return bias;
}

/// Which keys are unmasked, from `[batch]` lengths, `[2 · batch]` ends and starts, or a mask with two or three axes.
inline Array kept_keys(const Array& mask, const TiledAttention& a) {
  const int64_t batch = a.query.dim(0);
  const int64_t keys = a.key.dim(2);
  require_type(mask, ElementType::Int32);
  if (mask.rank() > 1) {
    require_shape(mask, mask.rank() == 2 ? Ints{batch, keys} : Ints{batch, a.query.dim(2), keys}, "the mask");
    return (mask > 0).reshaped({batch, 1, mask.rank() == 2 ? 1 : mask.dim(1), keys});
  }
  const Array bounds = cast(mask, ElementType::Int64).reshaped({mask.count() == batch ? 1 : 2, batch, 1, 1, 1});
  const Array places = iota(mask.backend(), keys);
  const Array before_end = places < entry(bounds, 0, 0);
  return bounds.dim(0) == 1 ? before_end : map(ScalarOp::And, {before_end, places > entry(bounds, 0, 1) - 1});
}

/// The part that MultiHeadAttention and Attention share, after keys and values are appended to their past.
inline Array multi_head(TiledAttention a, const Array& mask, const Array& bias, Call& call) {
  require(a.key.dim(1) == a.query.dim(1), "the keys have {} heads, not {}", a.key.dim(1), a.query.dim(1));
  a.scale = call.real("scale", 0);
  a.bias = exact_bias(bias, a);
  a.causal = call.flag("unidirectional") && a.query.dim(2) > 1;
  require(!a.causal || a.starts[0] + a.query.dim(2) == a.key.dim(2),
          "providers differ in what unidirectional means for other keys than queries");
  const double filter = call.real("mask_filter_value", -10000);
  if (mask) {
    const Array padding = where(kept_keys(mask, a), 0, filled(call.backend, a.query.type(), {}, filter));
    a.bias = a.bias ? a.bias + padding : padding;
  }
  return merge_heads(a.run());
}

inline Arrays multi_head_attention(Call& call) {
  const int64_t heads = call.integer("num_heads");
  const bool packed = !call.optional("value");
  const Array holder = !packed ? Array() : call.optional("key") ? call["key"] : call["query"];
  const size_t first_packed = !packed ? 3 : call.optional("key") ? 1 : 0;
  if (packed) {
    require_shape(holder, {holder.dim(0), holder.dim(1), heads, 3 - static_cast<int64_t>(first_packed), holder.dim(-1)},
                  "the packed input");
    require(!call.optional("past_key") && !call.wants(1) && (first_packed == 0 || !call.optional("bias")),
            "the packed forms take no cache, and packed KV no bias");
  }
  Arrays parts;
  int64_t bias_start = 0;
  for (size_t i = 0; i < 3; ++i) {
    const bool is_split = i > 0 && !packed && call[i].rank() == 4;
    Array& part = parts.push_back(
        i >= first_packed ? transpose(entry(holder, 3, static_cast<int64_t>(i - first_packed)), {0, 2, 1, 3})
        : is_split        ? call[i]
                          : split_heads(call[i], heads));
    const int64_t width = part.dim(1) * part.dim(3);
    // Keys and values that are already split into heads include their bias.
    if (call.optional("bias") && !is_split)
      part = part + slice(call["bias"], 0, bias_start, width).reshaped({heads, 1, part.dim(3)});
    bias_start += width;
  }
  if (call.optional("bias")) require_shape(call["bias"], {bias_start}, "bias");
  if (!packed && call["key"].rank() == 4)
    require_shape(call["value"], call["key"].shape(), "a value that comes head by head");
  TiledAttention a{parts[0], parts[1], parts[2]};
  if (call.optional("past_key") || call.optional("past_value")) {
    require(call.wants(1) && call.wants(2), "without the present outputs, providers ignore the past");
    require_shape(call["past_value"], call["past_key"].shape(), "the past value");
    a.starts = {call["past_key"].dim(2)};
    a.key = concat({call["past_key"], a.key}, 2);
    a.value = concat({call["past_value"], a.value}, 2);
  }
  return {multi_head(a, call.optional("key_padding_mask"), call.optional("attention_bias"), call), a.key, a.value};
}

/// Self attention with its projection.
inline Arrays projected_attention(Call& call) {
  require(!call.flag("do_rotary") && !call.flag("past_present_share_buffer"),
          "do_rotary and a shared buffer are not supported");
  const Array projected = biased(matmul(call["input"], call["weights"]), call["bias"]);
  const Ints widths = call.ints("qkv_hidden_sizes", Ints(3, projected.dim(-1) / 3));
  require(widths.size() == 3, "qkv_hidden_sizes does not have three sizes");
  Arrays parts = split_into(projected, -1, widths);
  for (Array& part : parts) part = split_heads(part, call.integer("num_heads"));
  TiledAttention a{parts[0], parts[1], parts[2]};
  if (const Array& past = call.optional("past")) {
    a.starts = {past.dim(3)};
    a.key = concat({entry(past, 0, 0), a.key}, 2);
    a.value = concat({entry(past, 0, 1), a.value}, 2);
  }
  return {multi_head(a, call.optional("mask_index"), call.optional("attention_bias"), call),
          call.wants(1) ? stack({a.key, a.value}, 0) : Array()};
}

/// Where each batch row's new entries go in GroupQueryAttention's KV cache. That follows from the lengths alone.
struct CacheSlots {
  int64_t total;
  bool is_first_prompt;
  Ints lengths;
  Ints starts;

  CacheSlots(Call& call, int64_t batch, int64_t queries)
      : total(call["total_sequence_length"].only<int64_t>()), is_first_prompt(total == queries) {
    for (const char* input : {"seqlens_k", "total_sequence_length"}) require_type(call[input], ElementType::Int32);
    lengths = (cast(call["seqlens_k"], ElementType::Int64).reshaped({batch}) + 1).values<int64_t>();
    const Ints fresh =
        call.optional("query_seqlens") ? call["query_seqlens"].reshaped({batch}).values<int64_t>() : Ints{};
    require(is_first_prompt || queries == 1 || batch == 1 || !fresh.empty(),
            "a chunked prefill must have one row, not {}", batch);
    require(fresh.empty() || call.optional("past_key"), "query_seqlens needs a past");
    const int64_t capacity = call.optional("past_key") ? call["past_key"].dim(2) : 0;
    for (const int64_t length : lengths) {
      const int64_t start = starts.push_back(!fresh.empty()    ? length - fresh[starts.size()]
                                             : is_first_prompt ? 0
                                                               : length - queries);
      require(length > 0 && length <= total && start >= 0 && start <= capacity && start + queries <= total,
              "a row of {} tokens does not fit {} new ones, a cache of {} and a total of {}", length, queries, capacity,
              total);
    }
  }

  /// A past with spare capacity keeps its size, with zeros after each row's entries.
  Array present(const Array& past, const Array& fresh) const {
    if (past) require_shape(past, with_size(fresh.shape(), 2, past.dim(2)), "the past");
    const Array all =
        filled(fresh.backend(), fresh.type(), with_size(fresh.shape(), 2, std::max(total, past ? past.dim(2) : 0)), 0);
    for (int64_t row = 0; const int64_t start : starts) {
      if (start > 0) paste(all, slice(slice(past, 0, row, 1), 2, 0, start), {row, 0, 0, 0});
      paste(all, slice(fresh, 0, row, 1), {row, 0, start, 0});
      ++row;
    }
    return all;
  }

  Array positions(const Array& given, int64_t queries, Backend& backend) const {
    if (!given) return positions_from(Array::of(backend, starts), queries);
    require_shape(given, {std::ssize(starts), queries}, "position_ids");
    if (!is_first_prompt) return given;
    const Ints ids = given.values<int64_t>();
    require(ids == positions_from(Array::of(backend, Ints(starts.size(), ids.at(0))), queries).values<int64_t>(),
            "providers differ on a first prompt whose position_ids do not count up from one start");
    return given;
  }
};

/// Queries, keys and values, from three inputs or one packed one.
inline Arrays grouped_heads(Call& call, int64_t heads, int64_t key_heads) {
  if (!call.optional("key") && !call.optional("value"))
    return split_into(split_heads(call["query"], heads + 2 * key_heads), 1, {heads, key_heads, key_heads});
  return {split_heads(call["query"], heads), split_heads(call["key"], key_heads),
          split_heads(call["value"], key_heads)};
}

inline Arrays group_query_attention(Call& call) {
  const int64_t heads = call.integer("num_heads");
  const int64_t key_heads = call.integer("kv_num_heads");
  require(count_of({heads, key_heads}) > 0, "it has no heads");
  Arrays parts = grouped_heads(call, heads, key_heads);
  const int64_t queries = parts[0].dim(2);
  const bool borrows = parts[1].dim(2) == 0 && queries > 0;  // another layer's cache has the new tokens already
  const Ints fresh{parts[0].dim(0), key_heads, borrows ? 0 : queries, parts[0].dim(3)};
  for (size_t i = 1; i < 3; ++i) require_shape(parts[i], fresh, "a key or value");
  require(!borrows || (!call.flag("do_rotary") && !call.optional("query_seqlens")),
          "without new keys, rotary and query_seqlens are not supported");
  const CacheSlots slots(call, parts[0].dim(0), queries);
  require(call.flag("causal", true), "causal = 0 is not supported");
  const double epsilon = call.real("qk_norm_epsilon", 1e-6);
  for (size_t i = 0; i < 2 && call.optional("q_norm_weight"); ++i) {
    const Array mean_square = reduce(ScalarOp::Add, parts[i] * parts[i], {3}) / static_cast<double>(parts[i].dim(3));
    const double own_epsilon = call.real(i == 0 ? "q_norm_epsilon" : "k_norm_epsilon", epsilon);
    parts[i] =
        parts[i] / apply(ScalarOp::Sqrt, mean_square + own_epsilon) * call[i == 0 ? "q_norm_weight" : "k_norm_weight"];
  }
  const bool interleaved = call.flag("rotary_interleaved");
  const Arrays rotary{call.optional("cos_cache"), call.optional("sin_cache"), call.optional("position_ids")};
  if (call.flag("do_rotary")) {
    const Array positions = slots.positions(rotary[2], queries, call.backend);
    for (size_t i = 0; i < 2; ++i)
      parts[i] =
          rotate(parts[i], rows_at(call["cos_cache"], positions), rows_at(call["sin_cache"], positions), interleaved);
  }
  const Array keys = borrows ? call["past_key"] : slots.present(call.optional("past_key"), parts[1]);
  const Array values = borrows ? call["past_value"] : slots.present(call.optional("past_value"), parts[2]);
  TiledAttention a{parts[0], slice(keys, 2, 0, slots.total), slice(values, 2, 0, slots.total), call.real("scale", 0),
                   call.real("softcap", 0)};
  a.bias = exact_bias(call.optional("attention_bias"), a);
  a.causal = true;
  a.window = call.integer("local_window_size", -1);
  a.starts = slots.starts;
  a.lengths = slots.lengths;
  a.sinks = call.optional("head_sink");
  if (call.flag("smooth_softmax") && !a.sinks) a.sinks = filled(call.backend, keys.type(), {heads}, 0);
  a.gives_zeros = !a.bias;
  require(!call.flag("qk_output"), "qk_output is not supported");
  return {merge_heads(a.run()), keys, values};
}

inline void add_fused_attention(KernelTable& all) {
  all["com.microsoft::MultiHeadAttention"] = widening(multi_head_attention);
  all["com.microsoft::Attention"] = widening(projected_attention);
  all["com.microsoft::GroupQueryAttention"] = widening(group_query_attention);
}

}  // namespace graft::detail::operators
