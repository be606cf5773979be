#pragma once

#include <graft/runner/operators/widening.hpp>

namespace graft::detail::operators {

/// `[batch, length, heads · size]` to `[batch, heads, length, size]`.
inline Array split_heads(const Array& x, int64_t heads) {
  require_rank(x, 3, "an input");
  require(heads > 0 && x.dim(2) % heads == 0, "{} lanes are not {} heads", x.dim(2), heads);
  return transpose(x.reshaped({x.dim(0), x.dim(1), heads, x.dim(2) / heads}), {0, 2, 1, 3});
}

inline Array merge_heads(const Array& x) {
  return transpose(x, {0, 2, 1, 3}).reshaped({x.dim(0), x.dim(2), x.dim(1) * x.dim(3)});
}

/// Rotates the first lanes of `[batch, heads, length, size]` in pairs. The tables are `[batch, length, pairs]`.
inline Array rotate(const Array& x, const Array& cos, const Array& sin, bool interleaved) {
  const int64_t pairs = cos.dim(-1);
  for (const Array* table : {&cos, &sin}) require_shape(*table, {x.dim(0), x.dim(2), pairs}, "a rotary table");
  const int64_t step = interleaved ? 2 : 1;
  const Array a = slice(x, 3, 0, pairs, step);
  const Array b = slice(x, 3, interleaved ? 1 : pairs, pairs, step);
  const Array c = unsqueeze(cos, 1);
  const Array s = unsqueeze(sin, 1);
  const Array turned =
      stack({a * c - b * s, a * s + b * c}, interleaved ? 4 : 3).reshaped(with_size(x.shape(), 3, 2 * pairs));
  return concat({turned, slice(x, 3, 2 * pairs, x.dim(3) - 2 * pairs)}, 3);
}

inline Array rows_at(const Array& table, const Array& positions) {
  require_rank(table, 2, "a rotary table");
  const Ints rows = positions.values<int64_t>();
  for (const int64_t row : rows) require(row >= 0, "a position is {}", row);
  return take(table, 0, rows).reshaped(positions.shape() + Ints{table.dim(1)});
}

/// `[batch, count]`: each row counts up from its start.
inline Array positions_from(const Array& starts, int64_t count) {
  return unsqueeze(starts, 1) + iota(starts.backend(), count);
}

inline Arrays rotary_embedding(Call& call, bool is_standard) {
  const Array& x = call[0];
  Array cos = call["cos_cache"];
  Array sin = call["sin_cache"];
  Array positions = call.optional("position_ids");
  int64_t count = call.integer("num_heads", 0);
  const int64_t partial = call.integer("rotary_embedding_dim", 0);
  if (!is_standard) {
    require(call.real("scale", 1) == 1 && !call.flag("is_packed_batching"),
            "scale and is_packed_batching are not supported");
    require(cos.dim(0) >= x.dim(-2), "its tables have {} rows for {} tokens", cos.dim(0), x.dim(-2));
    if (count == 0 && partial == 0) count = x.dim(-1) / std::max<int64_t>(2 * cos.dim(-1), 1);
    if (positions.rank() < 2) positions = positions_from(expand(positions, {x.dim(0)}), x.dim(-2));
  }
  const Array heads = x.rank() == 4 ? x : split_heads(x, count);
  require(2 * cos.dim(-1) == (partial > 0 ? partial : heads.dim(3)), "its tables are not half as wide as it turns");
  if (positions) std::tie(cos, sin) = std::tuple(rows_at(cos, positions), rows_at(sin, positions));
  const Array turned = rotate(heads, cos, sin, call.flag("interleaved"));
  return {x.rank() == 4 ? turned : merge_heads(turned)};
}

/// Each pair of lanes takes its position from one of three streams, such as time, height and width.
inline Arrays multimodal_rotary(Call& call) {
  const Array& x = call["input"];
  const Ints sections = call.ints("mrope_section");
  const int64_t pairs = call["cos_cache"].dim(-1);
  const bool in_turns = call.flag("mrope_layout");
  require(sections.size() == 3 && sections[0] + sections[1] + sections[2] == pairs, "its sections are not {} pairs",
          pairs);
  require_shape(call["position_ids"], {3, x.dim(0), x.dim(-2)}, "position_ids");
  Ints columns;
  for (int64_t pair = 0; pair < pairs; ++pair) {
    const int64_t turn = pair < 3 * sections[static_cast<size_t>(pair % 3)] ? pair % 3 : 0;
    const int64_t run = pair < sections[0] ? 0 : pair < sections[0] + sections[1] ? 1 : 2;
    columns.push_back((in_turns ? turn : run) * pairs + pair);
  }
  const auto table = [&](const char* name) {
    const Array streams = move_axis(rows_at(call[name], call["position_ids"]), 0, 2);
    return take(streams.reshaped({x.dim(0), x.dim(-2), 3 * pairs}), 2, columns);
  };
  const int64_t count = call.integer("num_heads", 0);
  const int64_t partial = call.integer("rotary_embedding_dim", 0);
  const Array heads = x.rank() == 4 ? x : split_heads(x, count);
  require(2 * pairs == (partial > 0 ? partial : heads.dim(3)), "its tables are not half as wide as it turns");
  const Array turned = rotate(heads, table("cos_cache"), table("sin_cache"), call.flag("interleaved"));
  return {x.rank() == 4 ? turned : merge_heads(turned)};
}

inline void add_rotary(KernelTable& all) {
  all["com.microsoft::MRotaryEmbedding"] = widening(multimodal_rotary);
  all["RotaryEmbedding"] = widening([](Call& call) { return rotary_embedding(call, true); });
  all["com.microsoft::RotaryEmbedding"] = widening([](Call& call) { return rotary_embedding(call, false); });
}

}  // namespace graft::detail::operators
