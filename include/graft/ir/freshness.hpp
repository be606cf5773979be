#pragma once

#include <graft/ir/graph.hpp>

namespace graft::detail {

/// Tells what has changed without a search.
class Freshness {
 public:
  /// Whether a node, its inputs and its outputs are as they were when its facts were inferred.
  static bool is_fresh(Node node, int64_t opset) {
    return node->inferred_from_ != 0 && node->inferred_from_ == state_of(node, opset);
  }
  static void record(Node node, int64_t opset) { Graph::data_of(node).inferred_from_ = state_of(node, opset); }

  /// Differs once a node or edge of the graph does, unless a node has been freed and another has got its address.
  static uint64_t wiring_of(const Graph& graph) { return graph.wiring_; }

 private:
  /// Each count only grows, so the sum stays only while all of them do.
  static uint64_t state_of(Node node, int64_t opset) {
    uint64_t edits = 0;
    for (Value input : node->inputs_) edits += input ? input->edits_ : 0;
    for (Value output : node->outputs_) edits += output ? output->edits_ : 0;
    return (static_cast<uint64_t>(opset) << 48U) + edits + 1;
  }
};

}  // namespace graft::detail
