#pragma once

#include <graft/rules/experts/experts.hpp>

namespace graft::rules {

inline RuleSet experts_rules() { return rule_set<Experts>(); }

}  // namespace graft::rules
