#pragma once
// Why a fusion did not fire, and what is left to fuse.

#include <graft/explain/contradiction.hpp>
#include <graft/explain/coverage.hpp>
#include <graft/explain/dot.hpp>
#include <graft/explain/lifts.hpp>
#include <graft/explain/narrowing.hpp>
#include <graft/explain/suggestion.hpp>
#include <graft/explain/text.hpp>
#include <graft/tool/unfused.hpp>

namespace graft {

/// Optimizes a copy of the model, and tells what came of it. Throws if the options name a rule or node that is not
/// there.
inline Explanation explain(const Model& model, RuleSet rules, ExplainOptions options = {}) {
  // The clean-up leaves no events, so a rule of it that is asked about runs as an ordinary one.
  for (AnyRule& rule : std::exchange(options.cleanup, {}))
    (rule.name == options.rule ? rules : options.cleanup).push_back(std::move(rule));
  if (!options.rule.empty()) select_rules(rules, {options.rule}, {});
  const detail::Trace trace(model, rules, options);
  const detail::Focus focus(model, trace, rules, options);
  Explanation explanation;
  explanation.target = options.target.name;
  explanation.is_narrowed = !options.rule.empty() || !options.node.empty();
  for (const Report::Event& event : trace.report().fired) {
    const List<Node> matched = trace.originals(event.matched_origins);
    const Site site{event.rule, event.scope, matched.empty() ? nullptr : matched[0], matched};
    if (focus.covers(site)) explanation.fired.push_back(site);
  }

  List<detail::Lead> leads = detail::find_leads(trace, rules, options.target);
  if (explanation.is_narrowed) leads = focus.narrowed(leads, !explanation.fired.empty());
  detail::LiftFinder finder(trace, rules, options);
  for (detail::Lead& lead : leads) {
    if (lead.finding.kind == Finding::Kind::Refusal) lead.finding.lifted_by = finder.lifts(lead);
  }
  explanation.findings = detail::ranked_findings(leads, rules);
  explanation.remarks = focus.remarks(explanation);
  if (auto contradiction = detail::find_contradiction(model, trace))
    explanation.findings.insert(explanation.findings.begin(), *std::move(contradiction));
  if (!explanation.is_narrowed) explanation.coverage = detail::coverage_of(trace);

  explanation.report = trace.report();
  find_unfused(trace.optimized(), rules, options.target, explanation.report);
  return explanation;
}

}  // namespace graft
