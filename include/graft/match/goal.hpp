#pragma once
// The state of the matcher's search, and the hook through which it can be watched.

#include <graft/match/captures.hpp>

namespace graft::detail {

/// The Repeat that an Inner goes back to.
struct Loop {
  const Term* repeat;
  int64_t done;
  const Loop* outer;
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
};

class Matcher;

/// Follows a search. A watched search finds the same matches, but tests a node's attributes after its inputs, so that
/// a miss shows how much else was right.
struct Watcher {
  /// The goals that were met on the way to the present one, in their order.
  List<const Goal*> trail;
  /// Hears of each goal that fails by itself. One without a term stands for a size that nothing determines.
  /// It may go on from there with `Matcher::resume`. Returns true to stop the search.
  bool (*at_dead_end)(Watcher&, const Goal&, Matcher&) = nullptr;
  /// Set while the search has gone on from a dead end. Predicates rely on their pattern, so they are then not asked.
  bool overlooks_a_fault = false;
};

}  // namespace graft::detail
