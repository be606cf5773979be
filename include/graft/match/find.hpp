#pragma once
// Matching without rewriting.

#include <graft/ir/model.hpp>
#include <graft/match/matcher.hpp>
#include <graft/schema/valid_nodes.hpp>

namespace graft {

namespace detail {

inline void require_facts(const Graph& graph) {
  if (!graph.root().infer_node) throw Error("the graph has no shapes yet: call graft::infer_shapes on its model");
}

/// The part of a pattern's names that the compiler cannot check: those of registered operators. Throws a Bug.
inline void check_registered_names(const Term& pattern) {
  for (const Term* term : terms_of(pattern)) {
    if (!term->is_node() || term->naming == Term::Naming::Verbatim) continue;
    for (const std::string_view op : operators_of(*term)) {
      if (is_class(op) || find_name_row(op)) continue;
      check_operator_name(op);
      for (const Term* part : term->naming == Term::Naming::One ? term->parts : std::span<const Term* const>()) {
        if (part->names_attribute()) check_attribute_name(op, part->name);
      }
    }
  }
}

inline bool first_match(const Term& pattern, Value root, Captures& found) {
  return Matcher::run(pattern, root, [&](const Captures& captures) {
    found = captures;
    return true;
  });
}

/// The first match at each value of a graph and of the graphs nested in it.
inline void collect_matches(const Term& pattern, const Graph& graph, List<Captures>& matches) {
  require_facts(graph);
  const RootIndex index(pattern);
  for (Node node : graph.nodes()) {
    for (const Graph* nested : node->subgraphs()) collect_matches(pattern, *nested, matches);
    if (!index.admits(node)) continue;
    for (Value output : node->outputs()) {
      if (Captures found; output && first_match(pattern, output, found)) matches.push_back(std::move(found));
    }
  }
}

}  // namespace detail

/// The first match of the pattern at this value.
template <class Pattern>
std::optional<Match<Pattern>> match(Value root) {
  Captures found;
  if (!root || !detail::first_match(detail::checked_pattern<Pattern>(), root, found)) return std::nullopt;
  return Match<Pattern>(std::move(found));
}

/// A range with one match for each node output at which the pattern matches, nested graphs included.
template <class Pattern>
List<Match<Pattern>> find_all(const Graph& graph) {
  List<Captures> found;
  detail::check_registered_names(Pattern::term);
  detail::collect_matches(detail::checked_pattern<Pattern>(), graph, found);
  List<Match<Pattern>> matches;
  for (Captures& captures : found) matches.push_back(Match<Pattern>(std::move(captures)));
  return matches;
}

/// The same, over the main graph and the model's functions.
template <class Pattern>
List<Match<Pattern>> find_all(const Model& model) {
  List<Match<Pattern>> matches = find_all<Pattern>(model.graph());
  for (const Function& function : model.functions) matches.append(find_all<Pattern>(*function.body));
  return matches;
}

}  // namespace graft
