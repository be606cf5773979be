#pragma once

#include <graft/tool/genai/config.hpp>

namespace graft::detail::genai {

/// Whether `value` only becomes rows of GroupQueryAttention's cosines and sines, each from its own position.
inline bool only_becomes_rotary_tables(Value value) {
  return std::all_of(value->uses().begin(), value->uses().end(), [&](const Use& use) {
    Node node = use.node;
    if (is_gqa(node)) return use.index == input_index(node, "cos_cache") || use.index == input_index(node, "sin_cache");
    const auto is_fixed = [&](Value input) {
      return input == value || (input && input->constant() && (input->rank() < 2 || input->dim(0) == 1));
    };
    const bool is_column = is_reshape(node) && node->output()->facts.shape == Shape{value->dim(0), 1};
    return (is_column || has_trait(node, Trait::Elementwise) || node->is("Cast")) &&
           std::all_of(node->inputs().begin(), node->inputs().end(), is_fixed) && node->output()->has_shape() &&
           node->output()->dim(0) == value->dim(0) && only_becomes_rotary_tables(node->output());
  });
}

/// Tables that each step computes up to its length get `length` rows, so the runtime computes them once, on loading.
/// Returns whether there were any.
inline bool fix_rotary_tables(Graph& graph, int64_t length) {
  bool has_changed = false;
  for (Node node : graph.nodes()) {
    if (!node->is("Range") || node->input(1)->constant() || node->input(0)->scalar() != 0 ||
        node->input(2)->scalar() != 1 || !node->output()->has_shape() || !only_becomes_rotary_tables(node->output()))
      continue;
    graph.set_input(node, 1, graph.add_constant(Tensor::scalar(node->input(1)->type(), static_cast<double>(length))));
    has_changed = true;
  }
  return has_changed;
}

}  // namespace graft::detail::genai
