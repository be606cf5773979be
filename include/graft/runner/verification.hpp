#pragma once

#include <graft/runner/difference.hpp>

namespace graft {

/// What a comparison of two models found.
struct Verification {
  struct Output {
    std::string name;
    /// The worst of all runs, with the counts of all of them.
    Difference difference{};
  };

  /// The inputs that both models ran on, in words.
  List<std::string> runs;
  /// Made-up inputs that the original does not run on, each with its error.
  List<std::string> left_out;
  List<Output> outputs;
  double tolerance = 0;
  /// How many rewrites were checked on their own.
  size_t rewrites = 0;
  /// Why it did not pass, and where the answers part; a line each.
  List<std::string> failures;

  bool passed() const { return failures.empty() && !runs.empty(); }
};

/// For a terminal: each output's error, and the verdict.
inline std::string summarize(const Verification& verification) {
  std::string text;
  for (const Verification::Output& output : verification.outputs) {
    const Difference& difference = output.difference;
    text += fmt::format("{:?}: {}", output.name, difference.text());
    if (difference.skipped > 0) text += fmt::format("; {} padded elements skipped", difference.skipped);
    if (difference.both_nan > 0) text += fmt::format("; {} elements are NaN in both", difference.both_nan);
    text += '\n';
  }
  for (const std::string& reason : verification.left_out) text += fmt::format("left out {}\n", reason);
  for (const std::string& failure : verification.failures) text += failure + '\n';
  if (!verification.passed()) return text + "not verified\n";
  const std::string rewrites =
      verification.rewrites > 0 ? fmt::format("each of {} rewrites, and ", verification.rewrites) : "";
  return text + fmt::format("verified {}the model to {:.0e}: {}\n", rewrites, verification.tolerance,
                            detail::comma_separated(verification.runs));
}

}  // namespace graft
