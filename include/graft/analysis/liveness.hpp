#pragma once

#include <graft/schema/attributes.hpp>

namespace graft::detail {

inline bool is_unread(Node node) {
  for (Value output : node->outputs()) {
    if (output && !output->uses().empty()) return false;
  }
  return true;
}

/// Dead code elimination: erases the producers of `values` that have no uses left, transitively. Non-standard operators
/// may have side effects, so they are erased only if they are in `matched`. Returns the erased nodes.
inline List<Node> erase_unread(Graph& graph, Values values, const List<Node>& matched = {}) {
  List<Node> erased;
  while (!values.empty()) {
    Node node = values.pop_back()->producer();
    if (!node || node->is_erased() || !is_unread(node) || !(is_standard(node) || matched.contains(node))) continue;
    values.append(graph.erase(erased.push_back(node)));
  }
  return erased;
}

}  // namespace graft::detail
