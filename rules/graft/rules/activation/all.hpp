#pragma once

#include <graft/rules/activation/biases.hpp>
#include <graft/rules/activation/gelu.hpp>
#include <graft/rules/activation/row_bias.hpp>
#include <graft/rules/activation/softmax.hpp>

namespace graft::rules {

inline RuleSet activation_rules() {
  return rule_set<Gelu, Softmax, QuickGelu, BiasSplitGelu, BiasGelu, BiasAdd, RowBias>();
}

}  // namespace graft::rules
