#pragma once
// The constant inputs on which runtimes agree, for operators on which they do not always.

#include <cmath>

#include <graft/schema/shapes/movement.hpp>

namespace graft::detail {

/// Runtimes take different detours through floats for an integer power, mean, root or logarithm.
inline bool has_float_data(Node /*node*/, const List<Tensor>& inputs) { return is_float(inputs[0].type()); }

/// Out of range, a cast from a float to an integer is undefined.
inline bool casts_in_range(Node node, const List<Tensor>& inputs) {
  constexpr size_t most_checked = size_t{1} << 16U;
  const ElementType type = node->output()->type();
  if (!is_float(inputs[0].type()) || !is_integer(type)) return true;
  if (inputs[0].count() > most_checked) return false;
  const List<double> values = inputs[0].values<double>();
  return std::all_of(values.begin(), values.end(), [&](double value) {
    return std::abs(value) < 0x1p62 && rounded_to(type, value) == std::trunc(value);
  });
}

/// The standard multiplies the step and ONNX Runtime adds it up, and they divide in different precisions. Both must
/// give the same length and, but for the last bits, the same numbers.
inline bool is_unambiguous_range(Node /*node*/, const List<Tensor>& inputs) {
  constexpr double most_checked = 1 << 20;
  const ElementType type = inputs[0].type();
  const double start = inputs[0].only_value().value_or(NAN);
  const double limit = inputs[1].only_value().value_or(NAN);
  const double step = inputs[2].only_value().value_or(NAN);
  const double farthest = std::max(std::abs(start), std::abs(limit));
  if (!is_float(type)) return farthest < 0x1p53;
  const double span = rounded_to(type, limit - start);
  const double count = std::ceil((limit - start) / step);
  if (!(count <= most_checked) || count != std::ceil(span / step) || count != std::ceil(rounded_to(type, span / step)))
    return false;
  double sum = start;
  for (int64_t index = 0; static_cast<double>(index) < count; ++index, sum = rounded_to(type, sum + step)) {
    if (std::abs(sum - (start + static_cast<double>(index) * step)) > 0x1p-21 * farthest) return false;
  }
  return true;
}

inline bool is_usual_slice(Node node, const List<Tensor>& /*inputs*/) { return !slice_ranges(node).empty(); }

inline bool has_no_empty_axes(Node node, const List<Tensor>& /*inputs*/) {
  const auto axes = attribute(node, "axes");
  return !axes || !axes->as_ints().empty();
}

inline bool is_sorted_top_k(Node node, const List<Tensor>& /*inputs*/) { return int_attribute(node, "sorted", 1) != 0; }

/// The interpolation of a position embedding. Elsewhere, the neighbour that a runtime picks depends on its rounding.
inline bool is_plain_interpolation(Node node, const List<Tensor>& inputs) {
  const auto coordinates = attribute(node, "coordinate_transformation_mode");
  const auto policy = attribute(node, "keep_aspect_ratio_policy");
  return is_float(inputs[0].type()) && coordinates && coordinates->as_string() == "half_pixel" &&
         input_named(node, "sizes") && required_attribute(node, "mode").as_string() != "nearest" &&
         int_attribute(node, "antialias", 0) == 0 && (!policy || policy->as_string() == "stretch");
}

}  // namespace graft::detail
