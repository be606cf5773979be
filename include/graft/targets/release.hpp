#pragma once

#include <array>
#include <charconv>
#include <compare>
#include <optional>

#include <graft/support/error.hpp>

namespace graft {

/// A version of a runtime, such as 1.32.
struct Release {
  int major_number = 0;
  int minor_number = 0;

  /// From `1.32` or `1.32.0`.
  static std::optional<Release> parse(std::string_view text) {
    std::array<int, 3> numbers{};
    const char* next = text.data();
    const char* end = next + text.size();
    for (size_t index = 0; index < numbers.size(); ++index) {
      const auto [after, error] = std::from_chars(next, end, numbers[index]);
      if (error != std::errc() || numbers[index] < 0 || (after == end ? index == 0 : *after != '.')) break;
      if (after == end) return Release{numbers[0], numbers[1]};
      next = after + 1;
    }
    return std::nullopt;
  }

  std::string text() const { return fmt::format("{}.{}", major_number, minor_number); }
  auto operator<=>(const Release&) const = default;
};

}  // namespace graft
