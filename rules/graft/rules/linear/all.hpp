#pragma once

#include <graft/rules/linear/fold_affine.hpp>
#include <graft/rules/linear/fold_pad.hpp>
#include <graft/rules/linear/gemm.hpp>
#include <graft/rules/linear/merge_conv_lora.hpp>
#include <graft/rules/linear/tied_head.hpp>

namespace graft::rules {

inline RuleSet linear_rules() {
  return rule_set<MergeLora, MergeConvLora, FoldAfter, FoldBefore, FoldPad, Gemm, TiedHead>();
}

}  // namespace graft::rules
