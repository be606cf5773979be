#pragma once

#include <graft/rules/attention/attention.hpp>
#include <graft/rules/attention/attention_bias.hpp>
#include <graft/rules/attention/cache_length.hpp>
#include <graft/rules/attention/gqa.hpp>
#include <graft/rules/attention/pack_gqa.hpp>
#include <graft/rules/attention/pack_multi_head.hpp>
#include <graft/rules/attention/plain_attention.hpp>

namespace graft::rules {

inline RuleSet attention_rules() {
  return rule_set<Gqa, Attention, PlainAttention, PackQkv, PackKv, PackGqa, AttentionBias, CacheLength>();
}

}  // namespace graft::rules
