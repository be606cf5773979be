#pragma once

#include <graft/match/find.hpp>
#include <graft/rewrite/report.hpp>
#include <graft/rewrite/rule.hpp>

namespace graft {

struct RewriteOptions {
  Target target = builtin_targets()[0];
  /// Runs first, and after each rule that fired, so that every rule sees a clean graph. `graft::canonicalize` fits.
  std::function<void(Model&)> clean_up{};
};

namespace detail {

class Driver {
 public:
  Driver(Model& model, const RewriteOptions& options) : model_(&model), options_(&options) {}

  Report run(const RuleSet& rules) {
    require_facts(model_->graph());
    report_.nodes_before = model_->count_nodes();
    most_rewrites_ = 1000 + 16 * report_.nodes_before;
    clean_up();
    // The round in which nothing fires proves the fixed point, and its refusals are the ones that stand.
    for (size_t before_round = SIZE_MAX; before_round != report_.fired.size();) {
      before_round = report_.fired.size();
      report_.refused = {};
      for (const AnyRule& rule : rules) {
        const size_t before_rule = report_.fired.size();
        if (rule.is_for(options_->target)) drain(rule);
        if (report_.fired.size() > before_rule) clean_up();
      }
    }
    report_.nodes_after = model_->count_nodes();
    return std::move(report_);
  }

 private:
  void clean_up() {
    for (Graph* graph : model_->graphs()) {
      sort_nodes(*graph);
      if (!report_.fired.empty()) graph->compact();
    }
    if (options_->clean_up) options_->clean_up(*model_);
  }

  /// Readers come before their producers, so a pattern with optional outer parts takes all that it can.
  /// After a rewrite, only its new nodes and their readers are looked at again.
  void drain(const AnyRule& rule) {
    const RootIndex index(*rule.pattern);
    for (Graph* graph : model_->graphs()) {
      const size_t first_refusal = report_.refused.size();
      List<Node> worklist = graph->nodes();
      while (!worklist.empty()) {
        Node node = worklist.pop_back();
        if (node->graph() != graph || node->is_exit() || !index.admits(node)) continue;
        for (Value root : node->outputs()) {
          if (root && !node->is_erased() && !root->uses().empty()) worklist.append(try_rule(rule, *graph, root));
        }
      }
      std::reverse(report_.refused.begin() + first_refusal, report_.refused.end());
    }
  }

  /// A refusal asks the matcher for the next way to match; the first reason is the one that is reported.
  List<Node> try_rule(const AnyRule& rule, Graph& graph, Value root) {
    constexpr int most_refusals = 256;
    Report::Event event;
    int refusals = 0;
    List<Node> touched;
    bool fired = false;
    const auto attempt = [&](const Captures& captures) {
      if (refusals == 0) event.scope = scope_of(captures.nodes());
      Staging staging(graph, captures);
      Values replacements;
      try {
        Builder builder(staging, options_->target);
        replacements = rule.rewrite(captures, builder);
        staging.check(replacements);
      } catch (const std::exception& error) {
        const bool refusal = dynamic_cast<const Error*>(&error) != nullptr;
        if (refusals == 0) event.reason = refusal ? error.what() : fmt::format("the rule threw {:?}", error.what());
        return ++refusals == most_refusals;
      }
      touched = staging.commit(replacements);
      fired = true;
      return true;
    };
    try {
      if (!Matcher::run(*rule.pattern, root, attempt) && refusals == 0) return {};
    } catch (const SearchLimit& limit) {
      if (refusals == 0) event.reason = limit.what();
    }
    event.rule = rule.name;
    event.node = root->producer()->describe();
    if (fired) event.reason.clear();
    (fired ? report_.fired : report_.refused).push_back(std::move(event));
    if (report_.fired.size() > most_rewrites_) throw_endless();
    return touched;
  }

  [[noreturn]] void throw_endless() const {
    List<std::string> recent;
    for (size_t index = most_rewrites_ / 2; index < report_.fired.size(); ++index) {
      const std::string& name = report_.fired[index].rule;
      if (!recent.contains(name)) recent.push_back(name);
    }
    throw Error("rewriting does not end: after {} rewrites, these rules still fire: {}", most_rewrites_,
                comma_separated(recent));
  }

  Model* model_;
  const RewriteOptions* options_;
  Report report_;
  size_t most_rewrites_ = 0;
};

}  // namespace detail

/// Applies the rules, earlier ones first, in every graph and function until none fires.
/// Throws if that point never comes; the model is then still whole, with the rewrites made so far.
inline Report rewrite(Model& model, const RuleSet& rules, const RewriteOptions& options = {}) {
  return detail::Driver(model, options).run(rules);
}

template <class... Rules>
Report rewrite(Model& model, const RewriteOptions& options = {}) {
  return rewrite(model, rule_set<Rules...>(), options);
}

}  // namespace graft
