#pragma once
// Finds the flags that would make a refused rule fire. It tries them, so rules cannot misreport them.

#include <graft/explain/findings.hpp>

namespace graft::detail {

class LiftFinder {
 public:
  LiftFinder(const Trace& trace, const RuleSet& rules, const ExplainOptions& options)
      : trace_(&trace), rules_(&rules), options_(&options) {}

  /// Tries a change of target or of assumption, and failing that of both.
  List<std::string> lifts(const Lead& lead) {
    std::string assumption;
    for (const AnyRule& rule : *rules_) {
      if (rule.name == lead.finding.rule) assumption = rule.assumption;
    }
    if (options_->assumptions.contains(assumption)) assumption.clear();
    List<std::string> flags;
    if (!assumption.empty()) attempt(lead, options_->target, assumption, flags);
    for (const Target& target : options_->targets) {
      if (target.name != options_->target.name) attempt(lead, target, "", flags);
    }
    if (flags.empty() && !options_->assumptions.contains(std::string(equal_names)))
      attempt(lead, options_->target, std::string(equal_names), flags);
    if (!flags.empty() || assumption.empty()) return flags;
    for (const Target& target : options_->targets) attempt(lead, target, assumption, flags);
    return flags;
  }

 private:
  void attempt(const Lead& lead, const Target& target, const std::string& assumption, List<std::string>& flags) {
    const auto is_tried = [&](const AnyRule& rule) { return rule.name == lead.finding.rule && rule.is_for(target); };
    if (std::none_of(rules_->begin(), rules_->end(), is_tried)) return;
    std::string flag = target.name == options_->target.name ? "" : "--target " + target.name;
    if (!assumption.empty()) flag += fmt::format("{}--assume {}", flag.empty() ? "" : " ", assumption);
    if (!fired_with_.find(flag)) {
      OptimizeOptions lifted = trace_->options();
      lifted.target = target;
      if (!assumption.empty()) lifted.assumptions.push_back(assumption);
      Model model = copy_of(trace_->canonical());
      Set<std::string>& fired = fired_with_[flag];
      for (const Report::Event& event : optimize(model, *rules_, lifted).fired) {
        if (!event.matched_origins.empty()) fired.add(fmt::format("{} {}", event.rule, event.matched_origins[0]));
      }
    }
    if (fired_with_[flag].contains(fmt::format("{} {}", lead.finding.rule, lead.root))) flags.push_back(flag);
  }

  const Trace* trace_;
  const RuleSet* rules_;
  const ExplainOptions* options_;
  Map<std::string, Set<std::string>> fired_with_;  // flag -> the rule and root of each rewrite
};

}  // namespace graft::detail
