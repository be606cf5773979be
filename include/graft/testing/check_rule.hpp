#pragma once
// Checks a rule on graphs that are generated from its own pattern.

#include <range/v3/algorithm/any_of.hpp>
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
    check_registered_names(*rule.pattern);
    for (const Target& target : options.targets) {
      if (!rule.is_for(target)) continue;
      settings_.push_back({.target = target, .raise_opset = raise_opset});
      for (const Target::Form& form : target.forms) {
        if (form.name == rule.needs && !form.sizes.empty()) widths_ = {form.sizes.front()};
      }
      if (!rule.assumption.empty()) settings_.push_back(settings_.back()).assumptions = {std::string(rule.assumption)};
    }
  }

  testing::RuleCheck run() {
    if (settings_.empty()) note(fmt::format("no target has {}, which the rule needs", rule_->needs));
    for (size_t index = 0; !stopped() && index < options_->examples.size(); ++index) check_example(index);
    size_t index = 0;
    for (; !stopped(); ++index) {
      const Choice aim = next_aim(index);
      if (!aim.term &&
          (result_.generated.compared >= options_->graphs || index >= attempts_for_graph * options_->graphs))
        break;
      check_generated(index, aim);
    }
    for (const ElementType type : options_->graphs > 0 ? generated_types() : List<ElementType>{})
      check_type(type, index);
    for (const Choice& choice : choices_)
      (covered_.contains(choice) ? result_.covered : result_.not_reached).push_back(choice_text(choice));
    return std::move(result_);
  }

 private:
  using Counts = testing::RuleCheck::Counts;
  static constexpr size_t attempts_for_graph = 25;
  static constexpr size_t attempts_for_choice = 100;
  static constexpr size_t attempts_for_operator = 6;
  static constexpr size_t attempts_for_type = 8;
  static constexpr size_t graphs_for_type = 3;

  bool stopped() const { return settings_.empty() || !result_.failures.empty(); }

  /// Each graph has its own random stream, so it does not depend on how many numbers earlier graphs drew.
  Random random_for(uint64_t graph) const { return Random(Random(options_->seed).next() + Random(graph).next()); }

  /// The uncovered choice that has been targeted least. While more graphs are needed, every other one has no target.
  Choice next_aim(size_t index) {
    const bool needs_graphs =
        result_.generated.compared < options_->graphs && index < attempts_for_graph * options_->graphs;
    if (options_->graphs == 0 || (needs_graphs && index % 2 == 0)) return {};
    const auto is_open = [&](size_t i) {
      const size_t allowed = choices_[i].term->is_node() ? attempts_for_operator : attempts_for_choice;
      return aims_[i] < allowed && !covered_.contains(choices_[i]);
    };
    auto open = ranges::views::indices(choices_.size()) | ranges::views::filter(is_open);
    if (open.empty()) return {};
    const size_t best = ranges::min(open, {}, [&](size_t i) { return aims_[i]; });
    ++aims_[best];
    return choices_[best];
  }

  /// Returns whether the graph was compared. Without a type it is mostly float32, in which the smallest errors show.
  bool check_generated(size_t index, const Choice& aim, ElementType type = ElementType::Unknown) {
    using enum ElementType;
    Random random = random_for(index);
    if (type == Unknown) type = random.pick<ElementType>({Float32, Float32, Float32, Float32, Float16});
    Subject subject{{}, fmt::format("graph {} of seed {}", index, options_->seed)};
    GraphSpec spec{type, widths_};
    if (const auto numbers = rule_->notable_numbers; !numbers.empty() && random.chance(0.6))
      spec.notable = numbers[random.below(numbers.size())];
    if (rule_->replacement) spec.least_opset = least_opset_for(*rule_->replacement);
    try {
      Generated generated = generate(*rule_->pattern, aim, spec, random);
      subject.model = std::move(generated.model);
      subject.usual_sizes = std::move(generated.usual_sizes);
    } catch (const Error& error) {
      note(fmt::format("not made: {}", error.what()));
      return false;
    }
    subject.palettes = next_palettes(type, 5);
    if (!check(subject, result_.generated, random)) return false;
    if (!result_.types.contains(type) && has_type(subject.model, type)) result_.types.push_back(type);
    if (options_->mutants > 0 && !stopped()) check_mutant(subject, {Mutation::Kind::Sizes}, random);
    check_mutants(subject, options_->mutants, random);
    return true;
  }

  void check_type(ElementType type, size_t& index) {
    for (size_t tried = 0, compared = 0; !stopped() && tried < attempts_for_type && compared < graphs_for_type; ++tried)
      compared += check_generated(index++, {}, type) ? 1U : 0U;
  }

  static bool has_type(const Model& model, ElementType type) {
    const auto is_of_type = [&](Value value) { return value->type() == type; };
    return ranges::any_of(model.graph().inputs(), is_of_type) || ranges::any_of(model.graph().outputs(), is_of_type);
  }

  /// The graphs of one type take turns, so that a few of them meet all palettes.
  List<Palette> next_palettes(ElementType type, size_t count) {
    List<Palette> palettes;
    for (size_t& turn = turns_[type]; count > 0; --count) {
      const Palette& palette = hostile_palettes[turn++ % hostile_palettes.size()];
      if (options_->non_finite || palette.is_finite()) palettes.push_back(palette);
    }
    return palettes;
  }

  /// An example on which no rewrite is compared is a mistake in the test, and fails it.
  void check_example(size_t index) {
    Random random = random_for(~index);
    const testing::Example& example = options_->examples[index];
    Subject subject{copy_of(*example.model),
                    fmt::format("example {} with seed {}", index, options_->seed),
                    {},
                    &example.inputs,
                    next_palettes(ElementType::Unknown, hostile_palettes.size())};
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
      check_mutant(subject, *best, random);
      mutations.erase(best);
    }
  }

  void check_mutant(const Subject& subject, const Mutation& mutation, Random& random) {
    Mutant mutant = mutated(subject.model, subject.usual_sizes, mutation, random);
    const std::string origin = fmt::format("a mutant of {}, in which {}", subject.origin, mutant.change);
    check({std::move(mutant.model), origin, mutant.usual_sizes, subject.inputs, next_palettes(ElementType::Unknown, 2),
           true},
          result_.mutants, random);
  }

  /// Returns whether a rewrite of the subject was compared with it.
  bool check(const Subject& subject, Counts& counts, Random& random) {
    if (options_->progress)
      options_->progress("checking " + result_.rule, result_.generated.compared, options_->graphs);
    const Trial trial(*rule_, subject, settings_, device_, options_->shrinks, random.next());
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
  Device device_ = options_->device ? *options_->device : open_device();
  List<RewriteOptions> settings_;

  List<Choice> choices_;
  List<size_t> aims_;  // how many graphs have targeted each choice
  List<Choice> covered_;
  Ints widths_;
  Map<std::string, size_t> changes_;
  Map<ElementType, size_t> turns_;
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
