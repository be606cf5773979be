#pragma once
// Which nodes run, in what order, and when their results can be freed.

#include <unordered_map>
#include <unordered_set>

#include <graft/ir/model.hpp>
#include <graft/schema/attributes.hpp>

namespace graft::detail {

/// The transitive producers of `wanted`, in topological order. The search stops at values for which `is_known` holds.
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

/// A side computation during a run. Its values are kept alive until it is done.
struct Watch {
  const Graph* graph;
  /// Values of the graph, or of nodes that are staged for it, which a run does not compute by itself.
  Values values;
};

/// A node to run, or else the index of a watch.
struct Step {
  Node node = nullptr;
  size_t watch = 0;
  /// The values whose last use is this step.
  Values expired{};
};

/// Each watch is scheduled as early as possible. The inputs are never freed, so that any value can be recomputed.
inline List<Step> schedule(const Graph& graph, const List<Watch>& watches = {}) {
  const List<Node> nodes = live_nodes(graph);
  std::unordered_map<Node, size_t> done_after;
  for (Node node : nodes) done_after.emplace(node, done_after.size() + 1);
  const auto is_at_hand = [&](Value value) { return done_after.contains(value->producer()); };
  std::unordered_set<Value> read_later(graph.outputs().begin(), graph.outputs().end());
  read_later.insert(graph.inputs().begin(), graph.inputs().end());
  List<Values> touched(watches.size());
  List<List<size_t>> due(nodes.size() + 1);
  for (size_t index = 0; index < watches.size(); ++index) {
    if (!watches[index].graph->sees(&graph)) continue;
    Values& values = touched[index] = watches[index].values;
    for (Node node : nodes_for(watches[index].values, is_at_hand)) {
      values.append(dependencies(node));
      values.append(node->outputs());
    }
    size_t place = 0;
    for (Value value : values) place = std::max(place, value && is_at_hand(value) ? done_after[value->producer()] : 0);
    if (watches[index].graph == &graph) due[place].push_back(index);
    if (watches[index].graph != &graph) read_later.insert(values.begin(), values.end());
  }
  List<Step> steps;
  for (size_t place = 0; place < due.size(); ++place) {
    if (place > 0) steps.push_back({nodes[place - 1]});
    for (const size_t index : due[place]) steps.push_back({nullptr, index});
  }
  for (size_t index = steps.size(); index-- > 0;) {
    Step& step = steps[index];
    Values values = step.node ? dependencies(step.node) : touched[step.watch];
    if (step.node) values.append(step.node->outputs());
    for (Value value : values) {
      if (value && value->graph() == &graph && read_later.insert(value).second) step.expired.push_back(value);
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
    if (has_trait(node, Trait::Random)) nodes.push_back(node);
  }
  return nodes;
}

}  // namespace graft::detail
