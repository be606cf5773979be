#pragma once
// What each kind of node becomes once its weight is quantised.

#include <graft/rules/quantize/weights.hpp>

namespace graft::rules::detail::quantizing {

inline Value dequantized(Value codes, Value scales, int64_t axis, Builder& b) {
  return b.op("DequantizeLinear", {codes, scales}, {{"axis", axis}, {"block_size", quantized_block}});
}

/// The attribute that lets the CPU provider multiply in int8, without which it is slower than in floats.
inline Attributes accuracy_for(ElementType type, Builder& b) {
  constexpr int64_t int8_level = 4;
  if (!b.uses("MatMulNBits/int8-products", type)) return {};
  b.note("the runtime also rounds each layer's input to 8 bits, block by block");
  return {{"accuracy_level", int8_level}};
}

inline Value quantized_layer(Node layer, const Weight& weight, Builder& b) {
  if (weight.layout != QuantizedLayout::Packed) {
    const bool is_outputs_first = weight.layout == QuantizedLayout::OutputsFirst;
    Value matrix = dequantized(weight.codes, weight.scales, is_outputs_first ? 1 : 0, b);
    return b.copy(layer, 1, is_outputs_first == transposes_weight(layer) ? matrix : b.transpose(matrix, {1, 0}));
  }
  Value x = b.cast(layer->input(0), weight.scales->type());
  if (int_attribute(layer, "transA", 0) != 0) x = b.transpose(x, {1, 0});
  Attributes attributes{{"K", weight.matrix.inputs()},
                        {"N", weight.matrix.outputs()},
                        {"bits", weight.bits},
                        {"block_size", quantized_block}};
  attributes.append(accuracy_for(weight.scales->type(), b));
  b.ignore_attributes(layer);  // `weight` has taken transB into account
  Value product = b.op("com.microsoft::MatMulNBits", {x, weight.codes, weight.scales}, attributes);
  product = b.cast(b.scale(product, float_attribute(layer, "alpha", 1)), layer->output()->type());
  const double beta = float_attribute(layer, "beta", 1);
  return layer->input(2) && beta != 0 ? b.op("Add", {product, b.scale(layer->input(2), beta)}) : product;
}

inline Value quantized_lookup(Node gather, const Weight& table, Builder& b) {
  Value ids = gather->input(1);
  if (table.layout != QuantizedLayout::Packed)
    return dequantized(b.op("Gather", {table.codes, ids}), b.op("Gather", {table.scales, ids}), -1, b);
  Value rows = b.reshape(table.codes, {table.matrix.outputs(), table.matrix.inputs() * table.bits / 8});
  const Attributes attributes{
      {"bits", table.bits}, {"block_size", quantized_block}, {"gather_axis", 0}, {"quantize_axis", 1}};
  return b.cast(b.op("com.microsoft::GatherBlockQuantized", {rows, ids, table.scales}, attributes),
                gather->output()->type());
}

/// QMoE always divides the chosen experts' weights by their sum, so that is undone where MoE does not.
inline Value quantized_experts(Node moe, const Weight& inner, const Weight& down, Builder& b) {
  Attributes attributes{
      {"normalize_routing_weights", 1}, {"expert_weight_bits", inner.bits}, {"block_size", quantized_block}};
  for (const Attribute& own : moe->attributes) {
    if (own.name != "normalize_routing_weights") attributes.push_back(own);
  }
  attributes.append(accuracy_for(inner.scales->type(), b));
  b.ignore_attributes(moe);
  Value logits = input_named(moe, "router_probs");
  Value result = b.op("com.microsoft::QMoE",
                      {{"input", moe->input(0)},
                       {"router_probs", logits},
                       {"fc1_experts_weights", inner.codes},
                       {"fc1_scales", inner.scales},
                       {"fc1_experts_bias", input_named(moe, "fc1_experts_bias")},
                       {"fc2_experts_weights", down.codes},
                       {"fc2_scales", down.scales},
                       {"fc2_experts_bias", input_named(moe, "fc2_experts_bias")}},
                      attributes);
  if (int_attribute(moe, "normalize_routing_weights", 0) != 0) return result;
  Value probabilities = b.op("Softmax", {logits}, {{"axis", 1}});
  Value chosen = b.op_with_outputs("TopK", {probabilities, b.sizes({int_attribute(moe, "k", 1)})}, 2)[0];
  Shape each_token = moe->input(0)->shape();
  each_token.back() = 1;
  return b.op("Mul", {result, b.reshape(b.op("ReduceSum", {chosen}, {{"axes", Ints{1}}}), each_token)});
}

}  // namespace graft::rules::detail::quantizing
