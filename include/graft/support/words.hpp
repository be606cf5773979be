#pragma once

#include <algorithm>
#include <string_view>

#include <graft/support/list.hpp>

namespace graft::detail {

/// Removes the first part from `rest`, with its separator, and returns it.
constexpr std::string_view take_word(std::string_view& rest, char separator = ' ') {
  size_t end = 0;
  while (end < rest.size() && rest[end] != separator) ++end;
  const std::string_view word = rest.substr(0, end);
  rest.remove_prefix(std::min(end + 1, rest.size()));
  return word;
}

constexpr bool has_word(std::string_view text, std::string_view word, char separator = ' ') {
  while (!text.empty()) {
    if (take_word(text, separator) == word) return true;
  }
  return false;
}

/// The non-empty parts between separators.
inline List<std::string_view> words_of(std::string_view text, char separator = ' ') {
  List<std::string_view> words;
  while (!text.empty()) {
    if (const std::string_view word = take_word(text, separator); !word.empty()) words.push_back(word);
  }
  return words;
}

}  // namespace graft::detail
