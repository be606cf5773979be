#pragma once

#include <graft/io/provenance_metadata.hpp>
#include <graft/rewrite/report.hpp>

namespace graft::detail {

/// That a rule fires at least so many times.
struct Requirement {
  std::string rule;
  size_t least = 1;

  /// From `RULE` or `RULE=N`.
  static Requirement parse(std::string_view text) {
    const size_t sign = text.find('=');
    const int64_t least = sign == std::string_view::npos ? 1 : detail::parse_integer(text.substr(sign + 1)).value_or(0);
    if (least < 1) throw Error("a requirement is RULE or RULE=N with N of 1 or more, not {:?}", text);
    return {std::string(text.substr(0, sign)), static_cast<size_t>(least)};
  }

  bool is_met(const Report& report) const { return report.count(rule) >= least; }
};

}  // namespace graft::detail
