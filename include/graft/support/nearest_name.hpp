#pragma once
// "Did you mean" suggestions for misspelt names.

#include <algorithm>
#include <array>

#include <graft/support/error.hpp>

namespace graft {

namespace detail {

/// The case-insensitive edit distance: insertions, deletions, substitutions and adjacent swaps. Past its first 63
/// letters, only the length of `b` counts.
constexpr size_t typing_distance(std::string_view a, std::string_view b) {
  constexpr size_t longest = 63;
  const size_t surplus = b.size() - std::min(b.size(), longest);
  b.remove_suffix(surplus);
  const auto lower = [](char letter) { return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter; };
  const auto same = [&](size_t i, size_t j) { return lower(a[i - 1]) == lower(b[j - 1]); };
  std::array<std::array<size_t, longest + 1>, 3> rows{};
  const auto at = [&](size_t i, size_t j) -> size_t& { return rows[i % rows.size()][j]; };
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      size_t least = std::max(i, j);
      if (i > 0 && j > 0)
        least = std::min({at(i - 1, j) + 1, at(i, j - 1) + 1, at(i - 1, j - 1) + (same(i, j) ? 0 : 1)});
      if (i > 1 && j > 1 && same(i, j - 1) && same(i - 1, j)) least = std::min(least, at(i - 2, j - 2) + 1);
      at(i, j) = least;
    }
  }
  return at(a.size(), b.size()) + surplus;
}

/// ` (did you mean NAME?)` for the nearest name that is within a typo of `typed` or contains it; else empty.
inline std::string suggestion_for(std::string_view typed, const List<std::string>& known) {
  std::string text;
  size_t least = SIZE_MAX;
  for (const std::string& name : known) {
    const size_t distance = typing_distance(typed, name);
    const bool is_near =
        distance <= 1 + typed.size() / 5 || (typed.size() > 2 && name.find(typed) != std::string::npos);
    if (!is_near || distance >= least) continue;
    least = distance;
    text = fmt::format(" (did you mean {}?)", name);
  }
  return text;
}

}  // namespace detail

/// For a name that the user typed: `there is no KIND "typed" (did you mean NAME?); choose from ...`.
[[noreturn]] inline void throw_unknown(std::string_view kind, std::string_view typed, const List<std::string>& known) {
  throw Error("there is no {} {:?}{}; choose from {}", kind, typed, detail::suggestion_for(typed, known),
              detail::comma_separated(known));
}

}  // namespace graft
