#pragma once

#include <graft/explain/rule_misses.hpp>

namespace graft {

/// Fills in `report.unfused`, for a model that these rules have just rewritten. It looks at essential rules only.
inline void find_unfused(const Model& model, const RuleSet& rules, const Target& target, Report& report) {
  report.unfused = {};
  for (const AnyRule& rule : rules) {
    if (!rule.is_essential || !rule.is_for(target)) continue;
    for (const Report::Event& refusal : report.refused) {
      if (refusal.rule == rule.name) report.unfused.push_back(refusal);
    }
    List<detail::RuleMiss> misses;
    detail::collect_rule_misses(rule, model, detail::ApproximateMatcher::most_faults, misses);
    for (const detail::RuleMiss& miss : detail::best_of_each_place(misses)) {
      Report::Event& event = report.unfused.push_back(detail::event_for(rule.name, miss.root, miss.nodes));
      event.reason = detail::with_plain_unknowns(miss.faults[0].reason(rule.name));
      if (miss.faults[0].node) detail::lay_at(miss.faults[0].node, event);
    }
  }
}

}  // namespace graft
