#pragma once

#include <nlohmann/json.hpp>

#include <graft/rewrite/report.hpp>

namespace graft {

/// The report as docs/command.md describes it. Bytes of a name that are not UTF-8 become U+FFFD.
inline std::string to_json(const Report& report) {
  using Json = nlohmann::ordered_json;
  const auto list = [](const List<Report::Event>& events, const char* text_key) {
    Json entries = Json::array();
    for (const Report::Event& event : events) {
      Json& entry = entries.emplace_back(Json{{"rule", event.rule}, {"node", event.node}, {"scope", event.scope}});
      if (!event.reason.empty()) entry[text_key] = event.reason;
    }
    return entries;
  };
  const Json json{{"nodes_before", report.nodes_before},
                  {"nodes_after", report.nodes_after},
                  {"fired", list(report.fired, "")},
                  {"refused", list(report.refused, "reason")},
                  {"notes", list(report.notes, "text")}};
  return json.dump(2, ' ', true, Json::error_handler_t::replace) + '\n';
}

}  // namespace graft
