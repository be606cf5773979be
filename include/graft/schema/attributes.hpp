#pragma once
// Reading attributes, with their defaults and the inputs that replace them in later opsets.

#include <algorithm>

#include <graft/schema/named_inputs.hpp>

namespace graft {

namespace detail {

inline const AttributeSchema* find_attribute_schema(std::string_view op, std::string_view name, int64_t opset) {
  const OperatorSchema* schema = find_schema(op, opset);
  return schema ? schema->attribute(name) : nullptr;
}

/// The input that has replaced the attribute in that opset.
inline std::optional<size_t> input_for_attribute(std::string_view op, std::string_view name, int64_t opset) {
  const AttributeSchema* attribute = find_attribute_schema(op, name, opset);
  return attribute ? attribute->input : std::nullopt;
}

inline Attribute attribute_from_input(std::string_view name, Value input) {
  const Tensor* tensor = input->constant();
  if (tensor && tensor->is_readable()) {
    if (is_float(tensor->type())) return {std::string(name), tensor->values<float>()};
    return {std::string(name), tensor->values<int64_t>()};
  }
  if (const auto ints = input->facts.elements ? to_ints(*input->facts.elements) : std::nullopt) {
    return {std::string(name), *ints};
  }
  Attribute unknown;
  unknown.name = name;
  return unknown;
}

/// The input that stands for an attribute of `op` in later opsets.
inline Tensor attribute_as_input(std::string_view op, const Attribute& attribute, Value first_input) {
  if (attribute.floats.empty())
    return attribute.kind == Attribute::Kind::Int && op == "DFT" ? Tensor::of(attribute.ints).reshaped({})
                                                                 : Tensor::of(attribute.ints);
  if (attribute.kind == Attribute::Kind::FloatList || !first_input) {
    return Tensor::of(ElementType::Float32, {std::ssize(attribute.floats)}, attribute.floats);
  }
  return Tensor::scalar(first_input->type(), attribute.floats[0]);
}

/// The steps of a Slice with `count` ranges. Throws when they are only known at run time.
inline Ints slice_steps(Node slice, size_t count) {
  return slice->input(4) ? attribute_from_input("steps", slice->input(4)).as_ints() : Ints(count, 1);
}

/// The tensor that a Constant node yields, where it is a plain one.
inline std::optional<Tensor> constant_of(const Attribute& value) {
  switch (value.kind) {
    case Attribute::Kind::Tensor: return value.tensors[0];
    case Attribute::Kind::Int: return Tensor::of(ElementType::Int64, {}, value.ints);
    case Attribute::Kind::IntList: return Tensor::of(value.ints);
    case Attribute::Kind::Float: return Tensor::of(ElementType::Float32, {}, value.floats);
    case Attribute::Kind::FloatList: return Tensor::of(ElementType::Float32, {std::ssize(value.floats)}, value.floats);
    default: return std::nullopt;
  }
}

/// The element that a ConstantOfShape repeats.
inline Tensor fill_of(Node node) {
  const Attribute* value = node->find_attribute("value");
  if (!value) return Tensor::scalar(ElementType::Float32, 0);
  if (value->tensors.size() != 1 || value->tensors[0].count() != 1)
    throw Error("{} has no single value", node->describe());
  return value->tensors[0];
}

}  // namespace detail

/// The attribute as written; else the input that replaced it in later opsets; else its default in the model's opset.
/// Its kind is `Opaque` when the value is only known at run time.
inline std::optional<Attribute> attribute(Node node, std::string_view name) {
  if (const Attribute* written = node->find_attribute(name)) return *written;
  const AttributeSchema* known = detail::find_attribute_schema(node->op, name, node->graph()->opset());
  if (!known || !known->input) return known ? known->default_value : std::nullopt;
  Value input = node->input(*known->input);
  return input ? std::optional(detail::attribute_from_input(name, input)) : std::nullopt;
}

/// Throws when the attribute has neither a value nor a default.
inline Attribute required_attribute(Node node, std::string_view name) {
  auto found = attribute(node, name);
  if (!found) throw Error("{} has no attribute {:?}", node->describe(), name);
  return *std::move(found);
}

inline int64_t int_attribute(Node node, std::string_view name, int64_t otherwise) {
  if (const Attribute* written = node->find_attribute(name)) return written->as_int();
  const auto found = attribute(node, name);
  return found ? found->as_int() : otherwise;
}

inline double float_attribute(Node node, std::string_view name, double otherwise) {
  const auto found = attribute(node, name);
  return found ? found->as_float() : otherwise;
}

inline Ints ints_attribute(Node node, std::string_view name, const Ints& otherwise) {
  if (const Attribute* written = node->find_attribute(name)) return written->as_ints();
  const auto found = attribute(node, name);
  return found ? found->as_ints() : otherwise;
}

/// Counts a negative axis from the end. Throws when it is out of range.
inline size_t normal_axis(int64_t axis, size_t rank) {
  const auto signed_rank = static_cast<int64_t>(rank);
  if (axis < -signed_rank || axis >= signed_rank) throw Error("axis {} is out of range for rank {}", axis, rank);
  return static_cast<size_t>(axis < 0 ? axis + signed_rank : axis);
}

/// 0, 1, and so on.
inline Ints all_axes(size_t rank) {
  Ints axes;
  while (axes.size() < rank) axes.push_back(std::ssize(axes));
  return axes;
}

/// The permutation of a Transpose whose input has a known rank.
inline Ints permutation_of(Node transpose) {
  const size_t rank = transpose->input(0)->rank();
  const Attribute* written = transpose->find_attribute("perm");
  Ints permutation = written ? written->as_ints() : all_axes(rank);
  if (!written) std::reverse(permutation.begin(), permutation.end());
  bool valid = permutation.size() == rank;
  for (int64_t axis = 0; std::cmp_less(axis, rank); ++axis)
    valid = valid && std::count(permutation.begin(), permutation.end(), axis) == 1;
  if (!valid) throw Error("{} does not permute {} axes", transpose->describe(), rank);
  return permutation;
}

}  // namespace graft
