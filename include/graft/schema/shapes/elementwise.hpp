#pragma once
// Shape rules of elementwise operators, and their arithmetic on shape tensors.

#include <graft/schema/shape_context.hpp>

namespace graft::detail {

inline void infer_identity(ShapeContext& c) { c.out() = c.in(0)->facts; }

inline void infer_test(ShapeContext& c) { c.out() = {ElementType::Bool, c.in(0)->facts.shape}; }

/// Whether the type can represent this integer. Symbolic sizes are assumed to fit 32 bits.
inline bool fits(ElementType type, const Dim& value) {
  const auto number = value.constant();
  if (type == ElementType::Bool) return value == 0 || value == 1;
  return type == ElementType::Int64 || (type == ElementType::Int32 && (!number || std::in_range<int32_t>(*number)));
}

inline void infer_cast(ShapeContext& c) {
  c.out().shape = c.in(0)->facts.shape;
  c.out().type = c.node->is("CastLike") ? c.in(1)->type() : static_cast<ElementType>(int_attribute(c.node, "to", 0));
  c.out().elements = c.in(0)->facts.elements;  // dropped later if they do not fit
}

inline void infer_cast_of_bits(ShapeContext& c) {
  c.out() = {static_cast<ElementType>(int_attribute(c.node, "to", 0)), c.in(0)->facts.shape};
}

/// 1 or 0 where the bounds decide whether `a >= b`.
inline Dim not_less(const Dim& a, const Dim& b) {
  if ((a - b).at_least(0)) return 1;
  return (b - a).at_least(1) ? 0 : Dim::unknown_integer();
}

/// Unknown where the operator is not followed symbolically.
inline Dim apply_binary(std::string_view op, const Dim& a, const Dim& b) {
  if (op == "Add" || op == "Sum") return a + b;
  if (op == "Sub") return a - b;
  if (op == "Mul" || op == "And") return a * b;
  if (op == "Or") return a + b - a * b;
  if (op == "Div") return divide(a, b);
  if (op == "Mod" && a.at_least(0) && b.at_least(1)) return a - divide(a, b) * b;
  if (op == "Min") return smaller(a, b);
  if (op == "Max") return larger(a, b);
  if (op == "GreaterOrEqual") return not_less(a, b);
  if (op == "LessOrEqual") return not_less(b, a);
  if (op == "Greater") return not_less(a, b + 1);
  if (op == "Less") return not_less(b, a + 1);
  if (op == "Equal") return not_less(a, b) * not_less(b, a);
  return Dim::unknown_integer();
}

/// Each input's elements, broadcast to the output's count; empty unless all are known scalars or 1-D tensors.
inline List<Shape> aligned_elements(ShapeContext& c) {
  if (!c.in(0)->facts.elements) return {};
  List<Shape> operands;
  const auto count = product(c.out().shape.value_or(Shape{})).constant();
  for (Value input : c.node->inputs()) {
    const std::optional<Shape>& elements = input->facts.elements;
    if (!elements || !count || input->rank() > 1) return {};
    operands.push_back(elements->size() == 1 ? Shape(static_cast<size_t>(*count), (*elements)[0]) : *elements);
    if (std::ssize(operands.back()) != *count) return {};
  }
  return operands;
}

inline void combine_inputs(ShapeContext& c) {
  infer_broadcast(c);
  const List<Shape> operands = aligned_elements(c);
  if (operands.empty()) return;
  Shape result = operands[0];
  for (size_t index = 1; index < operands.size(); ++index) {
    for (size_t i = 0; i < result.size(); ++i) result[i] = apply_binary(c.node->op, result[i], operands[index][i]);
  }
  c.out().elements = std::move(result);
}

inline void infer_arithmetic(ShapeContext& c) {
  c.out().type = c.in(0)->type();
  if (c.out().type == ElementType::Unknown && !c.node->is("Pow")) c.out().type = c.node->inputs().back()->type();
  combine_inputs(c);
}

inline void infer_comparison(ShapeContext& c) {
  c.out().type = ElementType::Bool;
  combine_inputs(c);
}

inline void infer_negation(ShapeContext& c) {
  infer_identity(c);
  if (std::optional<Shape>& elements = c.out().elements) {
    for (Dim& element : *elements) element = Dim(c.node->is("Not") ? 1 : 0) - element;
  }
}

inline void infer_where(ShapeContext& c) {
  c.out().type = c.in(1)->type() == ElementType::Unknown ? c.in(2)->type() : c.in(1)->type();
  infer_broadcast(c);
  const List<Shape> operands = aligned_elements(c);
  if (operands.empty()) return;
  Shape& result = c.out().elements.emplace();
  for (size_t i = 0; i < operands[0].size(); ++i) result.push_back(operands[operands[0][i] == 1 ? 1 : 2][i]);
}

inline void infer_dropout(ShapeContext& c) {
  infer_like_input(c);
  if (c.outputs.size() > 1 && c.node->graph()->opset() >= 10) c.outputs[1] = {ElementType::Bool, c.out().shape};
}

inline void infer_dynamic_quantize(ShapeContext& c) {
  c.outputs = {
      {ElementType::UInt8, c.in(0)->facts.shape}, {ElementType::Float32, Shape{}}, {ElementType::UInt8, Shape{}}};
  c.outputs.truncate(c.node->outputs().size());
}

inline void infer_quantize(ShapeContext& c) {
  c.out().shape = c.in(0)->facts.shape;
  ElementType type = c.in(1)->type();
  if (c.node->is("QuantizeLinear")) type = c.node->input(2) ? c.in(2)->type() : ElementType::UInt8;
  const int64_t chosen = int_attribute(c.node, "output_dtype", 0);
  c.out().type = chosen == 0 ? type : static_cast<ElementType>(chosen);
}

}  // namespace graft::detail
