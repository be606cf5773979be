#pragma once

#include <graft/rules/layout/nhwc_conv.hpp>

namespace graft::rules {

inline RuleSet layout_rules() { return rule_set<NhwcConv>(); }

}  // namespace graft::rules
