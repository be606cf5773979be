#pragma once

#include <graft/rules/position/position_table.hpp>
#include <graft/rules/position/rotary.hpp>

namespace graft::rules {

inline RuleSet position_rules() { return rule_set<PositionTable, Rotary>(); }

}  // namespace graft::rules
