#pragma once
// The state of the matcher's search, and a hook for observing it.

#include <graft/match/captures.hpp>

namespace graft::detail {

/// The enclosing Repeat or Readers, which an Inner continues in the scope that it began in.
struct Loop {
  const Term* repeat;
  int64_t done;
  const Loop* outer;
  size_t scope = 0;
};

/// Match `term` at `value`, then `next`. A term that takes several steps counts them in `stage`.
struct Goal {
  /// The stage of a View or Where that is tested when all else has matched.
  static constexpr size_t at_end = SIZE_MAX;

  const Term* term = nullptr;
  Value value = nullptr;
  const Loop* loop = nullptr;
  const Goal* next = nullptr;
  size_t stage = 0;
  size_t scope = 0;
  /// The node of which `value` is an input; null at a root.
  Node reader = nullptr;

  /// Another goal in the place of this one.
  Goal instead(const Term* other, size_t other_stage = 0) const {
    return {other, value, loop, next, other_stage, scope, reader};
  }
  /// The same, at an input of `node`.
  Goal at_input(const Term* other, Node node, Value input) const { return {other, input, loop, next, 0, scope, node}; }
};

class Matcher;

/// Observes a search. A watched search finds the same matches, but tests a node's attributes after its inputs, so that
/// a miss shows how much else matched.
struct Watcher {
  /// The goals on the path to the current one, in order.
  List<const Goal*> trail;
  /// Called for each goal that fails by itself, before any subgoal. A goal without a term stands for an undetermined
  /// size. The callback may continue with `Matcher::resume`, and returns true to stop the search.
  bool (*at_dead_end)(Watcher&, const Goal&, Matcher&) = nullptr;
  /// Set while the search continues past a dead end. Predicates, which rely on a match, are then skipped.
  bool overlooks_a_fault = false;
};

}  // namespace graft::detail
