#pragma once
// What a user may promise about a model's inputs, and what the result then needs of them and of its runtime.

#include <graft/analysis/shape_inference.hpp>
#include <graft/rewrite/report.hpp>
#include <graft/rewrite/rule.hpp>

namespace graft::detail {

inline List<Report::Assumption> known_assumptions(const RuleSet& rules) {
  List<Report::Assumption> known;
  for (const AnyRule& rule : rules) {
    const auto is_same = [&](const Report::Assumption& other) { return other.name == rule.assumption; };
    if (!rule.assumption.empty() && std::none_of(known.begin(), known.end(), is_same))
      known.push_back({std::string(rule.assumption), std::string(rule.promise)});
  }
  known.push_back({std::string(equal_names), "axes of the inputs that have the same name have the same size"});
  return known;
}

/// Lets inference, and so the clean-up and all rules, rely on what the assumptions say about sizes.
inline void promise_sizes(Model& model, const RuleSet& rules, const List<std::string>& allowed) {
  if (allowed.contains(std::string(equal_names)) && !model.assumptions.contains(std::string(equal_names)))
    assume_equal_names(model);
  for (const AnyRule& rule : rules) {
    if (!rule.promised_sizes || !allowed.contains(std::string(rule.assumption))) continue;
    const SizePromises promises = rule.promised_sizes(model);
    model.promised_sizes.equal.append(promises.equal);
    model.promised_sizes.nonzero.append(promises.nonzero);
    if (promises.equal.empty() && promises.nonzero.empty()) continue;
    if (!model.assumptions.contains(std::string(rule.assumption)))
      model.assumptions.push_back(std::string(rule.assumption));
    ShapeInference::run(model, true);
  }
}

inline List<Report::Assumption> assumptions_of(const Model& model, const RuleSet& rules) {
  List<Report::Assumption> made;
  for (const std::string& name : model.assumptions) {
    Report::Assumption& entry = made.push_back({name, {}});
    for (const Report::Assumption& known : known_assumptions(rules)) {
      if (known.name == name) entry.promise = known.promise;
    }
  }
  return made;
}

/// The inputs after `head_sink` came to GroupQueryAttention after the oldest tested release.
inline bool has_newer_operator(const Model& model) {
  constexpr std::string_view gqa = "com.microsoft::GroupQueryAttention";
  const size_t last_old_input = input_index(find_schema(gqa), gqa, "head_sink");
  for (const Graph* graph : model.graphs()) {
    for (Node node : graph->nodes()) {
      if (node->op.ends_with(gqa) && node->inputs().size() > last_old_input + 1) return true;
    }
  }
  return false;
}

inline std::string needed_runtime(const Model& model, const Target& target) {
  if (target.tested.empty()) return {};
  const Target::Tested& newest = target.tested.back();
  const Release by_rewrites =
      has_newer_operator(model) ? newest.release : Release::parse(model.needed_release).value_or(Release{});
  for (const auto& [release, opset, ir_version] : target.tested) {
    if (model.graph().opset() <= opset && model.ir_version <= ir_version)
      return fmt::format("{} {} or later", target.runtime, std::max(release, by_rewrites).text());
  }
  return fmt::format("a release of {} after {}, which loads only opset {} and IR version {}", target.runtime,
                     newest.release.text(), newest.opset, newest.ir_version);
}

}  // namespace graft::detail
