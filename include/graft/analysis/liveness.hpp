#pragma once

#include <graft/schema/attributes.hpp>

namespace graft::detail {

inline bool is_unread(Node node) {
  for (Value output : node->outputs()) {
    if (output && !output->uses().empty()) return false;
  }
  return true;
}

/// Erases the producers of `values` that nothing reads any more, and theirs in turn. Operators outside the standard
/// may have effects, so only those in `matched` go. Returns what it erased.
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
