#pragma once

#include <graft/analysis/divisors.hpp>
#include <graft/ir/float16_tensors.hpp>
#include <graft/runner/reference.hpp>

namespace graft {

/// Runs the model on the ordinary inputs of `verify`, and returns the float32 values that do not fit float16: those
/// that exceed half of its range, which leaves a margin for other inputs; those whose elements all underflow; and
/// divisors with any element that does. Throws, as `verify` does, if the model cannot be run.
inline Values find_overflows(const Model& model, const Device& device, const VerifyOptions& options = {}) {
  std::unordered_set<Value> seen;
  Values found;
  const auto measure = [&](Value value, const Tensor& tensor) {
    if (tensor.type() != ElementType::Float32 || seen.contains(value)) return;
    const double largest = detail::largest_magnitude(tensor);
    const bool is_divisor = std::any_of(value->uses().begin(), value->uses().end(),
                                        [&](const Use& use) { return detail::divisor_of(use.node) == value; });
    if (largest > detail::largest_float16 / 2 || (largest > 0 && largest < detail::smallest_normal_float16) ||
        (is_divisor && detail::has_subnormal_halves(tensor)))
      seen.insert(found.push_back(value));
  };
  const auto observe = [&](Value value, const detail::Array& array) {
    if (array.type() == ElementType::Float32) measure(value, array.tensor());
  };
  const auto measure_inputs = [&](const detail::Sample& sample) {
    for (Value input : model.graph().inputs()) {
      if (const Tensor* tensor = detail::find_tensor(sample.feed, input->name)) measure(input, *tensor);
    }
  };
  detail::Reference(model.graph(), detail::interpreted(model, device, {options.seed}, observe), options,
                    {model.assumptions}, measure_inputs)
      .visit_ordinary();
  return found;
}

}  // namespace graft
