#pragma once
// The inner loops of recipes, with vector instructions chosen at run time. On Windows, g++ does not align the stack
// for them.

#include <algorithm>

#if defined(__x86_64__) && defined(__GNUC__) && !defined(_WIN32) && !defined(__CUDACC__)
#include <immintrin.h>
#endif

#include <graft/tensor/encoding.hpp>

namespace graft::detail {

// Float magnitudes compare in the same order as their bits do as integers.
inline constexpr int32_t magnitude_bits = 0x7FFFFFFF;
inline constexpr int32_t infinity_bits = 0x7F800000;

#if defined(__x86_64__) && defined(__GNUC__) && !defined(_WIN32) && !defined(__CUDACC__)
using EightFloats = float __attribute__((vector_size(32)));
using EightInts = int32_t __attribute__((vector_size(32)));

inline bool has_wide_vectors() {
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("f16c");
}

// Each returns how many numbers or columns it processed.

__attribute__((target("avx2,f16c"))) inline size_t widen_halves(const std::byte* in, size_t count, float* out) {
  for (size_t i = 0; i + 8 <= count; i += 8)
    _mm256_storeu_ps(out + i, _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(in + 2 * i))));
  return count / 8 * 8;
}

__attribute__((target("avx2,f16c"))) inline size_t round_to_halves(const std::byte* in, size_t count, std::byte* out) {
  for (size_t i = 0; i + 8 <= count; i += 8) {
    const __m256 floats = _mm256_loadu_ps(reinterpret_cast<const float*>(in + 4 * i));
    _mm_storeu_si128(reinterpret_cast<__m128i*>(out + 2 * i), _mm256_cvtps_ph(floats, _MM_FROUND_TO_NEAREST_INT));
  }
  return count / 8 * 8;
}

__attribute__((target("avx2"))) inline size_t find_largest_bits(const std::byte* in, size_t count, int32_t& largest) {
  EightInts lanes{};
  for (size_t i = 0; i < count / 8; ++i) {
    EightInts bits;
    std::memcpy(&bits, in + i * sizeof bits, sizeof bits);
    bits &= magnitude_bits;
    bits &= bits < infinity_bits;
    lanes = bits > lanes ? bits : lanes;
  }
  for (int lane = 0; lane < 8; ++lane) largest = std::max(largest, lanes[lane]);
  return count / 8 * 8;
}
#else
inline bool has_wide_vectors() { return false; }
inline size_t find_largest_bits(const std::byte*, size_t, int32_t&) { return 0; }
inline size_t widen_halves(const std::byte*, size_t, float*) { return 0; }
inline size_t round_to_halves(const std::byte*, size_t, std::byte*) { return 0; }
#endif

inline float largest_finite(const std::byte* floats, size_t count) {
  int32_t largest = 0;
  for (size_t i = has_wide_vectors() ? find_largest_bits(floats, count, largest) : 0; i < count; ++i) {
    if (const int32_t bits = load_as<int32_t>(floats, i) & magnitude_bits; bits < infinity_bits)
      largest = std::max(largest, bits);
  }
  return std::bit_cast<float>(largest);
}

template <class Real>
void load_floats(ElementType type, const std::byte* in, size_t count, Real* out) {
  size_t done = 0;
  if constexpr (std::is_same_v<Real, float>) {
    if (type == ElementType::Float32 && count > 0) std::memcpy(out, in, (done = count) * sizeof(float));
    if (type == ElementType::Float16 && has_wide_vectors()) done = widen_halves(in, count, out);
  }
  for (; done < count; ++done) out[done] = load_element<Real>(type, in, done);
}

template <class Real>
void store_floats(ElementType type, const Real* in, size_t count, std::byte* out) {
  size_t done = 0;
  if constexpr (std::is_same_v<Real, float>) {
    if (type == ElementType::Float32 && count > 0) std::memcpy(out, in, (done = count) * sizeof(float));
    if (type == ElementType::Float16 && has_wide_vectors())
      done = round_to_halves(reinterpret_cast<const std::byte*>(in), count, out);
  }
  for (; done < count; ++done) store_element(type, out, done, in[done]);
}

inline constexpr size_t product_rows = 8;

/// `sums = base + scale · left × right`, for up to `product_rows` rows.
template <class Real>
struct RowProduct {
  const Real* base;
  const Real* left;
  const Real* right;
  Real* sums;
  size_t rows;
  size_t rank;
  size_t columns;
  Real scale;
};

#if defined(__x86_64__) && defined(__GNUC__) && !defined(_WIN32) && !defined(__CUDACC__)
/// For all `product_rows` rows. It adds the squares of the sums to `squares`.
__attribute__((target("avx2,fma"))) inline size_t add_wide_product(const RowProduct<float>& p, float& squares) {
  EightFloats lane_squares{};
  for (size_t column = 0; column + 8 <= p.columns; column += 8) {
    std::array<EightFloats, product_rows> deltas{};
    EightFloats some;
    for (size_t k = 0; k < p.rank; ++k) {
      std::memcpy(&some, p.right + k * p.columns + column, sizeof some);
#pragma GCC unroll 8
      for (size_t row = 0; row < product_rows; ++row) deltas[row] += p.left[row * p.rank + k] * some;
    }
#pragma GCC unroll 8
    for (size_t row = 0; row < product_rows; ++row) {
      std::memcpy(&some, p.base + row * p.columns + column, sizeof some);
      some += p.scale * deltas[row];
      lane_squares += some * some;
      std::memcpy(p.sums + row * p.columns + column, &some, sizeof some);
    }
  }
  for (int lane = 0; lane < 8; ++lane) squares += lane_squares[lane];
  return p.columns / 8 * 8;
}
#else
inline size_t add_wide_product(const RowProduct<float>&, float&) { return 0; }
#endif

/// Computes the sums. Returns true if all are certain to fit every float type.
template <class Real>
bool add_product(const RowProduct<Real>& p) {
  Real squares = 0;
  size_t first = 0;
  if constexpr (std::is_same_v<Real, float>) {
    if (p.rows == product_rows && has_wide_vectors()) first = add_wide_product(p, squares);
  }
  for (size_t row = 0; row < p.rows; ++row) {
    Real* sums = p.sums + row * p.columns;
    std::fill(sums + first, sums + p.columns, Real{0});
    for (size_t k = 0; k < p.rank; ++k) {
      for (size_t column = first; column < p.columns; ++column)
        sums[column] += p.left[row * p.rank + k] * p.right[k * p.columns + column];
    }
    for (size_t column = first; column < p.columns; ++column) {
      sums[column] = p.base[row * p.columns + column] + p.scale * sums[column];
      squares += sums[column] * sums[column];
    }
  }
  return squares < Real{4e9};
}

}  // namespace graft::detail
