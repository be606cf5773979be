#pragma once

#include <algorithm>
#include <string_view>

#include <graft/support/list.hpp>

namespace graft::detail {

/// The non-empty parts between separators.
inline List<std::string_view> words_of(std::string_view text, char separator = ' ') {
  List<std::string_view> words;
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find(separator, start), text.size());
    if (end > start) words.push_back(text.substr(start, end - start));
    start = end + 1;
  }
  return words;
}

}  // namespace graft::detail
