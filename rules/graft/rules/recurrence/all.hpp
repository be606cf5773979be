#pragma once

#include <graft/rules/recurrence/causal_conv.hpp>
#include <graft/rules/recurrence/delta_rule.hpp>

namespace graft::rules {

inline RuleSet recurrence_rules() { return rule_set<CausalConv, DeltaRule>(); }

}  // namespace graft::rules
