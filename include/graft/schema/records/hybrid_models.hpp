#pragma once
// The records of ONNX Runtime's operators for experts and recurrent layers.

#include <graft/schema/records/onnx_runtime.hpp>

namespace graft::detail::records {

inline void add_experts() {
  using enum Parameter::Role;
  using enum Attribute::Kind;
  using Half = Float16Use;
  List<AttributeSchema> routing{
      {"activation_alpha", 1.0},        {"activation_beta", 0.0}, {"activation_type", "relu"}, {"k", 1},
      {"normalize_routing_weights", 0}, {"swiglu_fusion", 0},     {"swiglu_limit", Float},     {"use_sparse_mixer", 0}};
  microsoft({.name = "MoE",
             .inputs = {"input", "router_probs", "fc1_experts_weights", "fc1_experts_bias?", "fc2_experts_weights",
                        "fc2_experts_bias?"},
             .outputs = {"output"},
             .attributes = routing,
             .shape = infer_like_input,
             .gaps = {.float16 = "ONNX Runtime 1.24 is wrong in it; the rule writes it after the conversion",
                      .generator = needs_example}});
  routing.append({{"accuracy_level", 0}, {"block_size", Int}, {"expert_weight_bits", 4}});
  microsoft({.name = "QMoE",
             .inputs = {"input",
                        "router_probs",
                        {"fc1_experts_weights", Other},
                        {"fc1_scales", Other},
                        "fc1_experts_bias?",
                        {"fc2_experts_weights", Other},
                        {"fc2_scales", Other},
                        "fc2_experts_bias?"},
             .outputs = {"output"},
             .attributes = routing,
             .shape = infer_like_input,
             .gaps = {.float16 = quantizes, .generator = needs_example}});
  microsoft({.name = "GatedAdd",
             .inputs = {"X", "Y", "gate"},
             .outputs = {"output"},
             .shape = infer_like_input,
             .float16 = Half::Computes,
             .gaps = {.generator = needs_example}});
}

inline void add_recurrent_layers() {
  using enum Parameter::Role;
  using enum Attribute::Kind;
  using Half = Float16Use;
  microsoft({.name = "CausalConvWithState",
             .inputs = {"input", "weight", "bias?", "past_state?"},
             .outputs = {"output", "present_state"},
             .attributes = {{"activation", "none"}, {"channels_last", 0}, {"dilation", 1}, {"ndim", 1}},
             .shape = infer_causal_conv,
             .float16 = Half::SumsProducts,
             .gaps = {.generator = needs_example}});
  microsoft({.name = "LinearAttention",
             .inputs = {"query", "key", "value", {"past_state?", "S"}, "decay?", "beta?"},
             .outputs = {"output", {"present_state", "S"}},
             .attributes = {{"chunk_size", 64},
                            {"kv_num_heads", Int},
                            {"q_num_heads", Int},
                            {"scale", 0.0},
                            {"update_rule", "gated_delta"}},
             .shape = infer_linear_attention,
             .gaps = {.float16 = needs_precision, .generator = needs_example}});
  microsoft({.name = "LinearAttentionGate",
             .inputs = {"a", {"dt_bias", Other}, {"decay_scale", Other}, "b?"},
             .outputs = {"decay", "beta?"},
             .shape = infer_all_like_input,
             .gaps = {.float16 = needs_precision, .generator = needs_example}});
  microsoft({.name = "GatedRMSNorm",
             .inputs = {"X", "scale", "gate"},
             .outputs = {"Y"},
             .attributes = {{"activation", "silu"}, {"epsilon", 1e-5}},
             .shape = infer_like_input,
             .float16 = Half::Normalizes,
             .gaps = {.generator = needs_example}});
  microsoft({.name = "BranchwiseRMSNorm",
             .inputs = {"X", {"scale?", "M"}},
             .outputs = {"Y"},
             .attributes = {{"epsilon", 1e-5}, {"num_branches", 0}},
             .shape = infer_like_input,
             .float16 = Half::Normalizes,
             .gaps = {.generator = needs_example}});
  microsoft({.name = "MRotaryEmbedding",
             .inputs = {"input", {"position_ids", ElementType::Int64}, "cos_cache", "sin_cache"},
             .outputs = {"output"},
             .attributes = {{"interleaved", 0},
                            {"mrope_layout", 0},
                            {"mrope_section", IntList},
                            {"num_heads", 0},
                            {"rotary_embedding_dim", 0}},
             .shape = infer_like_input,
             .float16 = Half::Computes,
             .gaps = {.generator = needs_example}});
}

}  // namespace graft::detail::records
