#pragma once
// Estimates rounding noise. The computation is rerun with each rounded result perturbed by a few ULPs, as another
// summation order or another libm would do.

#include <graft/runner/difference.hpp>

namespace graft::detail {

/// The number of perturbed runs. The perturbation grows from one ULP to eight.
inline constexpr uint64_t rounding_draws = 8;

/// Whether an error is within the noise of those runs. One run is a rough estimate, hence the margin.
inline bool is_explained(double error, double noise) { return error <= 4 * noise; }

/// Equal elements stay equal. A number whose low bits are zeros was most likely computed exactly, and is left alone; so
/// is a mask's fill value.
template <class Bits>
void jitter(std::string& bytes, unsigned exact_bits, Bits huge, uint64_t units, uint64_t seed) {
  constexpr Bits magnitude = std::numeric_limits<Bits>::max() / 2;
  for (size_t index = 0; index < bytes.size() / sizeof(Bits); ++index) {
    const auto bits = load_as<Bits>(bytes.data(), index);
    if (bits % (Bits{1} << exact_bits) == 0 || (bits & magnitude) >= huge || (bits & magnitude) <= units) continue;
    const uint64_t step = kernels::Random::mix(seed + bits) % (2 * units + 1);
    store_as<Bits>(bytes.data(), index, static_cast<Bits>(bits + step - units));
  }
}

/// The perturbed result of a node in run number `draw`.
inline Array rounded_otherwise(Node node, const Array& result, uint64_t draw) {
  using enum ElementType;
  const ElementType type = result.type();
  if (!is_float(type) || !has_trait(node, Trait::Rounds)) return result;
  std::string bytes(result.tensor().read().text());
  const uint64_t units = uint64_t{1} << (draw / 2);
  const uint64_t seed = kernels::Random::mix(kernels::Random::mix(draw + 1) + node->position());
  if (type == Float64) jitter(bytes, 16, std::bit_cast<uint64_t>(1e9), units, seed);
  if (type == Float32) jitter(bytes, 8, std::bit_cast<uint32_t>(1e9F), units, seed);
  // Kernels compute these in float32, so they differ by one ULP at most. The bounds are 30,000 and 1e9.
  if (bits_of(type) == 16) jitter<uint16_t>(bytes, 2, type == Float16 ? 0x7753 : 0x4E6E, 1, seed);
  return Array::of(result.backend(), Tensor::from_bytes(type, result.shape(), std::move(bytes)));
}

}  // namespace graft::detail
