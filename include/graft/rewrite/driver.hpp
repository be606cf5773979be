#pragma once

#include <graft/match/find.hpp>
#include <graft/rewrite/blame.hpp>
#include <graft/rewrite/report.hpp>
#include <graft/rewrite/rule_body.hpp>
#include <graft/rewrite/termination.hpp>
#include <graft/rewrite/worklist.hpp>
#include <graft/support/progress.hpp>

namespace graft {

/// A rewrite that is about to be made. The nodes that compute `new_values` are not in the graph yet.
struct Proposal {
  Report::Event event;
  Values old_values;
  Values new_values;
  bool padding_unspecified = false;
  /// All that the rule made, whether `new_values` need them or not.
  List<Node> new_nodes{};
};

struct RewriteOptions {
  Target target = builtin_targets()[0];
  /// Runs first, and after each group of rules in which one fired. `graft::canonicalize` fits.
  std::function<void(Model&)> clean_up{};
  /// Lets rules use operators up to the target's `highest_opset`. `graft::raise_opset` fits.
  std::function<void(Model&, int64_t)> raise_opset{};
  /// What rules may take for granted about the model's inputs.
  List<std::string> assumptions{};
  /// Called before each rewrite is committed. What it throws ends the rewriting, without that rewrite.
  std::function<void(const Proposal&)> check{};
  /// Called before each rule is tried.
  Progress progress{};
  /// A Bug in a rule's body then leaves that place as it was and goes into the report, in place of being thrown.
  bool continues_after_bugs = false;
};

namespace detail {

class Driver {
 public:
  Driver(Model& model, const RewriteOptions& options)
      : model_(&model), options_(&options), termination_(model.count_nodes()) {}

  Report run(const RuleSet& rules) {
    require_facts(model_->graph());
    for (const AnyRule& rule : rules) check_registered_names(*rule.pattern);
    const List<RuleGroup> groups = groups_of(rules);
    report_.nodes_before = model_->count_nodes();
    clean_up();
    // The round in which nothing fires proves the fixed point, and its refusals are the ones reported.
    for (size_t before_round = SIZE_MAX; before_round != report_.fired.size();) {
      before_round = report_.fired.size();
      report_.refused = {};
      report_.kept = {};
      report_.bugs = {};
      refusals_at_ = {};
      for (size_t done = 0; const RuleGroup& group : groups) {
        RuleGroup candidates;
        for (const AnyRule* rule : group) {
          if (options_->progress) options_->progress(std::string(rule->name), done++, rules.size());
          if (rule->is_for(options_->target) && may_occur(*rule->pattern, operators())) candidates.push_back(rule);
        }
        const size_t before_group = report_.fired.size();
        if (!candidates.empty()) drain(candidates);
        if (report_.fired.size() > before_group) clean_up();
      }
      if (report_.fired.size() > before_round) termination_.after_round(*model_, report_, before_round);
    }
    report_.nodes_after = model_->count_nodes();
    return std::move(report_);
  }

 private:
  const Set<std::string>& operators() {
    if (!operators_.empty()) return operators_;
    for (const Graph* graph : model_->graphs()) {
      for (Node node : Walk(*graph)) operators_.add(node->op);
    }
    return operators_;
  }

  void clean_up() {
    operators_ = {};
    for (Graph* graph : model_->graphs()) {
      sort_nodes(*graph);
      if (!report_.fired.empty()) graph->compact();
    }
    if (options_->clean_up) options_->clean_up(*model_);
  }

  void drain(const RuleGroup& rules) {
    const Worklist worklist(rules);
    for (Graph* graph : model_->graphs()) {
      const size_t first_refusal = report_.refused.size();
      worklist.drain(*graph, [&](const AnyRule& rule, Value root) { return try_rule(rule, *graph, root); });
      std::reverse(report_.refused.begin() + first_refusal, report_.refused.end());
    }
  }

  struct Attempt {
    Report::Event event;
    int refusals = 0;
    bool fired = false;
    int64_t needed_opset = 0;
    List<Node> touched{};
    List<std::string> notes{};

    /// The first reason is the one that is reported.
    void refuse(const Error& error, const Staging* staging = nullptr) {
      if (refusals++ == 0) blame(error, staging, event);
    }
  };

  /// Returns whether to stop; a refusal asks the matcher for the next way to match.
  bool try_match(const AnyRule& rule, Graph& graph, const Captures& captures, Attempt& attempt) {
    constexpr int most_refusals = 256;
    const int64_t highest_opset = options_->raise_opset ? options_->target.highest_opset : 0;
    Staging staging(*model_, graph, captures, highest_opset);
    try {
      Builder builder(staging, options_->target, options_->assumptions);
      run_body(rule, captures, builder, staging);
    } catch (const Declined& declined) {
      if (!declined.reason.empty())
        report_.kept.push_back(event_for(rule.name, captures.root(), captures.nodes())).reason = declined.reason;
      return true;
    } catch (const RuleBug& bug) {
      if (!options_->continues_after_bugs) throw;
      report_.bugs.push_back(event_for(rule.name, captures.root(), captures.nodes())).reason = bug.cause;
      return true;
    } catch (const Error& error) {
      if (attempt.refusals == 0) attempt.event = event_for(rule.name, captures.root(), captures.nodes());
      if (const auto* old = dynamic_cast<const OpsetTooOld*>(&error); old && old->version <= highest_opset) {
        attempt.needed_opset = old->version;
        return true;
      }
      attempt.refuse(error, &staging);
      return attempt.refusals == most_refusals;
    }
    attempt.event = event_for(rule.name, captures.root(), captures.nodes());
    attempt.needed_opset = staging.needed_opset();
    if (attempt.needed_opset > graph.opset()) return true;
    if (options_->check) {
      options_->check(
          {attempt.event, staging.replaced(), staging.replacements(), staging.padding_unspecified, staging.nodes()});
    }
    attempt.touched = staging.commit(rule.stage == Stage::Clean);
    model_->padding_unspecified = model_->padding_unspecified || staging.padding_unspecified;
    const Release needed = std::max(Release::parse(model_->needed_release).value_or(Release{}), staging.needed_release);
    if (!options_->target.tested.empty() && needed > options_->target.tested[0].release)
      model_->needed_release = needed.text();
    attempt.fired = true;
    attempt.notes = staging.notes;
    for (const std::string& name : staging.assumptions) {
      if (!model_->assumptions.contains(name)) model_->assumptions.push_back(name);
    }
    return true;
  }

  /// The opset is raised only if nothing else stops the rewrite, and the rule then runs again.
  List<Node> try_rule(const AnyRule& rule, Graph& graph, Value root) {
    Attempt attempt;
    try {
      Matcher::run(*rule.pattern, root, [&](const Captures& found) { return try_match(rule, graph, found, attempt); });
    } catch (const SearchLimit& limit) {
      attempt.event = event_for(rule.name, root, {root->producer()});
      attempt.refusals = 0;  // the limit, and no earlier reason, is why the search ended
      attempt.refuse(Refusal("{}", limit.what()));
    }
    if (attempt.needed_opset > graph.opset()) {
      constexpr int64_t lowest_raised = 14;  // the first in which a Reshape keeps a size of 0
      attempt.needed_opset = std::max(attempt.needed_opset, lowest_raised);
      const int64_t before = graph.opset();
      try {
        operators_ = {};
        options_->raise_opset(*model_, attempt.needed_opset);
        if (graph.opset() < attempt.needed_opset) throw Error("it stayed at {}", graph.opset());
        report_.notes.push_back(attempt.event).reason =
            fmt::format("the opset is raised from {} to {}", before, graph.opset());
        return {root->producer()};
      } catch (const Error& error) {
        attempt.refusals = 0;
        attempt.refuse(Refusal("the opset cannot be raised to {}: {}", attempt.needed_opset, error.what()));
      }
    }
    if (attempt.fired || attempt.refusals > 0) record(root, attempt);
    return std::move(attempt.touched);
  }

  void record(Value root, Attempt& attempt) {
    Report::Event& event = attempt.event;
    List<Report::Event>& earlier = refusals_at_[root->id()];
    if (!attempt.fired) {
      earlier.push_back(report_.refused.push_back(std::move(event)));
      return;
    }
    for (const Report::Event& refusal : std::exchange(earlier, {})) {
      if (refusal.rule != event.rule) report_.notes.push_back(refusal).reason.insert(0, not_used);
    }
    for (const std::string& note : attempt.notes) report_.notes.push_back(event).reason = note;
    report_.fired.push_back(std::move(event));
    termination_.after_rewrite(report_);
  }

  Model* model_;
  const RewriteOptions* options_;
  Report report_;
  Map<uint64_t, List<Report::Event>> refusals_at_;  // in this round, by root
  Set<std::string> operators_;                      // those in the model; empty when that is not known
  Termination termination_;
};

}  // namespace detail

/// Applies the rules, stage by stage, in every graph and function until none fires.
/// Throws an Error if that point never comes, and a Bug for a mistake in a rule; the model is then still whole, with
/// the rewrites made so far.
inline Report rewrite(Model& model, const RuleSet& rules, const RewriteOptions& options = {}) {
  return detail::Driver(model, options).run(rules);
}

template <class... Rules>
Report rewrite(Model& model, const RewriteOptions& options = {}) {
  return rewrite(model, rule_set<Rules...>(), options);
}

}  // namespace graft
