#pragma once
// Flags that take sizes.

#include <CLI/CLI.hpp>

#include <graft/io/provenance_metadata.hpp>
#include <graft/ir/named_sizes.hpp>
#include <graft/passes/input_shapes.hpp>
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

namespace detail {

/// `image=1,3,H,?`. The list may have spaces, and brackets around it. `?` and -1 are open axes without a name.
inline InputShape parse_input_shape(const std::string& word) {
  const size_t sign = word.rfind('=');
  require(sign != std::string::npos, "--input-shape takes NAME=1,3,H,W, not {:?}", word);
  InputShape given{CLI::detail::trim_copy(word.substr(0, sign)), {}};
  const std::string sizes = CLI::detail::trim_copy(word.substr(sign + 1), " \t[]()");
  for (std::string size : sizes.empty() ? std::vector<std::string>{} : CLI::detail::split(sizes, ',')) {
    CLI::detail::trim(size);
    const auto number = parse_integer(size);
    const bool is_name = !size.empty() && (std::isalpha(static_cast<unsigned char>(size[0])) != 0 || size[0] == '_');
    require(number >= -1 || is_name || size == "?", "--input-shape {:?}: {:?} is no size, name or ?", word, size);
    given.shape.push_back(is_name ? Dim::named(size) : number >= 0 ? Dim(number.value_or(0)) : Dim::unknown());
  }
  return given;
}

}  // namespace detail

}  // namespace graft
