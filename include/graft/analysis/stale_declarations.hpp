#pragma once

#include <graft/ir/graph.hpp>

namespace graft::detail {

inline bool declares_more(Value value, const Shape& shape) {
  const std::optional<Shape>& declared = value->declared.shape;
  bool disagrees = false;
  for (size_t axis = 0; declared && declared->size() == shape.size() && axis < shape.size(); ++axis)
    disagrees = disagrees || ((*declared)[axis].is_constant() && !shape[axis].is_constant());
  return disagrees && value->producer() && !value->is_output();
}

/// Whether `value_info` fixes a size of an intermediate value that is dynamic in `shape`, as after an input was made
/// dynamic by hand. ONNX Runtime's optimizer trusts such a declaration, so the model's outputs depend on it. An
/// exporter's full set of declarations is regenerated. An isolated one is kept, and so is whatever reads that shape.
inline bool has_stale_declaration(Value value, const Shape& shape) {
  if (!declares_more(value, shape)) return false;
  Values neighbours = value->producer()->inputs();
  for (const Use& use : value->uses()) neighbours.push_back(use.node->output());
  return std::none_of(neighbours.begin(), neighbours.end(), [](Value other) {
    return other && other->producer() && !other->is_output() && !other->constant() && other->declared.shape;
  });
}

/// Drops the unproven sizes of an exporter's full set. A rewrite could otherwise leave one isolated, and so stale.
inline void forget_unproven_declarations(Graph& graph) {
  for (Node node : graph.nodes()) {
    for (Value output : node->outputs()) {
      if (output && output->has_shape() && declares_more(output, output->shape()))
        graph.edit(output).declared.shape = std::nullopt;
    }
  }
}

}  // namespace graft::detail
