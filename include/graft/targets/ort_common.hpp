#pragma once

#include <graft/targets/target.hpp>

namespace graft::detail {

/// What all providers of ONNX Runtime run, then the provider's `own` rows, and those that are `newer` than 1.24.
inline Target ort_target(const char* name, const List<Target::Form>& own, const List<Target::Form>& newer) {
  using enum ElementType;
  const List<ElementType> floats{Float32, Float16};
  const List<ElementType> all{Float32, Float16, BFloat16};
  constexpr int64_t layer_norm_opset = 17;
  const List<Target::Tested> tested{{{1, 24}, 25, 13}, {{1, 32}, 28, 14}};
  Target target{name,
                {{"MultiHeadAttention", floats},
                 {"GroupQueryAttention", floats, 8},
                 {"GroupQueryAttention/rotary", all, 16},
                 {"GroupQueryAttention/packed-qkv", all},
                 {"RotaryEmbedding", floats},
                 {"LayerNormalization-17", floats},
                 {"SimplifiedLayerNormalization", floats},
                 {"SkipSimplifiedLayerNormalization", floats},
                 {"Gelu", floats},
                 {"FastGelu", floats},
                 {"QuickGelu", floats},
                 {"MatMulNBits", floats}},
                layer_norm_opset,
                false,
                "ONNX Runtime",
                tested,
                tested[0].release};
  target.forms.append(own);
  for (const Target::Form& form : newer) target.forms.push_back(form).since = tested.back().release;
  return target;
}

}  // namespace graft::detail
