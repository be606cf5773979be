#pragma once

#include <graft/runner/array.hpp>

namespace graft {

/// How far a result is from what was expected.
struct Difference {
  /// The relative L2 error `|actual - expected| / |expected|`, or a tenth of the largest deviation over the largest
  /// expected element if that is more. Infinite if there is a `fault`.
  double error = 0;
  /// A wrong shape, type or integer, or a NaN or infinity on one side only.
  std::string fault{};
  /// Element counts: compared, NaN on both sides, and skipped as unspecified.
  size_t compared = 0;
  size_t both_nan = 0;
  size_t skipped = 0;

  std::string text() const { return fault.empty() ? fmt::format("error {:.1e}", error) : fault; }
};

/// `skip` is empty, or has a flag for each element. Floats may differ in type.
inline Difference compare(const Tensor& expected, const Tensor& actual, const List<uint8_t>& skip = {}) {
  using detail::load_number;
  const bool is_real = is_float(expected.type()) && is_float(actual.type());
  if (!is_real && expected.type() != actual.type())
    return {HUGE_VAL, fmt::format("{} instead of {}", name_of(actual.type()), name_of(expected.type()))};
  if (expected.shape() != actual.shape())
    return {HUGE_VAL, fmt::format("shape {} instead of {}", detail::shape_text(actual.shape()),
                                  detail::shape_text(expected.shape()))};
  detail::require(detail::is_runnable(expected.type()), "cannot compare {} elements", name_of(expected.type()));

  // A mask's fill value would dominate the norm, so each huge element gets its own relative error.
  const double huge = expected.type() == ElementType::Float16 ? 3e4 : 1e9;
  const Bytes first = expected.read();
  const Bytes second = actual.read();
  Difference result;
  double squares = 0;
  double expected_squares = 0;
  double largest = 0;
  double expected_largest = 0;
  for (size_t i = 0, count = expected.count(); i < count; ++i) {
    const auto a = load_number<double>(expected.type(), first.data(), i);
    const auto b = load_number<double>(actual.type(), second.data(), i);
    const bool is_skipped = i < skip.size() && skip[i] != 0;
    const bool both_nan = std::isnan(a) && std::isnan(b);
    ++(is_skipped ? result.skipped : both_nan ? result.both_nan : result.compared);
    if (is_skipped || both_nan) continue;
    const bool is_wrong = is_real ? a != b && !(std::isfinite(a) && std::isfinite(b))
                                  : load_number<uint64_t>(expected.type(), first.data(), i) !=
                                        load_number<uint64_t>(actual.type(), second.data(), i);
    if (is_wrong && result.fault.empty()) result.fault = fmt::format("element {} is {:.9g} instead of {:.9g}", i, b, a);
    if (is_wrong || std::isinf(a)) continue;
    if (std::abs(a) >= huge) {
      result.error = std::max(result.error, std::abs(b / a - 1));
      continue;
    }
    squares += (b - a) * (b - a);
    expected_squares += a * a;
    largest = std::max(largest, std::abs(b - a));
    expected_largest = std::max(expected_largest, std::abs(a));
  }
  const bool all_zero = expected_squares == 0;
  result.error = std::max({result.error, all_zero ? largest : std::sqrt(squares / expected_squares),
                           all_zero ? 0 : largest / expected_largest / 10});
  if (!result.fault.empty()) result.error = HUGE_VAL;
  return result;
}

namespace detail {

/// The error that rounding can explain in a computation that involves this value.
inline double tolerance_for(Value value) {
  const bool is_quantized = value->producer() && value->producer()->op_type().ends_with("QuantizeLinear");
  if (value->type() == ElementType::BFloat16 || is_quantized) return 5e-2;
  return value->type() == ElementType::Float16 ? 2e-2 : value->type() == ElementType::Float32 ? 1e-4 : 1e-6;
}

inline double tolerance_for(const List<Node>& nodes) {
  double tolerance = 0;
  for (Node node : nodes) {
    for (const Values* values : {&node->inputs(), &node->outputs()}) {
      for (Value value : *values) tolerance = std::max(tolerance, value ? tolerance_for(value) : 0);
    }
  }
  return tolerance;
}

}  // namespace detail

}  // namespace graft
