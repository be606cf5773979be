#pragma once

#include <charconv>

#include <graft/ir/error.hpp>
#include <graft/rewrite/report.hpp>

namespace graft {

/// That a rule fires at least so many times.
struct Requirement {
  std::string rule;
  size_t least = 1;

  /// From `RULE` or `RULE=N`.
  static Requirement parse(std::string_view text) {
    const size_t sign = text.find('=');
    Requirement requirement{std::string(text.substr(0, sign))};
    if (sign == std::string_view::npos) return requirement;
    const char* last = std::to_address(text.end());
    const auto [end, error] = std::from_chars(std::to_address(text.begin()) + sign + 1, last, requirement.least);
    if (error != std::errc() || end != last || requirement.least == 0)
      throw Error("a requirement is RULE or RULE=N with N of 1 or more, not {:?}", text);
    return requirement;
  }

  bool is_met(const Report& report) const { return report.count(rule) >= least; }
};

}  // namespace graft
