#pragma once

#include <graft/analysis/shape_inference.hpp>
#include <graft/ir/copy.hpp>
#include <graft/rewrite/functions.hpp>

namespace graft {

namespace detail {

inline const Function& function_of(const Model& model, Node call) {
  return *std::find_if(model.functions.begin(), model.functions.end(),
                       [&](const Function& function) { return function.body.get() == call->callee; });
}

/// Why the body would mean something else in the place of the call; empty if it would not.
inline std::string obstacle_to_inlining(Node call) {
  if (!call->subgraphs().empty()) return "it is given a graph";
  if (call->inputs().size() > call->callee->inputs().size() || call->outputs().size() > call->callee->outputs().size())
    return "it has more inputs or outputs than the function";
  for (const Graph* graph : graphs_within(*call->callee)) {
    for (Node node : graph->nodes()) {
      const int64_t outer = call->graph()->opset(node->domain());
      const int64_t own = graph->opset(node->domain());
      const bool is_same =
          is_standard(node) && schema_of(node) == find_schema(node->op, outer) && first_opset(node->op) <= outer;
      if (outer != 0 && outer != own && !is_same && !node->callee)
        return fmt::format("the function has {} in opset {}, and the caller imports {}", node->describe(), own, outer);
    }
  }
  return {};
}

/// Gives a node from a function's body the attributes that it refers to. One that the call lacks goes.
inline void bind_references(Node node, Graph& graph, Node call, const Function& function) {
  NodeData& data = graph.edit(node);
  for (Attribute& attribute : std::exchange(data.attributes, {})) {
    const Attribute* given = attribute.reference.empty() ? &attribute : call->find_attribute(attribute.reference);
    for (const Attribute& usual : function.defaults)
      given = !given && usual.name == attribute.reference ? &usual : given;
    if (given) data.attributes.push_back(*given).name = attribute.name;
  }
  if (node->is("Constant") && data.attributes.size() == 1 && node->output())
    graph.edit(node->output()).tensor = constant_of(data.attributes[0]);
  for (Graph* nested : node->subgraphs()) {
    for (Node inner : nested->nodes()) bind_references(inner, *nested, call, function);
  }
}

inline void inline_call(Graph& graph, Node call, const Function& function) {
  const Graph& body = *function.body;
  ModelCopier copier;
  for (size_t index = 0; Value parameter : body.inputs()) copier.set_twin(parameter, call->input(index++));
  for (Value constant : body.initializers()) {
    if (constant->constant()) copier.set_twin(constant, graph.add_constant(*constant->constant()));
  }
  for (const OpsetImport& import : body.opsets) graph.import_domain(import.domain, import.version);
  for (Node node : copier.copy(body.nodes(), graph)) {
    bind_references(node, graph, call, function);
    Provenance& provenance = graph.edit(node).provenance;
    provenance.add_sources(call->provenance);
    if (!call->provenance.scope.empty()) provenance.scope = call->provenance.scope;
    for (Value output : node->outputs()) {
      if (!output) continue;
      ValueData& value = graph.edit(output);
      value.declaration = {};
      value.declared = {};
    }
  }
  for (Value result : call->outputs()) {
    if (!result) continue;
    Value heir = copier.twin(body.outputs()[result->output_index()]);
    if (heir && heir->producer() && !call->inputs().contains(heir)) graph.edit(heir).name = result->name;
    graph.replace_uses(result, heir);
  }
  graph.erase(call);
}

/// Inlines the calls that `chooses` accepts, and removes the functions that lose their last one. Returns the names of
/// the functions.
inline List<std::string> inline_calls(Model& model, const std::function<bool(Node)>& chooses) {
  List<std::string> inlined;
  Set<const Graph*> emptied;
  for (bool has_changed = true; std::exchange(has_changed, false);) {
    for (Graph* graph : model.graphs()) {
      for (Node node : graph->nodes()) {
        if (!node->callee || !chooses(node) || !obstacle_to_inlining(node).empty()) continue;
        if (emptied.add(node->callee)) inlined.push_back(node->op);
        inline_call(*graph, node, function_of(model, node));
        has_changed = true;
      }
      sort_nodes(*graph);
    }
  }
  if (inlined.empty()) return {};
  Set<const Graph*> called;
  for (Graph* graph : model.graphs()) {
    graph->compact();
    for (Node node : graph->nodes()) called.add(node->callee);
  }
  for (Function& function : std::exchange(model.functions, {})) {
    if (!emptied.contains(function.body.get()) || called.contains(function.body.get()))
      model.functions.push_back(std::move(function));
  }
  infer_shapes(model);
  return inlined;
}

}  // namespace detail

/// Replaces each call of a model-local function by the function's body. Throws, leaving the model unchanged, if a body
/// would mean something else there.
inline void inline_functions(Model& model) {
  for (const Graph* graph : model.graphs()) {
    for (Node node : graph->nodes()) {
      const std::string obstacle = node->callee ? detail::obstacle_to_inlining(node) : "";
      detail::require(obstacle.empty(), "{} cannot be inlined: {}", node->describe(), obstacle);
    }
  }
  detail::inline_calls(model, [](Node /*call*/) { return true; });
}

}  // namespace graft
