#pragma once

#include <graft/targets/ort_common.hpp>

namespace graft::detail {

inline Target ort_webgpu() {
  using enum ElementType;
  const List<ElementType> single{Float32};
  const List<ElementType> floats{Float32, Float16};
  const List<ElementType> all{Float32, Float16, BFloat16};
  return ort_target("ort-webgpu",
                    {{"MultiHeadAttention", floats, 1, 256},
                     {"MultiHeadAttention/copied-cache", floats},
                     {"GroupQueryAttention", floats, 8, 256},
                     {"GroupQueryAttention/bias", floats},
                     {"GroupQueryAttention/sinks", floats},
                     {"GroupQueryAttention/outer-rotary", floats},
                     {"SkipLayerNormalization", floats},
                     {"SkipLayerNormalization/bias", floats},
                     {"BiasGelu", floats},
                     {"QuickGelu", single},
                     {"BiasSplitGelu", single, 1, INT64_MAX, {2560, 5120, 10240}},
                     {"BiasAdd", floats, 1, INT64_MAX, {320, 640, 1280}}},
                    {{"GroupQueryAttention/uneven-rows", floats},
                     {"Attention/zeros", all},
                     {"SkipSimplifiedLayerNormalization/bias", floats},
                     {"QuickGelu", floats}});
}

}  // namespace graft::detail
