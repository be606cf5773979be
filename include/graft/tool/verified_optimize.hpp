#pragma once

#include <graft/ir/copy.hpp>
#include <graft/runner/verify.hpp>
#include <graft/tool/optimize.hpp>

namespace graft {

namespace detail {

struct FailedCheck {
  std::string reason;
};

/// Checks each rewrite on the values that its place has in a run of the whole model.
class RewriteChecker {
 public:
  RewriteChecker(const Model& model, const Device& device, const Reference& reference, const VerifyOptions& options)
      : model_(&model), device_(&device), reference_(&reference), options_(&options) {}

  size_t checked = 0;

  /// Throws FailedCheck.
  void operator()(const Proposal& proposal) {
    const Report::Event& event = proposal.event;
    const std::string place = fmt::format("rule {} at {}{}", event.rule, event.node,
                                          event.scope.empty() ? "" : fmt::format(" in {:?}", event.scope));
    if (proposal.after_other_changes) capture(place);
    const Graph* graph = proposal.old_values[0]->graph();
    bool reached = false;
    for (size_t index = 0; index < frames_.size(); ++index) {
      for (const auto& frame : frames_[index]) {
        if (frame->graph != graph) continue;
        reached = true;
        check(proposal, place, reference_->samples[index], frame);
      }
    }
    checked += reached ? 1 : 0;
    if (!reached && live_graphs_.contains(graph))
      throw FailedCheck{fmt::format("no input reaches the rewrite of {}; give --inputs that do", place)};
  }

 private:
  /// One run for each sample serves all rewrites up to the next clean-up.
  void capture(const std::string& place) {
    frames_ = {};
    live_graphs_ = {&model_->graph()};
    for (Node node : reachable_nodes(*model_)) live_graphs_.insert(node->graph());
    interpreter_ = std::make_unique<Interpreter>(*model_, *device_, options_->seed);
    for (const Sample& sample : reference_->samples) {
      try {
        const NamedTensors feed = in_precision_of(model_->graph(), sample.feed);
        interpreter_->run(upload_feed(model_->graph(), feed, device_->backend()), &frames_.push_back({}));
      } catch (const Error& error) {
        throw FailedCheck{
            fmt::format("after the clean-up before {}, the model fails on {}: {}", place, sample.name, error.what())};
      }
    }
  }

  /// By the nodes that go, so a rule cannot earn a wider tolerance by rounding more.
  double tolerance(const Proposal& proposal, const Frame& frame) const {
    if (options_->tolerance) return *options_->tolerance;
    std::unordered_set<Value> kept(proposal.new_values.begin(), proposal.new_values.end());
    for (Node node : nodes_for(proposal.new_values, [&](Value value) { return frame.find(value) != nullptr; }))
      kept.insert(node->inputs().begin(), node->inputs().end());
    return tolerance_for(nodes_for(proposal.old_values, [&](Value value) {
      return kept.contains(value) && !proposal.old_values.contains(value);
    }));
  }

  void check(const Proposal& proposal, const std::string& place, const Sample& sample,
             const std::shared_ptr<Frame>& frame) try {
    const double allowed = tolerance(proposal, *frame);
    Arrays expected;
    for (Value value : proposal.old_values) expected.push_back(interpreter_->evaluate(frame, value));
    const size_t count = expected.size();
    List<uint8_t> is_new;
    for (Value value : proposal.new_values) is_new.push_back(value->producer() && !frame->find(value) ? 1 : 0);
    for (size_t i = 0; i < count; ++i) {
      Value old_value = proposal.old_values[i];
      const Difference found =
          compare(expected[i].tensor(), interpreter_->evaluate(frame, proposal.new_values[i]).tensor(),
                  proposal.padding_unspecified ? sample.padded.flags(old_value, expected[i].shape()) : List<uint8_t>{});
      if (found.error <= allowed) continue;
      throw FailedCheck{fmt::format("{} changes {:?} on {}: {}, and the tolerance is {:.0e}", place, old_value->name,
                                    sample.name, found.text(), allowed)};
    }
    // The values downstream were computed from the old ones, so later checks must start from those too.
    for (size_t i = 0; i < count; ++i) {
      if (is_new[i] != 0) frame->values[proposal.new_values[i]] = expected[i];
    }
  } catch (const Error& error) {
    throw FailedCheck{fmt::format("the result of {} fails on {}: {}", place, sample.name, error.what())};
  }

  const Model* model_;
  const Device* device_;
  const Reference* reference_;
  const VerifyOptions* options_;
  std::unique_ptr<Interpreter> interpreter_;
  List<Frames> frames_;  // of each sample
  std::unordered_set<const Graph*> live_graphs_;
};

}  // namespace detail

struct VerifiedReport {
  /// Empty if a rewrite failed its own check.
  Report report;
  Verification verification;
};

/// `optimize`, with each rewrite checked before it is made, and the whole model after. Unless that passes, the model is
/// left as it was. Throws, as `verify` does, when there can be no comparison.
inline VerifiedReport verified_optimize(Model& model, const RuleSet& rules, const Device& device,
                                        OptimizeOptions choices = {}, const VerifyOptions& options = {}) {
  List<std::string> promised = model.assumptions;
  promised.append(choices.assumptions);
  const detail::Reference reference(model, device, options, promised);
  Model rewritten = copy_of(model);
  VerifiedReport result;
  size_t checked = 0;
  try {
    detail::RewriteChecker checker(rewritten, device, reference, options);
    choices.check = std::ref(checker);
    result.report = optimize(rewritten, rules, choices);
    checked = checker.checked;
  } catch (const detail::FailedCheck& failure) {
    result.verification.failures.push_back(failure.reason);
    return result;
  }
  result.verification = detail::Comparison(model, rewritten, device, options).run(reference);
  result.verification.rewrites = checked;
  if (result.verification.passed()) {
    model = std::move(rewritten);
  } else if (choices.float16) {
    result.verification.failures.push_back(
        "each rewrite passed on its own: the likely cause is float16; try --fp32-nodes, or --fp16 without unchecked");
  } else {
    result.verification.failures.push_back(
        "each rewrite passed on its own: the cause is the clean-up, rounding that adds up, or an assumption");
  }
  return result;
}

}  // namespace graft
