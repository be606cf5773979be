#pragma once
// Whole float32 tensors: how large their numbers are, and their float16 form.

#include <graft/ir/recipes.hpp>

namespace graft::detail {

inline constexpr double largest_float16 = 65504;
inline constexpr double smallest_normal_float16 = 0x1p-14;

/// The largest finite magnitude.
inline double largest_magnitude(const Tensor& floats) {
  constexpr size_t lanes = 16;  // a fixed count lets the compiler use vector instructions
  const size_t piece = std::max<size_t>((size_t{4} << 20U) / floats.granule(), 1) * floats.granule();
  std::array<int32_t, lanes> largest{};
  const auto include = [](int32_t so_far, int32_t bits) {
    const int32_t magnitude = bits & 0x7FFFFFFF;  // orders as the floats do
    return magnitude < 0x7F800000 && magnitude > so_far ? magnitude : so_far;
  };
  for (size_t offset = 0; offset < floats.byte_size(); offset += piece) {
    const Bytes bytes = floats.read(offset, std::min(piece, floats.byte_size() - offset));
    const std::byte* data = bytes.data();
    const size_t count = bytes.span.size() / sizeof(float);
    size_t i = 0;
    for (; i + lanes <= count; i += lanes) {
      for (size_t lane = 0; lane < lanes; ++lane)
        largest[lane] = include(largest[lane], load_as<int32_t>(data, i + lane));
    }
    for (; i < count; ++i) largest[0] = include(largest[0], load_as<int32_t>(data, i));
  }
  return std::bit_cast<float>(*std::max_element(largest.begin(), largest.end()));
}

/// Rounds to nearest. With a `limit`, finite numbers beyond float16 become that, with their sign.
inline Tensor halved(const Tensor& floats, float limit = 0) {
  if (limit == 0) return converted(floats, ElementType::Float16);
  List<float> numbers = floats.values<float>();
  for (float& number : numbers) {
    if (std::isfinite(number) && std::fabs(number) > largest_float16) number = std::copysign(limit, number);
  }
  return Tensor::of(ElementType::Float16, floats.shape(), numbers);
}

}  // namespace graft::detail
