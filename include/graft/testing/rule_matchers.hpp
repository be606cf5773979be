#pragma once
// Catch2 matchers for what a rule does to a model. They rewrite a copy, and need no runner.

#include <graft/ir/copy.hpp>
#include <graft/rewrite/driver.hpp>
#include <graft/testing/pattern_matchers.hpp>

namespace graft {

namespace detail {

class RuleMatcher : public ModelMatcher {
 protected:
  RuleMatcher(const std::string& claim, AnyRule rule, RewriteOptions options)
      : ModelMatcher(claim), rule_(std::move(rule)), options_(std::move(options)) {}

  /// Finds where the rule fired and where it refused. If it fired less than `wanted` times, also where it came close.
  Report apply(const Model& model, size_t wanted, std::string& findings) const {
    Model copy = copy_of(model);
    Report report = rewrite(copy, {rule_}, options_);
    for (const Report::Event& event : report.fired) findings += "\nit fired at " + event.node;
    for (const Report::Event& event : report.refused)
      findings += fmt::format("\nit refused {}: {}", event.node, event.reason);
    if (!rule_.is_for(options_.target)) {
      findings += fmt::format("\nit was not tried: target {} has no {}", options_.target.name, rule_.needs);
    } else if (report.fired.size() + report.refused.size() < wanted) {
      List<Captures> left;
      collect_matches(*rule_.pattern, copy.graph(), left);
      for (size_t index = 0; report.refused.empty() && index < left.size(); ++index)
        findings += "\nit declined " + value_text(left[index].root());
      findings += near_miss_lines(*rule_.pattern, copy);
    }
    return report;
  }

 private:
  AnyRule rule_;
  RewriteOptions options_;
};

}  // namespace detail

namespace testing {

/// The rule fires on the model, or fires exactly `times` times.
template <class R>
class Fires : public detail::RuleMatcher {
 public:
  explicit Fires(std::optional<size_t> times = std::nullopt, const RewriteOptions& options = {})
      : RuleMatcher(fmt::format("makes {} fire{}", R::name, detail::times_text(times)), rule_set<R>()[0], options),
        times_(times) {}

 private:
  bool test(const Model& model, std::string& findings) const override {
    return detail::count_fits(apply(model, times_.value_or(1), findings).fired.size(), times_);
  }

  std::optional<size_t> times_;
};

/// The rule's pattern matches somewhere, and it refuses that place with a reason that contains `reason`.
template <class R>
class Refuses : public detail::RuleMatcher {
 public:
  explicit Refuses(const std::string& reason, const RewriteOptions& options = {})
      : RuleMatcher(fmt::format("makes {} refuse with {:?}", R::name, reason), rule_set<R>()[0], options),
        reason_(reason) {}

 private:
  bool test(const Model& model, std::string& findings) const override {
    bool found = false;
    for (const Report::Event& event : apply(model, 1, findings).refused)
      found = found || event.reason.find(reason_) != std::string::npos;
    return found;
  }

  std::string reason_;
};

}  // namespace testing

}  // namespace graft
