#pragma once

#include <graft/rules/layout/cancel_transposes.hpp>
#include <graft/rules/layout/nhwc_conv.hpp>

namespace graft::rules {

inline RuleSet layout_rules() { return rule_set<NhwcConv, CancelTransposes>(); }

}  // namespace graft::rules
