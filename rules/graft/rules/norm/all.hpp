#pragma once

#include <graft/rules/norm/group_norm.hpp>
#include <graft/rules/norm/head_norm.hpp>
#include <graft/rules/norm/norms.hpp>
#include <graft/rules/norm/skip_norm.hpp>
#include <graft/rules/norm/sum_residual.hpp>

namespace graft::rules {

inline RuleSet norm_rules() {
  return rule_set<LayerNorm, RmsNorm, GroupNorm, SkipNorm, SkipGroupNorm, HeadNorm, SumResidual>();
}

}  // namespace graft::rules
