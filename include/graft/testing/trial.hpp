#pragma once
// One graph under test: the rule is applied for each target, and each distinct result is compared with the original.

#include <graft/ir/copy.hpp>
#include <graft/passes/raise_opset.hpp>
#include <graft/rewrite/driver.hpp>
#include <graft/testing/choices.hpp>
#include <graft/testing/feeds.hpp>
#include <graft/testing/graph_text.hpp>
#include <graft/testing/judge.hpp>
#include <graft/testing/rule_check.hpp>

namespace graft::detail {

/// The choices of the match at `root` that the rule fires on, which is the first that it does not refuse.
inline List<Choice> choices_fired(const AnyRule& rule, Graph& graph, Value root, const RewriteOptions& options) {
  Watcher watcher;
  List<Choice> taken;
  // Where there is just one match, the rule need not run again.
  size_t matches = 0;
  const auto count = [&](const Captures& /*found*/) {
    taken = choices_taken(watcher.trail);
    return ++matches > 1;
  };
  if (!Matcher::run(*rule.pattern, root, count, &watcher)) return taken;
  const auto accept = [&](const Captures& found) {
    Staging staging(graph, found, options.target.highest_opset);
    try {
      Builder builder(staging, options.target, options.assumptions);
      run_body(rule, found, builder, staging);
      taken = choices_taken(watcher.trail);
    } catch (const Declined&) {
      return true;
    } catch (const Error&) {
      return false;
    }
    return true;
  };
  Matcher::run(*rule.pattern, root, accept, &watcher);
  return taken;
}

class Trial {
 public:
  bool matched = false;
  bool fired = false;
  bool refused = false;
  bool compared = false;
  /// The choices that the compared rewrites took.
  List<Choice> choices;
  /// Why no rewrite was compared.
  std::string obstacle;
  /// The caller fills in their origin.
  List<testing::RuleCheck::Failure> failures;

  /// `inputs` are those of an example; null for a generated graph.
  Trial(const AnyRule& rule, const Model& original, const List<RewriteOptions>& settings, const Device& device,
        const VerifyOptions* inputs, uint64_t seed)
      : rule_(&rule), original_(&original), device_(&device), inputs_(inputs), seed_(seed) {
    for (size_t index = 0; (index == 0 || matched) && failures.empty() && index < settings.size(); ++index) {
      try {
        matched = matched || has_match();
        if (matched) apply(settings[index]);
      } catch (const std::exception& error) {  // a bug, or a rule that never stops firing
        fail(settings[index], fmt::format("rewriting threw {:?}", error.what()));
      }
    }
    if (matched && !fired && obstacle.empty()) obstacle = "declined";
  }

 private:
  /// Equal for the results of two targets only if they compute the same.
  static std::string fingerprint(const Model& model) {
    std::string text = fmt::format("{} {}", model.padding_unspecified, comma_separated(model.assumptions));
    for (const Graph* graph : model.graphs()) {
      text += GraphPrinter().print(*graph, SIZE_MAX);
      for (Value value : graph->initializers()) text += value->tensor ? value->tensor->read().text() : "";
    }
    return text;
  }

  bool has_match() const {
    List<Captures> matches;
    for (const Graph* graph : original_->graphs()) {
      if (!graph->parent()) collect_matches(*rule_->pattern, *graph, matches);
    }
    return !matches.empty();
  }

  void fail(const RewriteOptions& setting, const std::string& problem, const std::string& rewritten = {}) {
    const std::string assumed = setting.assumptions.empty() ? "" : " assuming " + setting.assumptions[0];
    failures.push_back({{}, setting.target.name + assumed, problem, graph_text(*original_), rewritten});
  }

  void apply(RewriteOptions setting) {
    Model model = copy_of(*original_);
    List<Choice> taken;
    setting.check = [&](const Proposal& proposal) {
      for (Graph* graph : model.graphs()) {
        for (Value old : proposal.old_values) {
          const bool is_root = old->graph() == graph && old->producer()->describe() == proposal.event.node;
          if (is_root && !compared) taken.append(choices_fired(*rule_, *graph, old, setting));
        }
      }
    };
    const Report report = rewrite(model, {*rule_}, setting);
    for (const Report::Event& event : report.refused) {
      refused = true;
      if (!fired && obstacle.empty()) obstacle = "refused: " + event.reason;
    }
    if (report.fired.empty()) return;
    fired = true;
    if (!seen_.add(fingerprint(model))) return;
    Random random(seed_);
    VerifyOptions options = inputs_ ? *inputs_ : VerifyOptions{.inputs = random_feeds(*original_, model, random)};
    options.seed += seed_;
    // From the original alone, so that a rule cannot earn a wider tolerance by rounding more.
    options.tolerance = options.tolerance.value_or(tolerance_for(reachable_nodes(*original_)));
    const Judgement judgement = judge(*original_, model, *device_, options);
    if (judgement.verdict == Judgement::Verdict::Differ) fail(setting, judgement.text, graph_text(model));
    if (judgement.verdict == Judgement::Verdict::Open) {
      obstacle = "not compared: " + judgement.text;
      return;
    }
    compared = true;
    choices.append(taken);
  }

  const AnyRule* rule_;
  const Model* original_;
  const Device* device_;
  const VerifyOptions* inputs_;
  uint64_t seed_;
  Set<std::string> seen_;
};

}  // namespace graft::detail
