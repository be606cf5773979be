#pragma once
// Which shape rule each operator has.

#include <graft/schema/elementwise_shapes.hpp>
#include <graft/schema/fused_shapes.hpp>
#include <graft/schema/layer_shapes.hpp>
#include <graft/schema/movement_shapes.hpp>

namespace graft::detail {

struct ShapeRuleRow {
  ShapeRule rule;
  std::string_view ops;  // between spaces
};

inline constexpr auto shape_rule_rows = std::to_array<ShapeRuleRow>({
    {infer_like_input,
     "Abs Acos Acosh Asin Asinh Atan Atanh BatchNormalization BitwiseNot Ceil Celu Clip Cos Cosh CumProd CumSum Elu "
     "Erf Exp Expm1 "
     "Floor Gelu GroupNormalization HardSigmoid HardSwish Hardmax InstanceNormalization LRN LayerNormalization "
     "LeakyRelu Log Log1p LogSoftmax LpNormalization MeanVarianceNormalization Mish PRelu Reciprocal Relu "
     "ReverseSequence "
     "Round Scatter ScatterElements ScatterND Selu Shrink Sigmoid Sign Sin Sinh Softmax Softplus "
     "Softsign Sqrt Swish Tan Tanh TensorScatter ThresholdedRelu Trilu com.microsoft::BiasAdd com.microsoft::BiasGelu "
     "com.microsoft::FastGelu com.microsoft::Gelu com.microsoft::GroupNorm com.microsoft::QuickGelu "
     "com.microsoft::RotaryEmbedding "},
    {infer_arithmetic, "Add BitShift BitwiseAnd BitwiseOr BitwiseXor Div Max Mean Min Mod Mul Pow Sub Sum"},
    {infer_comparison, "And Equal Greater GreaterOrEqual Less LessOrEqual Or Xor"},
    {infer_reduce,
     "ArgMax ArgMin ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd "
     "ReduceSum ReduceSumSquare"},
    {infer_pool, "AveragePool GlobalAveragePool GlobalLpPool GlobalMaxPool LpPool MaxPool"},
    {infer_random, "Bernoulli RandomNormal RandomNormalLike RandomUniform RandomUniformLike"},
    {infer_scaled_norm, "RMSNormalization SimplifiedLayerNormalization"},
    {infer_skip_norm, "com.microsoft::SkipLayerNormalization com.microsoft::SkipSimplifiedLayerNormalization"},
    {infer_multi_head_attention, "com.microsoft::MultiHeadAttention"},
    {infer_group_query_attention, "com.microsoft::GroupQueryAttention"},
    {infer_attention, "Attention"},
    {infer_rotary, "RotaryEmbedding"},
    {infer_projected_attention, "com.microsoft::Attention"},
    {infer_embedding_norm, "com.microsoft::EmbedLayerNormalization"},
    {infer_fused_mat_mul, "com.microsoft::FusedMatMul"},
    {infer_quantized_mat_mul, "QLinearMatMul"},
    {infer_recurrence, "GRU LSTM RNN"},
    {infer_grid_sample, "GridSample"},
    {infer_roi_align, "RoiAlign"},
    {infer_non_max_suppression, "NonMaxSuppression"},
    {infer_one_hot, "OneHot"},
    {infer_skip_group_norm, "com.microsoft::SkipGroupNorm"},
    {infer_bias_split_gelu, "com.microsoft::BiasSplitGelu"},
    {infer_nhwc_conv, "com.microsoft::NhwcConv"},
    {infer_mat_mul_n_bits, "com.microsoft::MatMulNBits"},
    {infer_gather_block_quantized, "com.microsoft::GatherBlockQuantized"},
    {infer_integer_mat_mul, "MatMulInteger com.microsoft::DynamicQuantizeMatMul com.microsoft::MatMulIntegerToFloat"},
    {infer_dynamic_quantize, "DynamicQuantizeLinear"},
    {infer_cast, "Cast CastLike"},
    {infer_concat, "Concat"},
    {infer_constant_of_shape, "ConstantOfShape"},
    {infer_conv, "Conv ConvInteger ConvTranspose QLinearConv com.microsoft::FusedConv"},
    {infer_depth_to_space, "DepthToSpace SpaceToDepth"},
    {infer_dropout, "Dropout"},
    {infer_einsum, "Einsum"},
    {infer_expand, "Expand"},
    {infer_flatten, "Flatten"},
    {infer_gather, "Gather"},
    {infer_gather_elements, "GatherElements"},
    {infer_gather_nd, "GatherND"},
    {infer_gemm, "Gemm"},
    {infer_identity, "Identity"},
    {infer_mat_mul, "MatMul"},
    {infer_negation, "Neg Not"},
    {infer_non_zero, "NonZero"},
    {infer_pad, "Pad"},
    {infer_quantize, "DequantizeLinear QuantizeLinear"},
    {infer_range, "Range"},
    {infer_reshape, "Reshape"},
    {infer_resize, "Resize Upsample"},
    {infer_shape, "Shape"},
    {infer_size, "Size"},
    {infer_slice, "Slice"},
    {infer_split, "Split"},
    {infer_squeeze, "Squeeze"},
    {infer_test, "IsInf IsNaN"},
    {infer_tile, "Tile"},
    {infer_top_k, "TopK"},
    {infer_transpose, "Transpose"},
    {infer_unsqueeze, "Unsqueeze"},
    {infer_where, "Where"},
});

/// Null for an operator without one.
inline ShapeRule find_shape_rule(std::string_view op) {
  static const auto by_operator = [] {
    Map<std::string, ShapeRule> rules;
    for (auto [rule, ops] : shape_rule_rows) {
      while (!ops.empty()) {
        const std::string_view name = ops.substr(0, ops.find(' '));
        ops.remove_prefix(std::min(name.size() + 1, ops.size()));
        rules.add(name, rule);
      }
    }
    return rules;
  }();
  const ShapeRule* found = by_operator.find(op);
  return found ? *found : nullptr;
}

}  // namespace graft::detail

namespace graft::detail {

/// Whether the library knows what the operator is. Other nodes may have effects, so they are never merged or removed.
inline bool is_known(Node node) { return detail::find_shape_rule(node->op) || detail::find_operator(node); }

}  // namespace graft::detail
