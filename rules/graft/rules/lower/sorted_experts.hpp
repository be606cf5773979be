#pragma once
// A Mixture in standard operators: all choices are sorted by expert, and each expert runs on its own run of them.

#include <graft/ir/recipes.hpp>
#include <graft/rules/experts/mixture.hpp>

namespace graft::rules::detail::experts {

/// The results of `layers` side by side. `counts` has the number of rows for each expert.
inline Value grouped_product(Value rows, Value counts, const List<ExpertLayers>& layers, Builder& b) {
  const size_t experts = layers[0].weights.size();
  const int64_t outputs = layers[0].outputs();
  const Tensor no_bias = strided(Tensor::scalar(rows->type(), 0), {outputs}, {0});
  Values groups = b.op_with_outputs("Split", {rows, counts}, experts, {{"axis", 0}});
  for (size_t expert = 0; expert < experts; ++expert) {
    List<Tensor> weights;
    List<Tensor> biases;
    bool has_bias = false;
    for (const ExpertLayers& layer : layers) {
      weights.push_back(layer.weights[expert]);
      biases.push_back(layer.biases.empty() ? no_bias : layer.biases[expert]);
      has_bias = has_bias || !layer.biases.empty();
    }
    const auto whole = [&](const List<Tensor>& parts) {
      Ints shape = parts[0].shape();
      shape[0] *= std::ssize(parts);
      return b.constant(stacked(parts).reshaped(shape));
    };
    groups[expert] =
        b.op("Gemm", {groups[expert], whole(weights), has_bias ? whole(biases) : nullptr}, {{"transB", 1}});
  }
  return b.declare(b.op("Concat", groups, {{"axis", 0}}), rows->type(), {rows->dim(0), outputs * std::ssize(layers)});
}

inline Value as_sorted_experts(const Mixture& mixture, Builder& b) {
  constexpr ElementType int64 = ElementType::Int64;
  const ElementType type = mixture.x->type();
  b.require_target("Experts/sorted", type);
  b.require_opset(13, "a Split gets its sizes at run time");
  const Dim total = mixture.x->dim(0) * mixture.choices();
  const auto order_of = [&](Value list) {
    return b.op_with_outputs("TopK", {list, b.sizes({total})}, 2, {{"largest", 0}})[1];
  };
  Value order = order_of(b.reshape(mixture.chosen, {total}));
  Value experts = b.constant(Tensor::of(all_axes(static_cast<size_t>(mixture.experts()))));
  Value marks = b.cast(b.op("Equal", {b.reshape(mixture.chosen, {total, 1}), experts}), int64);
  Value counts = b.op("ReduceSum", {marks}, {{"axes", Ints{0}}, {"keepdims", 0}});

  Value weights = b.cast(mixture.weights, type);
  Value tokens = b.op("Div", {order, b.scalar(int64, static_cast<double>(mixture.choices()))});
  Value rows = b.op("Gather", {mixture.x, tokens});
  if (mixture.scales_input) rows = b.op("Mul", {rows, b.op("Gather", {b.reshape(weights, {total, 1}), order})});
  Value inner = grouped_product(rows, counts, mixture.inner, b);
  const int64_t width = mixture.down.inputs();
  const Values lanes = mixture.inner.size() == 1
                           ? Values{inner}
                           : b.op_with_outputs("Split", {inner}, 2, {{"axis", 1}, {"split", Ints{width, width}}});
  rows = grouped_product(mixture.activation.apply(lanes, b), counts, {mixture.down}, b);

  Value terms = b.op("Gather", {rows, b.reshape(order_of(order), mixture.chosen->shape())});
  if (!mixture.scales_input) terms = b.op("Mul", {terms, b.reshape(weights, joined(weights->shape(), {1}))});
  return b.op("ReduceSum", {terms}, {{"axes", Ints{1}}, {"keepdims", 0}});
}

}  // namespace graft::rules::detail::experts
