#pragma once

#include <graft/ir/copy.hpp>
#include <graft/optimize/assumptions.hpp>
#include <graft/passes/declare_shapes.hpp>
#include <graft/passes/float16.hpp>
#include <graft/passes/raise_opset.hpp>
#include <graft/rewrite/driver.hpp>

namespace graft {

/// The rules named in `only` (all, if it is empty) that are not in `skip`, in their own order. Throws on an unknown
/// name.
inline RuleSet select_rules(const RuleSet& rules, const List<std::string>& only, const List<std::string>& skip) {
  RuleSet selected;
  List<std::string> known;
  for (const AnyRule& rule : rules) {
    const std::string& name = known.push_back(std::string(rule.name));
    if ((only.empty() || only.contains(name)) && !skip.contains(name)) selected.push_back(rule);
  }
  for (const List<std::string>* asked : {&only, &skip}) {
    for (const std::string& name : *asked) {
      if (!known.contains(name)) throw_unknown("rule", name, known);
    }
  }
  return selected;
}

struct OptimizeOptions {
  Target target = builtin_targets()[0];
  /// What rules may take for granted about the model's inputs.
  List<std::string> assumptions{};
  /// Converts the model before any operator is chosen by its type.
  std::optional<Float16Options> float16{};
  /// Sees each rewrite before it is made.
  std::function<void(const Proposal&)> check{};
  Progress progress{};
};

namespace detail {

inline bool has_proven_sizes(const Model& model) {
  const List<const Graph*> graphs = model.graphs();
  return std::any_of(graphs.begin(), graphs.end(),
                     [](const Graph* graph) { return relations_of(*graph).lessons() > 0; });
}

inline size_t count_computing_nodes(const Graph& graph) {
  size_t count = 0;
  for (Node node : Walk(graph)) count += node->is("Constant") ? 0U : 1U;
  return count;
}

/// Rewrites, and adds what happened to the report of the steps before.
inline bool rewrite_further(Model& model, const RuleSet& rules, const OptimizeOptions& options, Report& report) {
  Report more = rewrite(
      model, rules, {options.target, canonicalize, raise_opset, options.assumptions, options.check, options.progress});
  report.nodes_after = more.nodes_after;
  report.refused = std::move(more.refused);
  report.kept = std::move(more.kept);
  for (Report::Event& event : more.fired) report.fired.push_back(std::move(event));
  report.notes.append(more.notes);
  return !more.fired.empty();
}

/// The nodes that would become one of the operators that are to stay in float32. A trial on a copy shows them.
inline List<Node> parts_of_float32_ops(const Model& model, const RuleSet& rules, const OptimizeOptions& options,
                                       Float16Options float16) {
  Map<NodeId, Node> originals;
  for (const Graph* graph : model.graphs()) {
    for (Node node : graph->nodes()) originals.add(node->id(), node);
  }
  Model trial = copy_of(model);
  track_origins(trial);
  float16.overflows = {};
  convert_canonical(trial, float16);
  Report ignored;
  rewrite_further(trial, rules, {options.target, options.assumptions}, ignored);
  List<Node> parts;
  for (const Graph* graph : trial.graphs()) {
    for (Node node : graph->nodes()) {
      if (!float16.float32_ops.contains(std::string(node->op_type()))) continue;
      for (const NodeId origin : node->provenance.origins) parts.push_back(originals[origin]);
    }
  }
  return parts;
}

inline void convert_for_target(Model& model, const RuleSet& rules, const OptimizeOptions& options,
                               Float16Options float16, Report& report) {
  check_names(model, float16);
  RuleSet early;
  for (const AnyRule& rule : rules) {
    if (rule.precedes_float16) early.push_back(rule);
  }
  rewrite_further(model, early, options, report);
  const List<Node> parts =
      float16.float32_ops.empty() ? List<Node>{} : parts_of_float32_ops(model, rules, options, float16);
  for (const Target::Form& form : options.target.forms) {
    if (!options.target.runs(form.name, ElementType::Float16)) float16.float32_ops.push_back(form.name);
  }
  for (const Float16Note& note : convert_canonical(model, float16, parts))
    report.notes.push_back({"fp16", note.node, note.scope, note.text});
}

inline void note_foreign_operators(const Model& model, const Target& target, Report& report) {
  Set<std::string> seen;
  for (const Graph* graph : model.graphs()) {
    for (Node node : graph->nodes()) {
      if (find_operator(node) || node->callee || !seen.add(node->op)) continue;
      report.notes.push_back({target.name, node->describe(), node->provenance.scope,
                              fmt::format("{:?} came with the model and is not standard", node->op)});
    }
  }
}

}  // namespace detail

/// `rewrite`, with the model brought to its canonical form before and after each rule, and its opset raised where the
/// target allows that and a rule needs it. The model then declares its inferred shapes.
inline Report optimize(Model& model, const RuleSet& rules, const OptimizeOptions& options) {
  Report report;
  report.nodes_before = model.count_nodes();
  const size_t computing_before = detail::count_computing_nodes(model.graph());
  detail::promise_sizes(model, rules, options.assumptions);
  if (options.float16) detail::convert_for_target(model, rules, options, *options.float16, report);
  detail::rewrite_further(model, rules, options, report);
  // A second run would not know what removed nodes implied about the inputs, so the end must hold without that too.
  while (detail::has_proven_sizes(model)) {
    model.promised_sizes = {};
    infer_shapes(model);
    detail::promise_sizes(model, rules, options.assumptions);
    if (!detail::rewrite_further(model, rules, options, report)) break;
  }
  if (options.target.is_standard) detail::note_foreign_operators(model, options.target, report);
  if (const int64_t opset = model.graph().opset(); opset > detail::newest_opset) {
    report.notes.push_back({"opset", "", "",
                            fmt::format("opset {} is newer than {}, so the standard's operators pass through unchanged",
                                        opset, detail::newest_opset)});
  }
  detail::declare_shapes(model,
                         !report.fired.empty() || detail::count_computing_nodes(model.graph()) != computing_before);
  model.promised_sizes = {};
  report.assumptions = detail::assumptions_of(model, rules);
  report.needs = detail::needed_runtime(model, options.target);
  return report;
}

inline Report optimize(Model& model, const RuleSet& rules, const Target& target = builtin_targets()[0],
                       const List<std::string>& assumptions = {}) {
  return optimize(model, rules, OptimizeOptions{target, assumptions});
}

}  // namespace graft
