#pragma once
// Flags that take NAME=N.

#include <CLI/CLI.hpp>

#include <graft/io/provenance_metadata.hpp>
#include <graft/ir/named_sizes.hpp>
#include <graft/support/map.hpp>

namespace graft {

inline CLI::Option* add_sizes(CLI::App& app, const std::string& flag, std::vector<std::string>& words,
                              const std::string& help) {
  return app.add_option(flag, words, help)->allow_extra_args(false)->type_name("NAME=N");
}

/// If a name is given twice, the last one wins.
inline List<NamedSize> parse_sizes(std::string_view flag, const std::vector<std::string>& words) {
  detail::Map<std::string, NamedSize> sizes;
  for (const std::string& word : words) {
    const size_t sign = word.rfind('=');
    const auto size = sign == std::string::npos ? std::nullopt : detail::parse_integer(word.substr(sign + 1));
    if (!size) throw Error("{} takes NAME=N, not {:?}", flag, word);
    sizes[word.substr(0, sign)] = {word.substr(0, sign), *size};
  }
  return sizes.entries();
}

}  // namespace graft
