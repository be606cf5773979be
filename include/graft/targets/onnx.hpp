#pragma once

#include <graft/targets/target.hpp>

namespace graft::detail {

inline Target standard_onnx() {
  using enum ElementType;
  const List<ElementType> all{Float32, Float16, BFloat16};
  return {.name = "onnx",
          .forms = {{"Attention-23", all},
                    {"RotaryEmbedding-23", all},
                    {"LayerNormalization-17", all},
                    {"RMSNormalization-23", all},
                    {"Gelu-20", all},
                    {"Experts/sorted", all},
                    {"DequantizeLinear/int4", all},
                    {"DequantizeLinear/int8", all}},
          .highest_opset = 23,
          .is_standard = true};
}

}  // namespace graft::detail
