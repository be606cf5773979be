#pragma once

#include <graft/analysis/contradiction.hpp>
#include <graft/ir/named_sizes.hpp>
#include <graft/passes/canonicalize.hpp>

namespace graft {

namespace detail {

inline void substitute(const List<NamedSize>& sizes, Facts& facts) {
  if (!facts.shape) return;
  for (Dim& dim : *facts.shape) {
    const std::string name = name_of_size(dim);
    for (const NamedSize& size : sizes) {
      if (size.name == name) dim = size.size;
    }
  }
}

}  // namespace detail

/// Propagates and folds the sizes of inputs whose `declared` shapes were changed. Throws if the model provably cannot
/// run with them.
inline void settle_sizes(Model& model) {
  const auto require_possible = [&] {
    for (Node node : model.graph().nodes()) {
      if (const std::string reason = detail::contradiction_at(node); !reason.empty())
        throw Error("the model cannot run with these sizes: at {}, {}", node->describe(), reason);
    }
  };
  remove_dead_code(model);
  infer_shapes(model);
  require_possible();
  canonicalize(model);
  require_possible();
}

/// Fixes the size of the input axes with these names, folds what follows, and declares the output sizes that become
/// known. If a name is given twice, the last size wins. Throws on a name that no input has, leaving the model
/// unchanged, and on sizes that the model provably cannot run with.
inline void fix_dimensions(Model& model, const List<NamedSize>& sizes) {
  Graph& graph = model.graph();
  detail::check_named_sizes(graph, sizes);
  for (Value input : graph.inputs()) {
    Facts fixed = input->declared;
    detail::substitute(sizes, fixed);
    const std::optional<Tensor> given = input->tensor;
    const auto shape = fixed.shape ? to_ints(*fixed.shape) : std::nullopt;
    if (shape && given && *shape != given->shape())
      throw Error("the input {:?} has a default of shape {}", input->name, detail::shape_text(given->shape()));
  }
  for (Value input : graph.inputs()) detail::substitute(sizes, graph.edit(input).declared);
  for (Node node : graph.nodes()) {
    for (Value output : node->outputs()) {
      if (output) detail::substitute(sizes, graph.edit(output).declared);
    }
  }
  settle_sizes(model);
  for (size_t index = 0; Graph::OutputSlot& slot : graph.output_slots) {
    const Shape known = graph.outputs()[index++]->facts.shape.value_or(Shape{});
    detail::substitute(sizes, slot.declared);
    Shape declared = slot.declared.shape.value_or(Shape{});
    if (declared.empty() || declared.size() != known.size()) continue;
    for (size_t axis = 0; axis < known.size(); ++axis) {
      if (known[axis].is_constant()) declared[axis] = known[axis];
    }
    slot.declared.shape = declared;
  }
}

}  // namespace graft
