#pragma once

#include <graft/passes/canonical_sizes.hpp>
#include <graft/passes/dead_code.hpp>
#include <graft/passes/duplicates.hpp>
#include <graft/passes/fold_constants.hpp>
#include <graft/passes/merge_views.hpp>
#include <graft/passes/simplify.hpp>

namespace graft {

namespace detail {

/// A hash of all nodes and edges. Only the last pass of a round frees memory, so no address is reused within it.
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
    const List<Graph*> graphs = model.graphs();  // listed once, since that is slow and CSE does not change them
    const bool was_quiet = wiring_of(graphs) == before;
    for (Graph* graph : graphs) merge_duplicate_constants(*graph);
    // Rules make many equal constants. Merging them creates work only for the passes below, so needs no further round.
    const uint64_t with_constants_merged = wiring_of(graphs);
    for (Graph* graph : graphs) merge_duplicate_nodes(*graph);
    remove_dead_code(model);
    wiring = wiring_of(model.graphs());
    if (wiring == (was_quiet ? with_constants_merged : before)) return;
  }
}

}  // namespace detail

/// Runs the clean-up passes to a fixed point, so that patterns need to match only one spelling. The model's inputs,
/// outputs and results are unchanged.
inline void canonicalize(Model& model) {
  detail::Simplifier simplifier;
  detail::canonicalize_with(model, simplifier);
}

}  // namespace graft
