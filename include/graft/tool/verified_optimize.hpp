#pragma once

#include <graft/runner/verify.hpp>
#include <graft/tool/rewrite_checks.hpp>

namespace graft {

struct VerifiedReport {
  /// Empty if a rewrite failed its own check.
  Report report;
  Verification verification;
};

/// `optimize`, with a check of each rewrite and of the whole model. Unless they pass, the model is left unchanged.
/// Throws, as `verify` does, if no comparison is possible.
inline VerifiedReport verified_optimize(Model& model, const RuleSet& rules, const Device& device,
                                        const OptimizeOptions& choices = {}, const VerifyOptions& options = {}) {
  detail::check_options(model.graph(), options);
  if (!device.runtime) detail::require_supported(model, device);
  Model rewritten = copy_of(model);
  detail::RewriteChecks checks(model, rules, choices, device, options);
  Report report = checks.optimize(rewritten);

  std::string unsupported = detail::unsupported_in(model, device);
  if (unsupported.empty()) unsupported = detail::unsupported_in(rewritten, device);
  const bool checks_rewrites = !device.runtime || unsupported.empty();
  Session original = device.runtime ? detail::open_original(model, device, options) : checks.original_session();
  // Without a comparison, the checks can still name the rule whose result does not run.
  std::optional<detail::Comparison> comparison;
  if (device.runtime || unsupported.empty()) comparison.emplace(model, rewritten, device, options);
  List<std::string> left_out =
      detail::visit_samples(model, rewritten, std::move(original), options, [&](const detail::Sample& sample) {
        if (checks_rewrites) checks.add(sample);
        if (comparison) comparison->add(sample);
      });
  if (std::string failure = checks.failure(); !failure.empty()) {
    VerifiedReport result;
    result.verification.failures.push_back(std::move(failure));
    return result;
  }
  if (!comparison) throw Error("{}", unsupported);
  if (!checks_rewrites) left_out.push_back("the check of each rewrite, since " + unsupported);

  Verification verification = comparison->finish(left_out);
  verification.rewrites = checks.checked();
  if (const std::string place = checks.unreached(); verification.passed() && checks_rewrites && !place.empty()) {
    verification.failures.push_back(fmt::format("no input reaches the rewrite of {}; give --inputs that do", place));
  } else if (verification.passed()) {
    model = std::move(rewritten);
  } else if (choices.float16) {
    verification.failures.push_back(
        "no rewrite failed on its own: the likely cause is float16; try --fp32-nodes, or --fp16 without unchecked");
  } else if (checks_rewrites && !device.runtime) {
    verification.failures.push_back("no rewrite failed on its own: the cause is the clean-up, or errors that add up");
  }
  return {std::move(report), std::move(verification)};
}

}  // namespace graft
