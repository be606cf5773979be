#pragma once

#include <graft/rewrite/report.hpp>
#include <graft/support/error.hpp>
#include <graft/support/map.hpp>
#include <graft/tool/loss_text.hpp>

namespace graft {

namespace detail {

inline List<List<const Report::Event*>> by_rule(const List<Report::Event>& events) {
  Map<std::string, List<const Report::Event*>> groups;
  for (const Report::Event& event : events) groups[event.rule].push_back(&event);
  return groups.entries();
}

inline std::string bug_lines(const Report& report) {
  std::string text;
  for (const auto& events : by_rule(report.bugs)) {
    text += fmt::format("bug in the rule {} at {}, which it left unchanged\n  {}: {}\n", events[0]->rule,
                        counted(events.size(), "place"), events[0]->node, events[0]->reason);
  }
  return text;
}

}  // namespace detail

/// A few lines for a terminal: what fired, the first refusal and notes of each rule, what the result assumes and needs,
/// the number of nodes, and what stayed unfused. `program` is the command whose `explain` says more.
inline std::string summarize(const Report& report, std::string_view program = "onnx-graft") {
  constexpr size_t shown = 3;
  std::string text = report.fired.empty() ? "no rule fired\n" : "";
  for (const auto& events : detail::by_rule(report.fired))
    text += fmt::format("{}: fired {}\n", events[0]->rule, events.size());
  for (const auto& [rule, count] : report.cleaned)
    text += fmt::format("{}{} {}{}", rule == report.cleaned[0].rule ? "clean-up: " : "", rule, count,
                        rule == report.cleaned.back().rule ? "\n" : ", ");
  for (const auto& [verb, list] : {std::pair{"refused", &report.refused}, {"kept", &report.kept}}) {
    for (const auto& events : detail::by_rule(*list)) {
      text += fmt::format("{}: {} {}\n  {}: {}\n", events[0]->rule, verb, events.size(), events[0]->node,
                          events[0]->reason);
    }
  }
  for (const auto& events : detail::by_rule(report.notes)) {
    detail::Set<std::string> said;
    for (const Report::Event* event : events) {
      if (said.add(event->reason) && said.size() <= shown)
        text += fmt::format("note from {}: {}\n", event->rule, event->reason);
    }
    if (said.size() > shown) text += fmt::format("  and {} more\n", said.size() - shown);
  }
  text += detail::loss_text(report);
  for (const auto& [name, promise] : report.assumptions)
    text += fmt::format("assumes {}{}{}\n", detail::escaped(name), promise.empty() ? "" : ": ", promise);
  if (!report.needs.empty()) text += fmt::format("needs {}\n", report.needs);
  text += fmt::format("nodes: {} -> {}\n", report.nodes_before, report.nodes_after);
  for (const auto& events : detail::by_rule(report.unfused)) {
    text += fmt::format("{} stayed unfused at {}; `{} explain` says why\n", events[0]->rule,
                        detail::counted(events.size(), "place"), program);
  }
  return text + detail::bug_lines(report);
}

}  // namespace graft
