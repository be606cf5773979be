#pragma once
// Guesses the modules of a graph whose exporter recorded none.

#include <graft/explain/trace.hpp>

namespace graft::detail {

/// A constant with more than one element, directly or behind Casts, views and DequantizeLinear.
inline bool is_weight(Value value) {
  for (int depth = 0; value && value->producer() && depth < 4; ++depth) {
    Node node = value->producer();
    if (!is_view(node) && !node->is("Cast") && !node->is("DequantizeLinear")) break;
    value = node->input(0);
  }
  return value && value->tensor && value->tensor->count() > 1 && value->type() != ElementType::Int64;
}

inline bool has_weight(Node node) {
  for (Value input : node->inputs()) {
    if (is_weight(input)) return true;
  }
  return false;
}

/// An operator that is a module by itself, such as a convolution. A scale or bias belongs to the node before it.
inline bool is_layer(Node node) {
  return has_weight(node) && !node->is("Add") && !node->is("Mul") && !is_weight(node->output());
}

/// For each of `nodes`, which are in topological order, the index of the last node of its group. A node joins its users
/// if they are all in one group. A layer's group has its bias and its weight's nodes, and no others.
inline List<size_t> structural_groups(const List<Node>& nodes) {
  Map<Node, size_t> places;
  for (size_t index = 0; index < nodes.size(); ++index) places.add(nodes[index], index);
  List<size_t> last(nodes.size());
  List<uint8_t> closed(nodes.size());  // the group already has a layer
  for (size_t index = nodes.size(); index-- > 0;) {
    Node node = nodes[index];
    List<size_t> groups;
    Node reader = nullptr;
    for (Value output : node->outputs()) {
      for (const Use& use : output ? output->uses() : List<Use>{}) {
        if (computes_sizes(use.node)) continue;
        const size_t* place = places.find(reader = use.node);
        const size_t group = place && *place > index ? last[*place] : index;
        if (groups.size() < 2 && !groups.contains(group)) groups.push_back(group);
      }
    }
    bool joins = groups.size() == 1 && (closed[groups[0]] == 0 || is_weight(node->output()));
    if (joins && has_weight(node) && !is_weight(node->output()))
      joins = reader->is("Add") && has_weight(reader) && nodes[groups[0]] == reader;
    last[index] = joins ? groups[0] : index;
    if (is_layer(node)) closed[last[index]] = 1;
  }
  return last;
}

}  // namespace graft::detail
