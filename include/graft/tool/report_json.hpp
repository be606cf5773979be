#pragma once

#include <nlohmann/json.hpp>

#include <graft/rewrite/report.hpp>

namespace graft {

namespace detail {

using Json = nlohmann::ordered_json;

/// Bytes of a name that are not UTF-8 become U+FFFD.
inline std::string json_text(const Json& json) {
  return json.dump(2, ' ', true, Json::error_handler_t::replace) + '\n';
}

template <class T, class Convert = std::identity>
Json array_of(const List<T>& entries, const Convert& convert = {}) {
  Json array = Json::array();
  for (const T& entry : entries) array.push_back(convert(entry));
  return array;
}

inline Json report_json(const Report& report) {
  const auto list = [](const List<Report::Event>& events, const char* text_key) {
    return array_of(events, [&](const Report::Event& event) {
      Json entry{{"rule", event.rule}, {"node", event.node}, {"scope", event.scope}};
      if (!event.reason.empty()) entry[text_key] = event.reason;
      entry["matched"] = array_of(event.matched);
      return entry;
    });
  };
  return {{"nodes_before", report.nodes_before},       {"nodes_after", report.nodes_after},
          {"fired", list(report.fired, "")},           {"refused", list(report.refused, "reason")},
          {"unfused", list(report.unfused, "reason")}, {"notes", list(report.notes, "text")}};
}

}  // namespace detail

/// The report as docs/command.md describes it.
inline std::string to_json(const Report& report) { return detail::json_text(detail::report_json(report)); }

}  // namespace graft
