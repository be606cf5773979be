#pragma once

#include <graft/analysis/liveness.hpp>
#include <graft/analysis/shape_inference.hpp>
#include <graft/analysis/size_writer.hpp>

namespace graft::detail {

/// Adds nodes straight to a graph, with their facts. The pass sorts the graph when it is done.
class GraphSink final : public NodeSink {
 public:
  explicit GraphSink(Graph& graph) : graph_(&graph) {}

  Value make_node(std::string op, Values inputs, Attributes attributes) override {
    Node node = graph_->add_node(std::move(op), std::move(inputs), std::move(attributes));
    infer_new_node(*graph_, node);
    return node->output();
  }
  Value make_constant(Tensor tensor) override { return graph_->add_constant(std::move(tensor)); }

  /// Marks the node that made `value` as standing for `original`.
  Value derived(Value value, Node original) {
    NodeData& node = graph_->edit(value->producer());
    node.name = original->name;
    node.written_as = original->describe();
    node.provenance.merge(original->provenance);
    return value;
  }

  /// Replaces a value by a new one, and erases what that leaves unread.
  void succeed(Value original, Value heir) {
    graph_->inherit(heir, original);
    graph_->replace_uses(original, heir);
    erase_unread(*graph_, {original});
  }

 private:
  Graph* graph_;
};

/// Visits the nodes in order, nested graphs too, with a writer that can read the sizes of all that came before.
/// `visit` may replace the node, and returns the values that stand for its outputs.
using SizeVisitor = std::function<Values(Graph&, Node, GraphSink&, SizeWriter&)>;

inline void visit_with_sizes(Graph& graph, const SizeVisitor& visit, const SizeWriter* outer = nullptr) {
  GraphSink sink(graph);
  SizeWriter sizes = outer ? SizeWriter(sink, *outer) : SizeWriter(sink);
  for (Value input : graph.inputs()) sizes.offer(input);
  for (Node node : graph.nodes()) {
    if (node->is_erased()) continue;
    for (Graph* nested : node->subgraphs()) visit_with_sizes(*nested, visit, &sizes);
    for (Value output : visit(graph, node, sink, sizes)) sizes.offer(output);
  }
  sort_nodes(graph);
}

inline void visit_with_sizes(Model& model, const SizeVisitor& visit) {
  for (Graph* graph : model.graphs()) {
    if (!graph->parent()) visit_with_sizes(*graph, visit);
  }
}

/// Where a Reshape's shape input has its -1.
inline size_t open_axis(Node node) {
  if (!node->is("Reshape") || !node->input(1)) return SIZE_MAX;
  for (size_t axis = 0; const Dim& entry : node->input(1)->facts.elements.value_or(Shape{})) {
    if (entry == -1) return axis;
    ++axis;
  }
  return SIZE_MAX;
}

}  // namespace graft::detail
