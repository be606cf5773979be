#pragma once
// The nodes that compute attention masks. Their huge fill values only have to be low enough, so they may be clamped.

#include <graft/passes/float16/flow.hpp>

namespace graft::detail::half {

class Masks {
 public:
  explicit Masks(const Flow& flow) {
    find_activations(flow);
    Values logits;
    Values masks;
    for (Node node : flow.nodes()) {
      if (node->is("Softmax")) logits.push_back(node->input(0));
      if (const size_t index = bias_input(node); node->input(index)) masks.push_back(takes(node, index));
    }
    const auto chain = flow.upstream(logits, [&](Node node) { return activations_.contains(node) && !is_layer(node); });
    for (Node node : flow.nodes()) {
      if (!chain.contains(node)) continue;
      for (size_t index = 0; index < node->inputs().size(); ++index) {
        Value input = node->input(index);
        if (!is_float32(input)) continue;
        if (masked_.contains(input->producer())) masked_.insert(node);
        if (!is_one_of(node, {"Add", "Sub", "Where", "Max"}) || activations_.contains(input->producer())) continue;
        masks.push_back(takes(node, index));
        if (node->is("Where")) masks.push_back(node->input(0));
      }
    }
    makers_ = flow.upstream(masks, [&](Node node) { return !activations_.contains(node); });
  }

  bool makes_a_mask(Node node) const { return makers_.contains(node); }
  /// Whether its output is masked logits.
  bool is_masked(Node node) const { return masked_.contains(node); }
  bool is_mask(Value value) const {
    return std::all_of(value->uses().begin(), value->uses().end(), [&](const Use& use) { return is_mask(use); });
  }
  bool is_mask(const Use& use) const { return makes_a_mask(use.node) || takers_.contains(use); }

 private:
  static size_t bias_input(Node node) {
    for (size_t index = 0; index < node->inputs().size(); ++index) {
      if (role_of({node, index}) == Parameter::Role::AttentionBias) return index;
    }
    return SIZE_MAX;
  }

  Value takes(Node node, size_t index) {
    takers_.add({node, index});
    masked_.insert(node);
    return node->input(index);
  }

  /// The layers, and all that is computed from their results.
  void find_activations(const Flow& flow) {
    List<Node> pending;
    for (Node node : flow.nodes()) {
      if (is_layer(node) && activations_.insert(node).second) pending.push_back(node);
    }
    while (!pending.empty()) {
      for (Value output : pending.pop_back()->outputs()) {
        for (Node reader : output ? flow.readers(output) : List<Node>{}) {
          if (activations_.insert(reader).second) pending.push_back(reader);
        }
      }
    }
  }

  std::unordered_set<Node> activations_;
  std::unordered_set<Node> makers_;
  std::unordered_set<Node> masked_;
  Set<Use> takers_;
};

}  // namespace graft::detail::half
