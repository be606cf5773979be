#pragma once

#include <graft/ir/copy.hpp>

namespace graft::detail {

/// The graphs that a rule makes for the attributes of its nodes. Their nodes are in the use lists of outer values from
/// the start, so those of a graph that does not enter the model have to be taken out again.
class NestedGraphs {
 public:
  NestedGraphs() = default;
  NestedGraphs(const NestedGraphs&) = delete;
  NestedGraphs& operator=(const NestedGraphs&) = delete;
  ~NestedGraphs() { keep_only({}); }

  bool empty() const { return made_.empty(); }

  /// Until a node takes it, it belongs to the exit of `outer`.
  std::shared_ptr<Graph> open(Graph& outer) {
    const std::shared_ptr<Graph>& graph = made_.push_back(outer.new_subgraph(outer.exit()));
    graph->infer_node = outer.infer_node;
    graph->size_relations = std::make_shared<SizeRelations>();
    graph->size_relations->outer = outer.size_relations;
    return graph;
  }

  /// Gives a new node its graphs, and a copy of any that another node has.
  void give_to(NodeData& node, Graph& outer) {
    for (Attribute& attribute : node.attributes) {
      for (std::shared_ptr<Graph>& graph : attribute.graphs) {
        if (!graph) throw Bug("the attribute {} of {} has no graph", attribute.name, node.op);
        if (graph->owner() != outer.exit()) {
          const std::shared_ptr<Graph> original = std::exchange(graph, open(outer));
          ModelCopier().copy(*original, *graph);
        }
        outer.set_owner(*graph, &node);
      }
    }
  }

  /// Unlinks the graphs that are not within `entered`, and forgets all.
  void keep_only(const List<Graph*>& entered) {
    for (const std::shared_ptr<Graph>& graph : made_) {
      if (entered.contains(graph.get())) continue;
      for (Node node : graph->nodes()) graph->erase(node);
      graph->clear_outputs();
    }
    dropped_.append(std::exchange(made_, {}));
  }

 private:
  List<std::shared_ptr<Graph>> made_;
  List<std::shared_ptr<Graph>> dropped_;  // staged nodes still point to them
};

}  // namespace graft::detail
