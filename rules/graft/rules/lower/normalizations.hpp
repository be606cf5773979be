#pragma once

#include <graft/rules/norm/normalization.hpp>

namespace graft::rules::detail::norms {

inline Value write(const char* op, std::string_view form, const Normalization& norm, Builder& b) {
  b.require_target(form, norm.x->type());
  return b.op(op, {norm.x, norm.gamma, norm.beta}, {{"axis", -1}, {"epsilon", norm.epsilon}});
}

inline Value as_standard_layer_norm(const LayerNormalization& norm, Builder& b) {
  return write("LayerNormalization", "LayerNormalization-17", norm, b);
}

inline Value as_standard_rms_norm(const RmsNormalization& norm, Builder& b) {
  return write("RMSNormalization", "RMSNormalization-23", norm, b);
}

inline Value as_simplified_layer_norm(const RmsNormalization& norm, Builder& b) {
  b.require(!b.is_in_function(), "ONNX Runtime crashes on SimplifiedLayerNormalization in a function");
  return write("SimplifiedLayerNormalization", "SimplifiedLayerNormalization", norm, b);
}

}  // namespace graft::rules::detail::norms
