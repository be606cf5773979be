#pragma once

#include <graft/analysis/shape_inference.hpp>

namespace graft {

namespace detail {

/// The inputs of the main graph whose default is a weight, as every weight is before IR version 4. An empty default,
/// such as an adapter's slot, does not count.
inline Values overridable_weights(const Model& model) {
  Values found;
  for (Value input : model.graph().inputs()) {
    if (input->tensor && input->tensor->count() > 0) found.push_back(input);
  }
  return found;
}

}  // namespace detail

/// Removes the weights from the graph's inputs, which makes them constants that can be folded, merged and packed.
inline void freeze_initializers(Model& model) {
  Graph& graph = model.graph();
  const Values weights = detail::overridable_weights(model);
  graph.remove_inputs(weights);
  for (Value weight : weights) {
    ValueData& value = graph.edit(weight);
    if (value.tensor) value.facts = Facts::of(*value.tensor);
    value.declared = {};
    value.declaration = {};
  }
  infer_shapes(model);
}

}  // namespace graft
