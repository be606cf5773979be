#pragma once

#include <graft/io/provenance_metadata.hpp>
#include <graft/rewrite/report.hpp>
#include <graft/rewrite/rule.hpp>
#include <graft/support/words.hpp>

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
};

/// How often the rule fired. For one that names its fused operators: how many places are fused, whichever rule did it.
inline size_t count_for(const AnyRule& rule, const RuleSet& rules, const Model& model, const Report& report) {
  if (rule.fused_ops.empty()) return report.count(rule.name);
  size_t fired = 0;
  for (const AnyRule& other : rules) fired += other.pattern == rule.pattern ? report.count(other.name) : 0;
  const List<std::string_view> fused_ops = words_of(rule.fused_ops);
  size_t fused = 0;
  for (const Graph* graph : model.graphs()) {
    for (Node node : graph->nodes()) fused += fused_ops.contains(node->op) ? 1U : 0U;
  }
  return std::max(fired, fused);
}

}  // namespace graft::detail
