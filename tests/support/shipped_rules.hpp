#pragma once
// The shipped rules without their headers. CMakeLists.txt compiles each family in a file of its own.

#include <graft/rewrite/stages.hpp>

namespace graft::test {

RuleSet linear_rules();
RuleSet norm_rules();
RuleSet activation_rules();
RuleSet position_rules();
RuleSet attention_rules();
RuleSet experts_rules();
RuleSet recurrence_rules();
RuleSet layout_rules();
RuleSet algebra_rules();

/// The same as `rules::all()`, which a test checks.
inline RuleSet shipped_rules() {
  RuleSet every;
  for (const auto family : {linear_rules, norm_rules, activation_rules, position_rules, attention_rules, experts_rules,
                            recurrence_rules, layout_rules, algebra_rules})
    every.append(family());
  return in_running_order(every);
}

}  // namespace graft::test
