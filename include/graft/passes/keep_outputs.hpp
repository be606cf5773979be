#pragma once

#include <graft/analysis/shape_inference.hpp>
#include <graft/passes/dead_code.hpp>
#include <graft/passes/declare_shapes.hpp>

namespace graft {

struct KeptOutput {
  /// The name of an output, or of any value of the main graph.
  std::string value;
  /// The output's new name; empty to keep the name.
  std::string name{};
};

namespace detail {

/// The value with this name in one graph, or null.
inline Value find_value(const Graph& graph, const std::string& name) {
  Values values = graph.inputs();
  values.append(graph.initializers());
  for (Node node : graph.nodes()) values.append(node->outputs());
  for (Value value : values) {
    if (value && value->name == name && !name.empty()) return value;
  }
  return nullptr;
}

[[noreturn]] inline void throw_no_value(const Model& model, const std::string& name, std::string_view role) {
  for (const Graph* graph : model.graphs()) {
    if (find_value(*graph, name))
      throw Error("{:?} is inside a branch, loop or function, so it cannot be an {}", name, role);
    for (Node node : graph->nodes()) {
      if (node->name == name && !name.empty() && node->output())
        throw Error("{:?} is a node; its result is {:?}", name, node->output()->name);
    }
  }
  List<std::string> names;
  for (const Graph::OutputSlot& slot : model.graph().output_slots) {
    if (role == "output") names.push_back(fmt::format("{:?}", slot.name));
  }
  for (Value input : model.graph().inputs()) {
    if (role == "input" && !input->tensor) names.push_back(fmt::format("{:?}", input->name));
  }
  throw Error("there is no value {:?}; the {}s are {}", name, role, comma_separated(names));
}

/// A slot that declares what is known of `value`.
inline Graph::OutputSlot slot_for(Value value, const std::string& name) {
  if (value->type() == ElementType::Unknown)
    throw Error("the type of {:?} is unknown, and an input or output must declare one", value->name);
  return {name, {}, declarable(value->facts, names_of_interface_sizes(*value->graph()))};
}

inline std::pair<Value, Graph::OutputSlot> find_output(const Model& model, const std::string& name) {
  const Graph& graph = model.graph();
  for (size_t index = 0; index < graph.outputs().size(); ++index) {
    if (graph.output_slots[index].name == name) return {graph.outputs()[index], graph.output_slots[index]};
  }
  Value value = find_value(graph, name);
  if (!value) throw_no_value(model, name, "output");
  return {value, slot_for(value, name)};
}

/// Unlike `remove_dead_code`, it removes unknown operators too.
inline void remove_unneeded(Model& model) {
  sort_nodes(model.graph());
  for (List<Node> nodes = model.graph().nodes(); !nodes.empty();) {
    if (Node node = nodes.pop_back(); is_unread(node)) model.graph().erase(node);
  }
  remove_dead_code(model);
}

inline void require_free_name(const Graph& graph, const std::string& name, Value value) {
  for (Value input : graph.inputs()) {
    if (input->name == name && input != value) throw Error("an output cannot be named {:?}: an input is", name);
  }
}

}  // namespace detail

/// Makes `value`, of the main graph, the output `name`. It replaces an output with that name, or else is appended.
inline void set_output(Model& model, const std::string& name, Value value) {
  Graph& graph = model.graph();
  detail::require_free_name(graph, name, value);
  const Graph::OutputSlot slot = detail::slot_for(value, name);
  size_t index = 0;
  while (index < graph.outputs().size() && graph.output_slots[index].name != name) ++index;
  if (index == graph.outputs().size()) graph.output_slots.push_back({});
  graph.output_slots[index] = slot;
  graph.set_input(graph.exit(), index, value);
}

/// Makes these the model's outputs, in this order, and removes every node that they do not need, unknown operators too.
/// The inputs all stay. Throws, leaving the model unchanged, on a name that is unknown or taken.
inline void keep_outputs(Model& model, const List<KeptOutput>& kept) {
  Graph& graph = model.graph();
  if (kept.empty()) throw Error("a model needs an output");
  List<std::pair<Value, Graph::OutputSlot>> outputs;
  detail::Set<std::string> names;
  for (const KeptOutput& choice : kept) {
    auto& [value, slot] = outputs.push_back(detail::find_output(model, choice.value));
    if (!choice.name.empty()) slot.name = choice.name;
    if (!names.add(slot.name)) throw Error("two outputs would be named {:?}", slot.name);
    detail::require_free_name(graph, slot.name, value);
  }
  graph.clear_outputs();
  for (const auto& [value, slot] : outputs) graph.add_output(value, slot);
  detail::remove_unneeded(model);
  infer_shapes(model);  // the removed nodes' constraints on the inputs no longer hold
}

}  // namespace graft
