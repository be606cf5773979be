#pragma once
// Formats an explanation for a terminal.

#include <graft/explain/coverage.hpp>

namespace graft {

namespace detail {

/// The most common scope, with `*` for the indices of repeated layers, and the number of other scopes.
inline std::string scopes_text(const List<std::string>& scopes) {
  Map<std::string, List<std::string>> alike;
  for (const std::string& scope : scopes) alike[without_indices(scope)].push_back(scope);
  const List<std::string>* most = nullptr;
  for (const List<std::string>& some : alike.entries()) most = !most || some.size() > most->size() ? &some : most;
  if (!most) return {};
  std::string text = escaped(most->size() == 1 ? (*most)[0] : without_indices((*most)[0]));
  if (text.empty()) text = "(model)";
  return most->size() == scopes.size() ? text : fmt::format("{} (+{})", text, scopes.size() - most->size());
}

inline std::string operators_text(const List<std::string>& operators, bool whole) {
  constexpr size_t at_each_end = 3;
  const bool cut = !whole && operators.size() > 2 * at_each_end + 2;
  std::string text;
  for (size_t index = 0; index < operators.size(); ++index) {
    const std::string& op = operators[index];
    if (cut && index == at_each_end) text += fmt::format(" ...{} more...", operators.size() - 2 * at_each_end);
    if (cut && index >= at_each_end && index < operators.size() - at_each_end) continue;
    text += (index == 0 ? "" : " ") + escaped(op.substr(op.rfind(':') + 1));
  }
  return text;
}

inline std::string sequence_table(const List<Sequence>& sequences, size_t most, bool whole) {
  const size_t shown = whole ? sequences.size() : std::min(most, sequences.size());
  size_t class_width = 0;
  size_t operators_width = 0;
  for (size_t row = 0; row < shown; ++row) {
    class_width = std::max(class_width, escaped(sequences[row].module_class).size());
    operators_width = std::max(operators_width, operators_text(sequences[row].operators, false).size());
  }
  std::string text;
  for (size_t row = 0; row < shown; ++row) {
    const Sequence& sequence = sequences[row];
    const std::string name =
        class_width == 0 ? "" : fmt::format("{:<{}}  ", escaped(sequence.module_class), class_width);
    text += fmt::format("{:>5} {:>3}x  {}{:<{}}  {}\n", nodes_in(sequence), sequence.scopes.size(), name,
                        operators_text(sequence.operators, whole), operators_width, scopes_text(sequence.scopes));
  }
  return shown == sequences.size() ? text : fmt::format("{}       and {} more\n", text, sequences.size() - shown);
}

inline std::string coverage_text(const Coverage& coverage, bool whole) {
  size_t by_structure = 0;
  size_t nodes = 0;
  size_t groups = 0;
  for (const Group& group : coverage.groups) {
    by_structure += group.by_structure ? 1 : 0;
    nodes += group.operators.size();
    groups += group.operators.empty() ? 0U : 1U;
  }
  List<Sequence> all = coverage.unmatched;
  all.append(coverage.left_over);
  return fmt::format("\ncoverage: no rule matched {}, in {} of {} by {}\n", counted(nodes, "node"), groups,
                     counted(coverage.groups.size(), "group"),
                     by_structure == coverage.groups.size() ? "structure" : "module") +
         sequence_table(ranked(all), 10, whole);
}

inline std::string progress_text(const Finding& finding) {
  if (finding.kind == Finding::Kind::BadShapes) return "the model cannot run";
  if (finding.kind == Finding::Kind::Refusal) return finding.rule + " matched and refused";
  if (finding.nodes_in_all == 0)
    return fmt::format("{} stopped after {}", finding.rule, counted(finding.sites[0].matched.size(), "node"));
  return fmt::format("{} matched {} of {}", finding.rule, finding.nodes_right, counted(finding.nodes_in_all, "node"));
}

inline std::string finding_text(const Finding& finding, size_t number, bool whole) {
  std::string text;
  for (const Fault& fault : finding.faults) {
    text += fmt::format("{:>3} {}\n", text.empty() ? fmt::format("{}.", number) : "and", fault.text());
    List<std::string> behind;
    for (Node node : fault.behind) behind.push_back(node->describe());
    if (!behind.empty()) text += fmt::format("    it stands for these too: {}\n", comma_separated(behind));
  }
  List<std::string> scopes;
  for (const Site& site : finding.sites) {
    if (!site.scope.empty()) scopes.push_back(site.scope);
  }
  text += "    " + progress_text(finding);
  if (finding.sites.size() > 1) text += fmt::format(" at {} places", finding.sites.size());
  if (!scopes.empty()) text += " in " + scopes_text(scopes);
  if (!finding.taken_by.empty()) text += fmt::format("; {} fired there instead", finding.taken_by);
  text += '\n';
  if (!finding.lifted_by.empty()) text += fmt::format("    it fires with {}\n", listed(finding.lifted_by, "or"));
  for (size_t index = 1; whole && index < finding.sites.size(); ++index) {
    if (Node node = finding.sites[index].node) text += fmt::format("    also at {}\n", node->describe());
  }
  return text;
}

}  // namespace detail

/// A one-screen summary: what fired, the first findings and the most common sequences. With `whole`, nothing is cut.
inline std::string summarize(const Explanation& explanation, bool whole = false) {
  constexpr size_t most_findings = 5;
  detail::Map<std::string, std::pair<std::string, size_t>> counts;
  for (const Site& site : explanation.fired) counts[site.rule] = {site.rule, counts[site.rule].second + 1};
  List<std::string> fired;
  for (const auto& [rule, count] : counts.entries()) fired.push_back(fmt::format("{} {}", rule, count));
  const Report& report = explanation.report;
  const std::string label =
      explanation.is_narrowed && report.fired.size() > explanation.fired.size()
          ? fmt::format(", by {} in all; of the kind asked about", detail::counted(report.fired.size(), "rewrite"))
          : "; fired";
  std::string text = fmt::format("{}: {} -> {} nodes{}: {}\n", explanation.target, report.nodes_before,
                                 report.nodes_after, label, fired.empty() ? "none" : detail::comma_separated(fired));
  for (const std::string& remark : explanation.remarks) text += remark + '\n';

  const List<Finding>& findings = explanation.findings;
  if (explanation.remarks.empty() || !findings.empty())
    text += findings.empty() ? "no refusal and no near miss\n" : "\n";
  const size_t shown = whole ? findings.size() : std::min(most_findings, findings.size());
  for (size_t index = 0; index < shown; ++index) text += detail::finding_text(findings[index], index + 1, whole);
  if (shown < findings.size()) text += fmt::format("    and {} more; --all shows them\n", findings.size() - shown);
  return explanation.is_narrowed ? text : text + detail::coverage_text(explanation.coverage, whole);
}

}  // namespace graft
