#pragma once

#include <graft/ir/copy.hpp>
#include <graft/passes/declare_shapes.hpp>
#include <graft/passes/fix_dimensions.hpp>

namespace graft {

struct InputShape {
  std::string input;
  /// Each size is a number, `Dim::named`, or `Dim::unknown()` for an open axis without a name.
  Shape shape;
};

namespace detail {

inline Value find_input(const Graph& graph, const std::string& name) {
  List<std::string> names;
  for (Value input : graph.inputs()) {
    if (input->name == name) return input;
    if (!input->tensor) names.push_back(input->name);
  }
  throw_unknown("input", name, names);
}

/// What the file declares of inner values and outputs was true for the old shapes.
inline void forget_declared_sizes(Model& model) {
  const auto forget = [](Facts& declared) {
    for (size_t axis = 0; declared.shape && axis < declared.shape->size(); ++axis)
      (*declared.shape)[axis] = Dim::unknown();
  };
  for (Graph* graph : model.graphs()) {
    Values values = graph->parent() ? graph->inputs() : Values{};
    for (Node node : graph->nodes()) values.append(node->outputs());
    for (Value value : values) {
      if (value) forget(graph->edit(value).declared);
    }
    for (Graph::OutputSlot& slot : graph->output_slots) forget(slot.declared);
  }
}

/// Throws if an operator has the size of an axis built in that was to be open.
inline void require_open(Value input, const Shape& before) {
  for (size_t axis = 0; axis < before.size(); ++axis) {
    const Dim size = relations_of(*input->graph()).resolve(input->shape()[axis]);
    const bool is_fixed = input->declared.shape.value_or(before).at(axis).is_constant();
    require(!before[axis].is_constant() || is_fixed || !size.is_constant(),
            "axis {} of {:?} cannot be open: the model runs only where it is {}", axis, input->name, size);
  }
}

}  // namespace detail

/// Gives inputs these shapes, which may fix or open any axis, folds what follows, and declares the outputs anew.
/// Throws, leaving the model unchanged, on an unknown input, another rank, and sizes that it provably cannot run with.
inline void set_input_shapes(Model& model, const List<InputShape>& shapes) {
  Model changed = copy_of(model);
  Graph& graph = changed.graph();
  List<std::pair<Value, Shape>> old_shapes;
  for (const auto& [name, shape] : shapes) {
    Value input = detail::find_input(graph, name);
    const Shape before = input->declared.shape.value_or(shape);
    detail::require(before.size() == shape.size(), "the input {:?} has the shape {}, and so rank {}", name, before,
                    before.size());
    for (const Dim& size : shape)
      detail::require(size.constant().value_or(0) >= 0, "{:?} cannot have a size of {}", name, size);
    detail::require(!input->tensor || !to_ints(shape) || to_ints(shape) == input->tensor->shape(),
                    "the input {:?} has a default of another shape", name);
    old_shapes.push_back({input, before});
    graph.edit(input).declared.shape = shape;
  }
  detail::forget_declared_sizes(changed);
  settle_sizes(changed);
  for (const auto& [input, before] : old_shapes) detail::require_open(input, before);
  const List<std::string> taken = detail::names_of_interface_sizes(graph);
  for (size_t index = 0; Graph::OutputSlot& slot : graph.output_slots) {
    Value output = graph.outputs()[index++];
    if (output->has_shape() && slot.declared.type != ElementType::Unknown)
      slot.declared.shape = detail::declarable(output->facts, taken).shape;
  }
  model = std::move(changed);
}

}  // namespace graft
