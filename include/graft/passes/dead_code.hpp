#pragma once

#include <graft/analysis/liveness.hpp>
#include <graft/ir/model.hpp>
#include <graft/schema/registry.hpp>

namespace graft {

/// Removes the nodes and constants that no output depends on. It keeps inputs, nodes with an unknown operator, and
/// every output of a live node: some operators behave differently without an optional one.
inline void remove_dead_code(Model& model) {
  const List<Graph*> graphs = model.graphs();
  for (size_t index = graphs.size(); index-- > 0;) {  // nested graphs first, as they release outer values
    Graph& graph = *graphs[index];
    sort_nodes(graph);
    for (List<Node> nodes = graph.nodes(); !nodes.empty();) {
      Node node = detail::Walk::take_last(nodes);
      if (detail::is_unread(node) && detail::is_known(node)) graph.erase(node);
    }
  }
  for (Graph* graph : model.graphs()) graph->compact();
}

}  // namespace graft
