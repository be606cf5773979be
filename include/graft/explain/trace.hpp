#pragma once
// Runs `optimize` on a copy of a model, and maps every node back to the original.

#include <graft/explain/explanation.hpp>
#include <graft/ir/copy.hpp>
#include <graft/optimize/optimize.hpp>

namespace graft::detail {

inline List<Node> all_nodes(const Model& model) {
  List<Node> nodes;
  for (const Graph* graph : model.graphs()) nodes.append(graph->nodes());
  return nodes;
}

inline bool computes_sizes(Node node) {
  return node->is("Constant") || node->is("Shape") || (node->output() && node->output()->facts.elements);
}

/// The principal original node that `node` stands for; 0 if there is none.
inline NodeId origin_of(Node node) { return node->provenance.origins.empty() ? 0 : node->provenance.origins[0]; }

class Trace {
 public:
  Trace(const Model& model, const RuleSet& rules, const ExplainOptions& options)
      : originals_(all_nodes(model)),
        canonical_(copy_of(model)),
        options_{.target = options.target,
                 .assumptions = options.assumptions,
                 .float16 = options.float16,
                 .progress = options.progress,
                 .cleanup = options.cleanup,
                 .continues_after_bugs = options.continues_after_bugs} {
    track_origins(canonical_);
    Simplifier simplifier(options.cleanup);
    canonicalize_with(canonical_, simplifier);
    if (options_.float16) drop_removed_names(model, *options_.float16);
    optimized_ = copy_of(canonical_);
    report_ = optimize(optimized_, rules, options_);
    report_.nodes_before = originals_.size();
    for (size_t index = 0; index < report_.fired.size(); ++index) {
      for (const NodeId origin : report_.fired[index].matched_origins) taken_.add(origin, index);
    }
    for (Node node : all_nodes(canonical_)) {
      for (const NodeId origin : node->provenance.origins) survivors_.add(origin, node);
    }
    for (size_t index = 0; index < originals_.size(); ++index) places_.add(originals_[index]->id(), index);
  }

  const List<Node>& originals() const { return originals_; }
  /// The model after the clean-up; `optimized` is the model after the rules too.
  const Model& canonical() const { return canonical_; }
  const Model& optimized() const { return optimized_; }
  const Report& report() const { return report_; }
  const OptimizeOptions& options() const { return options_; }

  /// The index of a node in `originals`.
  std::optional<size_t> place_of(NodeId id) const {
    const size_t* place = places_.find(id);
    return place ? std::optional(*place) : std::nullopt;
  }
  Node original(NodeId id) const {
    const auto place = place_of(id);
    return place ? originals_[*place] : nullptr;
  }
  List<Node> originals(const List<NodeId>& ids) const {
    List<Node> nodes;
    for (const NodeId id : ids) {
      if (Node node = original(id); node && !nodes.contains(node)) nodes.push_back(node);
    }
    return nodes;
  }

  /// The node that an original node became in the clean-up; null if it was removed.
  Node survivor(Node original) const {
    const Node* found = survivors_.find(original->id());
    return found ? *found : nullptr;
  }
  /// The first rewrite that matched this original node; null if none did.
  const Report::Event* taken_by(NodeId id) const {
    const size_t* index = taken_.find(id);
    return index ? &report_.fired[*index] : nullptr;
  }

 private:
  /// Checks the names against the original model, then drops those of nodes that the clean-up removed.
  void drop_removed_names(const Model& model, Float16Options& float16) const {
    check_names(model, float16);
    for (const std::string& name : std::exchange(float16.float32_nodes, {})) {
      if (has_node(canonical_, name)) float16.float32_nodes.push_back(name);
    }
  }

  List<Node> originals_;
  Model canonical_;
  OptimizeOptions options_;
  Model optimized_;
  Report report_;
  Map<NodeId, size_t> taken_;  // indices into `report_.fired`
  Map<NodeId, Node> survivors_;
  Map<NodeId, size_t> places_;
};

}  // namespace graft::detail
