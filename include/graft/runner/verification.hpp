#pragma once

#include <graft/runner/difference.hpp>

namespace graft {

/// What a comparison of two models found.
struct Verification {
  struct Output {
    std::string name;
    /// The worst error of all runs, with their counts summed.
    Difference difference{};
    /// The rounding noise of the original's output. It is measured only if an error exceeds the tolerance.
    double noise = 0;
  };

  /// The inputs that both models ran on, in words.
  List<std::string> runs;
  /// What could not be compared, and why.
  List<std::string> left_out;
  List<Output> outputs;
  double tolerance = 0;
  /// How many rewrites were checked individually.
  size_t rewrites = 0;
  /// Why it did not pass, and where the models first diverge; one line each.
  List<std::string> failures;

  bool passed() const { return failures.empty() && !runs.empty(); }
};

namespace detail {

/// The worst output, and the others in one line.
inline std::string outputs_text(const List<Verification::Output>& outputs) {
  if (outputs.empty()) return {};
  List<Verification::Output> ranked = outputs;
  std::stable_sort(ranked.begin(), ranked.end(),
                   [](const auto& a, const auto& b) { return a.difference.error > b.difference.error; });
  const auto counts = [](const Difference& difference) {
    return (difference.skipped > 0 ? fmt::format("; {} padded elements skipped", difference.skipped) : "") +
           (difference.both_nan > 0 ? fmt::format("; {} elements are NaN in both", difference.both_nan) : "") + '\n';
  };
  const Verification::Output& worst = ranked[0];
  std::string text = fmt::format("{:?}: {}", worst.name, worst.difference.text());
  if (worst.noise > 0) text += fmt::format("; rounding alone moves the original by {:.1e}", worst.noise);
  text += counts(worst.difference);
  if (ranked.size() == 1) return text;
  Difference rest = ranked[1].difference;
  for (size_t index = 2; index < ranked.size(); ++index) {
    rest.skipped += ranked[index].difference.skipped;
    rest.both_nan += ranked[index].difference.both_nan;
  }
  return text + fmt::format("{}, at worst {:?}: {}{}", counted(ranked.size() - 1, "other output"), ranked[1].name,
                            rest.text(), counts(rest));
}

}  // namespace detail

/// For a terminal: the outputs' errors, and the verdict.
inline std::string summarize(const Verification& verification) {
  constexpr size_t shown = 8;
  std::string text = detail::outputs_text(verification.outputs);
  for (const std::string& reason : verification.left_out) text += fmt::format("left out {}\n", reason);
  for (const std::string& failure : verification.failures) text += failure + '\n';
  if (!verification.passed()) return text + "not verified\n";
  const std::string rewrites =
      verification.rewrites > 0 ? fmt::format("each of {} rewrites, and ", verification.rewrites) : "";
  const bool is_noisy = std::any_of(verification.outputs.begin(), verification.outputs.end(),
                                    [](const Verification::Output& output) { return output.noise > 0; });
  List<std::string> runs = verification.runs;
  if (runs.size() > shown) {
    runs.truncate(shown);
    runs.push_back(fmt::format("and {} more", verification.runs.size() - shown));
  }
  return text + fmt::format("verified {}the model to {:.0e}{}: {}\n", rewrites, verification.tolerance,
                            is_noisy ? " or its own rounding" : "", detail::comma_separated(runs));
}

}  // namespace graft
