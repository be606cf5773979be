#pragma once
// The range of a float32 tensor, and its conversion to float16.

#include <graft/ir/recipes.hpp>
#include <graft/tensor/parallel_reader.hpp>

namespace graft::detail {

inline constexpr double largest_float16 = 65504;
inline constexpr double smallest_normal_float16 = 0x1p-14;

/// The largest finite magnitude.
inline double largest_magnitude(const Tensor& floats) {
  std::mutex one_at_a_time;
  float largest = 0;
  ParallelReader reader;
  reader.add(floats);
  reader.run([&](const Bytes& piece, size_t) {
    const float found = largest_finite(piece.data(), piece.span.size() / sizeof(float));
    const std::scoped_lock lock(one_at_a_time);
    largest = std::max(largest, found);
  });
  return largest;
}

/// Whether a nonzero element is below the normal range of float16.
inline bool has_subnormal_halves(const Tensor& floats) {
  const List<float> numbers = floats.values<float>();
  return std::any_of(numbers.begin(), numbers.end(),
                     [](float number) { return number != 0 && std::abs(number) < smallest_normal_float16; });
}

/// Converts to float16, rounding to nearest. With a `limit`, finite numbers that would overflow become ±`limit`.
inline Tensor halved(const Tensor& floats, float limit = 0) {
  if (limit == 0) return converted(floats, ElementType::Float16);
  List<float> numbers = floats.values<float>();
  for (float& number : numbers) {
    if (std::isfinite(number) && std::fabs(number) > largest_float16) number = std::copysign(limit, number);
  }
  return Tensor::of(ElementType::Float16, floats.shape(), numbers);
}

}  // namespace graft::detail
