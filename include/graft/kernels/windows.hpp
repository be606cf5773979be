#pragma once
// Kernels that slide a window over images.

#include <graft/kernels/kernel.hpp>

// Must come after all other headers, since they undefine its macro.
#include <graft/support/host_device.inc>

namespace graft::detail::kernels {

/// How the window moves along one axis.
struct Slide {
  int64_t size = 1;
  int64_t steps = 1;
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_before = 0;
  int64_t pad_after = 0;

  GRAFT_HOST_DEVICE int64_t at(int64_t step, int64_t tap) const { return step * stride + tap * dilation - pad_before; }
  GRAFT_HOST_DEVICE bool contains(int64_t place) const { return place >= 0 && place < size; }
  /// The window step at which `tap` reads input position `place`, or -1.
  GRAFT_HOST_DEVICE int64_t step_at(int64_t place, int64_t tap) const {
    const int64_t moved = place - at(0, tap);
    return moved >= 0 && moved % stride == 0 && moved / stride < steps ? moved / stride : -1;
  }
};

/// Images with fewer than three spatial axes use only the last ones.
struct Window {
  Slide depth;
  Slide height;
  Slide width;

  GRAFT_HOST_DEVICE int64_t pixels() const { return depth.size * height.size * width.size; }
  GRAFT_HOST_DEVICE int64_t steps() const { return depth.steps * height.steps * width.steps; }
  GRAFT_HOST_DEVICE int64_t taps() const { return depth.taps * height.taps * width.taps; }
  GRAFT_HOST_DEVICE std::array<int64_t, 3> tap(int64_t index) const {
    return {index / width.taps / height.taps, index / width.taps % height.taps, index % width.taps};
  }
};

/// im2col: `[channels, pixels]` to `[channels · taps, lines · width.steps]`, which makes a convolution a GEMM.
struct Unfold {
  static constexpr Takes takes = Takes::Floats;
  void* out;
  const void* in;
  Window window;
  int64_t first_line;
  int64_t lines;

  template <class T, class Team>
  GRAFT_HOST_DEVICE void row(int64_t index, const Team& team) const {
    const Slide width = window.width;
    const auto tap = window.tap(index % window.taps());
    const T* image = typed<T>(in) + index / window.taps() * window.pixels();
    T* to = typed<T>(out) + index * lines * width.steps;
    int64_t plane = first_line / window.height.steps;
    int64_t line = first_line % window.height.steps;
    for (int64_t done = 0; done < lines; ++done, to += width.steps) {
      const int64_t z = window.depth.at(plane, tap[0]);
      const int64_t y = window.height.at(line, tap[1]);
      const bool inside = window.depth.contains(z) && window.height.contains(y);
      const int64_t start = (z * window.height.size + y) * width.size;
      for (int64_t step = team.lane; step < width.steps; step += team.size) {
        const int64_t x = width.at(step, tap[2]);
        to[step] = inside && width.contains(x) ? image[start + x] : 0;
      }
      if (++line < window.height.steps) continue;
      line = 0;
      ++plane;
    }
  }
};

/// col2im, the adjoint of Unfold: each pixel is the sum of the entries that would have been read from it.
struct Fold {
  static constexpr Takes takes = Takes::Floats;
  void* out;
  const void* in;
  Window window;

  template <class T>
  GRAFT_HOST_DEVICE void element(int64_t index) const {
    const int64_t x = index % window.width.size;
    const int64_t y = index / window.width.size % window.height.size;
    const int64_t z = index / window.width.size / window.height.size % window.depth.size;
    const int64_t first_line = index / window.pixels() * window.depth.taps * window.height.taps;
    double sum = 0;
    for (int64_t i = 0; i < window.depth.taps; ++i) {
      const int64_t plane = window.depth.step_at(z, i);
      for (int64_t j = 0; plane >= 0 && j < window.height.taps; ++j) {
        const int64_t line = window.height.step_at(y, j);
        const int64_t start = (first_line + i * window.height.taps + j) * window.width.taps * window.steps() +
                              (plane * window.height.steps + line) * window.width.steps;
        for (int64_t k = 0; line >= 0 && k < window.width.taps; ++k) {
          if (const int64_t step = window.width.step_at(x, k); step >= 0)
            sum += typed<T>(in)[start + k * window.steps() + step];
        }
      }
    }
    typed<T>(out)[index] = static_cast<T>(sum);
  }
};

struct Pool {
  static constexpr Takes takes = Takes::Floats;
  enum class Kind : uint8_t { Max, Sum, Mean, MeanWithPadding };

  void* out;
  /// The offset in `in` of each maximum; may be null.
  int64_t* places;
  const void* in;
  Window window;
  Kind kind;

  template <class T>
  GRAFT_HOST_DEVICE void element(int64_t index) const {
    const Slide& depth = window.depth;
    const Slide& height = window.height;
    const Slide& width = window.width;
    const int64_t step = index % window.steps();
    const T* image = typed<T>(in);
    double sum = 0;
    double counted = 0;
    int64_t best = -1;
    for (int64_t k = 0; k < window.taps(); ++k) {
      const auto tap = window.tap(k);
      const int64_t z = depth.at(step / width.steps / height.steps, tap[0]);
      const int64_t y = height.at(step / width.steps % height.steps, tap[1]);
      const int64_t x = width.at(step % width.steps, tap[2]);
      const bool inside = depth.contains(z) && height.contains(y) && width.contains(x);
      const bool within_padding =
          z < depth.size + depth.pad_after && y < height.size + height.pad_after && x < width.size + width.pad_after;
      counted += (kind == Kind::MeanWithPadding ? within_padding : inside) ? 1 : 0;
      if (!inside) continue;
      const int64_t place = index / window.steps() * window.pixels() + (z * height.size + y) * width.size + x;
      sum += image[place];
      if (best < 0 || image[place] > image[best] || is_nan(image[place])) best = place;
    }
    const T largest = best < 0 ? minus_infinity<T> : image[best];
    typed<T>(out)[index] = kind == Kind::Max ? largest : static_cast<T>(kind == Kind::Sum ? sum : sum / counted);
    if (places) places[index] = best;
  }
};

}  // namespace graft::detail::kernels

#undef GRAFT_HOST_DEVICE
