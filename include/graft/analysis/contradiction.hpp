#pragma once
// Detects input shapes that prove that a node cannot run.

#include <graft/analysis/layout.hpp>

namespace graft::detail {

inline bool can_broadcast(const Shape& a, const Shape& b) {
  for (size_t back = 1; back <= std::min(a.size(), b.size()); ++back) {
    const Dim& left = a[a.size() - back];
    const Dim& right = b[b.size() - back];
    if (left.at_least(2) && right.at_least(2) && are_unequal(left, right)) return false;
  }
  return true;
}

inline bool can_multiply(const Shape& a, const Shape& b) {
  if (a.size() < 2 || b.size() < 2) return true;
  return !are_unequal(a.back(), b[b.size() - 2]) &&
         can_broadcast(sub_shape(a, 0, a.size() - 2), sub_shape(b, 0, b.size() - 2));
}

/// Whether `from` may be reshaped to `to`: false if their element counts differ by a constant factor.
inline bool can_hold(const Shape& from, const Shape& to) {
  const Dim before = product(from);
  const Dim after = product(to);
  return before == 0 || after == 0 || before == after || before * content(after) != after * content(before);
}

/// `[2,4] from Transpose "t" through Mul "m"`: the node that made the shape, and those that passed it on.
inline std::string shape_source(Value value) {
  constexpr size_t most_steps = 3;
  List<std::string> steps;
  Value origin = value;
  while (steps.size() < most_steps && origin->producer() && !is_view(origin->producer())) {
    Value earlier = origin->producer()->input(0);
    if (!earlier || !earlier->producer() || earlier->facts.shape != value->facts.shape) break;
    steps.insert(steps.begin(), std::exchange(origin, earlier)->producer()->describe());
  }
  return shape_and_origin(origin) + (steps.empty() ? "" : " through ") + comma_separated(steps);
}

/// Describes the shape conflict at `node`. Empty if nothing is provably wrong.
inline std::string contradiction_at(Node node) try {
  Value a = node->input(0);
  Value b = node->input(1);
  if (!a || !b || !a->has_shape() || !b->has_shape() || node->graph()->opset() < 7) return {};
  if (node->is("Reshape") && node->output()->has_shape() && !can_hold(a->shape(), node->output()->shape()))
    return fmt::format("{} cannot take the shape {}", shape_source(a), to_string(node->output()->shape()));
  if (node->is("Expand") && b->facts.elements && !can_broadcast(a->shape(), *b->facts.elements))
    return fmt::format("{} does not broadcast to {}", shape_source(a), to_string(*b->facts.elements));
  bool fits = !node->is("MatMul") || can_multiply(a->shape(), b->shape());
  for (const char* op : {"Add", "Sub", "Mul", "Div", "Pow", "Max", "Min", "Where"})
    fits = fits && (!node->is(op) || can_broadcast(a->shape(), b->shape()));
  if (node->is("Concat")) {
    const size_t axis = normal_axis(int_attribute(node, "axis", 0), a->rank());
    const bool has_empty = product(a->shape()) == 0 || product(b->shape()) == 0;
    for (size_t other = 0; !has_empty && a->rank() == b->rank() && other < a->rank(); ++other)
      fits = fits && (other == axis || !are_unequal(a->shape()[other], b->shape()[other]));
  }
  return fits ? "" : fmt::format("{} and {} do not fit", shape_source(a), shape_source(b));
} catch (const Error&) {
  return {};  // an attribute is not known, or out of range
}

}  // namespace graft::detail
