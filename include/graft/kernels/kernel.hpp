#pragma once
// What all kernels share. A kernel is a plain struct of sizes and device pointers, whose body is compiled for the CPU
// and for CUDA alike. It has one of:
//
//   element<T>(index)     which one thread runs for each index
//   row<T>(index, team)   which a team runs together: one thread on the CPU, a warp on the GPU

#include <limits>
#include <stdexcept>

#include <graft/tensor/number.hpp>
#include <graft/tensor/scalar.hpp>

// Must come after all other headers, since they undefine its macro.
#include <graft/support/host_device.inc>

namespace graft::detail::kernels {

/// Which element types `T` a kernel is instantiated for.
enum class Takes : uint8_t {
  Floats,   // float, double
  Numbers,  // those, int64_t and uint64_t
  Words,    // an unsigned integer as wide as the element, for kernels that only move it
};

/// A team of one thread. Each member of a team handles every `size`th element, starting at its `lane`.
struct Alone {
  static constexpr int64_t lane = 0;
  static constexpr int64_t size = 1;

  /// An all-reduce with `op` over the team. Each member must call it, and each gets the result.
  template <class T>
  GRAFT_HOST_DEVICE T combine(ScalarOp /*op*/, T value) const {
    return value;
  }
};

template <class K>
concept RowKernel = requires(const K& kernel) { kernel.template row<float>(0, Alone{}); };

/// Calls `function` with a zero of the type in which kernel `K` computes elements of `type`.
template <class K, class Function>
void with_type(ElementType type, const Function& function) {
  if constexpr (K::takes == Takes::Words) {
    if (bits_of(type) == 8) return function(uint8_t{});
    if (bits_of(type) == 16) return function(uint16_t{});
    if (bits_of(type) == 32) return function(uint32_t{});
    if (bits_of(type) == 64) return function(uint64_t{});
  } else {
    if (type == ElementType::Float32) return function(float{});
    if (type == ElementType::Float64) return function(double{});
    if constexpr (K::takes == Takes::Numbers) {
      if (type == ElementType::Int64) return function(int64_t{});
      if (type == ElementType::UInt64) return function(uint64_t{});
    }
  }
  throw std::invalid_argument("it does not take " + std::string(name_of(type)));
}

template <class T>
GRAFT_HOST_DEVICE const T* typed(const void* data) {
  return static_cast<const T*>(data);
}

template <class T>
GRAFT_HOST_DEVICE T* typed(void* data) {
  return static_cast<T*>(data);
}

template <class T>
inline constexpr T minus_infinity = -std::numeric_limits<T>::infinity();

/// The accumulator type: floats are summed in double.
template <class T>
using Total = std::conditional_t<std::is_integral_v<T>, T, double>;

GRAFT_HOST_DEVICE inline int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }

}  // namespace graft::detail::kernels

#undef GRAFT_HOST_DEVICE
