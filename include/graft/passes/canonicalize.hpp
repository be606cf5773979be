#pragma once

#include <graft/passes/canonical_sizes.hpp>
#include <graft/passes/dead_code.hpp>
#include <graft/passes/duplicates.hpp>
#include <graft/passes/fold_constants.hpp>
#include <graft/passes/merge_views.hpp>
#include <graft/passes/simplify.hpp>

namespace graft {

namespace detail {

/// No pass frees memory before the last of a round, so no address comes twice.
inline uint64_t wiring_of(const List<Graph*>& graphs) {
  uint64_t wiring = 0;
  for (const Graph* graph : graphs) wiring = mixed(wiring, Freshness::wiring_of(*graph));
  return wiring;
}

inline void canonicalize_with(Model& model, Simplifier& simplifier) {
  constexpr int most_rounds = 32;
  const uint64_t with_dead_code = wiring_of(model.graphs());
  remove_dead_code(model);
  uint64_t wiring = wiring_of(model.graphs());
  if (wiring != with_dead_code) infer_shapes(model);  // a runtime may skip dead nodes, so they imply nothing
  for (int round = 0; round < most_rounds; ++round) {
    const uint64_t before = wiring;
    ShapeInference::run(model, true);
    simplifier.run(model);
    fold_constants(model);
    merge_views(model);
    canonicalize_sizes(model);
    const List<Graph*> graphs = model.graphs();  // listing them takes a walk, and merging leaves them as they are
    const bool was_quiet = wiring_of(graphs) == before;
    for (Graph* graph : graphs) merge_duplicate_constants(*graph);
    // Rules make many equal constants. Merging them gives only the passes below something to do.
    const uint64_t with_constants_merged = wiring_of(graphs);
    for (Graph* graph : graphs) merge_duplicate_nodes(*graph);
    remove_dead_code(model);
    wiring = wiring_of(model.graphs());
    if (wiring == (was_quiet ? with_constants_merged : before)) return;
  }
}

}  // namespace detail

/// Runs the clean-up passes until they change nothing, so that patterns can state meaning and not spelling.
/// The model's inputs, outputs and answers stay as they are.
inline void canonicalize(Model& model) {
  const RuleSet rules = cleanup::all();
  detail::Simplifier simplifier(rules);
  detail::canonicalize_with(model, simplifier);
}

}  // namespace graft
