#pragma once
// The options and the result of `check_rule`.

#include <ostream>

#include <graft/ir/model.hpp>
#include <graft/runner/reference.hpp>
#include <graft/targets/builtin.hpp>

namespace graft::detail {

/// The default target's newest release has operators that no other has.
inline List<Target> targets_and_newest_cpu() {
  List<Target> targets = builtin_targets();
  targets.push_back(find_target(targets[0].name + '@' + targets[0].tested.back().release.text()));
  return targets;
}

}  // namespace graft::detail

namespace graft::testing {

/// A model on which the rule fires. It is canonicalised first, as in `optimize`.
struct Example {
  std::shared_ptr<const Model> model;
  /// For a model whose inputs cannot be generated at random.
  VerifyOptions inputs;

  // NOLINTNEXTLINE(google-explicit-constructor): a list of models is a list of examples
  Example(Model&& example, VerifyOptions how_to_run = {})
      : model(std::make_shared<const Model>(std::move(example))), inputs(std::move(how_to_run)) {}
};

struct CheckOptions {
  uint64_t seed = 1;
  /// Generates until this many rewritten graphs are compared and each alternative is covered, or attempts run out.
  size_t graphs = 24;
  /// Mutants per generated graph on which the rule fired.
  size_t mutants = 3;
  /// For structure that the pattern leaves open and random generation cannot supply.
  List<Example> examples{};
  size_t mutants_of_example = 16;
  /// The rule is applied for each of these targets that it supports.
  List<Target> targets = detail::targets_and_newest_cpu();
  /// Whether the rule must also keep what the original makes of NaN and infinities among its inputs.
  bool non_finite = true;
  /// Whether a generated graph that fails is made as small as possible.
  bool shrinks = true;
  /// Where the graphs run, as for kernels that `Device::define` adds. By default it is the CPU.
  std::optional<Device> device{};
  /// Called before each graph.
  Progress progress{};
};

struct RuleCheck {
  /// Counts of graphs. One on which the rule fires for one target and refuses for another counts as fired.
  struct Counts {
    size_t made = 0;
    size_t matched = 0;
    size_t fired = 0;
    size_t refused = 0;
    /// Those that fired, less those whose original does not run or has outputs that could not reveal a difference.
    size_t compared = 0;
  };

  struct Failure {
    /// Which graph it is, with the seed, and for a mutant what was changed.
    std::string origin;
    std::string target;
    std::string problem;
    std::string original;
    std::string rewritten;
    /// The inputs and weights on which it fails, where they are known.
    std::string numbers{};
  };

  std::string rule;
  /// The types of the generated graphs that were compared.
  List<ElementType> types;
  Counts generated;
  Counts examples;
  Counts mutants;
  /// The pattern's alternatives, optional inputs and repeat counts: whether a compared rewrite matched through them.
  List<std::string> covered;
  List<std::string> not_reached;
  /// The first few reasons why a graph was not made, matched, rewritten or compared.
  List<std::string> obstacles;
  /// The check stops at the first graph that fails.
  List<Failure> failures;

  size_t compared() const { return generated.compared + examples.compared + mutants.compared; }
  bool passed() const { return failures.empty() && compared() > 0; }
  explicit operator bool() const { return passed(); }
};

inline std::string summarize(const RuleCheck& check) {
  std::string text = fmt::format("{} {}\n", check.rule,
                                 check.passed()           ? "passed"
                                 : check.failures.empty() ? "failed: no rewrite was compared; give it an example"
                                                          : "failed");
  for (const RuleCheck::Failure& failure : check.failures) {
    text += fmt::format("on {}, target {}:\n{}\noriginal:\n{}", failure.origin, failure.target, failure.problem,
                        failure.original);
    if (!failure.rewritten.empty()) text += "rewritten:\n" + failure.rewritten;
    if (!failure.numbers.empty()) text += "with:\n" + failure.numbers;
  }
  const auto add_counts = [&](const char* name, const RuleCheck::Counts& counts) {
    if (counts.made == 0) return;
    text += fmt::format("{}: {} made, {} matched, {} refused, {} fired, {} compared\n", name, counts.made,
                        counts.matched, counts.refused, counts.fired, counts.compared);
  };
  add_counts("generated", check.generated);
  add_counts("examples", check.examples);
  add_counts("mutants", check.mutants);
  if (!check.failures.empty()) return text;
  if (const size_t all = check.covered.size() + check.not_reached.size(); all > 0)
    text += fmt::format("alternatives: {} of {} covered\n", check.covered.size(), all);
  List<std::string> types;
  for (const ElementType type : check.types) types.push_back(std::string(name_of(type)));
  if (!types.empty()) text += fmt::format("types: {}\n", detail::comma_separated(types));
  for (const std::string& line : check.passed() ? check.not_reached : check.obstacles)
    text += fmt::format("{}{}\n", check.passed() ? "not reached: " : "", line);
  return text;
}

/// This is what `CHECK(check_rule<R>())` prints.
inline std::ostream& operator<<(std::ostream& stream, const RuleCheck& check) { return stream << summarize(check); }

}  // namespace graft::testing
