#pragma once

#include <graft/ir/graph.hpp>

namespace graft::detail {

/// Change tracking for incremental passes.
class Freshness {
 public:
  /// Whether a node, its inputs and its outputs are unchanged since its facts were inferred.
  static bool is_fresh(Node node, int64_t opset) {
    return node->inferred_from_ != 0 && node->inferred_from_ == state_of(node, opset);
  }
  static void record(Node node, int64_t opset) { Graph::data_of(node).inferred_from_ = state_of(node, opset); }

  /// A hash of the graph's nodes and edges. It changes when they do, unless a new node reuses a freed node's address.
  static uint64_t wiring_of(const Graph& graph) { return graph.wiring_; }

 private:
  /// Edit counts only grow, so their sum is unchanged only if each of them is.
  static uint64_t state_of(Node node, int64_t opset) {
    uint64_t edits = 0;
    for (Value input : node->inputs_) edits += input ? input->edits_ : 0;
    for (Value output : node->outputs_) edits += output ? output->edits_ : 0;
    return (static_cast<uint64_t>(opset) << 48U) + edits + 1;
  }
};

}  // namespace graft::detail
