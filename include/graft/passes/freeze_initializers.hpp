#pragma once

#include <graft/analysis/shape_inference.hpp>

namespace graft {

namespace detail {

/// The inputs of the main graph that have a weight for their default, as all weights have before IR version 4.
/// An empty default, as of an adapter's slot, is none.
inline Values overridable_weights(const Model& model) {
  Values found;
  for (Value input : model.graph().inputs()) {
    if (input->tensor && input->tensor->count() > 0) found.push_back(input);
  }
  return found;
}

}  // namespace detail

/// Takes those off the list of inputs, which makes them constants that can be folded, merged and packed.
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
