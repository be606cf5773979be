#pragma once
// ONNX Runtime's own operators, as far as the library reads them. A node with more is an unknown operator.

#include <graft/schema/rows.hpp>

namespace graft::detail {

struct ContribRow {
  const char* op;
  size_t most_inputs;
  const char* attributes = "";  // between spaces
  /// Bit `i` is set where input `i` changes what the operator means in a way that the library does not follow.
  uint32_t unknown_inputs = 0;
};

inline constexpr auto contrib_rows = std::to_array<ContribRow>({
    {"SimplifiedLayerNormalization", 2, "axis epsilon stash_type"},
    {"com.microsoft::Attention", 7,
     "do_rotary mask_filter_value num_heads past_present_share_buffer qkv_hidden_sizes rotary_embedding_dim scale "
     "unidirectional"},
    {"com.microsoft::BiasAdd", 3},
    {"com.microsoft::BiasGelu", 2},
    {"com.microsoft::BiasSplitGelu", 2},
    {"com.microsoft::DynamicQuantizeMatMul", 5},
    {"com.microsoft::EmbedLayerNormalization", 9, "epsilon mask_index_type"},
    {"com.microsoft::FastGelu", 2},
    {"com.microsoft::FusedConv", 4, "activation activation_params auto_pad dilations group kernel_shape pads strides"},
    {"com.microsoft::FusedMatMul", 2, "alpha transA transB transBatchA transBatchB"},
    {"com.microsoft::GatherBlockQuantized", 4, "bits block_size gather_axis quantize_axis"},
    {"com.microsoft::Gelu", 1},
    {"com.microsoft::GroupNorm", 3, "activation channels_last epsilon groups"},
    {"com.microsoft::GroupQueryAttention", 17,
     "causal do_rotary k_norm_epsilon kv_num_heads local_window_size num_heads q_norm_epsilon qk_norm_epsilon "
     "qk_output rotary_interleaved scale smooth_softmax softcap",
     1U << 12U | 1U << 13U},  // the scales of a quantised cache
    {"com.microsoft::MatMulIntegerToFloat", 7},
    {"com.microsoft::MatMulNBits", 6, "K N accuracy_level bits block_size weight_prepacked"},
    {"com.microsoft::MultiHeadAttention", 8, "mask_filter_value num_heads scale unidirectional"},
    {"com.microsoft::NhwcConv", 3, "auto_pad dilations group kernel_shape pads strides"},
    {"com.microsoft::QuickGelu", 1, "alpha"},
    {"com.microsoft::RotaryEmbedding", 4, "interleaved is_packed_batching num_heads rotary_embedding_dim scale"},
    {"com.microsoft::SkipGroupNorm", 5, "activation channels_last epsilon groups"},
    {"com.microsoft::SkipLayerNormalization", 5, "epsilon"},
    {"com.microsoft::SkipSimplifiedLayerNormalization", 4, "epsilon"},
});

inline constexpr auto contrib_attribute_rows = std::to_array<AttributeRow>({
    {"com.microsoft::FusedConv", "auto_pad", 1, 1, Attribute::Kind::String, "NOTSET"},
    {"com.microsoft::MultiHeadAttention", "mask_filter_value", 1, 1, Attribute::Kind::Float, "-10000"},
    {"com.microsoft::MultiHeadAttention", "scale", 1, 1, Attribute::Kind::Float, "0"},
    {"com.microsoft::MultiHeadAttention", "unidirectional", 1, 1, Attribute::Kind::Int, "0"},
    {"com.microsoft::NhwcConv", "auto_pad", 1, 1, Attribute::Kind::String, "NOTSET"},
    {"com.microsoft::QuickGelu", "alpha", 1, 1, Attribute::Kind::Float, "1.702"},
    {"com.microsoft::SkipLayerNormalization", "epsilon", 1, 1, Attribute::Kind::Float, "1e-12"},
});

}  // namespace graft::detail
