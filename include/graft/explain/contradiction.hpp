#pragma once
// Shape conflicts that prove that a model cannot run. They confuse every rule downstream, so they are reported first.

#include <graft/analysis/contradiction.hpp>
#include <graft/explain/explanation.hpp>
#include <graft/explain/trace.hpp>
#include <graft/rewrite/blame.hpp>

namespace graft::detail {

/// The first conflict in the main graph. Subgraphs are skipped: a branch's shapes may conflict when it is not taken.
inline std::optional<Finding> find_contradiction(const Model& model, const Trace& trace) {
  for (Node node : model.graph().nodes()) {
    const std::string reason = trace.survivor(node) ? contradiction_at(node) : "";
    if (!reason.empty())
      return Finding{Finding::Kind::BadShapes, "", {{node, reason}}, {{"", node->provenance.scope, node, {}}}};
  }
  return std::nullopt;
}

}  // namespace graft::detail
