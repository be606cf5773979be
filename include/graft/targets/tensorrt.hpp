#pragma once

#include <graft/targets/target.hpp>

namespace graft::detail {

inline Target tensorrt() {
  using enum ElementType;
  const List<ElementType> all{Float32, Float16, BFloat16};
  return {.name = "tensorrt",
          .forms = {{"Attention/plain", all}, {"LayerNormalization-17", all}, {"DequantizeLinear/int4", all}},
          .highest_opset = 17,
          .is_standard = true};
}

}  // namespace graft::detail
