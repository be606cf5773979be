#pragma once
// Kernels with data-dependent addressing. The caller has checked that the indices are in range.

#include <graft/kernels/kernel.hpp>

// Must come after all other headers, since they undefine its macro.
#include <graft/support/host_device.inc>

namespace graft::detail::kernels {

/// `[outer, length, inner]` to `[outer, count, inner]`.
struct Gather {
  static constexpr Takes takes = Takes::Words;
  void* out;
  const void* in;
  const int64_t* indices;
  int64_t length;
  int64_t count;
  int64_t inner;

  template <class T, class Team>
  GRAFT_HOST_DEVICE void row(int64_t index, const Team& team) const {
    const T* from = typed<T>(in) + (index / count * length + indices[index % count]) * inner;
    for (int64_t i = team.lane; i < inner; i += team.size) typed<T>(out)[index * inner + i] = from[i];
  }
};

/// Scatters rows `[count, inner]` into the rows of `out`. Each thread has one column, so updates stay in order.
struct Scatter {
  static constexpr Takes takes = Takes::Numbers;
  void* out;
  const void* updates;
  const int64_t* indices;
  int64_t count;
  int64_t inner;
  bool replaces;
  ScalarOp op;

  template <class T>
  GRAFT_HOST_DEVICE void element(int64_t column) const {
    for (int64_t i = 0; i < count; ++i) {
      T& place = typed<T>(out)[indices[i] * inner + column];
      const T update = typed<T>(updates)[i * inner + column];
      place = replaces ? update : apply_scalar(op, place, update);
    }
  }
};

/// As Gather, but each of the `count` results is a weighted sum of `taps` entries.
struct Resample {
  static constexpr Takes takes = Takes::Floats;
  void* out;
  const void* in;
  const int64_t* indices;
  const double* weights;
  int64_t length;
  int64_t count;
  int64_t inner;
  int64_t taps;

  template <class T>
  GRAFT_HOST_DEVICE void element(int64_t index) const {
    const T* line = typed<T>(in) + index / inner / count * length * inner + index % inner;
    const int64_t first = index / inner % count * taps;
    double sum = 0;
    for (int64_t tap = first; tap < first + taps; ++tap) {
      if (weights[tap] != 0) sum += weights[tap] * line[indices[tap] * inner];
    }
    typed<T>(out)[index] = static_cast<T>(sum);
  }
};

/// Keys' cubic convolution filter.
GRAFT_HOST_DEVICE inline double cubic_weight(double distance, double a) {
  const double d = std::fabs(distance);
  return d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : d < 2 ? ((d - 5) * d + 8) * d * a - 4 * a : 0;
}

/// Samples `[batch, channels, size...]` at a `[batch, points, axes]` grid, whose last axis starts with x.
struct GridSample {
  static constexpr Takes takes = Takes::Floats;
  enum class Padding : uint8_t { Zeros, Border, Reflection };

  void* out;
  const void* in;
  const void* grid;
  int64_t channels;
  int64_t points;
  int64_t axes;
  /// The fastest axis first.
  std::array<int64_t, 3> sizes;
  /// 1 for nearest, 2 for linear, 4 for cubic.
  int64_t taps;
  Padding padding;
  bool align_corners;

  GRAFT_HOST_DEVICE double padded(double x, double size) const {
    if (padding == Padding::Zeros) return x;
    const double low = align_corners ? 0 : -0.5;
    if (const double span = size - 1 - 2 * low; padding == Padding::Reflection && span > 0)
      x = low + span - std::fabs(std::fmod(std::fabs(x - low), 2 * span) - span);
    return std::fmin(std::fmax(x, 0.0), size - 1);
  }

  template <class T>
  GRAFT_HOST_DEVICE void element(int64_t index) const {
    const T* point = typed<T>(grid) + (index / points / channels * points + index % points) * axes;
    int64_t corners = 1;
    for (int64_t axis = 0; axis < axes; ++axis) corners *= taps;
    double sum = 0;
    for (int64_t corner = 0; corner < corners; ++corner) {
      double weight = 1;
      int64_t offset = 0;
      int64_t stride = 1;
      for (int64_t axis = 0, digits = corner; axis < axes; ++axis, digits /= taps) {
        const int64_t length = sizes[static_cast<size_t>(axis)];
        const auto size = static_cast<T>(length);
        double x = align_corners ? (point[axis] + 1) / 2 * (size - 1) : ((point[axis] + 1) * size - 1) / 2;
        if (taps < 4) x = padded(x, size);
        const int64_t shift = digits % taps - (taps == 4 ? 1 : 0);
        const double tap = taps == 1 ? std::nearbyint(x) : std::floor(x) + static_cast<double>(shift);
        const double place = padded(tap, size);
        const bool inside = place >= 0 && place < size;
        weight *= !inside ? 0 : taps == 1 ? 1 : taps == 2 ? 1 - std::fabs(x - tap) : cubic_weight(x - tap, -0.75);
        offset += inside ? static_cast<int64_t>(place) * stride : 0;
        stride *= length;
      }
      if (weight != 0) sum += weight * typed<T>(in)[index / points * stride + offset];
    }
    typed<T>(out)[index] = static_cast<T>(sum);
  }
};

}  // namespace graft::detail::kernels

#undef GRAFT_HOST_DEVICE
