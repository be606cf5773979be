#pragma once
// Narrows an explanation to one rule or one node. There is always an answer, however distant the nearest miss is.

#include <graft/explain/findings.hpp>

namespace graft::detail {

/// The nodes with this name, or else those with an output of this name. Throws if there are none.
inline List<Node> nodes_named(const Model& model, const std::string& name) {
  List<Node> named;
  List<Node> producers;
  for (Node node : all_nodes(model)) {
    if (node->name == name) named.push_back(node);
    for (Value output : node->outputs()) {
      if (output && output->name == name) producers.push_back(node);
    }
  }
  if (named.empty() && producers.empty()) throw Error("no node has the name or the output {:?}", name);
  return named.empty() ? producers : named;
}

class Focus {
 public:
  Focus(const Model& model, const Trace& trace, const RuleSet& rules, const ExplainOptions& options)
      : trace_(&trace), rules_(&rules), options_(&options) {
    for (const AnyRule& rule : rules) rule_ = rule.name == options.rule ? &rule : rule_;
    if (options.node.empty()) return;
    asked_ = nodes_named(model, options.node);
    nodes_ = asked_;
    for (Node node : asked_) {
      if (Node survivor = trace.survivor(node)) nodes_.push_back(trace.original(origin_of(survivor)));
    }
  }

  bool covers(const Site& site) const {
    return (!rule_ || rule_->name == site.rule) &&
           (nodes_.empty() || nodes_.contains(site.node) || touches(site.matched));
  }

  /// Keeps the leads about the chosen rule or node. Those of a rule with the same pattern count too, since shared near
  /// misses and refusals are reported under only one of the rules.
  List<Lead> narrowed(const List<Lead>& leads, bool has_fired) const {
    List<Lead> kept;
    List<Lead> shared;
    List<Lead> in_the_module;
    for (const Lead& lead : leads) {
      const Site& site = lead.finding.sites[0];
      bool at_node = nodes_.empty() || touches(site.matched);
      for (const Fault& fault : lead.finding.faults)
        at_node = at_node || nodes_.contains(fault.node) || touches(fault.behind);
      const bool own = !rule_ || rule_->name == site.rule;
      if (own && at_node) kept.push_back(lead);
      if (!own && at_node && shares_pattern(site.rule)) shared.push_back(lead);
      if (own && !at_node && !site.scope.empty() &&
          common_scope({site.scope, asked_[0]->provenance.scope}) == site.scope && !asked_[0]->provenance.scope.empty())
        in_the_module.push_back(lead);
    }
    kept.append(shared);
    if (!kept.empty() || has_fired || !rival().empty()) return kept;
    return in_the_module.empty() ? distant_misses() : in_the_module;
  }

  List<std::string> remarks(const Explanation& explanation) const {
    List<std::string> lines;
    if (rule_ && !rule_->is_for(options_->target)) {
      List<std::string> flags;
      for (const Target& target : options_->targets) {
        if (rule_->is_for(target)) flags.push_back("--target " + target.name);
      }
      lines.push_back(fmt::format("{} is not tried: {} has no {}{}{}", rule_->name, options_->target.name, rule_->needs,
                                  flags.empty() ? "" : "; it is with ", listed(flags, "or")));
    } else if (rule_ && explanation.fired.empty() && explanation.findings.empty()) {
      lines.push_back(silence_of(*rule_));
    }
    for (Node node : asked_) {
      for (const Site& site : explanation.fired)
        lines.push_back(fmt::format("{} is part of the rewrite by {} at {}", node->describe(), site.rule,
                                    site.node ? site.node->describe() : "a new node"));
      if (explanation.fired.empty() && explanation.findings.empty()) lines.push_back(node->describe() + fate_of(node));
    }
    return lines;
  }

 private:
  bool touches(const List<Node>& nodes) const {
    for (Node node : nodes) {
      if (nodes_.contains(node)) return true;
    }
    return false;
  }

  bool shares_pattern(const std::string& name) const {
    for (const AnyRule& rule : *rules_) {
      if (rule.name == name) return rule.pattern == rule_->pattern && rule_->is_for(options_->target);
    }
    return false;
  }

  /// Another rule with the same pattern that fired. Empty if the question is about a node.
  std::string rival() const {
    for (const Report::Event& event : trace_->report().fired) {
      if (rule_ && asked_.empty() && event.rule != rule_->name && shares_pattern(event.rule)) return event.rule;
    }
    return {};
  }

  /// The matcher's deepest failures.
  List<Lead> distant_misses() const {
    List<Lead> deepest;
    for (const AnyRule& rule : *rules_) {
      if (rule_ ? &rule != rule_ || !rule.is_for(options_->target)
                : !speaks_for_its_pattern(rule, *rules_, options_->target))
        continue;
      for (const NearMiss& miss : near_misses(*rule.pattern, trace_->optimized())) {
        if (miss.matched.empty()) continue;
        // A lone Add or MatMul at the root is no evidence, unless the user named both the rule and the node.
        Node root = miss.matched[0];
        if (miss.depth < 2 && (is_commonplace(root) || is_product(root)) && (!rule_ || asked_.empty())) continue;
        Lead lead = lead_from(miss, rule.name, *trace_);
        if (!covers(lead.finding.sites[0]) || (!deepest.empty() && lead.weight < deepest[0].weight)) continue;
        if (!deepest.empty() && lead.weight > deepest[0].weight) deepest = {};
        deepest.push_back(std::move(lead));
      }
    }
    return deepest;
  }

  std::string silence_of(const AnyRule& rule) const {
    if (const std::string other = rival(); !other.empty())
      return fmt::format("{} has the same pattern as {}, and fired {}", other, rule.name,
                         counted(trace_->report().count(other), "time"));
    List<Captures> matches;
    for (const Model* model : {&trace_->optimized(), &trace_->canonical()}) {
      if (matches.empty() && asked_.empty()) collect_matches(*rule.pattern, model->graph(), matches);
    }
    if (matches.empty())
      return fmt::format("nothing {} comes near the pattern of {}", asked_.empty() ? "in the model" : "there",
                         rule.name);
    const bool lacks = !rule.assumption.empty() && !options_->assumptions.contains(std::string(rule.assumption));
    return fmt::format("the pattern of {} matches, and the rule finds nothing to do{}", rule.name,
                       lacks ? fmt::format(" without --assume {}", rule.assumption) : "");
  }

  std::string fate_of(Node node) const {
    Node survivor = trace_->survivor(node);
    if (!survivor)
      return computes_sizes(node) ? " is a constant or computes sizes, which no pattern looks at"
                                  : " is removed by the clean-up";
    for (Node left : all_nodes(trace_->optimized())) {
      if (!trace_->taken_by(origin_of(left)) && left->provenance.origins.contains(origin_of(survivor)))
        return " stays, and no pattern comes near it";
    }
    return " goes with a rewrite beside it";
  }

  const Trace* trace_;
  const RuleSet* rules_;
  const ExplainOptions* options_;
  const AnyRule* rule_ = nullptr;
  List<Node> asked_;
  /// `asked_`, and the nodes that the clean-up merged them with.
  List<Node> nodes_;
};

}  // namespace graft::detail
