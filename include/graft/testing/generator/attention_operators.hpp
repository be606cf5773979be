#pragma once
// Generators for the fused attention operators.

#include <range/v3/range/conversion.hpp>
#include <range/v3/view/transform.hpp>

#include <graft/testing/generator/site.hpp>

namespace graft::detail {

/// The sizes of one attention node. The constructor also generates the node's query input.
struct AttentionSizes {
  int64_t heads;
  int64_t key_heads;
  int64_t size;
  /// `[batch, heads, length, size]`, not `[batch, length, heads · size]`.
  bool split;
  Dim batch;
  Dim queries;

  AttentionSizes(NodeSite& s, const char* heads_name, bool grouped, bool split_heads, bool one_row = false)
      : split(split_heads) {
    key_heads = s.random.between(1, 3);
    heads = key_heads * (grouped ? s.random.between(1, 2) : 1);
    if (const Attribute* own = s.fixed(heads_name)) key_heads = heads = own->as_int();
    if (const Attribute* own = s.fixed("kv_num_heads")) key_heads = own->as_int();
    size = s.op.ends_with("GroupQueryAttention") || s.random.chance(0.6) ? 8 : 4;
    batch = one_row ? 1 : s.draft.length();
    Value query = s.lead(shape(heads, s.draft.length()), split ? 4 : 3, split ? 4 : 3);
    batch = query->dim(0);
    queries = query->dim(-2);
    if (split) heads = number_of(query->dim(1));
    size = number_of(query->dim(-1)) / (split ? 1 : heads);
    if (query->shape() != shape(heads, queries) || heads % key_heads != 0)
      throw Error("the query of {} has no such heads", s.op);
    if (!split) s.set({heads_name, heads});
    if (s.op.ends_with("Attention") && s.random.chance(0.3)) s.set({"scale", s.draft.factor(true) / 2});
  }

  Shape shape(int64_t count, const Dim& length) const {
    return split ? Shape{batch, count, length, size} : Shape{batch, length, count * size};
  }

  /// Generates the key and value, inputs 1 and 2. Returns their length, which is the query's unless `any_length`.
  Dim make_keys(NodeSite& s, bool any_length) const {
    const Wish wish{shape(key_heads, any_length && s.random.chance(0.3) ? s.draft.length() : queries), s.type};
    Value key = s.input(1, wish, [&](Value x) {
      return x->type() == s.type && x->shape() == shape(key_heads, any_length ? x->dim(-2) : queries);
    });
    return s.exact(2, {key->shape(), s.type})->dim(-2);
  }

  /// Generates the past key and value, inputs `first` and `first + 1`. Returns their sequence length.
  Dim make_past(NodeSite& s, size_t first) const {
    const Wish wish{.shape = {batch, key_heads, s.draft.length(), size}, .type = s.type, .constant = 0};
    s.exact(first, wish);
    s.exact(first + 1, wish);
    s.outputs = std::max<size_t>(s.outputs, 3);
    return wish.shape[2];
  }

  Wish bias(NodeSite& s, const Dim& keys, bool per_head) const {
    const Dim rows = s.random.chance(0.5) ? batch : 1;
    return {{rows, per_head && s.random.chance(0.5) ? heads : 1, queries, keys}, s.type};
  }
};

/// A random mask. Runtimes differ on a fully masked row, so the first key is always visible.
inline Value key_mask(NodeSite& s, const Shape& shape, ElementType type) {
  const auto sizes = shape | ranges::views::transform(number_of) | ranges::to<Ints>();
  Ints shown(count_elements(sizes).value_or(0));
  for (int64_t index = 0; int64_t& entry : shown) entry = index++ % sizes.back() == 0 || s.random.chance(0.6) ? 1 : 0;
  return s.draft.constant(Tensor::of(type, sizes, shown));
}

inline void make_attention(NodeSite& s) {
  const AttentionSizes a(s, "q_num_heads", true, !s.fixed("q_num_heads") && s.random.chance(0.5));
  if (!a.split) s.set({"kv_num_heads", a.key_heads});
  Dim keys = a.make_keys(s, true);
  if (s.has(4)) keys = keys + a.make_past(s, 4);
  s.set_flag("is_causal", 0.6);
  if (!s.has(3, 0.4)) return;
  const Wish bias = a.bias(s, keys, a.heads == a.key_heads);
  s.exact(3, s.random.chance(0.5) ? bias : Wish::like(key_mask(s, bias.shape, ElementType::Bool)));
}

inline void make_multi_head_attention(NodeSite& s) {
  const AttentionSizes a(s, "num_heads", false, false);
  Dim keys = a.make_keys(s, true);
  if (keys == a.queries) s.set_flag("unidirectional", 0.3);
  if (s.has(3, 0.3)) s.weight(3, {3 * a.heads * a.size});
  if (s.has(6, 0.3)) keys = keys + a.make_past(s, 6);
  if (s.has(4, 0.2)) s.given(4, key_mask(s, {a.batch, keys}, ElementType::Int32));
  if (s.has(5, 0.3)) s.exact(5, a.bias(s, keys, true));
}

inline void make_group_query_attention(NodeSite& s) {
  const bool cached = s.has(3);
  // With a past, the operator accepts several new tokens only for a batch of 1.
  const AttentionSizes a(s, "num_heads", true, false, cached);
  s.set({"kv_num_heads", a.key_heads});
  s.outputs = 3;
  Dim total = a.make_keys(s, false);
  if (cached) total = total + a.make_past(s, 3);
  if (cached && s.random.chance(0.5)) {  // as a decoder does, it reads the total length from its mask
    const Dim columns = s.draft.symbol();
    s.draft.usual_sizes.add(columns.text(), std::exchange(total, columns));
    s.draft.random_input({.shape = {a.batch, columns}, .type = s.type});
  }
  const auto length = [&](const Dim& size) {
    return s.draft.add("Cast", {s.draft.sizes({size})}, {{"to", ElementType::Int32}});
  };
  s.given(5, s.draft.add("Expand", {length(total - 1), s.draft.sizes({a.batch})}));
  s.given(6, length(total));
  if (s.random.chance(0.2)) s.set({"local_window_size", 2});
}

inline void make_rotary(NodeSite& s) {
  constexpr int64_t rows = 12;
  const bool standard = s.op == "RotaryEmbedding";
  const AttentionSizes a(s, "num_heads", false, s.random.chance(0.5));
  s.set_flag("interleaved", 0.5);
  const int64_t partial = s.set({"rotary_embedding_dim", s.random.chance(0.3) ? a.size / 2 : 0}).as_int();
  if (a.split && !standard) s.set({"num_heads", a.heads});
  Shape table{a.batch, a.queries, (partial > 0 ? partial : a.size) / 2};
  if (!standard || s.has(3)) {
    const Ints shape{number_of(a.batch), number_of(a.queries)};
    Ints positions(count_elements(shape).value_or(0));
    for (int64_t& position : positions) position = s.random.between(0, rows - 1);
    s.given(standard ? 3 : 1, s.draft.constant(Tensor::of(ElementType::Int64, shape, positions)));
    table = {rows, table[2]};
  }
  for (size_t index = 0; index < 2; ++index)
    s.exact(index + (standard ? 1 : 2), {.shape = table, .type = s.type, .constant = 0.5});
}

}  // namespace graft::detail
