#pragma once
// Reads an expert's layers and activation. The spellings differ only in how they write a layer.

#include <graft/ir/recipes.hpp>
#include <graft/rules/experts/activation.hpp>
#include <graft/rules/linear/linear.hpp>

namespace graft::rules::detail::experts {

/// A layer of one expert or of all, and the value that it reads.
struct Projection {
  Value input = nullptr;
  ExpertLayers layers{};
};

/// Reads the layer that makes a value, or refuses.
using ReadLayer = std::function<Projection(Value)>;

/// Entries of a constant's first axis.
template <Name stack>
struct Picked : Either<Op<"Gather", Const<stack>, Var<"picks">, Attr<"axis", 0>>,
                       Op<"GatherND", Const<stack>, Shaped<Var<"picks">, "... 1">, Attr<"batch_dims", 0>>> {};

inline const Tensor& weight_of(Value weight, Node reader, const Builder& b) {
  b.require(weight->constant() && weight->constant()->is_readable() && is_float(weight->type()), reader,
            "{:?} is not a float constant", weight->name);
  return *weight->constant();
}

/// The experts' matrices from a stack of `[experts, outputs, inputs]`, or of `[experts, inputs, outputs]`.
inline List<Tensor> unstacked(const Tensor& stack, bool has_outputs_first) {
  const int64_t rows = stack.shape()[1];
  const int64_t columns = stack.shape()[2];
  List<Tensor> matrices;
  for (int64_t expert = 0; expert < stack.shape()[0]; ++expert) {
    matrices.push_back(has_outputs_first ? strided(stack, {rows, columns}, {columns, 1}, expert * rows * columns)
                                         : strided(stack, {columns, rows}, {1, columns}, expert * rows * columns));
  }
  return matrices;
}

inline List<Tensor> rows_of(const Tensor& stack, int64_t width) {
  List<Tensor> rows;
  for (int64_t start = 0; std::cmp_less(start, stack.count()); start += width)
    rows.push_back(strided(stack, {width}, {1}, start));
  return rows;
}

/// The terms of `product + bias`. The bias is null if there is no such sum.
inline std::pair<Value, Value> without_bias(Value result) {
  const auto sum = match<Op<"Add", Var<"product">, Var<"bias", Bias>>>(result);
  if (!sum || sum->value<"product">()->shape() != result->shape()) return {result, nullptr};
  return {sum->value<"product">(), sum->value<"bias">()};
}

/// One expert's own MatMul or Gemm.
inline Projection read_linear(Value result, const Builder& b) {
  const auto [product, added] = without_bias(result);
  b.require(match<Linear<Any>>(product).has_value(), product->producer(), "it is not an expert's linear layer");
  Node node = product->producer();
  const LinearLayer layer(node, b);
  b.require(layer.alpha == 1 && layer.beta == 1 && !layer.transposes_input && !(added && layer.bias), node,
            "it is more than a product and a bias");
  Projection found{node->input(0), {{layer.matrix(true)}, {}}};
  if (Value bias = added ? added : layer.bias) {
    b.require(bias->rank() > 0 && count_of(bias) == layer.out_features() && bias->dim(-1) == layer.out_features(), node,
              "its bias is not one number for each output");
    found.layers.biases = {weight_of(bias, node, b).reshaped({layer.out_features()})};
  }
  return found;
}

inline void append(ExpertLayers& all, const ExpertLayers& more, Node blamed, const Builder& b) {
  b.require(all.weights.empty() ||
                (all.weights[0].shape() == more.weights[0].shape() && all.weights[0].type() == more.weights[0].type() &&
                 all.biases.empty() == more.biases.empty()),
            blamed, "this expert differs from the others in a size, a type or a bias");
  all.weights.append(more.weights);
  all.biases.append(more.biases);
}

/// The outputs of a layer that a Slice or Split keeps: `count` of them, `step` apart.
struct Lanes {
  Value whole;
  int64_t start = 0;
  int64_t step = 1;
  /// The size of the axis that is cut; 0 if none is.
  int64_t width = 0;
};

inline Lanes lanes_of(Value part, int64_t count, const Builder& b) {
  if (!is_made_by(part, "Slice") && !is_made_by(part, "Split")) return {part};
  Lanes lanes{part->producer()->input(0)};
  size_t axis = 0;
  while (axis + 1 < part->rank() && product(sub_shape(part->shape(), axis + 1)) != 1) ++axis;
  Shape uncut = part->shape();
  lanes.width = lanes.whole->shape().at(axis).constant().value_or(0);
  const bool is_last_axis = std::exchange(uncut[axis], lanes.width) == count && lanes.whole->shape() == uncut;
  Elements elements;
  const bool is_even = is_last_axis && elements.all([&] {
    Shape index = elements.index_within(part->shape());
    const auto lane = [&](int64_t own) {
      index[axis] = own;
      const auto source = elements.source_of({part, index});
      index[axis] = source ? source->index[axis] : Dim(-1);
      return source && source->index == index ? index[axis].constant().value_or(-1) : -1;
    };
    lanes.start = lane(0);
    lanes.step = count > 1 ? lane(1) - lanes.start : 1;
    return lanes.start >= 0 && lanes.step > 0;
  });
  b.require(is_even, part->producer(), "it does not cut {} of a layer's outputs", count);
  return lanes;
}

inline ExpertLayers only_lanes(ExpertLayers layers, const Lanes& lanes, int64_t count) {
  const int64_t inputs = layers.inputs();
  for (Tensor& weight : layers.weights)
    weight = strided(weight, {count, inputs}, {lanes.step * inputs, 1}, lanes.start * inputs);
  for (Tensor& bias : layers.biases) bias = strided(bias, {count}, {lanes.step}, lanes.start);
  return layers;
}

/// `down(activation(inner(input)))`, on each row of `input`.
struct Network {
  Projection down;
  ActivationNodes nodes;
  ExpertActivation activation;
  List<ExpertLayers> inner;
  Value input = nullptr;

  Network(Value result, const ReadLayer& read_layer, const Builder& b)
      : down(read_layer(result)),
        nodes(without_reshapes(down.input), b),
        activation(classify(without_reshapes(down.input), nodes.leaves)) {
    Node last = result->producer();
    b.require(!nodes.leaves.empty() && nodes.leaves.size() <= 2, last, "it reads {} layers, not one or two",
              nodes.leaves.size());
    const int64_t width = down.layers.inputs();
    for (Value leaf : nodes.leaves) {
      const Lanes lanes = lanes_of(without_reshapes(leaf), width, b);
      const Projection layer = read_layer(without_reshapes(lanes.whole));
      b.require(layer.layers.outputs() == (lanes.width > 0 ? lanes.width : width) &&
                    layer.layers.inputs() == down.layers.outputs() &&
                    layer.layers.weights.size() == down.layers.weights.size() &&
                    layer.layers.weights[0].type() == down.layers.weights[0].type(),
                leaf->producer(), "its size or type does not fit the expert's last layer");
      b.require(!input || without_reshapes(input) == without_reshapes(layer.input), leaf->producer(),
                "an expert's two inner layers read different values");
      input = layer.input;
      inner.push_back(lanes.width > 0 ? only_lanes(layer.layers, lanes, width) : layer.layers);
    }
    activation.apply = [own = nodes](const Values& leaves, Builder& builder) { return own.apply(leaves, builder); };
  }

  int64_t width() const { return down.layers.outputs(); }

  /// Without its routing.
  Mixture mixture() const { return {.inner = inner, .activation = activation, .down = down.layers}; }
};

}  // namespace graft::rules::detail::experts
