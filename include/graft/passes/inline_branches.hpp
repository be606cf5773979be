#pragma once

#include <graft/ir/model.hpp>

namespace graft::detail {

inline void inline_constant_if(Graph& graph, Node node) {
  const auto condition = node->is("If") ? node->input(0)->scalar() : std::nullopt;
  const Attribute* taken = condition ? node->find_attribute(*condition != 0 ? "then_branch" : "else_branch") : nullptr;
  if (!taken || taken->graphs.size() != 1) return;
  Graph& branch = *taken->graphs[0];
  if (!branch.inputs().empty() || branch.outputs().size() != node->outputs().size()) return;
  graph.absorb(branch);
  for (size_t index = 0; index < node->outputs().size(); ++index) {
    if (node->output(index)) graph.replace_uses(node->output(index), branch.outputs()[index]);
  }
  graph.erase(node);
}

/// Replaces each If whose condition is a constant by the branch that it takes.
inline void inline_branches(Model& model) {
  for (Graph* graph : model.graphs()) {
    for (Node node : graph->may_have_subgraphs() ? graph->nodes() : List<Node>{}) {
      if (!node->is_erased()) inline_constant_if(*graph, node);
    }
    sort_nodes(*graph);
  }
}

}  // namespace graft::detail
