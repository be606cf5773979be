#pragma once
// Finds a head that the exporter stored as a transposed copy of the embedding.

#include <random>

#include <graft/rules/quantize/weights.hpp>

namespace graft::rules::detail::quantizing {

/// The sum of each weight's bits times a random factor for its output and one for its input. It is the same for a
/// matrix and its transpose, and reads each in the order in which it is stored.
template <class Bits>
uint64_t bilinear_hash(const WeightMatrix& matrix) {
  std::mt19937 random;  // NOLINT(*-random-generator-seed, cert-*): both sides need the same factors
  const auto factors = [&](int64_t count) {
    List<uint32_t> odd(static_cast<size_t>(count));
    for (uint32_t& factor : odd) factor = static_cast<uint32_t>(random()) | 1U;
    return odd;
  };
  List<uint32_t> rows = factors(matrix.outputs());
  List<uint32_t> columns = factors(matrix.inputs());
  if (!matrix.is_outputs_first) std::swap(rows, columns);
  const size_t row_bytes = columns.size() * sizeof(Bits);
  const size_t chunk = matrix.stored.piece_size() / row_bytes + 1;
  uint64_t hash = 0;
  for (size_t first = 0; first < rows.size(); first += chunk) {
    const size_t count = std::min(chunk, rows.size() - first);
    const Bytes bytes = matrix.stored.read(first * row_bytes, count * row_bytes);
    const std::byte* next = bytes.data();
    for (size_t row = first; row < first + count; ++row) {
      uint64_t sum = 0;
      for (const uint32_t factor : columns) {
        Bits bits = 0;
        std::memcpy(&bits, std::exchange(next, next + sizeof bits), sizeof bits);
        sum += uint64_t{bits} * factor;
      }
      hash += sum * rows[row];
    }
  }
  return hash;
}

inline bool are_equal(const WeightMatrix& a, const WeightMatrix& b) {
  if (a.stored.type() != b.stored.type() || a.outputs() != b.outputs() || a.inputs() != b.inputs()) return false;
  if (a.stored.values<double>(0, 1) != b.stored.values<double>(0, 1)) return false;
  const auto hash = bits_of(a.stored.type()) == 16 ? bilinear_hash<uint16_t> : bilinear_hash<uint32_t>;
  return hash(a) == hash(b);
}

/// Hands the readers of each such head to its table, and leaves the head without any.
inline void tie_heads(List<Weight>& weights) {
  for (Weight& table : weights) {
    if (!table.obstacle.empty() || !table.is_read_by("Gather")) continue;
    for (Weight& head : weights) {
      if (&head == &table || !head.obstacle.empty() || !head.is_multiplied() || !head.graph->sees(table.graph) ||
          !are_equal(table.matrix, head.matrix))
        continue;
      table.readers.append(std::exchange(head.readers, {}));
      table.matrix.importance = head.matrix.importance;
    }
  }
}

}  // namespace graft::rules::detail::quantizing
