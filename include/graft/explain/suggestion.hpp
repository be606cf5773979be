#pragma once
// Suggests a pattern for a group that no rule matched.

#include <graft/explain/coverage.hpp>
#include <graft/explain/pattern_writer.hpp>

namespace graft {

namespace detail {

/// The nodes that one pattern describes.
struct Piece {
  List<Node> roots;
  List<Node> nodes;
  /// The values that a pattern would capture: the nodes' inputs, without constants and sizes.
  Values values;
};

/// The backward slice of `root` within `group`.
inline Piece cone_of(Node root, const List<Node>& group) {
  Piece cone{{root}, {root}, {}};
  for (size_t next = 0; next < cone.nodes.size(); ++next) {
    for (Value input : cone.nodes[next]->inputs()) {
      if (!input || input->constant() || input->facts.elements) continue;
      cone.values.push_back(input);
      Node producer = input->producer();
      if (group.contains(producer) && producer->graph() == root->graph() && !cone.nodes.contains(producer))
        cone.nodes.push_back(producer);
    }
  }
  return cone;
}

/// The largest cone, joined with each other cone that shares a value with it.
inline Piece largest_piece(const List<Node>& group) {
  List<Piece> cones;
  Piece piece;
  for (Node node : group) {
    bool is_read = false;
    for (Node reader : group) {
      for (Value input : reader->inputs()) is_read = is_read || (input && input->producer() == node);
    }
    if (is_read || !node->output()) continue;
    if (cones.push_back(cone_of(node, group)).nodes.size() > piece.nodes.size()) piece = cones.back();
  }
  for (const Piece& cone : cones) {
    bool shares = false;
    for (Value value : cone.values) shares = shares || piece.values.contains(value);
    if (!shares || piece.roots.contains(cone.roots[0]) || cone.roots[0]->graph() != piece.roots[0]->graph()) continue;
    piece.roots.push_back(cone.roots[0]);
    piece.values.append(cone.values);
    for (Node node : cone.nodes) {
      if (!piece.nodes.contains(node)) piece.nodes.push_back(node);
    }
  }
  return piece;
}

/// Looks `scope` up as a group's scope; failing that, as a module that contains groups; failing that, as a node's name.
inline NodeGroup group_named(const std::string& scope, const List<NodeGroup>& groups, const Trace& trace) {
  for (const bool general : {false, true}) {
    for (const NodeGroup& group : groups) {
      if ((general ? without_indices(group.scope) : group.scope) == scope && (!general || !group.left.empty()))
        return group;
    }
  }
  NodeGroup within{{scope}};
  bool exists = false;
  for (const NodeGroup& group : groups) {
    if (group.by_structure || !group.scope.starts_with(scope + '.')) continue;
    exists = true;
    within.left.append(group.left);
    within.operators.append(group.operators);
  }
  if (exists) return within;
  for (const NodeGroup& group : groups) {
    for (Node node : group.left) {
      for (Node original : trace.originals(node->provenance.origins)) {
        if (original->name == scope || (original->output() && original->output()->name == scope)) return group;
      }
    }
  }
  throw Error("there is no group {:?}; explain --all lists the scopes", scope);
}

/// The module's class, or the last part of its scope that is not an index.
inline std::string struct_name(const Group& group) {
  std::string name = camel_case(group.module_class);
  for (std::string_view rest = group.scope; name.empty() && !rest.empty() && !group.by_structure;) {
    const size_t dot = rest.rfind('.');
    name = camel_case(rest.substr(dot + 1));
    rest = rest.substr(0, dot == std::string_view::npos ? 0 : dot);
  }
  return name.empty() ? "Group" : name;
}

}  // namespace detail

/// The source of a pattern that matches what remains of a group after `optimize`. `scope` is a scope that the
/// coverage shows, that of an enclosing module, or a node's name. Throws if nothing remains there.
inline std::string suggest_pattern(const Model& model, const RuleSet& rules, const std::string& scope,
                                   const ExplainOptions& options = {}, Notation notation = Notation::Cpp) {
  constexpr size_t most_nodes = 200;
  const detail::Trace trace(model, rules, options);
  const List<detail::NodeGroup> groups = detail::Grouper(trace).run();
  const detail::NodeGroup group = detail::group_named(scope, groups, trace);
  if (group.left.size() > most_nodes)
    throw Error("{:?} has {} nodes; a pattern is suggested for at most {}", scope, group.left.size(), most_nodes);
  const detail::Piece piece = detail::largest_piece(group.left);
  if (piece.nodes.empty())
    throw Error("nothing is left in {:?}{}{}", scope, group.rules.empty() ? "" : " after ",
                detail::listed(group.rules, "and"));

  List<List<Node>> instances;
  for (const detail::NodeGroup& other : groups) {
    if (other.operators == group.operators && other.module_class == group.module_class) instances.push_back(other.left);
  }
  const detail::Speller spell(notation);
  const std::string name = detail::struct_name(group);
  const std::string others =
      instances.size() > 1 ? fmt::format(", and of {} like it", detail::counted(instances.size() - 1, "group")) : "";
  std::string source = notation == Notation::Cpp ? "#include <graft/core.hpp>\n\nusing namespace graft;\n\n"
                                                 : fmt::format("version {}\n\n", rules_version);
  source += spell.comment(fmt::format("What `optimize` leaves of {:?}{}.", group.scope, others));
  if (piece.nodes.size() < group.left.size())
    source += spell.comment(
        fmt::format("This is the largest connected part: {} of {} nodes.", piece.nodes.size(), group.left.size()));
  return source + detail::PatternWriter(group.left, instances, name, spell).run(piece.roots);
}

}  // namespace graft
