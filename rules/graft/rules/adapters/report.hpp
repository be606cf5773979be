#pragma once

#include <nlohmann/json.hpp>

#include <graft/rules/adapters/placement.hpp>

namespace graft::rules {

/// For a terminal: how many layers of each adapter were applied, and what became of the others.
inline std::string summarize(const List<AdapterReport>& reports, std::string_view done = "applied") {
  std::string text;
  for (const AdapterReport& report : reports) {
    text += fmt::format("{:?}: {} of {} layers {}\n", report.path, report.applied, report.layers, done);
    std::map<std::string, size_t> foreign;
    for (const AdapterReport::Omission& omission : report.foreign) ++foreign[omission.part];
    for (const auto& [part, count] : foreign) {
      text += fmt::format("  {} are for the {} ({}), not for this model\n", count,
                          part.starts_with("text_encoder") ? "text encoder" : "denoiser", part);
    }
    for (const AdapterReport::Omission& omission : report.missing)
      text += fmt::format("  left out {:?}: {}\n", omission.layer, omission.reason);
    for (const std::string& note : report.notes) text += fmt::format("  note: {}\n", note);
  }
  return text;
}

/// The format is described in docs/adapters.md.
inline std::string to_json(const List<AdapterReport>& reports) {
  using Json = nlohmann::ordered_json;
  const auto list = [](const List<AdapterReport::Omission>& omissions) {
    Json array = Json::array();
    for (const auto& [part, layer, reason] : omissions)
      array.push_back({{"part", part}, {"layer", layer}, {"reason", reason}});
    return array;
  };
  Json adapters = Json::array();
  for (const AdapterReport& report : reports) {
    adapters.push_back({{"path", report.path},
                        {"layers", report.layers},
                        {"applied", report.applied},
                        {"foreign", list(report.foreign)},
                        {"missing", list(report.missing)},
                        {"notes", std::vector(report.notes.begin(), report.notes.end())}});
  }
  return Json{{"adapters", adapters}}.dump(2, ' ', true, Json::error_handler_t::replace) + '\n';
}

}  // namespace graft::rules
