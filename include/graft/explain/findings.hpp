#pragma once
// Maps refusals and near misses back to the original model: one finding for each cause, the likeliest first.

#include <graft/explain/explanation.hpp>
#include <graft/explain/rule_misses.hpp>
#include <graft/explain/trace.hpp>
#include <graft/match/near_miss.hpp>

namespace graft::detail {

/// A finding with one site.
struct Lead {
  Finding finding;
  /// Identifies the site across runs.
  NodeId root = 0;
  int weight = 0;
};

/// The nodes that the clean-up folded into the one-element constants that `node` reads.
inline List<Node> folded_into(Node node, const Trace& trace) {
  constexpr size_t most = 8;
  List<Node> folded{node};
  for (size_t next = 0; next < folded.size(); ++next) {
    for (Value input : folded[next]->inputs()) {
      Node producer = input ? input->producer() : nullptr;
      if (!producer || computes_sizes(producer) || trace.survivor(producer) || producer->is("Identity")) continue;
      const bool is_tiny = input->has_shape() && product(input->shape()) == 1;
      if (is_tiny && folded.size() <= most && !folded.contains(producer)) folded.push_back(producer);
    }
  }
  folded.erase(folded.begin());
  return folded;
}

/// A fault at the original node, among `origins`, whose `describe()` is `description`.
inline Fault fault_at(const std::string& description, const List<NodeId>& origins, const Trace& trace) {
  const List<Node> nodes = trace.originals(origins);
  Fault fault{nodes.empty() ? nullptr : nodes[0], {}};
  for (Node node : nodes) fault.node = node->describe() == description ? node : fault.node;
  if (!fault.node) return fault;
  // Of the other origins, only a chain of views counts: the rest are duplicates from elsewhere, merged by CSE.
  const auto feeds = [](Node a, Node b) {
    return is_view(a) && is_view(b) && b->input(0) && b->input(0)->producer() == a;
  };
  List<Node> chain{fault.node};
  for (size_t next = 0; next < chain.size(); ++next) {
    for (Node node : nodes) {
      if (!chain.contains(node) && (feeds(node, chain[next]) || feeds(chain[next], node)))
        fault.behind.push_back(chain.push_back(node));
    }
  }
  fault.behind.append(folded_into(fault.node, trace));
  return fault;
}

/// If the input at fault was constant-folded, moves the fault to the node that computed it.
inline void follow_input(size_t input, const Trace& trace, Fault& fault) {
  const List<Node> folded = folded_into(fault.node, trace);
  Node source = fault.node->input(input) ? fault.node->input(input)->producer() : nullptr;
  while (folded.contains(source) && (is_view(source) || source->is("Cast"))) source = source->input(0)->producer();
  if (!folded.contains(source)) return;
  fault = {source, fmt::format("it computes input {} of {}, so that {}", input, fault.node->describe(), fault.reason)};
  fault.behind = folded_into(source, trace);
}

inline Lead lead_from(const Report::Event& refusal, const Trace& trace) {
  const NodeId root = refusal.matched_origins.empty() ? 0 : refusal.matched_origins[0];
  Finding finding{Finding::Kind::Refusal, refusal.rule};
  Fault& fault = finding.faults.push_back(
      fault_at(refusal.node, refusal.origins_at_fault.empty() ? List{root} : refusal.origins_at_fault, trace));
  fault.reason = refusal.reason;
  if (fault.reason.starts_with(not_used)) {
    fault.reason.erase(0, not_used.size());
    if (const Report::Event* taker = trace.taken_by(root)) finding.taken_by = taker->rule;
  }
  if (fault.node && refusal.input_at_fault) follow_input(*refusal.input_at_fault, trace, fault);
  const Site& site =
      finding.sites.push_back({refusal.rule, refusal.scope, fault.node, trace.originals(refusal.matched_origins)});
  finding.nodes_right = finding.nodes_in_all = site.matched.size();
  // The weight is on the same scale as a near miss's evidence.
  return {finding, root, 8 + 2 * static_cast<int>(site.matched.size())};
}

inline Lead lead_from(const ApproximateMatch& miss, std::string_view rule, const Trace& trace) {
  const Report::Event event = event_for(rule, miss.root, miss.nodes);
  Finding finding{Finding::Kind::NearMiss, event.rule};
  List<Node> wrong;
  for (const Mismatch& mismatch : miss.faults) {
    Node node = mismatch.node ? mismatch.node : miss.root->producer();
    Fault& fault = finding.faults.push_back(fault_at(node->describe(), node->provenance.origins, trace));
    const Report::Event* maker = trace.taken_by(origin_of(node));
    const bool is_new = maker && fault.node && fault.node->op != node->op;
    fault.reason = (is_new ? fmt::format("{} makes it a {}: ", maker->rule, escaped(node->op_type())) : "") +
                   mismatch.reason(rule);
    if (Node origin = where_size_is_lost(fault.reason, node))
      fault.reason += fmt::format("; the size ? is unknown from {} on", origin->describe());
    fault.reason = with_plain_unknowns(fault.reason);
    fault.subject = mismatch.subject;
    fault.found = with_plain_unknowns(mismatch.found);
    fault.expected = mismatch.expected;
    if (miss.nodes.contains(node) && !wrong.contains(node)) wrong.push_back(node);
  }
  finding.sites.push_back({event.rule, event.scope, finding.faults[0].node, trace.originals(event.matched_origins)});
  finding.nodes_in_all = miss.nodes.size();
  finding.nodes_right = miss.nodes.size() - wrong.size();
  return {finding, origin_of(miss.root->producer()), miss.evidence - 4 * static_cast<int>(miss.faults.size() - 1)};
}

/// From the matcher's deepest failure, which does not tell how much more is missing.
inline Lead lead_from(const NearMiss& miss, std::string_view rule, const Trace& trace) {
  Lead lead = lead_from(ApproximateMatch{miss.root, miss.matched, {}, {miss}}, rule, trace);
  lead.finding.nodes_in_all = 0;
  lead.weight = static_cast<int>(miss.depth);
  return lead;
}

/// Whether a fault lies in a node that a rule made or matched, which the user cannot change. Misses of essential rules
/// are reported anyway, since `optimize` counts them as unfused.
inline bool blames_a_rewrite(const RuleMiss& miss, const Trace& trace) {
  if (miss.rule->is_essential) return false;
  for (const Mismatch& fault : miss.faults) {
    if (fault.node && (origin_of(fault.node) == 0 || trace.taken_by(origin_of(fault.node)))) return true;
  }
  return false;
}

/// Whether the fault lies in a Transpose that a rule of the stage `Layout` has put there.
inline bool blames_a_layout(const RuleMiss& miss, const Trace& trace, const RuleSet& rules) {
  Node node = miss.faults[0].node;
  if (!node || !node->is("Transpose")) return false;
  const Report::Event* maker = trace.taken_by(origin_of(node));
  return std::any_of(rules.begin(), rules.end(), [&](const AnyRule& rule) {
    return maker && rule.name == maker->rule && rule.stage == Stage::Layout;
  });
}

/// The other rule that rewrote part of the site and so hid the miss, as when an RMSNorm lies within a LayerNorm.
inline std::string taken_in_part_by(const RuleMiss& miss, const Trace& trace) {
  std::string taker;
  bool has_own_part = false;
  for (Node node : miss.required) {
    const Report::Event* rewrite = trace.taken_by(origin_of(node));
    if (rewrite) taker = rewrite->rule;
    has_own_part = has_own_part || (!rewrite && node != miss.faults[0].node);
  }
  return has_own_part && taker != miss.rule->name ? taker : "";
}

/// Drops nested refusals: a pattern with optional outer nodes matches at each, and each is refused for the same reason.
inline List<Report::Event> outermost_refusals(const Report& report) {
  List<Report::Event> all = report.refused;
  for (const Report::Event& note : report.notes) {
    if (note.reason.starts_with(not_used)) all.push_back(note);
  }
  const auto key = [](const Report::Event& event, size_t node) {
    const size_t start = event.reason.starts_with(not_used) ? not_used.size() : 0;
    return fmt::format("{} {} {} {}", event.rule, event.matched_origins[node],
                       event.origins_at_fault.empty() ? 0 : event.origins_at_fault[0], event.reason.substr(start));
  };
  Set<std::string> inner;
  for (const Report::Event& event : all) {
    for (size_t node = 1; node < event.matched_origins.size(); ++node) {
      if (event.matched_origins[node] != event.matched_origins[0]) inner.add(key(event, node));
    }
  }
  List<Report::Event> outermost;
  for (const Report::Event& event : all) {
    // Adding the key also drops a second refusal of the site, after another rule has rewritten its root.
    if (event.matched_origins.empty() || inner.add(key(event, 0))) outermost.push_back(event);
  }
  return outermost;
}

/// In model order.
inline List<Lead> find_leads(const Trace& trace, const RuleSet& rules, const Target& target) {
  List<Lead> leads;
  for (const Report::Event& event : outermost_refusals(trace.report())) leads.push_back(lead_from(event, trace));
  List<RuleMiss> left;
  List<RuleMiss> before;
  for (const AnyRule& rule : rules) {
    if (!speaks_for_its_pattern(rule, rules, target)) continue;
    collect_rule_misses(rule, trace.optimized(), ApproximateMatcher::most_faults, left);
    if (!trace.report().fired.empty()) collect_rule_misses(rule, trace.canonical(), 1, before);
  }
  Set<NodeId> told;
  const auto is_new = [&](const RuleMiss& miss) {
    Node node = miss.faults[0].node;
    return !blames_a_rewrite(miss, trace) && told.add(origin_of(node ? node : miss.root->producer()));
  };
  Set<NodeId> respelled;  // these sites are told as they were before
  for (const RuleMiss& miss : best_of_each_place(left)) {
    if (blames_a_layout(miss, trace, rules)) {
      for (Node node : miss.required) respelled.add(origin_of(node));
    } else if (is_new(miss)) {
      leads.push_back(lead_from(miss, miss.rule->name, trace));
    }
  }
  Set<NodeId> remaining;
  for (Node node : all_nodes(trace.optimized())) remaining.add(origin_of(node));
  for (const RuleMiss& miss : best_of_each_place(before)) {
    const std::string taker = taken_in_part_by(miss, trace);
    Node node = miss.faults[0].node;
    const bool is_gone = node && !trace.taken_by(origin_of(node)) && !remaining.contains(origin_of(node));
    const bool is_respelled = std::any_of(miss.required.begin(), miss.required.end(),
                                          [&](Node part) { return respelled.contains(origin_of(part)); });
    if (((!taker.empty() && !is_gone) || is_respelled) && is_new(miss))
      leads.push_back(lead_from(miss, miss.rule->name, trace)).finding.taken_by = taker;
  }
  std::stable_sort(leads.begin(), leads.end(),
                   [&](const Lead& a, const Lead& b) { return trace.place_of(a.root) < trace.place_of(b.root); });
  return leads;
}

/// The text without its quoted names, which differ from layer to layer.
inline std::string without_names(std::string_view text) {
  std::string plain;
  bool quoted = false;
  for (size_t index = 0; index < text.size(); ++index) {
    if (text[index] == '"') quoted = !quoted;
    if (!quoted) plain += text[index];
    if (quoted && text[index] == '\\') ++index;
  }
  return plain;
}

/// Merges leads with the same cause. Sites that an essential rule leaves unfused come first, under the rule that would
/// have been preferred there. Causes that no flag removes come next. Larger matches break ties.
inline List<Finding> ranked_findings(const List<Lead>& leads, const RuleSet& rules) {
  Map<NodeId, const Finding*> essential;  // by root
  for (const AnyRule& rule : rules) {
    for (const Lead& lead : leads) {
      if (rule.is_essential && rule.name == lead.finding.rule && lead.finding.taken_by.empty())
        essential.add(lead.root, &lead.finding);
    }
  }
  Map<std::string, Lead> causes;
  for (const Lead& lead : leads) {
    const Finding& finding = lead.finding;
    const Finding* const* told = essential.find(lead.root);
    if (told && (*told)->rule != finding.rule && (*told)->faults[0].reason == finding.faults[0].reason) continue;
    std::string key = fmt::format("{} {} {}", finding.rule, finding.taken_by, comma_separated(finding.lifted_by));
    for (const Fault& fault : finding.faults) key += without_names(fault.text());
    if (!causes.add(key, lead)) causes[key].finding.sites.append(finding.sites);
  }
  const auto rank = [&](const Lead& lead) {
    return std::pair(essential.find(lead.root) ? 0 : lead.finding.lifted_by.empty() ? 1 : 2, -lead.weight);
  };
  List<Lead> ranked = causes.entries();
  std::stable_sort(ranked.begin(), ranked.end(), [&](const Lead& a, const Lead& b) { return rank(a) < rank(b); });
  List<Finding> findings;
  for (Lead& lead : ranked) findings.push_back(std::move(lead.finding));
  return findings;
}

}  // namespace graft::detail
