#pragma once

#include <graft/rules/linear/merge_conv_lora.hpp>

namespace graft::rules {

inline RuleSet linear_rules() { return rule_set<MergeLora, MergeConvLora>(); }

}  // namespace graft::rules
