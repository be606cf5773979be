#pragma once
// Whole float32 tensors: how large their numbers are, and their float16 form.

#include <graft/ir/tensor.hpp>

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

#ifdef __x86_64__
/// Returns how many it converted. The intrinsics' header would add a second to each compilation.
__attribute__((target("avx,f16c"))) inline size_t halve_by_eights(const std::byte* floats, size_t count,
                                                                  std::byte* out) {
  using Eight = float __attribute__((vector_size(32)));
  size_t i = 0;
  for (; i + 8 <= count; i += 8) {
    Eight some;
    std::memcpy(&some, floats + i * sizeof(float), sizeof some);
    const auto halves = __builtin_ia32_vcvtps2ph256(some, 0);
    std::memcpy(out + i * sizeof(uint16_t), &halves, sizeof halves);
  }
  return i;
}
#endif

/// Rounds to nearest. With a `limit`, finite numbers beyond float16 become that, with their sign.
inline Tensor halved(const Tensor& floats, float limit = 0) {
  const size_t granule = std::max<size_t>(floats.granule() / 2, sizeof(uint16_t));
  const auto recipe = [=](size_t offset, size_t size, std::byte* out) {
    const Bytes bytes = floats.read(2 * offset, 2 * size);
    const size_t count = size / sizeof(uint16_t);
    size_t i = 0;
#ifdef __x86_64__
    if (limit == 0 && __builtin_cpu_supports("f16c")) i = halve_by_eights(bytes.data(), count, out);
#endif
    for (; i < count; ++i) {
      const auto number = load_as<float>(bytes.data(), i);
      const bool is_beyond = limit != 0 && std::isfinite(number) && std::fabs(number) > largest_float16;
      store_as<uint16_t>(out, i, to_float16(is_beyond ? std::copysign(limit, number) : number));
    }
  };
  return Tensor::computed(ElementType::Float16, floats.shape(), {floats}, granule, recipe);
}

}  // namespace graft::detail
