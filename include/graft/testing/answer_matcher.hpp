#pragma once
// A Catch2 matcher for whether two models compute the same.

#include <graft/runner/open_device.hpp>
#include <graft/runner/verify.hpp>
#include <graft/testing/pattern_matchers.hpp>

namespace graft::testing {

/// The model gives the answers of `original`, which must outlive the matcher. It throws where `verify` does, so that
/// a comparison that cannot be made passes neither it nor its negation.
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
