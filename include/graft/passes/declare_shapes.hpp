#pragma once

#include <graft/ir/model.hpp>
#include <graft/ir/named_sizes.hpp>
#include <graft/schema/registry.hpp>

namespace graft {

namespace detail {

/// A file can declare only numbers and names, and equal names promise equal sizes. So a formula is named by its text,
/// unless an input or output already uses that name. A long one is named by its hash.
inline Facts declarable(const Facts& facts, const List<std::string>& taken) {
  constexpr size_t longest_name = 64;
  Facts result{facts.type, facts.shape};
  if (!result.shape) return result;
  for (Dim& size : *result.shape) {
    if (size.is_constant() || !name_of_size(size).empty()) continue;
    std::string text = size.text();
    if (text.size() > longest_name) text = fmt::format("size_{:x}", hash_of(text));
    size = has_stable_text(size) && !taken.contains(text) ? Dim::named(text) : Dim::unknown();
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

/// Whether a size depends on an input axis that repeats an earlier axis's name, or has no name.
inline bool mentions_namesake(const Dim& size) {
  for (const Monomial& term : size.terms()) {
    for (const AtomPtr& atom : term.atoms) {
      if (atom->kind == Atom::Kind::Named && atom->name.empty()) return true;
      if (std::any_of(atom->operands.begin(), atom->operands.end(), mentions_namesake)) return true;
    }
  }
  return false;
}

/// ONNX Runtime treats equal names as equal sizes, for fusion and for memory reuse. So a changed graph needs axes with
/// the same name told apart. An unchanged one should look as it did, so that the runtime treats it as before.
inline void declare_shapes(Model& model, bool tells_namesakes_apart) {
  Graph& graph = model.graph();
  const List<std::string> taken = names_of_interface_sizes(graph);
  Values declared;
  for (Node node : Walk(graph)) {
    const bool is_inferred =
        has_shape_rule(node) || !node->kept_shapes.empty() || node->callee || !node->subgraphs().empty();
    for (Value output : is_inferred ? node->outputs() : Values{}) {
      if (!output || output->type() == ElementType::Unknown || output->is_output()) continue;
      const std::optional<Shape>& shape = output->facts.shape;
      if (!tells_namesakes_apart && shape && std::any_of(shape->begin(), shape->end(), mentions_namesake)) continue;
      if (!shape && output->declared.shape) return;  // more declarations would change what a stale one means
      declared.push_back(output);
    }
  }
  for (Value value : declared) graph.edit(value).declared = declarable(value->facts, taken);
}

}  // namespace detail

/// Writes the inferred type and shape of each intermediate value of the main graph to its `value_info`. Inputs, outputs
/// and the results of unknown operators keep their declarations.
inline void declare_shapes(Model& model) { detail::declare_shapes(model, true); }

}  // namespace graft
