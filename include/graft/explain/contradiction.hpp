#pragma once
// Shapes that prove a model unable to run. They confuse every rule downstream, so they are the cause to tell first.

#include <graft/analysis/contradiction.hpp>
#include <graft/explain/explanation.hpp>
#include <graft/explain/trace.hpp>
#include <graft/rewrite/blame.hpp>

namespace graft::detail {

/// The first in the main graph. A branch may well have shapes that fit only when it is not taken.
inline std::optional<Finding> find_contradiction(const Model& model, const Trace& trace) {
  for (Node node : model.graph().nodes()) {
    const std::string reason = trace.survivor(node) ? contradiction_at(node) : "";
    if (!reason.empty())
      return Finding{Finding::Kind::BadShapes, "", {{node, reason}}, {{"", node->provenance.scope, node, {}}}};
  }
  return std::nullopt;
}

}  // namespace graft::detail
