#pragma once
// The records of ONNX Runtime's own operators, as far as the library follows them. A node with a further input or
// attribute is an unknown operator.

#include <graft/schema/records/record.hpp>
#include <graft/schema/shapes/elementwise.hpp>
#include <graft/schema/shapes/fused.hpp>
#include <graft/schema/shapes/layers.hpp>

namespace graft::detail::records {

inline constexpr std::string_view never_written = "only ONNX Runtime's own optimizer writes it";

inline void microsoft(OperatorSchema record) {
  record.name.insert(0, "com.microsoft::");
  record.traits = record.traits | Trait::Rounds;
  operator_registry()[record.name] = {record};
}

inline void add_fused_attention() {
  using enum Parameter::Role;
  using enum Attribute::Kind;
  using Half = Float16Use;
  constexpr ElementType int32 = ElementType::Int32;
  microsoft({.name = "MultiHeadAttention",
             .inputs = {"query",
                        "key?",
                        "value?",
                        "bias?",
                        {"key_padding_mask?", int32},
                        {"attention_bias?", AttentionBias},
                        {"past_key?", Past},
                        {"past_value?", Past}},
             .outputs = {"output", "present_key?", "present_value?", "qk?"},
             .attributes = {{"mask_filter_value", -10000.0}, {"num_heads", Int}, {"scale", 0.0}, {"unidirectional", 0}},
             .shape = infer_multi_head_attention,
             .float16 = Half::SumsProducts});
  microsoft({.name = "GroupQueryAttention",
             .inputs = {"query",
                        "key?",
                        "value?",
                        {"past_key?", Past},
                        {"past_value?", Past},
                        {"seqlens_k", int32, LastSlots},
                        {"total_sequence_length", int32, TotalLength},
                        "cos_cache?",
                        "sin_cache?",
                        {"position_ids?", ElementType::Int64},
                        {"attention_bias?", AttentionBias},
                        "head_sink?",
                        {"k_scale?", Unsupported},
                        {"v_scale?", Unsupported},
                        "q_norm_weight?",
                        "k_norm_weight?",
                        {"query_seqlens?", int32}},
             .outputs = {"output", "present_key?", "present_value?", "output_qk?"},
             .attributes = {{"causal", 1},
                            {"do_rotary", 0},
                            {"k_norm_epsilon", Float},
                            {"kv_num_heads", Int},
                            {"local_window_size", -1},
                            {"num_heads", Int},
                            {"q_norm_epsilon", Float},
                            {"qk_norm_epsilon", Float},
                            {"qk_output", 0},
                            {"rotary_interleaved", 0},
                            {"scale", Float},
                            {"smooth_softmax", Int},
                            {"softcap", Float}},
             .shape = infer_group_query_attention,
             .float16 = Half::SumsProducts});
  microsoft({.name = "Attention",
             .inputs = {"input",
                        "weights",
                        "bias?",
                        {"mask_index?", int32},
                        {"past?", Past},
                        {"attention_bias?", AttentionBias},
                        {"past_sequence_length?", int32}},
             .outputs = {"output", "present?"},
             .attributes = {{"do_rotary", 0},
                            {"mask_filter_value", -10000.0},
                            {"num_heads", Int},
                            {"past_present_share_buffer", 0},
                            {"qkv_hidden_sizes", IntList},
                            {"rotary_embedding_dim", Int},
                            {"scale", Float},
                            {"unidirectional", 0}},
             .shape = infer_projected_attention,
             .float16 = Half::SumsProducts,
             .gaps = {.generator = needs_example}});
  microsoft({.name = "RotaryEmbedding",
             .inputs = {"input", {"position_ids", ElementType::Int64}, "cos_cache", "sin_cache"},
             .outputs = {"output"},
             .attributes = {{"interleaved", 0},
                            {"is_packed_batching", 0},
                            {"num_heads", 0},
                            {"rotary_embedding_dim", 0},
                            {"scale", Float}},
             .shape = infer_like_input,
             .float16 = Half::Computes});
}

inline void add_fused_normalizations() {
  using enum ElementType;
  constexpr Attribute::Kind integer = Attribute::Kind::Int;
  using Half = Float16Use;
  // ONNX Runtime keeps this one in the standard's domain.
  operator_registry()["SimplifiedLayerNormalization"] = {
      {.name = "SimplifiedLayerNormalization",
       .inputs = {"X", {"scale", "V"}},
       .outputs = {{"Y", "V"}, {"inv_std_var?", Parameter::Role::Other}},
       .attributes = {{"axis", -1}, {"epsilon", 1e-5}, {"stash_type", 1}},
       .traits = Trait::Rounds,
       .shape = infer_scaled_norm,
       .float16 = Half::Normalizes}};
  const List<Parameter> with_sum{"output", {"mean?", Float32}, {"inv_std_var?", Float32}, "input_skip_bias_sum?"};
  microsoft({.name = "SkipLayerNormalization",
             .inputs = {"input", "skip", "gamma", "beta?", "bias?"},
             .outputs = with_sum,
             .attributes = {{"epsilon", 1e-12}},
             .shape = infer_skip_norm,
             .float16 = Half::Normalizes});
  microsoft({.name = "SkipSimplifiedLayerNormalization",
             .inputs = {"input", "skip", "gamma", "bias?"},
             .outputs = with_sum,
             .attributes = {{"epsilon", 1e-12}},
             .shape = infer_skip_norm,
             .float16 = Half::Normalizes});
  const List<AttributeSchema> groups{
      {"activation", integer}, {"channels_last", 1}, {"epsilon", 1e-5}, {"groups", integer}};
  const Parameter gamma{"gamma", Parameter::Role::Other};
  const Parameter beta{"beta", Parameter::Role::Other};
  microsoft({.name = "GroupNorm",
             .inputs = {"X", gamma, beta},
             .outputs = {"Y"},
             .attributes = groups,
             .shape = infer_like_input,
             .float16 = Half::Normalizes});
  microsoft({.name = "SkipGroupNorm",
             .inputs = {"X", gamma, beta, "skip", "bias?"},
             .outputs = {"Y", "S?"},
             .attributes = groups,
             .shape = infer_all_like_input,
             .float16 = Half::Normalizes,
             .gaps = {.generator = needs_example}});
  microsoft({.name = "EmbedLayerNormalization",
             .inputs = {{"input_ids", Int32},
                        {"segment_ids?", Int32},
                        "word_embedding",
                        "position_embedding",
                        "segment_embedding?",
                        "gamma",
                        "beta",
                        {"mask?", Int32},
                        {"position_ids?", Int32}},
             .outputs = {"output", {"mask_index?", Int32}, "embedding_sum?"},
             .attributes = {{"epsilon", 1e-12}, {"mask_index_type", integer}},
             .shape = infer_embedding_norm,
             .gaps = {.float16 = never_written, .kernel = never_written}});
}

inline void add_fused_activations() {
  using Half = Float16Use;
  microsoft({.name = "Gelu",
             .inputs = {"X"},
             .outputs = {"Y"},
             .traits = Trait::Elementwise,
             .shape = infer_like_input,
             .float16 = Half::Computes});
  microsoft({.name = "QuickGelu",
             .inputs = {"X"},
             .outputs = {"Y"},
             .attributes = {{"alpha", 1.702}},
             .traits = Trait::Elementwise,
             .shape = infer_like_input,
             .float16 = Half::Computes});
  microsoft({.name = "FastGelu",
             .inputs = {"X", "bias?"},
             .outputs = {"Y"},
             .shape = infer_like_input,
             .float16 = Half::Computes});
  microsoft({.name = "BiasGelu",
             .inputs = {"A", "B"},
             .outputs = {"C"},
             .shape = infer_like_input,
             .float16 = Half::Computes});
  microsoft({.name = "BiasAdd",
             .inputs = {"X", "bias", "skip"},
             .outputs = {"Y"},
             .shape = infer_like_input,
             .float16 = Half::Computes,
             .gaps = {.generator = needs_example}});
  microsoft({.name = "BiasSplitGelu",
             .inputs = {"X", "bias"},
             .outputs = {"Y"},
             .shape = infer_bias_split_gelu,
             .float16 = Half::Computes,
             .gaps = {.generator = needs_example}});
}

inline void add_fused_layers() {
  using enum Parameter::Role;
  using enum Attribute::Kind;
  using Half = Float16Use;
  List<AttributeSchema> window{{"auto_pad", "NOTSET"},    {"dilations", IntList}, {"group", 1},
                               {"kernel_shape", IntList}, {"pads", IntList},      {"strides", IntList}};
  microsoft({.name = "NhwcConv",
             .inputs = {"X", "W", "B?"},
             .outputs = {"Y"},
             .attributes = window,
             .traits = Trait::Layer,
             .shape = infer_nhwc_conv,
             .float16 = Half::SumsProducts,
             .gaps = {.generator = needs_example}});
  window.append({{"activation", String}, {"activation_params", FloatList}});
  microsoft({.name = "FusedConv",
             .inputs = {"X", "W", "B?", "Z?"},
             .outputs = {"Y"},
             .attributes = window,
             .traits = Trait::Layer,
             .shape = infer_conv,
             .gaps = {.float16 = never_written, .kernel = never_written}});
  microsoft({.name = "FusedMatMul",
             .inputs = {"A", "B"},
             .outputs = {"Y"},
             .attributes = {{"alpha", 1.0}, {"transA", 0}, {"transB", 0}, {"transBatchA", 0}, {"transBatchB", 0}},
             .shape = infer_fused_mat_mul,
             .float16 = Half::SumsProducts,
             .gaps = {.kernel = never_written}});

  microsoft(
      {.name = "MatMulNBits",
       .inputs = {"A", {"B", Other}, "scales", "zero_points?", {"g_idx?", ElementType::Int32}, "bias?"},
       .outputs = {"Y"},
       .attributes =
           {{"K", Int}, {"N", Int}, {"accuracy_level", 0}, {"bits", 4}, {"block_size", Int}, {"weight_prepacked", 0}},
       .shape = infer_mat_mul_n_bits,
       .float16 = Half::SumsProducts,
       .gaps = {.generator = needs_example}});
  microsoft({.name = "GatherBlockQuantized",
             .inputs = {{"data", Other}, {"indices", Other}, "scales", {"zero_points?", Other}},
             .outputs = {"output"},
             .attributes = {{"bits", 4}, {"block_size", 128}, {"gather_axis", 0}, {"quantize_axis", 1}},
             .shape = infer_gather_block_quantized,
             .gaps = {.float16 = quantizes, .generator = needs_example}});
  microsoft({.name = "DynamicQuantizeMatMul",
             .inputs = {"A", {"B", Other}, "b_scale", {"b_zero_point?", Other}, "bias?"},
             .outputs = {"Y"},
             .shape = infer_integer_mat_mul,
             .gaps = {.float16 = quantizes, .kernel = never_written}});
  microsoft({.name = "MatMulIntegerToFloat",
             .inputs = {{"A", Other},
                        {"B", Other},
                        "a_scale",
                        "b_scale",
                        {"a_zero_point?", Other},
                        {"b_zero_point?", Other},
                        "bias?"},
             .outputs = {"Y"},
             .shape = infer_integer_mat_mul,
             .gaps = {.float16 = quantizes, .kernel = never_written}});
}

}  // namespace graft::detail::records
