#pragma once

#include <graft/analysis/liveness.hpp>
#include <graft/analysis/shape_inference.hpp>
#include <graft/analysis/size_writer.hpp>

namespace graft::detail {

/// Adds nodes straight to a graph, with their facts. The pass sorts the graph when it is done.
class GraphSink final : public NodeSink {
 public:
  explicit GraphSink(Graph& graph) : graph_(&graph) {}

  const Graph& graph() const override { return *graph_; }
  Value make_node(std::string op, Values inputs, Attributes attributes) override {
    Node node = graph_->add_node(std::move(op), inputs, std::move(attributes));
    infer_new_node(*graph_, node);
    return node->output();
  }
  Value make_constant(Tensor tensor) override { return graph_->add_constant(std::move(tensor)); }

  /// Replaces a value by a new one, and erases the nodes that become dead.
  void succeed(Value original, Value heir) {
    graph_->inherit(heir, original);
    graph_->replace_uses(original, heir);
    erase_unread(*graph_, {original});
  }

 private:
  Graph* graph_;
};

/// A SizeWriter over all values visited so far. Values are offered to it lazily.
class SizesSoFar {
 public:
  SizesSoFar(Graph& graph, GraphSink& sink, SizesSoFar* outer)
      : sink_(&sink), outer_(outer), waiting_(inputs_by_trust(graph)) {}

  void offer(Value value) { waiting_.push_back(value); }
  /// A writer that is valid for these sizes only.
  SizeWriter& writer_for(const Shape& sizes) {
    const auto is_settled = [&](const Dim& size) { return writer_->is_settled(size); };
    return writer_ && std::all_of(sizes.begin(), sizes.end(), is_settled) ? *writer_ : writer_for_all();
  }
  bool can_read(const Shape& sizes) { return writer_for(sizes).can_read(sizes); }

 private:
  SizeWriter& writer_for_all() {
    if (!writer_) writer_ = outer_ ? SizeWriter(*sink_, outer_->writer_for_all()) : SizeWriter(*sink_);
    for (Value value : waiting_) writer_->offer(value);
    waiting_.truncate(0);
    return *writer_;
  }

  GraphSink* sink_;
  SizesSoFar* outer_;
  Values waiting_;
  std::optional<SizeWriter> writer_;
};

/// Visits the nodes in order, subgraphs too. `visit` may replace the node's first output, and then returns the
/// replacement; otherwise null.
using SizeVisitor = std::function<Value(Graph&, Node, GraphSink&, SizesSoFar&)>;

inline void visit_with_sizes(Graph& graph, const SizeVisitor& visit, SizesSoFar* outer = nullptr) {
  GraphSink sink(graph);
  SizesSoFar sizes(graph, sink, outer);
  for (Node node : Walk(graph)) {
    if (node->is_erased()) continue;
    if (graph.may_have_subgraphs()) {
      for (Graph* nested : node->subgraphs()) visit_with_sizes(*nested, visit, &sizes);
    }
    if (Value heir = visit(graph, node, sink, sizes)) {
      sizes.offer(heir);
    } else {
      for (Value output : node->outputs()) sizes.offer(output);
    }
  }
  sort_nodes(graph);
}

inline void visit_with_sizes(Model& model, const SizeVisitor& visit) {
  for (Graph* graph : model.graphs()) {
    if (!graph->parent()) visit_with_sizes(*graph, visit);
  }
}

}  // namespace graft::detail
