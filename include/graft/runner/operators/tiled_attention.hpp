#pragma once
// The core of every attention operator, computed in tiles as in FlashAttention.

#include <graft/runner/operators/rotary.hpp>

namespace graft::detail::operators {

/// `softmax(cap(scale · query × keyᵀ) + bias) × value` over the keys that a query may see.
struct TiledAttention {
  /// `[batch, heads, length, size]`. Keys and values may have fewer heads.
  Array query;
  Array key;
  Array value;
  /// 0 for `1 / √size`.
  double scale = 0;
  double softcap = 0;
  /// It broadcasts to `[batch, heads, queries, keys]`.
  Array bias{};
  bool causal = false;
  int64_t window = -1;
  /// For each batch row, or one for all: the position of its first query, and the number of its keys.
  Ints starts{0};
  Ints lengths{INT64_MAX};
  /// Attention sinks: for each head, an extra logit that takes a share of the weight and has no value.
  Array sinks{};
  /// What a fully masked row gives: zeros if set, otherwise NaN.
  bool gives_zeros = false;

  double factor() const { return scale != 0 ? scale : 1 / std::sqrt(query.dim(3)); }
  Ints logits_shape() const { return with_size(query.shape(), 3, key.dim(2)); }

  /// Returns `[batch, heads, queries, value size]`. As scratch memory it needs one tile of logits for each key head.
  Array run() const {
    constexpr int64_t tile_rows = 256;
    constexpr int64_t tile_keys = 512;
    check();
    Backend& backend = query.backend();
    const ElementType type = query.type();
    const Ints each_row = with_size(query.shape(), 3, 1);
    const Array results = filled(backend, type, with_size(each_row, 3, value.dim(3)), 0);
    const Array maxima =
        sinks ? concat({expand(along(sinks, query, 1), each_row)}, 0) : filled(backend, type, each_row, -HUGE_VAL);
    const Array sums = filled(backend, type, each_row, sinks ? 1 : 0);
    const Array first_positions = expand(Array::of(backend, starts), {query.dim(0)});
    const Array key_counts = expand(Array::of(backend, lengths), {query.dim(0)});
    const Ints steps = bias ? broadcast_strides(bias.shape(), logits_shape()) : Ints(4);

    const int64_t matrices = key.dim(0) * key.dim(1);
    const int64_t group = query.dim(1) / key.dim(1);
    const int64_t rows = group * query.dim(2);
    const int64_t keys = key.dim(2);
    const Array tile(backend, type, {matrices, std::min(rows, tile_rows), std::min(keys, tile_keys)});
    kernels::AttentionTile k{tile.data(),
                             0,
                             0,
                             0,
                             0,
                             results.data(),
                             maxima.data(),
                             sums.data(),
                             query.dim(2),
                             query.dim(1),
                             group,
                             value.dim(3),
                             factor(),
                             softcap,
                             bias ? bias.data() : nullptr,
                             {steps[0], steps[1], steps[2], steps[3]},
                             first_positions.integers(),
                             key_counts.integers(),
                             causal,
                             window};
    const auto from_row = [](const Array& x, int64_t first, int64_t count, bool transposed = false) {
      return kernels::Matrices{x.data(first * x.dim(3)), x.dim(3), count * x.dim(3), transposed};
    };
    for (k.first_row = 0; k.first_row < rows; k.first_row += tile_rows) {
      for (k.first_key = 0; k.first_key < keys; k.first_key += tile_keys) {
        k.rows = std::min(tile_rows, rows - k.first_row);
        k.keys = std::min(tile_keys, keys - k.first_key);
        const kernels::Matrices logits{tile.data(), k.keys, k.rows * k.keys};
        multiply(backend, {type, k.rows, k.keys, query.dim(3), from_row(query, k.first_row, rows),
                           from_row(key, k.first_key, keys, true), logits, matrices});
        launch(tile, k, matrices * k.rows, matrices * k.rows * k.keys);
        multiply(backend, {type, k.rows, value.dim(3), k.keys, logits, from_row(value, k.first_key, keys),
                           from_row(results, k.first_row, rows), matrices, true});
      }
    }
    return results / (gives_zeros || keys == 0 ? where(equal(sums, 0), 1, sums) : sums);
  }

 private:
  void check() const {
    for (const Array* x : {&query, &key, &value}) require_rank(*x, 4, "a query, key or value");
    for (const Array* x : {&key, &value, &bias, &sinks}) {
      if (*x) require_type(*x, query.type());
    }
    require(query.dim(3) > 0 && key.dim(1) > 0 && query.dim(1) % key.dim(1) == 0,
            "{} query heads of size {} cannot share {} key heads", query.dim(1), query.dim(3), key.dim(1));
    require_shape(key, {query.dim(0), key.dim(1), key.dim(2), query.dim(3)}, "the key");
    require_shape(value, with_size(key.shape(), 3, value.dim(3)), "the value");
  }
};

}  // namespace graft::detail::operators
