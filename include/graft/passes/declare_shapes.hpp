#pragma once

#include <graft/ir/model.hpp>
#include <graft/ir/named_sizes.hpp>
#include <graft/schema/shape_rules.hpp>

namespace graft {

namespace detail {

/// A file has only numbers and names, and equal names promise equal sizes. So a formula is named by its text, unless an
/// input or output has taken that name for a size of its own.
inline Facts declarable(const Facts& facts, const List<std::string>& taken) {
  constexpr size_t longest_name = 64;
  Facts result{facts.type, facts.shape};
  if (!result.shape) return result;
  for (Dim& size : *result.shape) {
    if (size.is_constant() || !name_of_size(size).empty()) continue;
    const std::string text = size.text();
    const bool has_name = has_stable_text(size) && text.size() <= longest_name && !taken.contains(text);
    size = has_name ? Dim::named(text) : Dim::unknown();
  }
  return result;
}

inline List<std::string> names_of_interface_sizes(const Graph& graph) {
  List<std::string> names = names_of_input_sizes(graph);
  for (const Graph::OutputSlot& slot : graph.output_slots) {
    for (const Dim& size : slot.declared.shape.value_or(Shape{})) {
      if (!names.contains(name_of_size(size))) names.push_back(name_of_size(size));
    }
  }
  return names;
}

}  // namespace detail

/// Declares the inferred type and shape of each inner value of the main graph, so that a saved model carries them.
/// Inputs, outputs, and what only the file knows about an unknown operator stay as they are declared.
inline void declare_shapes(Model& model) {
  Graph& graph = model.graph();
  const List<std::string> taken = detail::names_of_interface_sizes(graph);
  for (Node node : detail::Walk(graph)) {
    const bool is_inferred = detail::find_shape_rule(node->op) || node->callee || !node->subgraphs().empty();
    for (Value output : node->outputs()) {
      if (is_inferred && output && output->type() != ElementType::Unknown && !output->is_output())
        graph.edit(output).declared = detail::declarable(output->facts, taken);
    }
  }
}

}  // namespace graft
