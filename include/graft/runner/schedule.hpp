#pragma once
// Which nodes run, in what order, and when their results can go.

#include <unordered_map>
#include <unordered_set>

#include <graft/ir/model.hpp>
#include <graft/schema/operators.hpp>

namespace graft::detail {

/// The producers of `wanted` and of all that they need, each after those it needs. It stops at what `is_known`.
inline List<Node> nodes_for(const Values& wanted, const std::function<bool(Value)>& is_known) {
  std::unordered_map<Node, bool> is_placed;
  List<Node> order;
  List<Node> stack;
  const auto push = [&](const Values& values) {
    for (size_t index = values.size(); index-- > 0;) {
      Value value = values[index];
      if (value && value->producer() && !value->tensor && !is_known(value) && !is_placed.contains(value->producer()))
        stack.push_back(value->producer());
    }
  };
  for (push(wanted); !stack.empty();) {
    const auto [state, is_new] = is_placed.try_emplace(stack.back(), false);
    if (is_new) {
      push(dependencies(stack.back()));
    } else if (Node node = stack.pop_back(); !std::exchange(state->second, true)) {
      order.push_back(node);
    }
  }
  return order;
}

/// The nodes that the outputs depend on, in the graph's order as far as that is sorted.
inline List<Node> live_nodes(const Graph& graph) {
  const auto is_outer = [&](Value value) { return value->graph() != &graph; };
  const List<Node> needed = nodes_for(graph.outputs(), is_outer);
  const std::unordered_set<Node> live(needed.begin(), needed.end());
  Values results;
  for (Node node : graph.nodes()) {
    if (live.contains(node)) results.append(node->outputs());
  }
  return nodes_for(results, is_outer);
}

struct Step {
  Node node;
  /// The values that nothing reads after it.
  Values expired{};
};

inline List<Step> schedule(const Graph& graph) {
  List<Step> steps;
  for (Node node : live_nodes(graph)) steps.push_back({node});
  std::unordered_set<Value> read_later(graph.outputs().begin(), graph.outputs().end());
  for (size_t index = steps.size(); index-- > 0;) {
    for (const Values& values : {steps[index].node->outputs(), dependencies(steps[index].node)}) {
      for (Value value : values) {
        if (value && value->graph() == &graph && read_later.insert(value).second) steps[index].expired.push_back(value);
      }
    }
  }
  return steps;
}

/// Every node that a run of the model may reach, in nested graphs and functions too.
inline List<Node> reachable_nodes(const Model& model) {
  List<const Graph*> graphs{&model.graph()};
  List<Node> nodes;
  for (size_t next = 0; next < graphs.size(); ++next) {
    for (Node node : live_nodes(*graphs[next])) {
      for (const Graph* nested : nodes.push_back(node)->subgraphs()) graphs.push_back(nested);
      if (node->callee && !graphs.contains(node->callee)) graphs.push_back(node->callee);
    }
  }
  return nodes;
}

inline List<Node> random_nodes(const Model& model) {
  List<Node> nodes;
  for (Node node : reachable_nodes(model)) {
    if (is_random(node)) nodes.push_back(node);
  }
  return nodes;
}

}  // namespace graft::detail
