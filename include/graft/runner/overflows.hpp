#pragma once

#include <graft/ir/float16_tensors.hpp>
#include <graft/runner/reference.hpp>

namespace graft {

/// Runs the model on the inputs that `verify` would take, and returns the float32 values that reach half of float16's
/// range. The other half is room for other inputs. Throws, as `verify` does, when the model cannot be run.
inline Values find_overflows(const Model& model, const Device& device, const VerifyOptions& options = {}) {
  std::unordered_set<Value> seen;
  Values found;
  const auto measure = [&](Value value, const Tensor& tensor) {
    if (tensor.type() != ElementType::Float32 || seen.contains(value)) return;
    if (detail::largest_magnitude(tensor) > detail::largest_float16 / 2) seen.insert(found.push_back(value));
  };
  const detail::Reference reference(model, device, options, model.assumptions, measure);
  for (const detail::Sample& sample : reference.samples) {
    for (Value input : model.graph().inputs()) {
      if (const Tensor* tensor = detail::find_tensor(sample.feed, input->name)) measure(input, *tensor);
    }
  }
  return found;
}

}  // namespace graft
