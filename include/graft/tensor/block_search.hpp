#pragma once
// Chooses the scale and the codes of blocks of weights, several blocks at a time.

#include <cmath>

#include <graft/tensor/float_rows.hpp>

namespace graft::detail {

/// One block of each of `lanes` outputs, over the same inputs. A weight becomes `(code - 2^(bits-1)) · scale`.
struct BlockTile {
  static constexpr size_t depth = 32;
  static constexpr size_t lanes = 8;
  template <class T>
  using Grid = std::array<std::array<T, lanes>, depth>;

  int bits = 4;
  /// A negative scale gives the extra negative code to a positive peak.
  bool has_signed_scales = true;
  ElementType scale_type = ElementType::Float32;
  /// The mean square of each input, up to a factor; all positive.
  const float* importance = nullptr;
  Grid<float> weights{};

  /// NaN for a block with a NaN or an infinity.
  std::array<float, lanes> scales{};
  Grid<int32_t> codes{};

  int32_t zero() const { return 1 << (bits - 1); }
};

/// For the lanes from `first` on that fit `Floats`, which is float or a vector of them. It tries several places for the
/// block's peak around the last code, fits a scale to each by least squares, and keeps the best. A weight counts by its
/// input's importance and by its own size, since clipping a large one costs more than its squared error shows.
template <class Floats>
void search_scales(BlockTile& tile, size_t first) {
  constexpr float rounder = 12582912;  // 1.5 · 2^23, beside which a float has no fraction
  constexpr float least_peak = 1e-30F;
  const Floats none{};
  const auto zero = static_cast<float>(tile.zero());
  std::array<Floats, BlockTile::depth> units;
  std::array<Floats, BlockTile::depth> emphases;
  Floats low = none;
  Floats high = none;
  for (size_t k = 0; k < BlockTile::depth; ++k) {
    std::memcpy(&units[k], &tile.weights[k][first], sizeof(Floats));
    low = units[k] < low ? units[k] : low;
    high = units[k] > high ? units[k] : high;
  }
  const Floats peak = high > -low ? high : -low;
  const Floats unit = tile.has_signed_scales ? (high > -low ? -peak : peak) : peak;
  const Floats last_code = tile.has_signed_scales ? none + zero : (high > -low ? none + (zero - 1) : none + zero);
  const Floats inverse = 1.0F / (peak > least_peak ? unit : none + 1.0F);
  Floats mean = none;
  for (size_t k = 0; k < BlockTile::depth; ++k) {
    units[k] *= inverse;
    emphases[k] = units[k] < none ? -units[k] : units[k];
    mean += emphases[k] * (1.0F / BlockTile::depth);
  }
  for (size_t k = 0; k < BlockTile::depth; ++k) emphases[k] = (emphases[k] + mean) * tile.importance[k];

  Floats best_gain = none;
  Floats best = none + 1.0F;
  for (const float shift : {0.0F, -1.0F, -0.5F, 0.5F, 1.0F}) {
    const Floats reach = last_code + shift;
    Floats products = none;
    Floats squares = none;
    for (size_t k = 0; k < BlockTile::depth; ++k) {
      Floats step = (units[k] * reach + rounder) - rounder;
      step = step > -zero ? step : none - zero;
      step = step < zero - 1 ? step : none + (zero - 1);
      const Floats emphasized = step * emphases[k];
      products += emphasized * units[k];
      squares += emphasized * step;
    }
    const Floats fit = products / (squares > none ? squares : none + 1.0F);
    const Floats gain = fit * products;
    best = gain > best_gain ? fit * unit : best;
    best_gain = gain > best_gain ? gain : best_gain;
  }
  best += mean * 0.0F;  // passes a NaN on
  std::memcpy(&tile.scales[first], &best, sizeof best);
}

/// The codes must fit the scales that are stored, so these are rounded to their type first.
inline void round_scales(BlockTile& tile) {
  std::array<std::byte, sizeof tile.scales> rounded{};
  store_floats(tile.scale_type, tile.scales.data(), BlockTile::lanes, rounded.data());
  load_floats(tile.scale_type, rounded.data(), BlockTile::lanes, tile.scales.data());
  for (const float scale : tile.scales) {
    if (!std::isfinite(scale)) throw Error("a weight that is NaN or infinite cannot be quantised");
  }
}

inline void choose_codes(BlockTile& tile) {
  std::array<float, BlockTile::lanes> inverses{};
  for (size_t lane = 0; lane < BlockTile::lanes; ++lane)
    inverses[lane] = tile.scales[lane] == 0 ? 0 : 1 / tile.scales[lane];
  const float offset = static_cast<float>(tile.zero()) + 0.5F;
  const int32_t last = 2 * tile.zero() - 1;
  for (size_t k = 0; k < BlockTile::depth; ++k) {
    for (size_t lane = 0; lane < BlockTile::lanes; ++lane) {
      const auto code = static_cast<int32_t>(tile.weights[k][lane] * inverses[lane] + offset);
      tile.codes[k][lane] = std::min(std::max(code, 0), last);
    }
  }
}

inline void quantize_by_lanes(BlockTile& tile) {
  for (size_t lane = 0; lane < BlockTile::lanes; ++lane) search_scales<float>(tile, lane);
  round_scales(tile);
  choose_codes(tile);
}

#if defined(__x86_64__) && defined(__GNUC__) && !defined(_WIN32) && !defined(__CUDACC__)
// Without FMA, so that the bytes do not depend on the processor.
__attribute__((target("avx2"), flatten)) inline void search_wide(BlockTile& tile) {
  search_scales<EightFloats>(tile, 0);
}
__attribute__((target("avx2"), flatten)) inline void choose_wide(BlockTile& tile) { choose_codes(tile); }

inline void quantize(BlockTile& tile) {
  if (!has_wide_vectors()) return quantize_by_lanes(tile);
  search_wide(tile);
  round_scales(tile);
  choose_wide(tile);
}
#else
inline void quantize(BlockTile& tile) { quantize_by_lanes(tile); }
#endif

}  // namespace graft::detail
