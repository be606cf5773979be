#pragma once

#include <nlohmann/json.hpp>

#include <graft/io/mapped_file.hpp>

namespace graft {

/// Throws an Error that gives the position of a syntax error. `what` names the text in the message.
inline nlohmann::ordered_json parse_json_object(std::string_view text, const std::string& what) {
  using Json = nlohmann::ordered_json;
  constexpr int deepest = 64;  // copying a value recurses
  try {
    Json json = Json::parse(text, [&](int depth, Json::parse_event_t, const Json&) {
      if (depth > deepest) throw Error("{} is nested more than {} deep", what, deepest);
      return true;
    });
    if (!json.is_object()) throw Error("{} is not a JSON object", what);
    return json;
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    throw Error("{} is not a JSON object: {}", what, detail::escaped(message.substr(message.find(']') + 2, 200)));
  }
}

inline nlohmann::ordered_json load_json_object(const std::filesystem::path& path) {
  return parse_json_object(detail::map_file(path).bytes.text(), fmt::format("{:?}", path.string()));
}

}  // namespace graft
