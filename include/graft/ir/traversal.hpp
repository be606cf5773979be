#pragma once

#include <graft/ir/walk.hpp>

namespace graft {

namespace detail {

/// The graph and all graphs nested in it, outer ones first.
inline List<Graph*> graphs_within(Graph& graph) {
  List<Graph*> graphs{&graph};
  for (size_t next = 0; next < graphs.size(); ++next) {
    if (!graphs[next]->may_have_subgraphs()) continue;
    for (Node node : Walk(*graphs[next])) {
      for (Graph* nested : node->subgraphs()) graphs.push_back(nested);
    }
  }
  return graphs;
}

}  // namespace detail

/// The node's inputs, and the outer values that its subgraphs capture.
inline Values dependencies(Node node) {
  Values values;
  for (Value input : node->inputs()) {
    if (input) values.push_back(input);
  }
  for (const Graph* nested : node->subgraphs()) {
    List<Node> readers = nested->nodes();
    readers.push_back(nested->exit());
    for (Node reader : readers) {
      for (Value value : dependencies(reader)) {
        if (value->graph() != nested) values.push_back(value);
      }
    }
  }
  return values;
}

/// A stable topological sort: it moves only the nodes that are out of order. Throws on a cycle.
inline void sort_nodes(Graph& graph) {
  enum class State : uint8_t { Waiting, Open, Placed };
  if (graph.is_sorted()) return;
  graph.number_nodes();
  List<State> states(graph.position_limit(), State::Waiting);
  List<Node> order;
  List<Node> stack;
  for (Node next : detail::Walk(graph)) {
    for (stack.push_back(next); !stack.empty();) {
      Node node = stack.back();
      State& state = states[node->position()];
      if (state != State::Waiting) {
        if (std::exchange(state, State::Placed) == State::Open) order.push_back(node);
        stack.pop_back();
        continue;
      }
      state = State::Open;
      const Values with_captures = graph.may_have_subgraphs() ? dependencies(node) : Values{};
      const Values& needed = graph.may_have_subgraphs() ? with_captures : node->inputs();
      for (size_t index = needed.size(); index-- > 0;) {
        Node producer = needed[index] ? needed[index]->producer() : nullptr;
        if (!producer || producer->graph() != &graph) continue;
        if (states[producer->position()] == State::Open)
          throw Error("the graph has a cycle through {}", node->describe());
        if (states[producer->position()] == State::Waiting) stack.push_back(producer);
      }
    }
  }
  graph.reorder(order);
}

}  // namespace graft
