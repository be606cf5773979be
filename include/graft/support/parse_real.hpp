#pragma once

#include <locale>
#include <optional>
#include <sstream>
#include <string>

namespace graft {

/// Nullopt unless the whole text is one finite decimal number. Apple's libc++ has no `from_chars` for it.
inline std::optional<double> parse_real(std::string_view text) {
  std::istringstream stream{std::string(text)};
  stream.imbue(std::locale::classic());
  double value = 0;
  const bool is_decimal = text.find_first_not_of("0123456789+-.eE") == std::string_view::npos;
  return is_decimal && stream >> value && stream.eof() ? std::optional(value) : std::nullopt;
}

}  // namespace graft
