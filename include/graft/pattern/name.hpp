#pragma once

#include <array>
#include <cstddef>
#include <string_view>

namespace graft {

/// A string literal as a template argument.
template <size_t Size>
struct Name {
  std::array<char, Size> letters{};

  // NOLINTNEXTLINE(google-explicit-constructor, modernize-avoid-c-arrays): it is made from a literal
  constexpr Name(const char (&text)[Size]) {
    for (size_t i = 0; i < Size; ++i) letters[i] = text[i];
  }
  /// Longer text is cut off.
  constexpr explicit Name(std::string_view text) { text.copy(letters.data(), Size - 1); }
  constexpr std::string_view view() const { return {letters.data(), Size - 1}; }
};

}  // namespace graft
