#pragma once
// One graph under test: the rule is applied for each target, and each distinct result is compared with the original.

#include <graft/ir/copy.hpp>
#include <graft/passes/raise_opset.hpp>
#include <graft/rewrite/driver.hpp>
#include <graft/testing/choices.hpp>
#include <graft/testing/edge_judge.hpp>
#include <graft/testing/graph_text.hpp>
#include <graft/testing/rule_check.hpp>
#include <graft/testing/shrink.hpp>

namespace graft::detail {

/// The choices of the match at `root` that the rule fires on, which is the first that it does not refuse.
inline List<Choice> choices_fired(const AnyRule& rule, Model& model, Graph& graph, Value root,
                                  const RewriteOptions& options) {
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
    Staging staging(model, graph, found, options.target.highest_opset);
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

/// A graph to check a rule on.
struct Subject {
  Model model;
  std::string origin;
  UsualSizes usual_sizes{};
  /// Those of an example; null for a generated graph.
  const VerifyOptions* inputs = nullptr;
  /// The hostile numbers that it gets.
  List<Palette> palettes{};
  bool is_mutant = false;
};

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

  Trial(const AnyRule& rule, const Subject& subject, const List<RewriteOptions>& settings, const Device& device,
        bool shrinks, uint64_t seed)
      : rule_(&rule), subject_(&subject), original_(&subject.model), device_(&device), shrinks_(shrinks), seed_(seed) {
    for (size_t index = 0; (index == 0 || matched) && failures.empty() && index < settings.size(); ++index) {
      try {
        matched = matched || has_match();
        if (matched) apply(settings[index]);
      } catch (const std::exception& error) {  // a bug, or a rule that never stops firing
        if (!is_broken_mutant()) fail(settings[index], fmt::format("rewriting threw {:?}", error.what()), *original_);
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

  /// A mutation may leave a graph that no runtime takes, and a rule need not expect that.
  bool is_broken_mutant() const {
    if (!subject_->is_mutant || subject_->inputs) return false;
    Random random(seed_);
    const auto run = [&] {
      interpreted(*original_, *device_, {})(feed_of(SymbolSizes::Kind::Distinct, *original_, random));
    };
    return failure_of(run).has_value();
  }

  bool has_match() const {
    List<Captures> matches;
    for (const Graph* graph : original_->graphs()) {
      if (!graph->parent()) collect_matches(*rule_->pattern, *graph, matches);
    }
    return !matches.empty();
  }

  testing::RuleCheck::Failure& fail(const RewriteOptions& setting, const std::string& problem, const Model& original) {
    const std::string assumed = setting.assumptions.empty() ? "" : " assuming " + setting.assumptions[0];
    return failures.push_back({{}, setting.target.name + assumed, problem, graph_text(original), {}});
  }

  void apply(RewriteOptions setting) {
    Model model = copy_of(*original_);
    List<Choice> taken;
    setting.check = [&](const Proposal& proposal) {
      for (Graph* graph : model.graphs()) {
        for (Value old : proposal.old_values) {
          const bool is_root = old->graph() == graph && old->producer()->describe() == proposal.event.node;
          if (is_root && !compared) taken.append(choices_fired(*rule_, model, *graph, old, setting));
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
    setting.check = {};
    if (compare(model, setting)) choices.append(taken);
  }

  /// From the original alone, so that a rule cannot earn a wider tolerance by rounding more.
  double tolerance_of(const Model& original) const {
    const double usual = tolerance_for(reachable_nodes(original));
    return subject_->inputs ? subject_->inputs->tolerance.value_or(usual) : usual;
  }

  NamedTensors feed_of(SymbolSizes::Kind kind, const Model& rewritten, Random& random) const {
    SymbolSizes sizes(rewritten, subject_->usual_sizes, kind, random);
    return random_feed(*original_, sizes, random);
  }

  /// Returns whether the ordinary inputs gave a verdict.
  bool compare(const Model& rewritten, const RewriteOptions& setting) {
    Random random(seed_);
    VerifyOptions options = subject_->inputs ? *subject_->inputs : VerifyOptions{};
    if (!subject_->inputs) options.inputs = {feed_of(SymbolSizes::Kind::Distinct, rewritten, random)};
    options.seed += seed_;
    options.tolerance = tolerance_of(*original_);
    const Judgement judgement = judge(*original_, rewritten, *device_, options);
    if (judgement.verdict == Judgement::Verdict::Open) {
      obstacle = "not compared: " + judgement.text;
      return false;
    }
    const bool differs = judgement.verdict == Judgement::Verdict::Differ;
    std::optional<EdgeJudge> edges;  // none if the runner lacks an operator, which the judgement says
    failure_of([&] { edges.emplace(*original_, rewritten, *device_, tolerance_of(*original_)); });
    const auto fails_on = [&](const NamedTensors& feed, const Palette& palette) {
      const std::string problem = edges ? edges->problem_on(feed, palette) : "";
      if (!problem.empty()) report(feed, palette, problem, setting);
      return !problem.empty();
    };
    if (!subject_->inputs && (differs || (edges && edges->is_exact())) &&
        fails_on(options.inputs[0], {"ordinary numbers"}))
      return compared = true;
    if (differs && edges && !subject_->inputs && !is_float(original_->graph().outputs()[0]->type())) {
      obstacle = "not compared: the original's own rounding decides its integers";
      return false;
    }
    compared = true;
    if (differs) {
      fail(setting, judgement.text, *original_).rewritten = graph_text(rewritten);
    } else if (!rewritten.padding_unspecified && rewritten.assumptions == original_->assumptions) {
      try_edges(rewritten, options, random, fails_on);
    }
    return true;
  }

  /// Up to the first that fails. An assumption may exclude any of these, so the caller leaves them out then.
  void try_edges(const Model& rewritten, const VerifyOptions& options, Random& random,
                 const std::function<bool(const NamedTensors&, const Palette&)>& fails_on) const {
    if (subject_->inputs && !options.inputs.empty()) return;  // the example needs its own
    const NamedTensors ordinary = subject_->inputs ? first_sample(rewritten, options) : options.inputs[0];
    const size_t rounds = subject_->inputs || open_sizes(*original_).empty() ? 0
                          : subject_->usual_sizes.empty()                    ? 1
                                                                             : 4;
    for (size_t round = 0; round < rounds; ++round) {
      if (fails_on(feed_of(SymbolSizes::Kind::Degenerate, rewritten, random), {"sizes of 1"})) return;
    }
    const auto empty = rounds > 0 ? empty_feed(*original_, rewritten, subject_->usual_sizes, random) : std::nullopt;
    if (empty && fails_on(*empty, {"a size of 0"})) return;
    HostileNumbers numbers(*original_, rewritten, random);
    for (const Palette& palette : subject_->palettes) {
      // The integers of an example may be indices.
      if (fails_on(numbers.applied(palette, ordinary, !subject_->inputs), palette)) return;
    }
  }

  NamedTensors first_sample(const Model& rewritten, const VerifyOptions& options) const {
    NamedTensors feed;
    Reference(original_->graph(), open_original(*original_, *device_, options), options,
              exclusions_for(*original_, rewritten),
              [&](const Sample& sample) { feed = feed.empty() ? sample.feed : feed; })
        .visit_ordinary();
    return feed;
  }

  void report(const NamedTensors& feed, const Palette& palette, std::string problem, const RewriteOptions& setting) {
    const auto rewritten = [&](const Model& original) {
      Model model = copy_of(original);
      RewriteOptions lenient = setting;
      lenient.continues_after_bugs = true;
      require(!rewrite(model, {*rule_}, lenient).fired.empty(), "the rule does not fire");
      return model;
    };
    // A smaller graph must fail in the same way: by its answers, or by not running.
    const auto fails_alike = [&](const Counterexample& smaller) {
      const Model model = rewritten(smaller.model);
      const std::string other =
          EdgeJudge(smaller.model, model, *device_, tolerance_of(smaller.model)).problem_on(smaller.feed, palette);
      if (other.empty() || other.starts_with("mismatch") != problem.starts_with("mismatch")) return false;
      problem = other;
      return true;
    };
    Counterexample found{copy_of(*original_), feed};
    if (shrinks_ && !subject_->inputs) found = Shrinker::run(std::move(found), *device_, fails_alike);
    testing::RuleCheck::Failure& failure = fail(setting, problem, found.model);
    failure.rewritten = graph_text(rewritten(found.model));
    failure.numbers = numbers_text(found.model, found.feed);
  }

  const AnyRule* rule_;
  const Subject* subject_;
  const Model* original_;
  const Device* device_;
  bool shrinks_;
  uint64_t seed_;
  Set<std::string> seen_;
};

}  // namespace graft::detail
