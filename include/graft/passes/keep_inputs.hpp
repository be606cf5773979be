#pragma once

#include <graft/passes/keep_outputs.hpp>

namespace graft {

struct KeptInput {
  /// The name of an input, or of any value of the main graph.
  std::string value;
  /// The input's new name; empty to keep the name.
  std::string name{};
};

namespace detail {

/// The inputs that the outputs depend on, if these values are given.
inline Values inputs_needed(const Graph& graph, const Values& given) {
  Values needed;
  Set<Value> seen;
  for (Values pending = graph.outputs(); !pending.empty();) {
    Value value = pending.pop_back();
    if (!seen.add(value) || given.contains(value)) continue;
    if (value->is_input()) needed.push_back(value);
    if (value->producer()) pending.append(dependencies(value->producer()));
  }
  return needed;
}

}  // namespace detail

/// Makes these the model's inputs, in this order, and removes every node before them. An input with a default stays
/// while something reads it. Throws, leaving the model unchanged, on a name that is unknown or taken, and if an output
/// needs another input.
inline void keep_inputs(Model& model, const List<KeptInput>& kept) {
  Graph& graph = model.graph();
  Values values;
  List<Graph::OutputSlot> slots;
  detail::Set<std::string> names;
  for (const KeptInput& choice : kept) {
    Value value = detail::find_value(graph, choice.value);
    if (!value) detail::throw_no_value(model, choice.value, "input");
    const std::string& name = choice.name.empty() ? choice.value : choice.name;
    detail::require(!values.contains(value) && names.add(name), "{:?} is listed twice",
                    values.contains(value) ? choice.value : name);
    for (const Graph::OutputSlot& output : graph.output_slots)
      detail::require(output.name != name || name == value->name, "an input cannot be named {:?}: an output is", name);
    slots.push_back(detail::slot_for(values.push_back(value), name));
  }
  Values defaults = detail::inputs_needed(graph, values);
  for (Value input : defaults) {
    detail::require(input->tensor.has_value(),
                    "the outputs also need the input {:?}; keep it too, or keep other outputs", input->name);
    detail::require(!names.contains(input->name), "an input cannot be named {:?}: another is", input->name);
  }
  for (size_t index = 0; index < values.size(); ++index) {
    if (Value inner = values[index]; !inner->is_input()) {
      graph.replace_uses(inner, values[index] = graph.add_input({}, slots[index].declared));
      graph.edit(inner).name = {};
    }
    graph.edit(values[index]).name = slots[index].name;
  }
  for (Value input : graph.inputs()) {
    if (defaults.contains(input)) values.push_back(input);
  }
  detail::remove_unneeded(model);
  graph.keep_inputs(values);
  remove_dead_code(model);
  infer_shapes(model);
}

}  // namespace graft
