#pragma once

#include <graft/passes/canonicalize.hpp>
#include <graft/passes/float16/converter.hpp>

namespace graft {

namespace detail {

/// Whether `name` is the node's own, or that of an original node that it stands for. An unnamed node goes by its
/// output's name.
inline bool is_named(Node node, const std::string& name) {
  const std::string& own = node->name.empty() && node->output() ? node->output()->name : node->name;
  return !name.empty() && (own == name || node->provenance.sources.contains(name));
}

inline bool has_node(const Model& model, const std::string& name) {
  for (const Graph* graph : model.graphs()) {
    for (Node node : graph->nodes()) {
      if (is_named(node, name)) return true;
    }
  }
  return false;
}

inline List<std::string> interface_names(const Graph& graph) {
  List<std::string> names;
  for (Value input : graph.inputs()) names.push_back(input->name);
  for (const Graph::OutputSlot& slot : graph.output_slots) names.push_back(slot.name);
  return names;
}

inline void check_names(const Model& model, const Float16Options& options) {
  for (const std::string& name : options.float32_io) {
    if (!interface_names(model.graph()).contains(name)) throw Error("the model has no input or output {:?}", name);
  }
  for (const std::string& name : options.float32_nodes) {
    if (!has_node(model, name)) throw Error("the model has no node {:?}", name);
  }
  List<std::string> known;
  for (const Graph* graph : model.graphs()) {
    for (Node node : options.float32_ops.empty() ? List<Node>{} : graph->nodes())
      known.push_back(std::string(node->op_type()));
  }
  for (const std::string& op : options.float32_ops) {
    if (!find_schema(op) && !find_schema("com.microsoft::" + op) && !known.contains(op))
      throw Error("there is no operator {:?}", op);
  }
  if (const int64_t opset = model.graph().opset(); opset > 0 && opset < 7)
    throw Error("a conversion to float16 needs opset 7 or later, and the model has {}", opset);
}

/// Converts a model that is already canonical. The nodes in `also_kept` stay in float32 too.
inline List<Float16Note> convert_canonical(Model& model, const Float16Options& options, Simplifier& simplifier,
                                           const List<Node>& also_kept = {}) {
  using namespace half;
  const Values misfits = options.overflows ? options.overflows(model) : Values{};
  Plan plan{Flow(model)};
  plan.kept.insert(also_kept.begin(), also_kept.end());
  keep_asked(plan, options, [&](Node node) {
    bool is_asked = options.float32_ops.contains(std::string(node->op_type()));
    for (const std::string& name : options.float32_nodes) is_asked = is_asked || is_named(node, name);
    return is_asked;
  });
  keep_precise(plan);
  keep_quotients(plan);
  keep_optional_arguments(plan);
  keep_unprofitable(plan);
  keep_upcast(plan);
  RangeGuard guard(plan);
  guard.keep_measured(misfits);
  guard.keep_estimated();
  keep_movement(plan);

  size_t converted = 0;
  size_t left = 0;
  for (Node node : plan.flow.nodes()) {
    const bool is_inner = node->subgraphs().empty() && !node->callee;
    if (plan.is_half(node)) ++converted;
    if (!plan.is_half(node) && is_inner && is_float32(node->output())) ++left;
  }
  Converter(model, plan, guard).run();
  canonicalize_with(model, simplifier);
  plan.notes.insert(plan.notes.begin(),
                    {"", "", fmt::format("converted {}, and left {} in float32", counted(converted, "node"), left)});
  return plan.notes;
}

}  // namespace detail

/// Converts the float32 part of a model to float16, including subgraphs and functions, and cleans it up. What float16
/// would ruin stays in float32, as docs/float16.md lists. Throws on an unknown name, leaving the model unchanged.
inline List<Float16Note> convert_to_float16(Model& model, const Float16Options& options = {}) {
  detail::check_names(model, options);
  detail::Simplifier simplifier;
  detail::canonicalize_with(model, simplifier);
  return detail::convert_canonical(model, options, simplifier);
}

}  // namespace graft
