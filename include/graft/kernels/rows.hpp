#pragma once
// Kernels over the rows of a matrix. A row has at least one element.

#include <graft/kernels/kernel.hpp>

// Must come after all other headers, since they undefine its macro.
#include <graft/support/host_device.inc>

namespace graft::detail::kernels {

/// Reduces each row with Add, Mul, Min or Max.
struct Reduce {
  static constexpr Takes takes = Takes::Numbers;
  void* out;
  const void* in;
  int64_t length;
  ScalarOp op;

  template <class T, class Team>
  GRAFT_HOST_DEVICE void row(int64_t index, const Team& team) const {
    const T* x = typed<T>(in) + index * length;
    Total<T> total = op == ScalarOp::Add ? 0 : op == ScalarOp::Mul ? 1 : x[0];
    for (int64_t i = team.lane; i < length; i += team.size) total = apply_scalar<Total<T>>(op, total, x[i]);
    total = team.combine(op, total);
    if (team.lane == 0) typed<T>(out)[index] = static_cast<T>(total);
  }
};

/// Running sums or products.
struct Cumulate {
  static constexpr Takes takes = Takes::Numbers;
  void* out;
  const void* in;
  int64_t length;
  ScalarOp op;
  bool exclusive;
  bool reverse;

  template <class T>
  GRAFT_HOST_DEVICE void element(int64_t index) const {
    Total<T> total = op == ScalarOp::Add ? 0 : 1;
    for (int64_t i = 0; i < length; ++i) {
      const int64_t place = index * length + (reverse ? length - 1 - i : i);
      const auto next = apply_scalar<Total<T>>(op, total, typed<T>(in)[place]);
      typed<T>(out)[place] = static_cast<T>(exclusive ? total : next);
      total = next;
    }
  }
};

struct Softmax {
  static constexpr Takes takes = Takes::Floats;
  void* out;
  const void* in;
  int64_t length;
  bool logarithm;

  template <class T, class Team>
  GRAFT_HOST_DEVICE void row(int64_t index, const Team& team) const {
    const T* x = typed<T>(in) + index * length;
    T* y = typed<T>(out) + index * length;
    T top = x[0];
    for (int64_t i = team.lane; i < length; i += team.size) top = x[i] > top ? x[i] : top;
    top = team.combine(ScalarOp::Max, top);
    double sum = 0;
    for (int64_t i = team.lane; i < length; i += team.size) sum += y[i] = std::exp(x[i] - top);
    sum = team.combine(ScalarOp::Add, sum);
    const auto term = static_cast<T>(logarithm ? std::log(sum) : 1 / sum);
    for (int64_t i = team.lane; i < length; i += team.size) y[i] = logarithm ? x[i] - top - term : y[i] * term;
  }
};

/// `(x - mean) / sqrt(variance + epsilon)`, in two passes; without `centered` the mean counts as 0.
struct Normalize {
  static constexpr Takes takes = Takes::Floats;
  void* out;
  void* means;
  void* inverse_deviations;
  const void* in;
  int64_t length;
  double epsilon;
  bool centered;

  template <class T, class Team>
  GRAFT_HOST_DEVICE void row(int64_t index, const Team& team) const {
    const T* x = typed<T>(in) + index * length;
    double sum = 0;
    for (int64_t i = team.lane; centered && i < length; i += team.size) sum += x[i];
    const double mean = team.combine(ScalarOp::Add, sum) / static_cast<double>(length);
    double squares = 0;
    for (int64_t i = team.lane; i < length; i += team.size) squares += (x[i] - mean) * (x[i] - mean);
    const double inverse = 1 / std::sqrt(team.combine(ScalarOp::Add, squares) / static_cast<double>(length) + epsilon);
    T* y = typed<T>(out) + index * length;
    for (int64_t i = team.lane; i < length; i += team.size) y[i] = static_cast<T>((x[i] - mean) * inverse);
    if (team.lane != 0) return;
    typed<T>(means)[index] = static_cast<T>(mean);
    typed<T>(inverse_deviations)[index] = static_cast<T>(inverse);
  }
};

/// Top-k: the indices of the `count` largest or smallest elements, best first. NaN counts as the largest.
struct Rank {
  static constexpr Takes takes = Takes::Numbers;
  int64_t* out;
  const void* in;
  int64_t length;
  int64_t count;
  bool largest;
  bool last_of_equals;

  template <class T>
  GRAFT_HOST_DEVICE bool is_better(const T* x, int64_t a, int64_t b) const {
    if (x[a] == x[b] || (is_nan(x[a]) && is_nan(x[b]))) return (a > b) == last_of_equals;
    return (is_nan(x[a]) || x[a] > x[b]) == largest;
  }

  /// Sifts `entry` down from `place`, in a heap that has its worst entry on top.
  template <class T>
  GRAFT_HOST_DEVICE void sink(const T* x, int64_t* heap, int64_t size, int64_t place, int64_t entry) const {
    for (int64_t child = 2 * place + 1; child < size; place = child, child = 2 * place + 1) {
      if (child + 1 < size && is_better(x, heap[child], heap[child + 1])) ++child;
      if (!is_better(x, entry, heap[child])) break;
      heap[place] = heap[child];
    }
    heap[place] = entry;
  }

  template <class T>
  GRAFT_HOST_DEVICE void element(int64_t index) const {
    const T* x = typed<T>(in) + index * length;
    int64_t* heap = out + index * count;
    for (int64_t i = count; i-- > 0;) sink(x, heap, count, i, i);
    for (int64_t i = count; i < length; ++i) {
      if (is_better(x, i, heap[0])) sink(x, heap, count, 0, i);
    }
    for (int64_t size = count - 1; size > 0; --size) {
      const int64_t worst = heap[0];
      sink(x, heap, size, 0, heap[size]);
      heap[size] = worst;
    }
  }
};

}  // namespace graft::detail::kernels

#undef GRAFT_HOST_DEVICE
