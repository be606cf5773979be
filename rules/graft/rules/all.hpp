#pragma once

#include <graft/rules/activation/all.hpp>
#include <graft/rules/algebra/all.hpp>
#include <graft/rules/attention/all.hpp>
#include <graft/rules/experts/all.hpp>
#include <graft/rules/layout/all.hpp>
#include <graft/rules/linear/all.hpp>
#include <graft/rules/norm/all.hpp>
#include <graft/rules/position/all.hpp>
#include <graft/rules/recurrence/all.hpp>

namespace graft::rules {

/// The shipped rules, less those of the clean-up, in the order in which they run.
inline RuleSet all() {
  RuleSet every;
  for (const auto family : {linear_rules, norm_rules, activation_rules, position_rules, attention_rules, experts_rules,
                            recurrence_rules, layout_rules, algebra_rules})
    every.append(family());
  return in_running_order(every);
}

}  // namespace graft::rules
