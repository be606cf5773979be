#pragma once

#include <graft/targets/ort_common.hpp>

namespace graft::detail {

inline Target ort_cpu() {
  using enum ElementType;
  const List<ElementType> floats{Float32, Float16};
  const List<ElementType> all{Float32, Float16, BFloat16};
  constexpr int64_t longest_state = 8;  // Conv is faster for long windows
  return ort_target("ort-cpu",
                    {{"MultiHeadAttention/bias", floats},
                     {"MultiHeadAttention/folded", floats},
                     {"MultiHeadAttention/folded-past", floats},
                     {"GroupQueryAttention/outer-rotary", floats},
                     {"GroupQueryAttention/bias", floats},
                     {"GroupQueryAttention/softcap", floats},
                     {"GroupQueryAttention/uneven-rows", floats},
                     {"GroupQueryAttention/sinks", floats},
                     {"SkipSimplifiedLayerNormalization/bias", floats},
                     {"LayerNormalization/after-sum", floats},
                     {"Gelu/after-row", floats},
                     {"Gemm/shared-table", floats},
                     {"MatMulNBits/int8-products", {Float32}},
                     {"Experts/sorted", floats}},
                    {{"MultiHeadAttention/empty", floats},
                     {"GroupQueryAttention/chunks", floats},
                     {"GroupQueryAttention/borrowed", floats},
                     {"Attention/zeros", all},
                     {"MoE", floats},
                     {"QMoE", floats},
                     {"CausalConvWithState", floats, 1, longest_state},
                     {"LinearAttention", floats},
                     {"BranchwiseRMSNorm", all},
                     {"LayerNormalization-17", all},
                     {"SimplifiedLayerNormalization", all},
                     {"SkipSimplifiedLayerNormalization", all}});
}

}  // namespace graft::detail
