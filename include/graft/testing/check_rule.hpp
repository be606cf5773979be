#pragma once
// Checks a rule on graphs that are generated from its own pattern.

#include <range/v3/algorithm/count_if.hpp>
#include <range/v3/algorithm/min.hpp>
#include <range/v3/algorithm/min_element.hpp>
#include <range/v3/view/filter.hpp>
#include <range/v3/view/indices.hpp>

#include <graft/match/near_miss.hpp>
#include <graft/passes/canonicalize.hpp>
#include <graft/runner/open_device.hpp>
#include <graft/testing/generator/generate.hpp>
#include <graft/testing/mutants.hpp>
#include <graft/testing/trial.hpp>

namespace graft {

namespace detail {

class RuleChecker {
 public:
  RuleChecker(const AnyRule& rule, const testing::CheckOptions& options)
      : rule_(&rule), options_(&options), choices_(choices_of(*rule.pattern)), aims_(choices_.size()) {
    result_.rule = rule.name;
    for (const Target& target : options.targets) {
      if (!rule.is_for(target)) continue;
      settings_.push_back({.target = target, .raise_opset = raise_opset});
      if (!rule.assumption.empty()) settings_.push_back(settings_.back()).assumptions = {std::string(rule.assumption)};
    }
  }

  testing::RuleCheck run() {
    if (settings_.empty()) note(fmt::format("no target has {}, which the rule needs", rule_->needs));
    for (size_t index = 0; !stopped() && index < options_->examples.size(); ++index) check_example(index);
    for (size_t index = 0; !stopped(); ++index) {
      const Choice aim = next_aim(index);
      if (!aim.term &&
          (result_.generated.compared >= options_->graphs || index >= attempts_for_graph * options_->graphs))
        break;
      check_generated(index, aim);
    }
    for (const Choice& choice : choices_)
      (covered_.contains(choice) ? result_.covered : result_.not_reached).push_back(choice_text(choice));
    return std::move(result_);
  }

 private:
  using Counts = testing::RuleCheck::Counts;
  static constexpr size_t attempts_for_graph = 25;
  static constexpr size_t attempts_for_choice = 100;

  struct Subject {
    Model model;
    std::string origin;
    const VerifyOptions* inputs = nullptr;
  };

  bool stopped() const { return settings_.empty() || !result_.failures.empty(); }

  /// Each graph has its own random stream, so it does not depend on how many numbers earlier graphs drew.
  Random random_for(uint64_t graph) const { return Random(Random(options_->seed).next() + Random(graph).next()); }

  /// The uncovered choice that has been targeted least. While more graphs are needed, every other one has no target.
  Choice next_aim(size_t index) {
    const bool needs_graphs =
        result_.generated.compared < options_->graphs && index < attempts_for_graph * options_->graphs;
    if (options_->graphs == 0 || (needs_graphs && index % 2 == 0)) return {};
    const auto is_open = [&](size_t i) { return !covered_.contains(choices_[i]) && aims_[i] < attempts_for_choice; };
    auto open = ranges::views::indices(choices_.size()) | ranges::views::filter(is_open);
    if (open.empty()) return {};
    const size_t best = ranges::min(open, {}, [&](size_t i) { return aims_[i]; });
    ++aims_[best];
    return choices_[best];
  }

  void check_generated(size_t index, const Choice& aim) {
    Random random = random_for(index);
    Subject subject{{}, fmt::format("graph {} of seed {}", index, options_->seed)};
    try {
      subject.model = generate(*rule_->pattern, aim, random);
    } catch (const Error& error) {
      return note(fmt::format("not made: {}", error.what()));
    }
    if (check(subject, result_.generated, random)) check_mutants(subject, options_->mutants, random);
  }

  /// An example on which no rewrite is compared is a mistake in the test, and fails it.
  void check_example(size_t index) {
    Random random = random_for(~index);
    const testing::Example& example = options_->examples[index];
    Subject subject{copy_of(*example.model), fmt::format("example {} with seed {}", index, options_->seed),
                    &example.inputs};
    assume_equal_names(subject.model);  // generated inputs give equally named axes equal sizes
    RuleSet others;                     // the rule may be one of the clean-up's, and must still find its place
    for (const AnyRule& other : cleanup::all()) {
      if (other.name != rule_->name) others.push_back(other);
    }
    Simplifier simplifier(others);
    canonicalize_with(subject.model, simplifier);
    const List<std::string> obstacles = std::exchange(result_.obstacles, {});
    if (check(subject, result_.examples, random)) {
      check_mutants(subject, options_->mutants_of_example, random);
    } else if (!stopped()) {
      result_.failures.push_back({subject.origin,
                                  "any",
                                  "it shows nothing; " + comma_separated(result_.obstacles),
                                  graph_text(subject.model),
                                  {}});
    }
    result_.obstacles = obstacles;
  }

  /// Tries the least-used kinds of mutation first.
  void check_mutants(const Subject& subject, size_t count, Random& random) {
    List<Mutation> mutations = random.shuffled(mutations_of(subject.model));
    for (; count > 0 && !mutations.empty() && !stopped(); --count) {
      const Mutation* best = ranges::min_element(mutations, {}, [&](const Mutation& one) { return changes_[one.key]; });
      ++changes_[best->key];
      Mutant mutant = mutated(subject.model, *best, random);
      const std::string origin = fmt::format("a mutant of {}, in which {}", subject.origin, mutant.change);
      check({std::move(mutant.model), origin, subject.inputs}, result_.mutants, random);
      mutations.erase(best);
    }
  }

  /// Returns whether a rewrite of the subject was compared with it.
  bool check(const Subject& subject, Counts& counts, Random& random) {
    const Trial trial(*rule_, subject.model, settings_, device_, subject.inputs, random.next());
    ++counts.made;
    counts.matched += trial.matched ? 1 : 0;
    counts.fired += trial.fired ? 1 : 0;
    counts.refused += trial.refused && !trial.fired ? 1 : 0;
    counts.compared += trial.compared ? 1 : 0;
    for (const auto& failure : trial.failures) result_.failures.push_back(failure).origin = subject.origin;
    for (const Choice& choice : trial.choices) {
      if (!covered_.contains(choice)) covered_.push_back(choice);
    }
    if (trial.matched && !trial.compared) note(trial.obstacle);
    if (!trial.matched && !stopped() && has_room("not matched")) {
      const List<NearMiss> misses = near_misses(*rule_->pattern, subject.model);
      note("not matched: " +
           (misses.empty() ? "no node has an operator that the pattern starts at" : misses[0].text()));
    }
    return trial.compared;
  }

  bool has_room(std::string_view kind) const {
    constexpr int most_of_a_kind = 3;
    const auto is_of_kind = [&](const std::string& line) { return line.starts_with(kind); };
    return ranges::count_if(result_.obstacles, is_of_kind) < most_of_a_kind;
  }
  void note(const std::string& obstacle) {
    if (has_room(obstacle.substr(0, obstacle.find(':'))) && !result_.obstacles.contains(obstacle))
      result_.obstacles.push_back(obstacle);
  }

  const AnyRule* rule_;
  const testing::CheckOptions* options_;
  Device device_ = open_device();
  List<RewriteOptions> settings_;

  List<Choice> choices_;
  List<size_t> aims_;  // how many graphs have targeted each choice
  List<Choice> covered_;
  Map<std::string, size_t> changes_;
  testing::RuleCheck result_;
};

}  // namespace detail

namespace testing {

/// Generates graphs from the rule's pattern, and mutants of those, applies the rule alone, and compares the answers.
/// The same options give the same result. A rule that is never compared does not pass.
inline RuleCheck check_rule(const AnyRule& rule, const CheckOptions& options = {}) {
  return detail::RuleChecker(rule, options).run();
}

template <class R>
RuleCheck check_rule(const CheckOptions& options = {}) {
  return check_rule(rule_set<R>()[0], options);
}

}  // namespace testing

}  // namespace graft
