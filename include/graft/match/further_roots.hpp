#pragma once
// Where the roots of a pattern after its first may be: a bounded distance downstream of a value that they share.

#include <graft/match/node_tests.hpp>

namespace graft::detail {

/// The most nodes between a term's root and one of its leaves.
inline size_t height_of(const Term& term) {
  constexpr int64_t most_steps = 4096;
  if (term.kind == Term::Kind::Repeat) {
    return height_of(*term.parts[0]) * static_cast<size_t>(std::min(term.high, most_steps)) + height_of(*term.parts[1]);
  }
  size_t height = 0;
  for (const Term* part : term.parts) height = std::max(height, height_of(*part));
  if (term.kind == Term::Kind::View) return height + longest_view;
  return term.is_node() ? height + 1 : height;
}

/// The results in `graph` at which `root` may match with one of `shared` among its values, the nearest first.
inline Values candidate_roots(const Term& root, Values shared, const Graph* graph) {
  Set<Node> seen;
  size_t next = 0;
  for (size_t level = height_of(root); level > 0 && next < shared.size(); --level) {
    for (const size_t end = shared.size(); next < end; ++next) {
      if (!shared[next]) continue;
      for (const Use& use : shared[next]->uses()) {
        if (use.node->graph() == graph && seen.add(use.node)) shared.append(use.node->outputs());
      }
    }
  }
  Values candidates;
  for (Value value : shared) {
    if (value && value->graph() == graph && value->producer() && may_start_at(root, value)) candidates.push_back(value);
  }
  return candidates;
}

/// The order of the graph. New nodes may share a position until it is sorted.
inline bool comes_before(Value a, Value b) {
  const auto place = [](Value value) {
    return std::array<uint64_t, 3>{value->producer()->position(), value->producer()->id(), value->output_index()};
  };
  return place(a) < place(b);
}

}  // namespace graft::detail
