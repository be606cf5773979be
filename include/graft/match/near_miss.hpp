#pragma once
// Why a pattern does not match: the matcher's deepest failure, and its cause.

#include <graft/match/find.hpp>
#include <graft/match/mismatch.hpp>

namespace graft {

/// It stays valid until the graph changes.
struct NearMiss : Mismatch {
  /// Where the pattern was tried.
  Value root = nullptr;
  /// The nodes that had the right operator, the root first.
  List<Node> matched{};
  /// How many nodes and constants matched. Of two misses of one pattern, the nearer has more.
  size_t depth = 0;
};

namespace detail {

class MissFinder : Watcher {
 public:
  static std::optional<NearMiss> run(const Term& pattern, Value root) {
    MissFinder finder;
    finder.at_dead_end = [](Watcher& self, const Goal& goal, Matcher& matcher) {
      static_cast<MissFinder&>(self).consider(goal, matcher.captures());
      return false;
    };
    finder.best_.root = root;
    try {
      if (Matcher::run(pattern, root, [](const Captures&) { return true; }, &finder)) return std::nullopt;
    } catch (const SearchLimit&) {
      // A watched search takes more steps, so the plain one may still find a match.
      if (Captures found; first_match(pattern, root, found)) return std::nullopt;
    }
    return std::move(finder.best_);
  }

 private:
  static bool is_constant(const Term& term) {
    return term.kind == Term::Kind::Const || term.kind == Term::Kind::Scalar || term.kind == Term::Kind::Factor;
  }

  /// Breaks ties between dead ends of equal depth. Those that rank low are mostly options that the model does not use.
  static int specificity(const Goal& goal, bool entered) {
    const bool after_its_parts = goal.stage == Goal::at_end || (goal.stage == 1 && goal.term->kind != Term::Kind::View);
    if (!goal.term || after_its_parts) return 4;
    if (!entered && goal.term->is_node()) return 0;
    if (!is_constant(*goal.term) || !goal.value || goal.value->constant()) return 3;
    return goal.value->producer() ? 1 : 2;
  }

  void consider(const Goal& goal, const Captures& captures) {
    List<Node> matched = captures.nodes();
    const bool entered = has_operator(goal, captures);
    if (entered && !matched.contains(goal.value->producer())) matched.push_back(goal.value->producer());
    size_t depth = matched.size();
    for (const Goal* met : trail) depth += is_constant(*met->term) ? 1U : 0U;
    const std::pair rank{depth, specificity(goal, entered)};
    const std::pair best{best_.depth, best_specificity_};
    if (rank < best) return;

    Mismatch mismatch = DeadEnd(goal, trail, captures).mismatch();
    if (rank > best) {
      best_ = {std::move(mismatch), best_.root, std::move(matched), depth};
      best_specificity_ = rank.second;
    } else {
      best_.offer(mismatch);
    }
  }

  NearMiss best_;
  int best_specificity_ = -1;
};

inline void collect_misses(const Term& pattern, const Graph& graph, List<NearMiss>& misses) {
  require_facts(graph);
  const RootIndex index(pattern);
  Set<Node> taken;
  // In reverse topological order, so that the inner part of a match is not reported as a miss.
  for (List<Node> nodes = graph.nodes(); !nodes.empty();) {
    Node node = nodes.pop_back();
    for (const Graph* nested : node->subgraphs()) collect_misses(pattern, *nested, misses);
    if (!index.admits(node) || taken.contains(node)) continue;
    for (Value output : node->outputs()) {
      if (Captures found; output && first_match(pattern, output, found)) {
        for (Node inner : found.nodes()) taken.add(inner);
      }
    }
    for (Value output : node->outputs()) {
      if (!output || taken.contains(node)) continue;
      if (auto miss = MissFinder::run(pattern, output)) misses.push_back(*std::move(miss));
    }
  }
}

}  // namespace detail

/// One near miss for each node that has a root operator of the pattern and is not part of a match, the nearest first.
/// This overload takes `*rule.pattern`, for a type-erased rule.
inline List<NearMiss> near_misses(const detail::Term& pattern, const Model& model) {
  List<NearMiss> misses;
  for (size_t index = model.functions.size(); index-- > 0;)
    detail::collect_misses(pattern, *model.functions[index].body, misses);
  detail::collect_misses(pattern, model.graph(), misses);
  // They were found in reverse, and ties must be in model order.
  List<size_t> order;
  while (order.size() < misses.size()) order.push_back(order.size());
  std::sort(order.begin(), order.end(),
            [&](size_t a, size_t b) { return std::pair(misses[a].depth, a) > std::pair(misses[b].depth, b); });
  List<NearMiss> ranked;
  for (const size_t index : order) ranked.push_back(std::move(misses[index]));
  return ranked;
}

template <class Pattern>
List<NearMiss> near_misses(const Model& model) {
  return near_misses(detail::checked_pattern<Pattern>(), model);
}

/// Why the pattern does not match at this value; nullopt if it does.
template <class Pattern>
std::optional<NearMiss> near_miss(Value root) {
  if (!root) throw Error("a value that is left out has no near miss");
  return detail::MissFinder::run(detail::checked_pattern<Pattern>(), root);
}

/// The nearest of `near_misses`.
template <class Pattern>
std::optional<NearMiss> near_miss(const Model& model) {
  List<NearMiss> misses = near_misses<Pattern>(model);
  return misses.empty() ? std::nullopt : std::optional(std::move(misses[0]));
}

}  // namespace graft
