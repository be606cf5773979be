#pragma once

#include <graft/kernels/elementwise.hpp>
#include <graft/schema/movement_shapes.hpp>

namespace graft::detail {

/// A node, its constant inputs, and the type and shape that inference found for one of its outputs.
struct KernelCall {
  Node node;
  List<Tensor> inputs;
  size_t output;
  ElementType type;
  Ints shape;
};

inline Tensor evaluate_cast(const KernelCall& call) {
  const Tensor& input = call.inputs[0];
  if (is_float(input.type()) && is_integer(call.type)) {
    if (input.count() > Facts::most_elements) throw Error("too many values to check");
    for (const double value : input.values<double>()) {  // out of range, the result is undefined
      if (!(std::abs(value) < 0x1p62) || rounded_to(call.type, value) != std::trunc(value)) throw Error("out of range");
    }
  }
  return converted(input, call.type);
}

inline Tensor evaluate_slice(const KernelCall& call) {
  Ints strides = strides_of(call.inputs[0].shape());
  int64_t start = 0;
  for (size_t axis = 0; const SliceRange& range : slice_ranges({call.node, {}})) {
    const auto first = range.start.constant();
    if (!first || range.count != call.shape.at(axis)) throw Error("the slice is not known");
    start += *first * strides[axis];
    strides[axis++] *= range.count.at_least(2) ? range.step : 0;
  }
  return strided(call.inputs[0], call.shape, strides, start);
}

inline Tensor evaluate_split(const KernelCall& call) {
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

inline Tensor evaluate_gather(const KernelCall& call) {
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

/// Inference knows the length only where the bounds are whole numbers.
inline Tensor evaluate_range(const KernelCall& call) {
  const double start = call.inputs[0].only_value().value_or(NAN);
  const double step = call.inputs[2].only_value().value_or(NAN);
  const double farthest = std::abs(start) + std::abs(step) * static_cast<double>(call.shape.at(0));
  if (!(farthest < (is_float(call.type) ? 0x1p24 : 0x1p53))) throw Error("the range is not exact");
  const size_t width = bits_of(call.type) / 8;
  return Tensor::computed(call.type, call.shape, {}, width,
                          [=, type = call.type](size_t offset, size_t size, std::byte* out) {
                            for (size_t i = 0, index = offset / width; i < size / width; ++i, ++index) {
                              store_element(type, out, i, start + step * static_cast<double>(index));
                            }
                          });
}

inline Tensor evaluate_mat_mul(const KernelCall& call) {
  constexpr double most_products = 1e10;
  const Tensor& left = call.inputs[0];
  if (!is_float(call.type) || call.shape.size() != 2 ||
      static_cast<double>(left.count()) * static_cast<double>(call.shape[1]) > most_products) {
    throw Error("no kernel for this product");
  }
  return plus_low_rank(broadcast_to(Tensor::scalar(call.type, 0), call.shape), left, call.inputs[1], 1);
}

inline Tensor evaluate_non_zero(const KernelCall& call) {
  const Tensor& input = call.inputs[0];
  const List<double> values = input.values<double>();
  Ints indices;
  for (size_t axis = 0; const int64_t stride : strides_of(input.shape())) {
    for (int64_t offset = 0; offset < std::ssize(values); ++offset) {
      if (values[static_cast<size_t>(offset)] != 0) indices.push_back(offset / stride % input.shape()[axis]);
    }
    ++axis;
  }
  return Tensor::of(call.type, call.shape, indices);
}

/// Only of all of a list of integers, as in shape computations.
inline Tensor evaluate_reduce_max(const KernelCall& call) {
  if (!is_integer(call.type) || call.inputs[0].count() == 0 || count_elements(call.shape) != 1)
    throw Error("no kernel for this reduction");
  const Ints values = call.inputs[0].values<int64_t>();
  return Tensor::of(call.type, call.shape, Ints{*std::max_element(values.begin(), values.end())});
}

using FoldKernel = std::function<Tensor(const KernelCall&)>;

/// Null for an operator that is never folded. A kernel throws Error for a call that it cannot answer exactly; what it
/// returns is a recipe, so a result that is not wanted costs nothing.
inline FoldKernel find_kernel(std::string_view op) {
  if (op == "Reshape" || op == "Squeeze" || op == "Unsqueeze" || op == "Flatten") {
    return [](const KernelCall& call) { return call.inputs[0].reshaped(call.shape); };
  }
  if (op == "Transpose")
    return [](const KernelCall& call) { return transposed(call.inputs[0], permutation_of(call.node)); };
  if (op == "Expand") return [](const KernelCall& call) { return broadcast_to(call.inputs[0], call.shape); };
  if (op == "ConstantOfShape") {
    return [](const KernelCall& call) { return broadcast_to(fill_of(call.node).reshaped({}), call.shape); };
  }
  if (op == "Concat") {
    return [](const KernelCall& call) {
      return concatenated(call.inputs, normal_axis(int_attribute(call.node, "axis", 1), call.inputs[0].rank()));
    };
  }
  if (op == "Cast") return evaluate_cast;
  if (op == "Slice") return evaluate_slice;
  if (op == "Split") return evaluate_split;
  if (op == "Gather") return evaluate_gather;
  if (op == "Range") return evaluate_range;
  if (op == "NonZero") return evaluate_non_zero;
  if (op == "ReduceMax") return evaluate_reduce_max;
  if (op == "MatMul") return evaluate_mat_mul;
  const auto scalar = find_folded_op(op);
  if (!scalar) return nullptr;
  return [op = *scalar](const KernelCall& call) { return fold_elements(op, call.inputs, call.type, call.shape); };
}

}  // namespace graft::detail
