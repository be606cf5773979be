#pragma once
// The records of the standard's products, convolutions, reductions and normalisations.

#include <graft/schema/fold_guards.hpp>
#include <graft/schema/records/record.hpp>
#include <graft/schema/shapes/elementwise.hpp>
#include <graft/schema/shapes/fused.hpp>
#include <graft/schema/shapes/layers.hpp>

namespace graft::detail::records {

inline void add_products() {
  using enum Trait;
  using Half = Float16Use;
  using enum Parameter::Role;
  standard("MatMul", {.traits = Rounds | Layer, .shape = infer_mat_mul, .float16 = Half::SumsProducts});
  standard("Gemm",
           {.traits = Rounds | Layer, .shape = infer_gemm, .float16 = Half::SumsProducts, .can_fold = has_float_data});
  standard("Einsum", {.traits = Rounds, .shape = infer_einsum, .float16 = Half::SumsProducts});
  standard("Conv", {.traits = Rounds | Layer, .shape = infer_conv, .float16 = Half::SumsProducts});
  standard(
      "ConvTranspose",
      {.traits = Rounds, .shape = infer_conv, .float16 = Half::SumsProducts, .gaps = {.folding = runtimes_differ}});
  standard("Attention", {.inputs = {{"attn_mask", AttentionBias}, {"past_key", Past}, {"past_value", Past}},
                         .traits = Rounds,
                         .shape = infer_attention,
                         .float16 = Half::SumsProducts,
                         .gaps = {.folding = runtimes_differ}});
  standard("RotaryEmbedding", {.traits = Rounds, .shape = infer_rotary, .float16 = Half::Computes});
  standard("GRU LSTM RNN", {.traits = Rounds,
                            .shape = infer_recurrence,
                            .float16 = Half::Normalizes,
                            .gaps = {.folding = runtimes_differ, .generator = needs_example}});

  const OperatorSchema::Gaps quantized{.float16 = quantizes, .folding = fused_by_back_ends, .generator = needs_example};
  standard("MatMulInteger", {.shape = infer_integer_mat_mul, .gaps = quantized});
  standard("QLinearMatMul", {.shape = infer_quantized_mat_mul, .gaps = quantized});
  standard("ConvInteger", {.shape = infer_conv, .gaps = quantized});
  standard("QLinearConv", {.traits = Layer, .shape = infer_conv, .gaps = quantized});

  standard("DFT", {.traits = Rounds,
                   .gaps = {.shape = rare, .float16 = needs_precision, .folding = runtimes_differ, .generator = rare}});
  standard("STFT", {.traits = Rounds,
                    .shape = infer_short_time_transform,
                    .gaps = {.float16 = needs_precision, .folding = runtimes_differ, .generator = rare}});
  standard("GroupedMatMul", {.gaps = {.shape = rare, .float16 = rare, .generator = needs_example}});
  standard(
      "DeformConv",
      {.inputs = {{"offset", Coordinates}}, .traits = Layer, .gaps = {.shape = rare, .float16 = rare, .kernel = rare}});
  standard("CausalConvWithState LinearAttention Det MelWeightMatrix",
           {.gaps = {.shape = rare, .float16 = rare, .kernel = rare}});
}

inline void add_windows() {
  using enum Trait;
  using Half = Float16Use;
  using enum Parameter::Role;
  standard("AveragePool",
           {.traits = Rounds, .shape = infer_pool, .float16 = Half::Computes, .gaps = {.folding = runtimes_differ}});
  standard("MaxPool", {.shape = infer_pool, .float16 = Half::Computes, .gaps = {.folding = runtimes_differ}});
  standard("GlobalAveragePool", {.traits = Rounds, .shape = infer_pool, .float16 = Half::Computes});
  standard("GlobalMaxPool", {.shape = infer_pool, .float16 = Half::Computes});
  standard("LpPool GlobalLpPool",
           {.shape = infer_pool, .gaps = {.float16 = needs_precision, .folding = runtimes_differ, .generator = rare}});
  standard("MaxUnpool", {.gaps = {.shape = rare, .float16 = rare, .kernel = rare}});

  const List<Parameter> scales{{"roi", Coordinates}, {"scales", Coordinates}, {"sizes", Coordinates}};
  standard("Resize", {.inputs = scales,
                      .shape = infer_resize,
                      .float16 = Half::Computes,
                      .can_fold = is_plain_interpolation,
                      .gaps = {.generator = needs_example}});
  standard("Upsample", {.inputs = scales,
                        .shape = infer_resize,
                        .float16 = Half::Computes,
                        .gaps = {.folding = runtimes_differ, .generator = needs_example}});
  const OperatorSchema::Gaps samples{
      .float16 = needs_precision, .folding = runtimes_differ, .generator = needs_example};
  standard("GridSample", {.inputs = {{"grid", Coordinates}}, .shape = infer_grid_sample, .gaps = samples});
  standard("RoiAlign", {.inputs = {{"rois", Coordinates}}, .shape = infer_roi_align, .gaps = samples});
  standard("NonMaxSuppression",
           {.inputs = {{"boxes", Coordinates}}, .shape = infer_non_max_suppression, .gaps = samples});
  standard("AffineGrid",
           {.shape = infer_affine_grid, .gaps = {.float16 = needs_precision, .generator = needs_example}});
  standard("MaxRoiPool", {.inputs = {{"rois", Coordinates}}, .gaps = {.shape = rare, .float16 = rare, .kernel = rare}});
}

inline void add_reductions() {
  using enum Trait;
  using Half = Float16Use;
  standard("ReduceSum", {.traits = Rounds, .shape = infer_reduce, .float16 = Half::Computes});
  standard("ReduceMean",
           {.traits = Rounds, .shape = infer_reduce, .float16 = Half::Computes, .can_fold = has_float_data});
  standard("ReduceMax ReduceMin ReduceL1", {.shape = infer_reduce, .float16 = Half::Computes});
  standard("ReduceLogSumExp", {.shape = infer_reduce, .float16 = Half::Computes, .can_fold = has_float_data});
  const OperatorSchema::Gaps sums{.float16 = needs_precision};
  standard("ReduceL2 ReduceSumSquare",
           {.traits = Rounds, .shape = infer_reduce, .can_fold = has_float_data, .gaps = sums});
  standard("ReduceLogSum", {.shape = infer_reduce, .can_fold = has_float_data, .gaps = sums});
  standard("ReduceProd", {.shape = infer_reduce, .gaps = sums});
  standard("CumSum", {.traits = Rounds, .shape = infer_like_input, .gaps = sums});
  standard("CumProd LogCumSumExp",
           {.shape = infer_like_input, .gaps = {.float16 = needs_precision, .generator = rare}});
  standard("ArgMax ArgMin", {.shape = infer_reduce, .float16 = Half::Saturates});
  standard("TopK", {.shape = infer_top_k,
                    .can_fold = is_sorted_top_k,
                    .gaps = {.float16 = discontinuous, .generator = needs_example}});
  standard("Hardmax", {.shape = infer_like_input, .gaps = {.float16 = discontinuous}});
  standard("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss",
           {.gaps = {.shape = rare, .float16 = needs_precision, .generator = rare}});
}

inline void add_normalizations() {
  using enum Trait;
  using Half = Float16Use;
  standard("Softmax LayerNormalization GroupNormalization InstanceNormalization",
           {.traits = Rounds, .shape = infer_like_input, .float16 = Half::Normalizes});
  standard("LogSoftmax", {.traits = Rounds, .shape = infer_like_input, .float16 = Half::Computes});
  standard("RMSNormalization", {.traits = Rounds, .shape = infer_scaled_norm, .float16 = Half::Normalizes});
  List<Parameter> statistics;
  for (const char* name : {"running_mean", "running_var", "mean", "var", "saved_mean", "saved_var"})
    statistics.push_back({name, Parameter::Role::Other});
  standard("BatchNormalization",
           {.outputs = statistics, .traits = Rounds, .shape = infer_like_input, .float16 = Half::Normalizes});
  standard("LpNormalization", {.traits = Rounds, .shape = infer_like_input, .gaps = {.float16 = needs_precision}});
  standard("MeanVarianceNormalization",
           {.traits = Rounds,
            .shape = infer_like_input,
            .gaps = {.float16 = needs_precision, .folding = runtimes_differ, .generator = rare}});
  standard("LRN", {.shape = infer_like_input, .gaps = {.float16 = needs_precision, .generator = rare}});
}

}  // namespace graft::detail::records
