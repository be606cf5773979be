#pragma once
// One walk over a graph for a group of rules, dispatched by root operator.

#include <graft/match/node_tests.hpp>
#include <graft/rewrite/stages.hpp>

namespace graft::detail {

class Worklist {
 public:
  /// Returns the nodes to visit again; none if the rule did not fire.
  using TryRule = std::function<List<Node>(const AnyRule&, Value root)>;

  explicit Worklist(const RuleGroup& rules) {
    List<RootIndex> roots;
    for (const AnyRule* rule : rules) {
      for (const std::string_view op : roots.push_back(RootIndex(*rule->pattern)).ops()) by_operator_.add(op, {});
    }
    for (size_t index = 0; index < rules.size(); ++index) {
      if (roots[index].admits_any()) for_any_operator_.push_back(rules[index]);
      for (const RootIndex& other : roots[index].admits_any() ? roots : List{roots[index]}) {
        for (const std::string_view op : other.ops()) {
          if (!by_operator_[op].contains(rules[index])) by_operator_[op].push_back(rules[index]);
        }
      }
    }
  }

  /// Readers come before their producers, so a pattern with optional outer parts takes all that it can.
  /// After a rewrite, only its new nodes and their readers are looked at again.
  void drain(const Graph& graph, const TryRule& try_rule) const {
    for (List<Node> pending = graph.nodes(); !pending.empty();) {
      Node node = Walk::take_last(pending);
      if (node->graph() != &graph || node->is_exit()) continue;
      const RuleGroup* rules = by_operator_.find(node->op);
      for (const AnyRule* rule : rules ? *rules : for_any_operator_) {
        for (Value root : node->outputs()) {
          if (root && !node->is_erased() && !is_unread(node)) pending.append(try_rule(*rule, root));
        }
      }
    }
  }

 private:
  Map<std::string, RuleGroup> by_operator_;
  RuleGroup for_any_operator_;
};

}  // namespace graft::detail
