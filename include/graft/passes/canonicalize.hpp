#pragma once

#include <graft/passes/canonical_sizes.hpp>
#include <graft/passes/dead_code.hpp>
#include <graft/passes/duplicates.hpp>
#include <graft/passes/fold_constants.hpp>
#include <graft/passes/merge_views.hpp>
#include <graft/passes/simplify.hpp>

namespace graft {

namespace detail {

/// The identity of every node and edge. No pass frees memory before the last of a round, so no address comes twice.
inline List<const void*> wiring_of(Model& model) {
  List<const void*> wiring;
  for (const Graph* graph : model.graphs()) {
    List<Node> nodes = graph->nodes();
    nodes.push_back(graph->exit());
    for (Node node : nodes) {
      wiring.push_back(node);
      for (Value input : node->inputs()) wiring.push_back(input);
    }
  }
  return wiring;
}

}  // namespace detail

/// Runs the clean-up passes until they change nothing, so that patterns can state meaning and not spelling.
/// The model's inputs, outputs and answers stay as they are.
inline void canonicalize(Model& model) {
  constexpr int most_rounds = 32;
  const size_t nodes = model.count_nodes();
  remove_dead_code(model);
  if (model.count_nodes() < nodes) infer_shapes(model);  // a runtime may skip dead nodes, so they imply nothing
  for (int round = 0; round < most_rounds; ++round) {
    const List<const void*> before = detail::wiring_of(model);
    detail::ShapeInference().run(model, true);
    simplify(model);
    fold_constants(model);
    merge_views(model);
    canonicalize_sizes(model);
    remove_duplicates(model);
    remove_dead_code(model);
    if (detail::wiring_of(model) == before) return;
  }
}

}  // namespace graft
