#pragma once

#include <graft/rules/attention.hpp>
#include <graft/rules/lora.hpp>
#include <graft/rules/packing.hpp>

namespace graft::rules {

/// Every shipped rule, in the order in which they run: packing comes last, as it takes what the others leave.
inline RuleSet all() { return rule_set<MergeLora, Attention, PackQkv, PackKv>(); }

}  // namespace graft::rules
