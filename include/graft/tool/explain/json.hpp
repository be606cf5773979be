#pragma once

#include <graft/explain/explanation.hpp>
#include <graft/tool/report_json.hpp>

namespace graft {

namespace detail {

inline Json node_json(Node node) {
  if (!node) return nullptr;
  return {{"op", node->op}, {"name", node->name}, {"output", node->output() ? node->output()->name : ""}};
}

inline Json fault_json(const Fault& fault) {
  return {{"node", node_json(fault.node)},
          {"reason", fault.reason},
          {"subject", fault.subject},
          {"found", fault.found},
          {"expected", array_of(fault.expected)},
          {"behind", array_of(fault.behind, node_json)}};
}

inline Json site_json(const Site& site) {
  return {{"scope", site.scope}, {"node", node_json(site.node)}, {"matched", array_of(site.matched, node_json)}};
}

inline Json finding_json(const Finding& finding) {
  constexpr std::array kinds{"refusal", "near_miss", "bad_shapes"};
  return {{"kind", kinds.at(static_cast<size_t>(finding.kind))},
          {"rule", finding.rule},
          {"text", finding.faults[0].text()},
          {"faults", array_of(finding.faults, fault_json)},
          {"nodes_right", finding.nodes_right},
          {"nodes_in_all", finding.nodes_in_all == 0 ? Json() : Json(finding.nodes_in_all)},
          {"taken_by", finding.taken_by.empty() ? Json() : Json(finding.taken_by)},
          {"lifted_by", array_of(finding.lifted_by)},
          {"sites", array_of(finding.sites, site_json)}};
}

inline Json sequence_json(const Sequence& sequence) {
  return {{"count", sequence.scopes.size()},
          {"class", sequence.module_class},
          {"operators", array_of(sequence.operators)},
          {"scopes", array_of(sequence.scopes)}};
}

inline Json group_json(const Group& group) {
  return {{"scope", group.scope},
          {"class", group.module_class},
          {"by_structure", group.by_structure},
          {"rules", array_of(group.rules)},
          {"operators", array_of(group.operators)}};
}

inline Json coverage_json(const Coverage& coverage) {
  return {{"total", coverage.groups.size()},
          {"matched", coverage.matched},
          {"unmatched", coverage.groups.size() - coverage.matched},
          {"sequences", array_of(coverage.unmatched, sequence_json)},
          {"left_over", array_of(coverage.left_over, sequence_json)},
          {"groups", array_of(coverage.groups, group_json)}};
}

inline Json explanation_json(const Explanation& explanation) {
  Json json{{"target", explanation.target},
            {"findings", array_of(explanation.findings, finding_json)},
            {"remarks", array_of(explanation.remarks)},
            {"coverage", explanation.is_narrowed ? Json() : coverage_json(explanation.coverage)}};
  json.update(report_json(explanation.report));
  return json;
}

}  // namespace detail

/// The format is described in docs/explain.md.
inline std::string to_json(const Explanation& explanation) {
  return detail::json_text(detail::explanation_json(explanation));
}

}  // namespace graft
