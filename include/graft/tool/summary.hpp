#pragma once

#include <graft/ir/error.hpp>
#include <graft/ir/table.hpp>
#include <graft/rewrite/report.hpp>

namespace graft {

namespace detail {

inline List<List<const Report::Event*>> by_rule(const List<Report::Event>& events) {
  Table<List<const Report::Event*>> groups;
  for (const Report::Event& event : events) groups[event.rule].push_back(&event);
  return groups.entries();
}

}  // namespace detail

/// A few lines for a terminal: what fired, the first refusals and notes of each rule, and the number of nodes.
inline std::string summarize(const Report& report) {
  constexpr size_t shown = 3;
  std::string text = report.fired.empty() ? "no rule fired\n" : "";
  for (const auto& events : detail::by_rule(report.fired))
    text += fmt::format("{}: fired {}\n", events[0]->rule, events.size());
  for (const auto& events : detail::by_rule(report.refused)) {
    text += fmt::format("{}: refused {}\n", events[0]->rule, events.size());
    for (size_t i = 0; i < events.size() && i < shown; ++i)
      text += fmt::format("  {}: {}\n", events[i]->node, events[i]->reason);
    if (events.size() > shown) text += fmt::format("  and {} more\n", events.size() - shown);
  }
  for (const auto& events : detail::by_rule(report.notes)) {
    detail::Table<size_t> said;
    for (const Report::Event* event : events) {
      if (said.add(event->reason) && said.entries().size() <= shown)
        text += fmt::format("note from {}: {}\n", event->rule, event->reason);
    }
    if (said.entries().size() > shown) text += fmt::format("  and {} more\n", said.entries().size() - shown);
  }
  return text + fmt::format("nodes: {} -> {}\n", report.nodes_before, report.nodes_after);
}

}  // namespace graft
