#pragma once

#include <graft/ir/size_relations.hpp>
#include <graft/schema/attributes.hpp>

namespace graft {

/// What a shape rule works on. It fills in what it knows, types first. An Error, as `Value::shape()` throws for an
/// unknown rank, ends it, and what it has written until then stands.
struct ShapeContext {
  Node node;
  List<Facts> outputs;
  const detail::SizeRelations* known = &detail::relations_of(*node->graph());
  /// What holds whenever the node runs without error: sizes that are equal, that broadcast, and that are not 0.
  List<detail::DimPair> equalities{};
  List<detail::DimPair> broadcasts{};
  List<std::pair<Dim, detail::NonZero>> nonzero{};

  Value in(size_t index) const {
    if (!node->input(index)) throw Error("{} lacks its input {}", node->describe(), index);
    return node->input(index);
  }
  Value in(std::string_view name) const { return in(input_index(node, name)); }
  bool has(std::string_view name) const { return input_named(node, name) != nullptr; }
  Facts& out() { return outputs[0]; }

  /// Notes that the two are equal, and returns the simpler one.
  Dim unify(const Dim& a, const Dim& b) {
    if (a == b) return a;
    equalities.push_back({a, b});
    return !a.is_constant() && (b.is_constant() || b.text().size() < a.text().size()) ? b : a;
  }

  /// NumPy's broadcasting. It notes what that implies about the sizes.
  Shape broadcast_shapes(Shape first, const Shape& second) {
    using namespace detail;
    Shape result = first.size() < second.size() ? padded_to(first, second.size()) : std::move(first);
    for (size_t axis = result.size() - second.size(); axis < result.size(); ++axis) {
      const Dim& a = result[axis];
      const Dim& b = second[axis + second.size() - result.size()];
      if (a == b || b == 1) continue;
      const bool neither_stretches = (never_one(a) && never_one(b)) || is_clamped(a, b) || is_clamped(b, a);
      if (!neither_stretches && a != 1) broadcasts.push_back({a, b});
      result[axis] = neither_stretches ? unify(a, b) : broadcast(a, b);
    }
    return result;
  }
};

/// The shape rule of an operator whose result has the type and shape of its first input.
inline void infer_like_input(ShapeContext& c) { c.out() = {c.in(0)->type(), c.in(0)->facts.shape}; }

/// The shape of all inputs, broadcast against each other.
inline void infer_broadcast(ShapeContext& c) {
  if (c.node->find_attribute("broadcast")) throw Error("opsets before 7 broadcast differently");
  Shape shape = c.in(0)->shape();
  for (size_t index = 1; index < c.node->inputs().size(); ++index)
    shape = c.broadcast_shapes(std::move(shape), c.in(index)->shape());
  c.out().shape = std::move(shape);
}

namespace detail {

inline Shape unknown_shape(size_t rank) {
  Shape shape;
  while (shape.size() < rank) shape.push_back(Dim::unknown());
  return shape;
}

/// The contents of a small integer tensor, with a new unknown for each element that is not known.
inline Shape elements_of(Value value) {
  if (value->facts.elements) return *value->facts.elements;
  const auto count = product(value->shape()).constant();
  if (!count || std::cmp_greater(*count, Facts::most_elements)) throw Error("{:?} is not a short list", value->name);
  Shape elements;
  while (std::ssize(elements) < *count) elements.push_back(Dim::unknown_integer());
  return elements;
}

/// An integer that an operator takes as a size.
inline Dim as_size(const Dim& integer) { return integer.at_least(0) ? integer : Dim::unknown(); }

inline Shape sizes_of(Value value) {
  Shape sizes = elements_of(value);
  for (Dim& size : sizes) size = as_size(size);
  return sizes;
}

/// The input that replaced an attribute, with its symbolic contents, or else the attribute.
inline Shape operand_elements(const ShapeContext& context, size_t input, std::string_view name) {
  if (context.node->input(input)) return elements_of(context.in(input));
  return to_shape(required_attribute(context.node, name).as_ints());
}

/// A flag for each axis: whether the list names it.
inline List<uint8_t> marked_axes(const Ints& axes, size_t rank) {
  List<uint8_t> marked(rank);
  for (const int64_t axis : axes) {
    if (std::exchange(marked[normal_axis(axis, rank)], 1) != 0) throw Error("axis {} is listed twice", axis);
  }
  return marked;
}

}  // namespace detail

}  // namespace graft
