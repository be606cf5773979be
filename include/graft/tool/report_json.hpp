#pragma once

#include <nlohmann/json.hpp>

#include <graft/rewrite/report.hpp>
#include <graft/runner/verification.hpp>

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
  const auto assumption = [](const Report::Assumption& made) {
    return Json{{"name", made.name}, {"promise", made.promise}};
  };
  const auto tally = [](const Report::Tally& fired) { return Json{{"rule", fired.rule}, {"count", fired.count}}; };
  const auto loss = [](const Report::Quantized& weight) {
    return Json{{"weight", weight.weight},
                {"scope", weight.scope},
                {"elements", weight.elements},
                {"bits", weight.bits},
                {"error", weight.error}};
  };
  Json json{{"nodes_before", report.nodes_before},
            {"nodes_after", report.nodes_after},
            {"fired", list(report.fired, "")},
            {"refused", list(report.refused, "reason")},
            {"unfused", list(report.unfused, "reason")},
            {"notes", list(report.notes, "text")},
            {"kept", list(report.kept, "reason")},
            {"assumptions", array_of(report.assumptions, assumption)},
            {"needs", report.needs},
            {"cleaned", array_of(report.cleaned, tally)},
            {"bugs", list(report.bugs, "reason")}};
  if (!report.quantized.empty()) json["quantized"] = array_of(report.quantized, loss);
  if (const auto& agreement = report.agreement) {
    json["agreement"] = {
        {"error", agreement->error}, {"tokens", agreement->tokens}, {"same_top_tokens", agreement->same_top_tokens}};
  }
  return json;
}

inline Json verification_json(const Verification& verification) {
  const auto output_json = [](const Verification::Output& output) {
    const Difference& difference = output.difference;
    return Json{{"name", output.name},          {"error", difference.error},       {"noise", output.noise},
                {"fault", difference.fault},    {"compared", difference.compared}, {"both_nan", difference.both_nan},
                {"skipped", difference.skipped}};
  };
  return {{"passed", verification.passed()},
          {"tolerance", verification.tolerance},
          {"rewrites", verification.rewrites},
          {"runs", array_of(verification.runs)},
          {"left_out", array_of(verification.left_out)},
          {"outputs", array_of(verification.outputs, output_json)},
          {"failures", array_of(verification.failures)}};
}

}  // namespace detail

/// As docs/verifying.md describes it.
inline std::string to_json(const Verification& verification) {
  return detail::json_text(detail::verification_json(verification));
}

/// The report as docs/command.md describes it.
inline std::string to_json(const Report& report) { return detail::json_text(detail::report_json(report)); }

}  // namespace graft
