#pragma once
// Kernels that visit every element once.

#include <graft/kernels/kernel.hpp>

// Must come after all other headers, since they undefine its macro.
#include <graft/support/host_device.inc>

namespace graft::detail::kernels {

/// A strided iteration space over `N` arrays, cut into runs along its last axis.
template <size_t N>
struct Walk {
  static constexpr size_t most_axes = 12;
  static constexpr int64_t longest_run = 2048;

  struct Run {
    int64_t length;
    std::array<int64_t, N> start;
    std::array<int64_t, N> step;
  };

  size_t rank = 1;
  std::array<int64_t, most_axes> sizes{1};
  std::array<std::array<int64_t, N>, most_axes> strides{};

  /// Adds an inner axis, and coalesces it with the previous one if all arrays' strides allow that.
  void add_axis(int64_t size, const std::array<int64_t, N>& steps) {
    if (size == 1) return;
    bool merges = true;
    for (size_t k = 0; k < N; ++k) merges = merges && strides[rank - 1][k] == steps[k] * size;
    if (!merges && sizes[rank - 1] != 1) {
      if (rank == most_axes) throw std::length_error("it has more than 12 axes");
      sizes[rank++] = 1;
    }
    sizes[rank - 1] *= size;
    strides[rank - 1] = steps;
  }

  GRAFT_HOST_DEVICE int64_t runs_in_line() const { return (sizes[rank - 1] + longest_run - 1) / longest_run; }
  int64_t runs() const {
    int64_t count = runs_in_line();
    for (size_t axis = 0; axis + 1 < rank; ++axis) count *= sizes[axis];
    return count;
  }

  GRAFT_HOST_DEVICE Run run(int64_t index) const {
    const int64_t first = index % runs_in_line() * longest_run;
    Run result{least(sizes[rank - 1] - first, longest_run), {}, strides[rank - 1]};
    for (size_t k = 0; k < N; ++k) result.start[k] = first * result.step[k];
    index /= runs_in_line();
    for (size_t axis = rank - 1; axis-- > 0; index /= sizes[axis]) {
      for (size_t k = 0; k < N; ++k) result.start[k] += index % sizes[axis] * strides[axis][k];
    }
    return result;
  }
};

/// Transposes, slices, broadcasts and concatenates. The walk's arrays are the output, then the input.
struct Copy {
  static constexpr Takes takes = Takes::Words;
  void* out;
  const void* in;
  Walk<2> walk;

  template <class T, class Team>
  GRAFT_HOST_DEVICE void row(int64_t index, const Team& team) const {
    const auto run = walk.run(index);
    T* to = typed<T>(out) + run.start[0];
    const T* from = typed<T>(in) + run.start[1];
    for (int64_t i = team.lane; i < run.length; i += team.size) to[i * run.step[0]] = from[i * run.step[1]];
  }
};

/// A ScalarOp on three operands that broadcast. The walk's arrays are the operands, then the output.
struct Map {
  static constexpr Takes takes = Takes::Numbers;
  void* out;
  std::array<const void*, 3> in;
  ScalarOp op;
  Walk<4> walk;

  template <class T, class Team>
  GRAFT_HOST_DEVICE void row(int64_t index, const Team& team) const {
    const auto run = walk.run(index);
    const T* x = typed<T>(in[0]) + run.start[0];
    const T* y = typed<T>(in[1]) + run.start[1];
    const T* z = typed<T>(in[2]) + run.start[2];
    T* result = typed<T>(out) + run.start[3];
    const auto apply = [&](auto known) {
      for (int64_t i = team.lane; i < run.length; i += team.size)
        result[i] = apply_scalar<T>(known, x[i * run.step[0]], y[i * run.step[1]], z[i * run.step[2]]);
    };
    // The cheapest operators get specialised loops, without a dispatch for each element.
    if (op == ScalarOp::Add) return apply(std::integral_constant<ScalarOp, ScalarOp::Add>{});
    if (op == ScalarOp::Mul) return apply(std::integral_constant<ScalarOp, ScalarOp::Mul>{});
    if (op == ScalarOp::MulAdd) return apply(std::integral_constant<ScalarOp, ScalarOp::MulAdd>{});
    apply(op);
  }
};

/// `T` can represent every value of the input's type.
struct Convert {
  static constexpr Takes takes = Takes::Numbers;
  void* out;
  const void* in;
  ElementType out_type;
  ElementType in_type;

  template <class T>
  GRAFT_HOST_DEVICE void element(int64_t index) const {
    const auto place = static_cast<size_t>(index);
    store_number(out_type, out, place, load_number<T>(in_type, in, place));
  }
};

/// Uniform in [0, 1), or standard normal. An element depends on the seed and its index alone.
struct Random {
  static constexpr Takes takes = Takes::Floats;
  void* out;
  uint64_t seed;
  bool normal;

  /// SplitMix64's increment and finaliser.
  static constexpr uint64_t step = 0x9E3779B97F4A7C15U;
  GRAFT_HOST_DEVICE static uint64_t mix(uint64_t bits) {
    bits = (bits ^ (bits >> 30U)) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ (bits >> 27U)) * 0x94D049BB133111EBU;
    return bits ^ (bits >> 31U);
  }
  GRAFT_HOST_DEVICE double uniform(int64_t index) const {
    return static_cast<double>(mix(mix(seed) + static_cast<uint64_t>(index + 1) * step) >> 40U) * 0x1p-24;
  }
  GRAFT_HOST_DEVICE double gaussian(int64_t index) const {
    return std::sqrt(-2 * std::log(1 - uniform(2 * index))) * std::cos(6.283185307179586 * uniform(2 * index + 1));
  }

  template <class T>
  GRAFT_HOST_DEVICE void element(int64_t index) const {
    typed<T>(out)[index] = static_cast<T>(normal ? gaussian(index) : uniform(index));
  }
};

}  // namespace graft::detail::kernels

#undef GRAFT_HOST_DEVICE
