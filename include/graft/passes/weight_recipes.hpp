#pragma once
// The operators that rearrange or combine whole weights, as recipes, so that folding them loads nothing.

#include <graft/analysis/layout.hpp>
#include <graft/ir/recipes.hpp>
#include <graft/schema/shapes/movement.hpp>

namespace graft::detail {

/// A node, its constant inputs, and the type and shape that inference found for one of its outputs.
struct RecipeCall {
  Node node;
  List<Tensor> inputs;
  size_t output;
  ElementType type;
  Ints shape;
};

inline Tensor broadcast_to(const Tensor& input, const Ints& shape) {
  const Ints strides = broadcast_strides(input.shape(), shape);
  return count_elements(shape) == input.count() ? input.reshaped(shape) : strided(input, shape, strides);
}

inline Tensor slice_recipe(const RecipeCall& call) {
  Ints strides = strides_of(call.inputs[0].shape());
  int64_t start = 0;
  for (size_t axis = 0; const SliceRange& range : slice_ranges(call.node)) {
    const auto first = range.start.constant();
    if (!first || range.count != call.shape.at(axis)) throw Error("the slice is not known");
    start += *first * strides[axis];
    strides[axis++] *= range.count.at_least(2) ? range.step : 0;
  }
  return strided(call.inputs[0], call.shape, strides, start);
}

inline Tensor split_recipe(const RecipeCall& call) {
  const Tensor& input = call.inputs[0];
  const size_t axis = normal_axis(int_attribute(call.node, "axis", 0), input.rank());
  Dim start = 0;
  for (size_t index = 0; index < call.output; ++index) {
    if (!call.node->output(index)) throw Error("the split is not known");
    start = start + call.node->output(index)->dim(static_cast<int64_t>(axis));
  }
  const int64_t first = start.constant().value_or(-1);
  Ints fitted = input.shape();
  fitted[axis] = call.shape.at(axis);
  if (first < 0 || first > input.shape()[axis] - fitted[axis] || fitted != call.shape)
    throw Error("the split does not fit");
  const Ints strides = strides_of(input.shape());
  return strided(input, call.shape, strides, first * strides[axis]);
}

inline Tensor gather_recipe(const RecipeCall& call) {
  const Tensor& data = call.inputs[0];
  if (!is_integer(call.inputs[1].type())) throw Error("the indices are not integers");
  const size_t axis = normal_axis(int_attribute(call.node, "axis", 0), data.rank());
  const auto length = static_cast<size_t>(data.shape()[axis]);
  List<size_t> indices;
  for (const int64_t index : call.inputs[1].values<int64_t>()) indices.push_back(normal_axis(index, length));
  const size_t block = static_cast<size_t>(strides_of(data.shape())[axis]) * bits_of(data.type()) / 8;
  return Tensor::computed(data.type(), call.shape, {data}, 0, [=](size_t, size_t size, std::byte* out) {
    const Bytes bytes = data.read();
    for (size_t i = 0; i * block < size; ++i) {
      std::memcpy(out + i * block, bytes.data() + (i / indices.size() * length + indices[i % indices.size()]) * block,
                  block);
    }
  });
}

inline Tensor mat_mul_recipe(const RecipeCall& call) {
  constexpr double most_products = 1e10;
  const Tensor& left = call.inputs[0];
  if (!is_float(call.type) || call.shape.size() != 2 ||
      static_cast<double>(left.count()) * static_cast<double>(call.shape[1]) > most_products) {
    throw Error("no recipe for this product");
  }
  return plus_low_rank(broadcast_to(Tensor::scalar(call.type, 0), call.shape), left, call.inputs[1], 1);
}

using WeightRecipe = Tensor (*)(const RecipeCall&);

/// Null for most operators. A recipe throws Error for a call that it does not cover.
inline WeightRecipe find_weight_recipe(Node node) {
  if (is_reshape(node)) return [](const RecipeCall& call) { return call.inputs[0].reshaped(call.shape); };
  if (node->is("Transpose"))
    return [](const RecipeCall& call) { return transposed(call.inputs[0], permutation_of(call.node)); };
  if (node->is("Expand")) return [](const RecipeCall& call) { return broadcast_to(call.inputs[0], call.shape); };
  if (node->is("Cast")) return [](const RecipeCall& call) { return converted(call.inputs[0], call.type); };
  if (node->is("ConstantOfShape"))
    return [](const RecipeCall& call) { return broadcast_to(fill_of(call.node).reshaped({}), call.shape); };
  if (node->is("Concat")) {
    return [](const RecipeCall& call) {
      return concatenated(call.inputs, normal_axis(int_attribute(call.node, "axis", 1), call.inputs[0].rank()));
    };
  }
  if (node->is("Slice")) return slice_recipe;
  if (node->is("Split")) return split_recipe;
  if (node->is("Gather")) return gather_recipe;
  return node->is("MatMul") ? mat_mul_recipe : nullptr;
}

}  // namespace graft::detail
