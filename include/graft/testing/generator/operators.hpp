#pragma once
// The generator of each operator, by its name in the registry.

#include <graft/testing/generator/attention_operators.hpp>
#include <graft/testing/generator/elementwise_operators.hpp>
#include <graft/testing/generator/layer_operators.hpp>

namespace graft::detail {

struct GeneratorRow {
  NodeGenerator generator;
  std::string_view ops;  // between spaces
};

inline constexpr auto generator_rows = std::to_array<GeneratorRow>({
    {make_positive_unary, "Log Reciprocal Sqrt"},
    {make_float_test, "IsInf IsNaN"},
    {make_cast, "Cast CastLike"},
    {make_binary, "Add Div Mod Mul Pow Sub"},
    {make_logical, "And Not Or Xor"},
    {make_bitwise, "BitwiseAnd BitwiseNot BitwiseOr BitwiseXor"},
    {make_variadic, "Max Mean Min Sum"},
    {make_comparison, "Equal Greater GreaterOrEqual Less LessOrEqual"},
    {make_where, "Where"},
    {make_prelu, "PRelu"},
    {make_clip, "Clip"},
    {make_quantization, "DequantizeLinear QuantizeLinear"},
    {make_biased_activation, "com.microsoft::BiasGelu com.microsoft::FastGelu"},
    {make_reshape, "Reshape"},
    {make_flatten, "Flatten"},
    {make_squeeze, "Squeeze"},
    {make_unsqueeze, "Unsqueeze"},
    {make_transpose, "Transpose"},
    {make_expand, "Expand"},
    {make_tile, "Tile"},
    {make_concat, "Concat"},
    {make_split, "Split"},
    {make_slice, "Slice"},
    {make_gather, "Gather"},
    {make_pad, "Pad"},
    {make_shape, "Shape Size"},
    {make_mat_mul, "MatMul"},
    {make_gemm, "Gemm"},
    {make_einsum, "Einsum"},
    {make_conv, "Conv ConvTranspose"},
    {make_pool, "AveragePool GlobalAveragePool GlobalMaxPool MaxPool"},
    {make_along_axis, "CumSum Hardmax LogSoftmax LpNormalization Softmax"},
    {make_reduce,
     "ArgMax ArgMin ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd "
     "ReduceSum ReduceSumSquare"},
    {make_channel_norm, "BatchNormalization GroupNormalization InstanceNormalization"},
    {make_channels_last_norm, "com.microsoft::GroupNorm"},
    {make_layer_norm, "LayerNormalization RMSNormalization SimplifiedLayerNormalization"},
    {make_skip_norm, "com.microsoft::SkipLayerNormalization com.microsoft::SkipSimplifiedLayerNormalization"},
    {make_attention, "Attention"},
    {make_multi_head_attention, "com.microsoft::MultiHeadAttention"},
    {make_group_query_attention, "com.microsoft::GroupQueryAttention"},
    {make_rotary, "RotaryEmbedding com.microsoft::RotaryEmbedding"},
});

/// An operator without its own gets inputs of the shape of its result, which suits an elementwise operator.
inline NodeGenerator find_generator(std::string_view op) {
  for (const GeneratorRow& row : generator_rows) {
    if (has_word(row.ops, op)) return row.generator;
  }
  return make_alike;
}

}  // namespace graft::detail
