#pragma once

#include <graft/kernels/kernel.hpp>

// Must come after all other headers, since they undefine its macro.
#include <graft/support/host_device.inc>

namespace graft::detail::kernels {

/// One step of the online softmax. It turns a tile of raw query-key products into weights relative to each row's
/// running maximum, and rescales the row's accumulators from earlier tiles to match.
///
/// The queries of all heads that share a key head are the rows of one matrix. There are `batch · key heads` matrices.
struct AttentionTile {
  static constexpr Takes takes = Takes::Floats;

  /// `[matrices, rows, keys]`
  void* tile;
  int64_t rows;
  int64_t keys;
  int64_t first_row;
  int64_t first_key;

  /// Accumulators per row of each whole matrix: the weighted values, the maximum logit, and the sum of the weights.
  void* results;
  void* maxima;
  void* sums;
  int64_t queries;
  int64_t heads;
  int64_t heads_in_group;
  int64_t value_size;

  double scale;
  /// 0 for none.
  double softcap;
  /// May be null. The strides are for batch, head, query and key.
  const void* bias;
  std::array<int64_t, 4> bias_strides;
  /// For each batch row: the position of its first query, and the number of its keys.
  const int64_t* starts;
  const int64_t* lengths;
  bool causal;
  /// Negative for none.
  int64_t window;

  template <class T, class Team>
  GRAFT_HOST_DEVICE void row(int64_t index, const Team& team) const {
    const int64_t whole = index / rows * heads_in_group * queries + first_row + index % rows;
    const int64_t query = whole % queries;
    const int64_t head = whole / queries % heads;
    const int64_t batch = whole / queries / heads;
    const int64_t position = starts[batch] + query;
    const int64_t begin = (window < 0 ? 0 : position + 1 - window) - first_key;
    const int64_t end = (causal ? least(position + 1, lengths[batch]) : lengths[batch]) - first_key;
    const int64_t bias_start =
        batch * bias_strides[0] + head * bias_strides[1] + query * bias_strides[2] + first_key * bias_strides[3];
    const auto factor = static_cast<T>(scale);
    const auto cap = static_cast<T>(softcap);

    T* logits = typed<T>(tile) + index * keys;
    const T old_top = typed<T>(maxima)[whole];
    T top = old_top;
    for (int64_t j = team.lane; j < keys; j += team.size) {
      T logit = logits[j] * factor;
      if (cap > 0) logit = cap * std::tanh(logit / cap);
      if (bias) logit += typed<T>(bias)[bias_start + j * bias_strides[3]];
      logits[j] = j >= begin && j < end ? logit : minus_infinity<T>;
      top = logits[j] > top ? logits[j] : top;
    }
    top = team.combine(ScalarOp::Max, top);
    const T base = top == minus_infinity<T> ? 0 : top;  // a row that has seen no key yet must not become NaN
    double sum = 0;
    for (int64_t j = team.lane; j < keys; j += team.size) sum += logits[j] = std::exp(logits[j] - base);
    sum = team.combine(ScalarOp::Add, sum);

    const T shrink = std::exp(old_top - base);
    for (int64_t k = team.lane; k < value_size; k += team.size) typed<T>(results)[whole * value_size + k] *= shrink;
    if (team.lane != 0) return;
    typed<T>(sums)[whole] = typed<T>(sums)[whole] * shrink + static_cast<T>(sum);
    typed<T>(maxima)[whole] = top;
  }
};

}  // namespace graft::detail::kernels

#undef GRAFT_HOST_DEVICE
