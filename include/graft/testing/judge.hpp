#pragma once
// Decides whether a rewritten graph gives the same outputs as its original.

#include <range/v3/algorithm/any_of.hpp>

#include <graft/ir/copy.hpp>
#include <graft/ir/recipes.hpp>
#include <graft/runner/verify.hpp>

namespace graft::detail {

/// The same computation in float64.
inline Model widened(const Model& model) {
  constexpr ElementType wide = ElementType::Float64;
  Model copy = copy_of(model);
  for (Graph* graph : copy.graphs()) {
    Values values = graph->inputs();
    values.append(graph->initializers());
    for (Node node : graph->nodes()) {
      values.append(node->outputs());
      if (node->is("Cast") && is_float(node->output()->type())) graph->edit(node).attributes = {{"to", wide}};
    }
    for (Value value : values) {
      if (!value || !is_float(value->type())) continue;
      ValueData& data = graph->edit(value);
      data.facts.type = data.declared.type = wide;
      if (data.tensor) data.tensor = converted(*data.tensor, wide);
    }
  }
  return copy;
}

/// Whether the original's own rounding error exceeds half the tolerance, as in a normalisation of nearly equal numbers.
inline bool is_ill_conditioned(const Model& original, const Device& device, VerifyOptions options, double tolerance) {
  options.tolerance = tolerance / 2;
  try {
    return ranges::any_of(verify(original, widened(original), device, options).outputs,
                          [&](const Verification::Output& output) { return output.difference.error > tolerance / 2; });
  } catch (const Error&) {
    return false;  // without that evidence, the difference counts
  }
}

struct Judgement {
  /// `Open` is inconclusive: the original does not run, or its outputs could not reveal a difference.
  enum class Verdict : uint8_t { Agree, Differ, Open };

  Verdict verdict;
  std::string text;
};

inline Judgement judge(const Model& original, const Model& rewritten, const Device& device,
                       const VerifyOptions& options) {
  using enum Judgement::Verdict;
  std::string problem;
  try {
    const Verification verification = verify(original, rewritten, device, options);
    const bool is_noisy =
        ranges::any_of(verification.outputs, [](const Verification::Output& output) { return output.noise > 0; });
    if (verification.passed() && !is_noisy) return {Agree, {}};
    if (verification.passed() ||
        (!verification.outputs.empty() && is_ill_conditioned(original, device, options, verification.tolerance)))
      return {Open, "the original's own rounding is as large as the tolerance"};
    for (const std::string& line : verification.failures) problem += (problem.empty() ? "" : "\n") + line;
  } catch (const NothingCompared& error) {
    return {Open, error.what()};
  } catch (const Error& error) {
    problem = error.what();
  }
  // The rule is to blame only if the original passes when compared with itself.
  try {
    const Verification itself = verify(original, original, device, options);
    return itself.passed() ? Judgement{Differ, problem} : Judgement{Open, itself.failures.at(0)};
  } catch (const Error& error) {
    return {Open, error.what()};
  }
}

}  // namespace graft::detail
