#pragma once

#include <graft/rules/activation/gelu_activation.hpp>

namespace graft::rules::detail::gelu {

inline Value as_standard_gelu(const GeluActivation& gelu, Builder& b) {
  b.require_target("Gelu-20", gelu.x->type());
  return b.op("Gelu", {gelu.x}, {{"approximate", gelu.is_exact ? "none" : "tanh"}});
}

inline Value as_onnx_runtime_gelu(const GeluActivation& gelu, Builder& b) {
  const std::string form = gelu.is_exact ? "Gelu" : "FastGelu";
  b.require_target(form, gelu.x->type());
  return b.op("com.microsoft::" + form, {gelu.x});
}

}  // namespace graft::rules::detail::gelu
