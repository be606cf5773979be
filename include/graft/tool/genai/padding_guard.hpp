#pragma once

#include <graft/tool/genai/interface.hpp>

namespace graft::detail::genai {

/// Makes a step fail if the mask marks a past token as padding. ONNX has no assertion, so the logits get a zero that
/// has passed a Reshape to one element more for each such token. The runtime's error shows that node's name.
inline void refuse_padding_in_past(Graph& graph, Value ids, Value mask) {
  const auto ints = [&](const Ints& numbers) { return graph.add_constant(Tensor::of(numbers)); };
  const auto zero = [&](ElementType type) { return graph.add_constant(Tensor::scalar(type, 0)); };
  const auto op = [&](const char* type, const Values& inputs, Attributes attributes = {}) {
    return graph.add_node(type, inputs, std::move(attributes))->output();
  };
  Value tokens = op("Gather", {op("Shape", {ids}), ints({1})});
  Value past = op("Slice", {mask, ints({0}), op("Neg", {tokens}), ints({1})});
  Value is_padding = op("Cast", {op("Equal", {past, zero(mask->type())})}, {{"to", ElementType::Int64}});
  Value size = op("Add", {op("ReduceSum", {is_padding}, {{"keepdims", 0}}), ints({1})});
  Value logits = graph.outputs()[0];
  Value checked = op("Reshape", {zero(logits->type()), size});
  graph.edit(checked->producer()).name =
      "this model's state would keep the padding: give a batch prompts of one length";
  graph.set_input(graph.exit(), 0, op("Add", {logits, op("Gather", {checked, zero(ElementType::Int64)})}));
}

}  // namespace graft::detail::genai
