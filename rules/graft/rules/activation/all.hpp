#pragma once

#include <graft/rules/activation/biases.hpp>
#include <graft/rules/activation/gelu.hpp>

namespace graft::rules {

inline RuleSet activation_rules() { return rule_set<Gelu, QuickGelu, BiasSplitGelu, BiasGelu, BiasAdd>(); }

}  // namespace graft::rules
