#pragma once
// Which modules the rules fired in, and what is left in the others.

#include <graft/explain/explanation.hpp>
#include <graft/explain/structure.hpp>
#include <graft/io/provenance_metadata.hpp>

namespace graft::detail {

/// Maps each module path to its unqualified class name, where the exporter recorded one.
inline Map<std::string, std::string> module_classes(const List<Node>& nodes) {
  Map<std::string, std::string> classes;
  for (Node node : nodes) {
    const List<std::string_view> scopes = dynamo_modules(node->passthrough, dynamo_scopes_key);
    const List<std::string_view> names = dynamo_modules(node->passthrough, dynamo_classes_key);
    for (size_t index = 0; scopes.size() == names.size() && index < names.size(); ++index)
      classes.add(std::string(scopes[index]), std::string(names[index].substr(names[index].rfind('.') + 1)));
  }
  return classes;
}

struct NodeGroup : Group {
  /// The nodes of `operators`, in the optimized model.
  List<Node> left{};
};

class Grouper {
 public:
  explicit Grouper(const Trace& trace) : trace_(&trace) {}

  /// The groups, in model order. A module that the clean-up removes entirely gets none.
  List<NodeGroup> run() {
    for (const Graph* graph : trace_->canonical().graphs()) add_leaves(*graph);
    for (const Report::Event& rewrite : trace_->report().fired) merge(rewrite.matched_origins);
    const Map<std::string, std::string> classes = module_classes(trace_->originals());
    Map<size_t, NodeGroup> groups;
    const auto group_of = [&](size_t leaf) -> NodeGroup& { return groups[root_of(leaf)]; };
    for (size_t leaf = 0; leaf < leaves_.size(); ++leaf) {
      const Leaf& root = leaves_[root_of(leaf)];
      const std::string* name = root.by_structure ? nullptr : classes.find(root.scope);
      group_of(leaf) = {{root.scope, name ? *name : "", root.by_structure}};
    }
    for (const Report::Event& rewrite : trace_->report().fired) {
      for (const NodeId origin : rewrite.matched_origins) {
        const size_t* leaf = leaf_of_.find(origin);
        if (leaf && !group_of(*leaf).rules.contains(rewrite.rule)) group_of(*leaf).rules.push_back(rewrite.rule);
      }
    }
    for (Node node : all_nodes(trace_->optimized())) {
      const size_t* leaf = leaf_of_.find(origin_of(node));
      if (!leaf || computes_sizes(node) || trace_->taken_by(origin_of(node))) continue;
      group_of(*leaf).operators.push_back(group_of(*leaf).left.push_back(node)->op);
    }
    List<NodeGroup> present;
    for (const NodeGroup& group : groups.entries()) {
      if (!group.rules.empty() || !group.left.empty()) present.push_back(group);
    }
    return present;
  }

 private:
  struct Leaf {
    std::string scope;
    bool by_structure;
    size_t parent;
  };

  /// The module of each node. Exporters' own optimizers make nodes without one, which get the module of their users.
  Map<Node, std::string> scopes_in(const Graph& graph) const {
    Map<Node, std::string> scopes;
    for (List<Node> nodes = graph.nodes(); !nodes.empty();) {
      Node node = nodes.pop_back();
      // A node merged by CSE has only the common scope of its duplicates, so this uses the first original's.
      Node original = trace_->original(origin_of(node));
      if (!original || computes_sizes(node)) continue;
      List<std::string> found{original->provenance.scope};
      const bool placed = !found[0].empty() || original->name.starts_with('/') ||
                          !dynamo_modules(original->passthrough, dynamo_scopes_key).empty();
      for (Value output : placed ? Values{} : node->outputs()) {
        for (const Use& use : output ? output->uses() : List<Use>{}) {
          if (const std::string* scope = scopes.find(use.node)) found.push_back(*scope);
        }
      }
      scopes.add(node, common_scope(found));
    }
    return scopes;
  }

  void add_leaves(const Graph& graph) {
    List<Node> unscoped;
    const Map<Node, std::string> scopes = scopes_in(graph);
    for (Node node : graph.nodes()) {
      if (!scopes.find(node)) continue;
      const std::string& scope = *scopes.find(node);
      if (scope.empty()) {
        unscoped.push_back(node);
        continue;
      }
      if (module_leaves_.add(scope, leaves_.size())) leaves_.push_back({scope, false, leaves_.size()});
      leaf_of_.add(origin_of(node), module_leaves_[scope]);
    }
    Map<size_t, size_t> by_last;
    for (size_t index = 0; const size_t last : structural_groups(unscoped)) {
      Value result = unscoped[last]->output();
      if (by_last.add(last, leaves_.size()))
        leaves_.push_back(
            {result && !result->name.empty() ? result->name : unscoped[last]->name, true, leaves_.size()});
      leaf_of_.add(origin_of(unscoped[index++]), by_last[last]);
    }
  }

  size_t root_of(size_t leaf) {
    while (leaves_[leaf].parent != leaf) leaf = leaves_[leaf].parent = leaves_[leaves_[leaf].parent].parent;
    return leaf;
  }

  /// Unites the groups that a match spans, and the group of their common parent module.
  void merge(const List<NodeId>& origins) {
    List<size_t> spanned;
    List<std::string> scopes;
    for (const NodeId origin : origins) {
      const size_t* leaf = leaf_of_.find(origin);
      if (!leaf || spanned.contains(root_of(*leaf))) continue;
      if (const Leaf& root = leaves_[spanned.push_back(root_of(*leaf))]; !root.by_structure)
        scopes.push_back(root.scope);
    }
    if (spanned.size() < 2) return;
    const std::string parent = common_scope(scopes);
    if (!parent.empty() && !module_leaves_.add(parent, spanned[0])) spanned.push_back(root_of(module_leaves_[parent]));
    for (const size_t leaf : spanned) leaves_[leaf].parent = spanned[0];
    if (!scopes.empty()) leaves_[spanned[0]] = {parent, false, spanned[0]};
  }

  const Trace* trace_;
  List<Leaf> leaves_;
  Map<std::string, size_t> module_leaves_;
  Map<NodeId, size_t> leaf_of_;
};

inline size_t nodes_in(const Sequence& sequence) { return sequence.scopes.size() * sequence.operators.size(); }

/// Those with the most nodes come first.
inline List<Sequence> ranked(List<Sequence> sequences) {
  std::stable_sort(sequences.begin(), sequences.end(),
                   [](const Sequence& a, const Sequence& b) { return nodes_in(a) > nodes_in(b); });
  return sequences;
}

inline List<Sequence> sequences_of(const List<Group>& groups, bool matched) {
  Map<std::string, Sequence> alike;
  for (const Group& group : groups) {
    if (group.rules.empty() == matched || group.operators.empty()) continue;
    const std::string key = fmt::format("{:?} {}", group.module_class, comma_separated(group.operators));
    alike.add(key, {group.module_class, group.operators});
    alike[key].scopes.push_back(group.scope);
  }
  return ranked(alike.entries());
}

inline Coverage coverage_of(const Trace& trace) {
  Coverage coverage;
  for (const Group& group : Grouper(trace).run())
    coverage.matched += coverage.groups.push_back(group).rules.empty() ? 0U : 1U;
  coverage.unmatched = sequences_of(coverage.groups, false);
  coverage.left_over = sequences_of(coverage.groups, true);
  return coverage;
}

/// `layers.*.mlp` for `layers.12.mlp`.
inline std::string without_indices(std::string_view scope) {
  std::string general;
  for (size_t begin = 0; begin <= scope.size();) {
    const std::string_view part = scope.substr(begin, scope.find('.', begin) - begin);
    const bool is_index = !part.empty() && part.find_first_not_of("0123456789") == std::string_view::npos;
    general += fmt::format("{}{}", begin == 0 ? "" : ".", is_index ? "*" : part);
    begin += part.size() + 1;
  }
  return general;
}

}  // namespace graft::detail
