#pragma once

#include <unordered_set>

#include <graft/passes/keep_outputs.hpp>

namespace graft::rules {

namespace detail::clip {

inline bool attends(Node node) {
  return node->op_type().ends_with("Attention")
             ? !node->callee
             : node->is("Softmax") && node->output()->has_shape() && node->output()->rank() >= 3;
}

inline bool sums(Node node) {
  return node->is("Add") || node->is("Sum") || node->is("com.microsoft::BiasAdd") ||
         node->op.starts_with("com.microsoft::Skip");
}

/// The residual operand of the first addition after the attention at `nodes[place]`: the input of its encoder layer.
inline Value residual_around(const List<Node>& nodes, size_t place) {
  std::unordered_set<Node> after{nodes[place]};
  for (++place; place < nodes.size() && !attends(nodes[place]); ++place) {
    Node node = nodes[place];
    Value earlier = nullptr;
    for (Value input : node->inputs()) {
      if (input && is_float(input->type()) && after.contains(input->producer())) {
        after.insert(node);
      } else if (input && input->producer() && !input->constant() && input->has_shape() && input->rank() == 3) {
        earlier = input;
      }
    }
    if (earlier && after.contains(node) && sums(node)) return earlier;
  }
  return nullptr;
}

}  // namespace detail::clip

/// The input of each layer of a text encoder, in order; empty for another kind of model. A layer is recognised as an
/// attention, fused or not, with a residual connection around it.
inline Values encoder_layer_inputs(const Model& model) {
  const Graph& graph = model.graph();
  bool takes_tokens = false;
  for (Value input : graph.inputs()) {
    if (input->tensor || !input->has_shape()) continue;
    if (input->rank() > 3) return {};
    takes_tokens = takes_tokens || (is_integer(input->type()) && input->rank() == 2);
  }
  const List<Node> nodes = graph.nodes();
  Values inputs;
  for (size_t place = 0; takes_tokens && place < nodes.size(); ++place) {
    if (!detail::clip::attends(nodes[place])) continue;
    Value residual = detail::clip::residual_around(nodes, place);
    if (!residual || inputs.contains(residual)) return {};
    inputs.push_back(residual);
  }
  return inputs;
}

/// Adds the output `hidden_states`: the result of the encoder layer `skip + 1` before the last, cast to the type of the
/// first output. In transformers that is `hidden_states[-(skip + 2)]`. Throws if there is no such layer.
inline void add_hidden_states(Model& model, int64_t skip) {
  const Values inputs = encoder_layer_inputs(model);
  const int64_t layers = std::ssize(inputs);
  if (layers == 0) throw Error("it is no text encoder: it has no layers of attention and residual on tokens");
  if (layers == 1) throw Error("the text encoder has no layer before its last");
  if (skip < 0 || skip > layers - 2)
    throw Error("the text encoder has {} layers, so the skip must be from 0 to {}", layers, layers - 2);
  Graph& graph = model.graph();
  Value states = inputs[static_cast<size_t>(layers - 1 - skip)];
  const ElementType type = graph.outputs().at(0)->type();
  if (is_float(type) && type != states->type()) {
    states = graph.add_node("Cast", {states}, {{"to", type}})->output();
    infer_shapes(model);
  }
  set_output(model, "hidden_states", states);
}

}  // namespace graft::rules
