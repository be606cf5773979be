#pragma once

#include <map>
#include <range/v3/algorithm/contains.hpp>
#include <range/v3/algorithm/count_if.hpp>

#include <graft/optimize/optimize.hpp>
#include <graft/tool/rewrite_history.hpp>

namespace graft::detail {

/// Checks each rewrite of one `optimize` on the values that reach it in a run of the whole model.
///
/// A rewrite that fails in that shared run is only a suspect: the clean-up or rounding may be to blame. The model is
/// then optimized again, and each suspect is checked alone, against the model as it was just before.
class RewriteChecks {
 public:
  RewriteChecks(const Model& original, const RuleSet& rules, OptimizeOptions choices, const Device& device,
                const VerifyOptions& options)
      : original_(&original), rules_(&rules), choices_(std::move(choices)), device_(&device), options_(&options) {}

  /// Optimizes `model`, which must be a copy of the original, and records each rewrite.
  Report optimize(Model& model) {
    start_history(model);
    OptimizeOptions recording = choices_;
    recording.check = [&](const Proposal& proposal) {
      const Report::Event& event = proposal.event;
      const bool skips_padding = model.padding_unspecified || proposal.padding_unspecified;
      // New nested graphs, functions and random nodes are left to the comparison of the whole model.
      const bool is_recorded = histories_.back()->record(proposal, rewrites_.size(), skips_padding) ||
                               start_history(model).record(proposal, rewrites_.size(), skips_padding);
      rewrites_.push_back({fmt::format("rule {} at {}{}", event.rule, event.node,
                                       event.scope.empty() ? "" : fmt::format(" in {:?}", event.scope)),
                           is_recorded && is_called(model, proposal.old_values[0]->graph()->root())});
    };
    Report report = graft::optimize(model, *rules_, recording);
    exclusions_ = exclusions_for(*original_, model);
    return report;
  }

  /// A session that runs the original and, in the same run, the checks of the first RewriteHistory.
  Session original_session() {
    return [this, interface = Interface(original_->graph())](const NamedTensors& feed) {
      findings_ = {};
      return histories_[0]->run(feed, exclusions_.may_skip_padding() ? PaddedTokens(interface, feed) : PaddedTokens(),
                                findings_);
    };
  }

  /// Checks the rewrites on a sample. Without an external runtime, `original_session` must have just run that sample.
  void add(const Sample& sample) {
    if (device_->runtime) findings_ = {};
    // A failed run is ignored here: an earlier check or the whole-model comparison reports the cause.
    for (size_t index = device_->runtime ? 0 : 1; index < histories_.size(); ++index)
      failure_of([&] { histories_[index]->run(sample.feed, sample.padded, findings_); });
    for (const RewriteHistory::Finding& finding : findings_) {
      rewrites_[finding.rewrite].is_reached = true;
      if (finding.verb.empty() || (sample.may_refuse && finding.verb == "fails")) continue;
      List<Sample>& samples = suspects_[finding.rewrite];
      if (samples.empty() || samples.back().name != sample.name)
        samples.push_back({sample.name, sample.feed, {}, sample.padded});
    }
  }

  size_t checked() const { return static_cast<size_t>(ranges::count_if(rewrites_, &Rewrite::is_reached)); }

  /// The error message for the first wrong rewrite; empty if there is none.
  std::string failure() {
    histories_ = {};
    if (suspects_.empty()) return {};
    Model model = copy_of(*original_);
    std::string reason;
    size_t index = 0;
    choices_.check = [&](const Proposal& proposal) {
      if (suspects_.contains(index) && reason.empty()) reason = check_alone(model, proposal, index);
      ++index;
    };
    graft::optimize(model, *rules_, choices_);
    return reason;
  }

  /// The rule and location of the first rewrite that is reachable but never ran; empty if there is none.
  std::string unreached() const {
    for (const Rewrite& rewrite : rewrites_) {
      if (rewrite.may_run && !rewrite.is_reached) return rewrite.place;
    }
    return {};
  }

 private:
  struct Rewrite {
    std::string place;
    bool may_run;
    bool is_reached = false;
  };

  static bool is_called(const Model& model, const Graph& root) {
    return &root == &model.graph() || ranges::contains(reachable_nodes(model), &root, &NodeData::callee);
  }

  RewriteHistory& start_history(const Model& model) {
    return *histories_.push_back(std::make_unique<RewriteHistory>(model, *device_, *options_, false));
  }

  std::string check_alone(const Model& model, const Proposal& proposal, size_t index) {
    const std::string& place = rewrites_[index].place;
    RewriteHistory history(model, *device_, *options_, true);
    history.record(proposal, index, model.padding_unspecified || proposal.padding_unspecified);
    for (const Sample& sample : suspects_[index]) {
      List<RewriteHistory::Finding> findings;
      const auto error = failure_of([&] { history.run(sample.feed, sample.padded, findings); });
      for (const auto& [rewrite, verb, details] : findings) {
        if (!verb.empty())
          return fmt::format("{}{} {} on {}: {}", verb == "fails" ? "the result of " : "", place, verb, sample.name,
                             details);
      }
      if (error) return fmt::format("before {}, the model fails on {}: {}", place, sample.name, *error);
    }
    return {};
  }

  const Model* original_;
  const RuleSet* rules_;
  OptimizeOptions choices_;
  const Device* device_;
  const VerifyOptions* options_;
  Exclusions exclusions_;
  List<std::unique_ptr<RewriteHistory>> histories_;
  List<Rewrite> rewrites_;
  List<RewriteHistory::Finding> findings_;
  std::map<size_t, List<Sample>> suspects_;
};

}  // namespace graft::detail
