#pragma once

#include <graft/cleanup/all.hpp>
#include <graft/match/find.hpp>
#include <graft/passes/inline_branches.hpp>
#include <graft/rewrite/report.hpp>
#include <graft/rewrite/rule_body.hpp>
#include <graft/rewrite/worklist.hpp>

namespace graft {

namespace detail {

/// Runs clean-up rules on one worklist. They fire by the thousand, so it only counts them, and records no refusal.
class Simplifier {
 public:
  explicit Simplifier(RuleSet rules = cleanup::all())
      : rules_(std::move(rules)), worklist_(group_of(rules_)), counts_(rules_.size()) {}
  Simplifier(const Simplifier&) = delete;  // the worklist points into `rules_`
  Simplifier& operator=(const Simplifier&) = delete;

  void run(Model& model) {
    require_facts(model.graph());
    inline_branches(model);
    for (Graph* graph : model.graphs()) {
      size_t allowed = 1000 + 16 * graph->position_limit();
      worklist_.drain(*graph, [&](const AnyRule& rule, Value root) {
        List<Node> touched = try_rule(rule, model, *graph, root);
        if (!touched.empty() && --allowed == 0) throw Bug("the clean-up does not end: {} still fires", rule.name);
        return touched;
      });
      sort_nodes(*graph);
    }
  }

  List<Report::Tally> tallies() const {
    List<Report::Tally> fired;
    for (size_t index = 0; index < counts_.size(); ++index) {
      if (counts_[index] > 0) fired.push_back({std::string(rules_[index].name), counts_[index]});
    }
    return fired;
  }

 private:
  /// A rule that follows another is tried after it at each node.
  static RuleGroup group_of(const RuleSet& rules) {
    RuleGroup all;
    for (const RuleGroup& group : groups_of(rules)) all.append(group);
    return all;
  }

  List<Node> try_rule(const AnyRule& rule, Model& model, Graph& graph, Value root) {
    List<Node> touched;
    Matcher::run(*rule.pattern, root, [&](const Captures& found) {
      Staging staging(model, graph, found, 0);
      Builder builder(staging, any_target_, no_assumptions_);
      try {
        run_body(rule, found, builder, staging);
      } catch (const Declined&) {
        return true;
      } catch (const Error&) {
        return false;
      }
      touched = staging.commit(true);
      ++counts_[static_cast<size_t>(&rule - rules_.begin())];
      return true;
    });
    return touched;
  }

  RuleSet rules_;
  Worklist worklist_;
  List<size_t> counts_;
  Target any_target_{};
  List<std::string> no_assumptions_;
};

}  // namespace detail

/// Applies `cleanup::all()`, and replaces an If with a constant condition by the branch that it takes.
inline void simplify(Model& model) { detail::Simplifier().run(model); }

}  // namespace graft
