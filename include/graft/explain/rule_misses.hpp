#pragma once
// The near misses of rules, with each site reported once.

#include <graft/match/approximate.hpp>
#include <graft/rewrite/blame.hpp>
#include <graft/rewrite/stages.hpp>

namespace graft::detail {

struct RuleMiss : ApproximateMatch {
  const AnyRule* rule = nullptr;
};

/// Nodes that a match, or a better near miss, accounts for.
class Claims {
 public:
  void add(const List<Node>& nodes) {
    for (Node node : nodes) claimed_.add(node);
  }
  bool has_most_of(const List<Node>& nodes) const {
    size_t count = 0;
    for (Node node : nodes) count += claimed_.contains(node) ? 1U : 0U;
    return 2 * count > nodes.size();
  }

 private:
  Set<Node> claimed_;
};

/// Whether near misses are reported under this rule. Of the rules with one pattern, that is the one that runs last,
/// which is the general one.
inline bool speaks_for_its_pattern(const AnyRule& rule, const RuleSet& rules, const Target& target) {
  const AnyRule* last = nullptr;
  for (const RuleGroup& group : groups_of(rules)) {
    for (const AnyRule* other : group) last = other->pattern == rule.pattern && other->is_for(target) ? other : last;
  }
  return last == &rule;
}

/// Arithmetic on positions and masks resembles many patterns, and is meant as none.
inline bool holds_indices(Value value) {
  using enum ElementType;
  return value->type() == Int64 || value->type() == Int32 || value->type() == Bool;
}

inline void collect_rule_misses(const AnyRule& rule, const Model& model, size_t most_faults, List<RuleMiss>& misses) {
  Claims matched;
  List<RuleMiss> found;
  for (const Graph* graph : model.graphs()) {
    for (Node node : Walk(*graph)) {
      for (Value root : node->outputs()) {
        if (!root || root->facts.elements || root->uses().empty() || holds_indices(root)) continue;
        try {
          if (Captures captures; first_match(*rule.pattern, root, captures)) {
            matched.add(captures.nodes());
          } else if (auto miss = ApproximateMatcher::run(*rule.pattern, root, most_faults)) {
            found.push_back({*std::move(miss), &rule});
          }
        } catch (const SearchLimit&) {  // NOLINT(bugprone-empty-catch): the driver reports it as a refusal
        }
      }
    }
  }
  for (RuleMiss& miss : found) {
    if (!matched.has_most_of(miss.required)) misses.push_back(std::move(miss));
  }
}

/// Keeps the best near miss of each site, which may nearly match from several roots and for several rules. Best first.
inline List<RuleMiss> best_of_each_place(const List<RuleMiss>& misses) {
  const auto rank = [&](size_t index) {
    const RuleMiss& miss = misses[index];
    return std::tuple(4 * std::ssize(miss.faults) - miss.evidence, -std::ssize(miss.nodes), index);
  };
  List<size_t> order;
  while (order.size() < misses.size()) order.push_back(order.size());
  std::sort(order.begin(), order.end(), [&](size_t a, size_t b) { return rank(a) < rank(b); });
  Claims claims;
  List<RuleMiss> best;
  for (const size_t index : order) {
    if (!claims.has_most_of(misses[index].required)) claims.add(best.push_back(misses[index]).nodes);
  }
  for (RuleMiss& miss : best) {
    const auto place = [](const Mismatch& fault) { return fault.node ? fault.node->position() : 0; };
    std::stable_sort(miss.faults.begin(), miss.faults.end(),
                     [&](const Mismatch& a, const Mismatch& b) { return place(a) < place(b); });
  }
  return best;
}

}  // namespace graft::detail
