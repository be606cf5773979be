#pragma once

#include <graft/kernels/strided.hpp>
#include <graft/support/list.hpp>

namespace graft::detail {

/// SplitMix64. A seed must give the same graph everywhere, and <random>'s distributions differ between libraries.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  uint64_t next() { return kernels::Random::mix(state_ += kernels::Random::step); }
  size_t below(size_t count) { return next() % count; }
  /// Both bounds are inclusive.
  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(below(static_cast<size_t>(high - low + 1)));
  }
  double real(double low, double high) { return low + (high - low) * static_cast<double>(next() >> 11U) * 0x1p-53; }
  bool chance(double probability) { return real(0, 1) < probability; }

  template <class T>
  T pick(const List<T>& options) {
    return options[below(options.size())];
  }
  template <class T>
  List<T> shuffled(List<T> list) {
    for (size_t count = list.size(); count > 1; --count) std::swap(list[count - 1], list[below(count)]);
    return list;
  }

 private:
  uint64_t state_;
};

}  // namespace graft::detail
