#pragma once
// What compilers provide under names of their own, with a portable form for the others.

#include <cstdint>

namespace graft::detail {

/// Whether the sum does not fit. `sum` is then unspecified.
inline bool add_overflows(int64_t a, int64_t b, int64_t& sum) {
#ifdef __GNUC__
  return __builtin_add_overflow(a, b, &sum);
#else
  sum = static_cast<int64_t>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
  return b < 0 ? sum > a : sum < a;
#endif
}

/// Likewise for the product.
inline bool multiply_overflows(int64_t a, int64_t b, int64_t& product) {
#ifdef __GNUC__
  return __builtin_mul_overflow(a, b, &product);
#else
  product = static_cast<int64_t>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
  return a == -1 ? b == INT64_MIN : a != 0 && product / a != b;
#endif
}

#ifdef __GNUC__
[[gnu::always_inline]] inline void prefetch_line(const void* address) { __builtin_prefetch(address); }
#else
inline void prefetch_line(const void* /*address*/) {}
#endif

}  // namespace graft::detail
