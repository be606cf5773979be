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

/// Null if the attribute is not an input in the node's opset, or is left out.
inline Value input_in_place_of(Node node, std::string_view attribute) {
  const auto index = input_for_attribute(node->op, attribute, node->graph()->opset());
  return index ? node->input(*index) : nullptr;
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
  const bool is_data = first_input && (op == "Clip" || (op == "Pad" && attribute.name == "value"));
  if (is_data && attribute.ints.size() == 1) return Tensor::of(first_input->type(), {}, attribute.ints);
  if (attribute.floats.empty())
    return attribute.kind == Attribute::Kind::Int && op == "DFT" ? Tensor::of(attribute.ints).reshaped({})
                                                                 : Tensor::of(attribute.ints);
  if ((attribute.kind == Attribute::Kind::FloatList && !is_data) || !first_input) {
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

/// Whether a ScatterND or ScatterElements overwrites its targets, and does not reduce into them.
inline bool scatter_assigns(Node scatter) {
  const Attribute* reduction = scatter->find_attribute("reduction");
  return !reduction || reduction->as_string() == "none";
}

/// 0, 1, and so on.
inline Ints all_axes(size_t rank) {
  Ints axes;
  while (axes.size() < rank) axes.push_back(std::ssize(axes));
  return axes;
}

/// The permutation that undoes this one.
inline Ints inverse_permutation(const Ints& order) {
  Ints places(order.size());
  for (size_t place = 0; place < order.size(); ++place)
    places.at(static_cast<size_t>(order[place])) = static_cast<int64_t>(place);
  return places;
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

namespace detail {

/// The default that the standard gives in words, since it depends on the node's ranks or weight.
inline std::optional<Attribute> implied_default(Node node, std::string_view name) {
  const OperatorSchema* schema = schema_of(node);
  if (!schema || !schema->attribute(name) || !node->input(0) || !node->input(0)->has_shape()) return std::nullopt;
  const size_t rank = node->input(0)->rank();
  const std::string key(name);
  if (node->is("Transpose")) {
    Ints reversed = all_axes(rank);
    std::reverse(reversed.begin(), reversed.end());
    return Attribute(key, reversed);
  }
  if (!schema->attribute("kernel_shape") || rank < 2) return std::nullopt;
  if (name == "strides" || name == "dilations") return Attribute(key, Ints(rank - 2, 1));
  if (name == "output_padding") return Attribute(key, Ints(rank - 2));
  if (name == "pads") {
    bool is_automatic = false;  // not through find_attribute: the rule has not read these
    for (const Attribute& other : node->attributes) {
      is_automatic = is_automatic || other.name == "output_shape" ||
                     (other.name == "auto_pad" && other.strings != List<std::string>{"NOTSET"});
    }
    return is_automatic ? std::nullopt : std::optional(Attribute(key, Ints(2 * (rank - 2))));
  }
  Value weight = node->is("Conv") || node->is("ConvTranspose") ? node->input(1) : nullptr;
  const auto kernel = weight && weight->has_shape() ? to_ints(sub_shape(weight->shape(), 2)) : std::nullopt;
  return name == "kernel_shape" && kernel ? std::optional(Attribute(key, *kernel)) : std::nullopt;
}

/// What patterns see of an attribute.
inline std::optional<Attribute> effective_attribute(Node node, std::string_view name) {
  auto found = attribute(node, name);
  return found ? found : implied_default(node, name);
}

/// The rank that an `axis` or `axes` attribute is relative to; 0 for another attribute, or if it is unknown.
inline int64_t rank_for_axes(Node node, std::string_view name) {
  if (name != "axis" && name != "axes") return 0;
  Value value = node->is("Unsqueeze") || node->is("OneHot") ? node->output() : node->input(0);
  return value && value->has_shape() ? std::ssize(value->shape()) : 0;
}

/// An attribute of `node`, with its axes counted from the front where the rank is known.
inline Attribute with_normal_axes(Attribute attribute, Node node) {
  const int64_t rank = rank_for_axes(node, attribute.name);
  for (int64_t& axis : attribute.ints) axis += axis < 0 ? rank : 0;
  return attribute;
}

/// Whether the node would mean the same without this attribute.
inline bool is_default(const Attribute& written, Node node) {
  const AttributeSchema* known = find_attribute_schema(node->op, written.name, node->graph()->opset());
  const auto usual = known && known->default_value ? known->default_value : implied_default(node, written.name);
  return usual && have_same_value(with_normal_axes(written, node), with_normal_axes(*usual, node));
}

}  // namespace detail

}  // namespace graft
