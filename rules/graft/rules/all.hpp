#pragma once

#include <graft/rules/attention_bias.hpp>
#include <graft/rules/attention_plain.hpp>
#include <graft/rules/biases.hpp>
#include <graft/rules/gelu.hpp>
#include <graft/rules/gqa.hpp>
#include <graft/rules/gqa_buffer.hpp>
#include <graft/rules/gqa_packing.hpp>
#include <graft/rules/group_norm.hpp>
#include <graft/rules/lora_conv.hpp>
#include <graft/rules/norms.hpp>
#include <graft/rules/packing.hpp>
#include <graft/rules/position_table.hpp>
#include <graft/rules/rotary.hpp>
#include <graft/rules/skip_norm.hpp>

namespace graft::rules {

/// Every shipped rule, in the order in which they run. Each takes what those before it make or leave.
inline RuleSet all() {
  return rule_set<MergeLora, MergeConvLora, LayerNorm, RmsNorm, Gelu, Rotary, Gqa, Attention, PlainAttention, PackQkv,
                  PackKv, PackGqa, AttentionBias, CacheLength, PositionTable, SkipNorm, BiasSplitGelu, BiasGelu,
                  BiasAdd, GroupNorm, QuickGelu, NhwcConv, SkipGroupNorm>();
}

}  // namespace graft::rules
