#pragma once
// A Catch2 matcher for whether two models compute the same.

#include <graft/runner/open_device.hpp>
#include <graft/runner/verify.hpp>
#include <graft/testing/pattern_matchers.hpp>

namespace graft::testing {

/// Matches a model that gives the same outputs as `original`, which must outlive the matcher. It throws where `verify`
/// does, so an impossible comparison passes neither this matcher nor its negation.
class AnswersLike : public detail::ModelMatcher {
 public:
  explicit AnswersLike(const Model& original, VerifyOptions options = {})
      : ModelMatcher("gives the answers of the original"), original_(&original), options_(std::move(options)) {}

 private:
  bool test(const Model& model, std::string& findings) const override {
    const Verification verification = verify(*original_, model, open_device(), options_);
    findings = '\n' + summarize(verification);
    return verification.passed();
  }

  const Model* original_;
  VerifyOptions options_;
};

}  // namespace graft::testing
