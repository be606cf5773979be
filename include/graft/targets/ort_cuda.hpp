#pragma once

#include <graft/targets/ort_common.hpp>

namespace graft::detail {

inline Target ort_cuda() {
  using enum ElementType;
  const List<ElementType> single{Float32};
  const List<ElementType> floats{Float32, Float16};
  const List<ElementType> halves{Float16, BFloat16};
  const List<ElementType> all{Float32, Float16, BFloat16};
  return ort_target("ort-cuda",
                    {{"MultiHeadAttention/folded", floats},
                     {"MultiHeadAttention/copied-cache", floats},
                     {"MultiHeadAttention/packed-qkv", floats},
                     {"MultiHeadAttention/packed-kv", floats},
                     {"GroupQueryAttention", halves, 8, 256},
                     {"GroupQueryAttention/softcap", halves},
                     {"GroupQueryAttention/uneven-rows", halves},
                     {"Experts/sorted", floats},
                     {"RotaryEmbedding", all},
                     {"LayerNormalization-17", all},
                     {"SimplifiedLayerNormalization", all},
                     {"SkipLayerNormalization", single},
                     {"SkipLayerNormalization/bias", floats},
                     {"SkipSimplifiedLayerNormalization", single},
                     {"SkipSimplifiedLayerNormalization/bias", floats},
                     {"Gelu", all},
                     {"FastGelu", all},
                     {"BiasGelu", floats},
                     {"GroupNorm", floats, 2, 512},
                     {"SkipGroupNorm", floats},
                     {"NhwcConv", floats},
                     {"BiasSplitGelu", floats, 1, INT64_MAX, {2560, 5120, 6144, 10240, 12288}},
                     {"BiasAdd", floats, 1, INT64_MAX, {320, 640, 1280}}},
                    {{"GroupQueryAttention/chunks", halves},
                     {"GroupQueryAttention/sinks", halves},
                     {"Attention/zeros", all},
                     {"SkipLayerNormalization", all},
                     {"SkipSimplifiedLayerNormalization", all},
                     {"BiasGelu", all}});
}

}  // namespace graft::detail
