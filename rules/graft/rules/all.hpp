#pragma once

#include <graft/rules/activation/biases.hpp>
#include <graft/rules/activation/gelu.hpp>
#include <graft/rules/attention/attention_bias.hpp>
#include <graft/rules/attention/cache_length.hpp>
#include <graft/rules/attention/gqa.hpp>
#include <graft/rules/attention/pack_gqa.hpp>
#include <graft/rules/attention/pack_multi_head.hpp>
#include <graft/rules/attention/plain_attention.hpp>
#include <graft/rules/linear/merge_conv_lora.hpp>
#include <graft/rules/norm/group_norm.hpp>
#include <graft/rules/norm/layer_norm.hpp>
#include <graft/rules/norm/skip_norm.hpp>
#include <graft/rules/position/position_table.hpp>
#include <graft/rules/position/rotary.hpp>

namespace graft::rules {

/// Every shipped rule, in the order in which they run. Each takes what those before it make or leave.
inline RuleSet all() {
  return rule_set<MergeLora, MergeConvLora, LayerNorm, RmsNorm, Gelu, Rotary, Gqa, Attention, PlainAttention, PackQkv,
                  PackKv, PackGqa, AttentionBias, CacheLength, PositionTable, SkipNorm, BiasSplitGelu, BiasGelu,
                  BiasAdd, GroupNorm, QuickGelu, NhwcConv, SkipGroupNorm>();
}

}  // namespace graft::rules
