#pragma once
// A run of `optimize` on a copy of a model, in which every node can be traced to the user's file.

#include <graft/io/provenance_metadata.hpp>
#include <graft/ir/copy.hpp>
#include <graft/tool/explain/explanation.hpp>
#include <graft/tool/optimize.hpp>

namespace graft::detail {

inline List<Node> all_nodes(const Model& model) {
  List<Node> nodes;
  for (const Graph* graph : model.graphs()) nodes.append(graph->nodes());
  return nodes;
}

inline bool computes_sizes(Node node) {
  return node->is("Constant") || node->is("Shape") || (node->output() && node->output()->facts.elements);
}

/// Names may be missing or used twice, so the copy's provenance holds a tag for each node: its index in the original.
class Trace {
 public:
  Trace(const Model& model, const RuleSet& rules, const ExplainOptions& options)
      : originals_(all_nodes(model)),
        canonical_(copy_of(model)),
        options_{options.target, options.assumptions, options.float16} {
    for (size_t index = 0; Graph* graph : canonical_.graphs()) {
      for (Node node : graph->nodes()) graph->edit(node).provenance.sources = {std::to_string(index++)};
    }
    canonicalize(canonical_);
    if (options_.float16) tag_float32_nodes(model, *options_.float16);
    optimized_ = copy_of(canonical_);
    report_ = optimize(optimized_, rules, options_);
    report_.nodes_before = originals_.size();
    for (size_t index = 0; index < report_.fired.size(); ++index) {
      for (const std::string& tag : report_.fired[index].matched) taken_.add(tag, index);
    }
    for (Node node : all_nodes(canonical_)) {
      for (const std::string& tag : node->provenance.sources) survivors_.add(tag, node);
    }
    for (size_t index = 0; index < originals_.size(); ++index) tags_.add(address_key(originals_[index]), index);
  }

  const List<Node>& originals() const { return originals_; }
  /// After the clean-up, and after the rules too.
  const Model& canonical() const { return canonical_; }
  const Model& optimized() const { return optimized_; }
  /// With tags in the place of names.
  const Report& report() const { return report_; }
  const OptimizeOptions& options() const { return options_; }

  /// Empty for a node that stands for none in the file.
  static std::string tag_of(Node copy) { return copy->provenance.sources.empty() ? "" : copy->provenance.sources[0]; }

  Node original(const std::string& tag) const {
    const auto index = parse_integer(tag);
    return index && std::cmp_less(*index, originals_.size()) ? originals_[static_cast<size_t>(*index)] : nullptr;
  }
  List<Node> originals(const List<std::string>& tags) const {
    List<Node> nodes;
    for (const std::string& tag : tags) {
      if (Node node = original(tag); node && !nodes.contains(node)) nodes.push_back(node);
    }
    return nodes;
  }
  /// What the clean-up made of a node of the file; null if it is gone.
  Node survivor(Node original) const {
    const size_t* index = tags_.find(address_key(original));
    const Node* found = index ? survivors_.find(std::to_string(*index)) : nullptr;
    return found ? *found : nullptr;
  }
  /// The first rewrite that matched the node with this tag; null for none.
  const Report::Event* taken_by(const std::string& tag) const {
    const size_t* index = taken_.find(tag);
    return index ? &report_.fired[*index] : nullptr;
  }

  /// The report with the file's names.
  Report named(Report report) const {
    for (List<Report::Event>* events : {&report.fired, &report.refused, &report.notes, &report.unfused}) {
      for (Report::Event& event : *events) {
        event.matched = names_of(event.matched);
        event.at_fault = names_of(event.at_fault);
      }
    }
    return report;
  }

 private:
  void tag_float32_nodes(const Model& model, Float16Options& float16) const {
    check_names(model, float16);
    for (const std::string& name : std::exchange(float16.float32_nodes, {})) {
      for (size_t index = 0; index < originals_.size(); ++index) {
        const std::string tag = std::to_string(index);
        if (is_named(originals_[index], name) && has_node(canonical_, tag)) float16.float32_nodes.push_back(tag);
      }
    }
  }
  List<std::string> names_of(const List<std::string>& tags) const {
    List<std::string> names;
    for (const std::string& tag : tags) {
      if (Node node = original(tag); node && !tag_of(node).empty()) names.push_back(tag_of(node));
    }
    return names;
  }

  List<Node> originals_;
  Model canonical_;
  OptimizeOptions options_;
  Model optimized_;
  Report report_;
  Table<size_t> taken_;
  Table<Node> survivors_;
  Table<size_t> tags_;
};

}  // namespace graft::detail
