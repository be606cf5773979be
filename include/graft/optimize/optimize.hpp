#pragma once

#include <graft/ir/copy.hpp>
#include <graft/optimize/assumptions.hpp>
#include <graft/passes/declare_shapes.hpp>
#include <graft/passes/float16.hpp>
#include <graft/passes/inline_functions.hpp>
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

/// Which calls of model-local functions are replaced by their bodies.
enum class Inlining : uint8_t { None, WhereRulesFire, All };

struct OptimizeOptions {
  Target target = builtin_targets()[0];
  /// What rules may take for granted about the model's inputs.
  List<std::string> assumptions{};
  /// Converts the model before any operator is chosen by its type.
  std::optional<Float16Options> float16{};
  /// Called before each rewrite is committed.
  std::function<void(const Proposal&)> check{};
  Progress progress{};
  /// The rules that run with each clean-up. They get no target and no assumption, and the report only counts them.
  RuleSet cleanup = cleanup::all();
  /// As for `rewrite`.
  bool continues_after_bugs = false;
  Inlining inlining = Inlining::WhereRulesFire;
  /// Runs when no rule fires any longer, and the rules then run again. `rules::with_opset` sets it.
  std::function<void(Model&)> conversion{};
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

/// The steps of one `optimize` that rewrite the model. Each adds to the report.
class Optimizer {
 public:
  Optimizer(Model& model, const OptimizeOptions& options, Report& report)
      : model_(&model), options_(&options), report_(&report), simplifier_(options.cleanup) {}

  /// Returns whether a rule fired.
  bool rewrite(const RuleSet& rules) {
    const auto clean_up = [this](Model& model) { canonicalize_with(model, simplifier_); };
    Report more = graft::rewrite(*model_, rules,
                                 {options_->target, clean_up, raise_opset, options_->assumptions, options_->check,
                                  options_->progress, options_->continues_after_bugs});
    report_->nodes_after = more.nodes_after;
    report_->refused = std::move(more.refused);
    report_->kept = std::move(more.kept);
    report_->bugs = std::move(more.bugs);
    for (Report::Event& event : more.fired) report_->fired.push_back(std::move(event));
    report_->notes.append(more.notes);
    report_->cleaned = simplifier_.tallies();
    return !more.fired.empty();
  }

  void convert_to_float16(const RuleSet& rules, Float16Options float16) {
    check_names(*model_, float16);
    RuleSet early;
    for (const AnyRule& rule : rules) {
      if (rule.precedes_float16) early.push_back(rule);
    }
    rewrite(early);
    const List<Node> parts = float16.float32_ops.empty() ? List<Node>{} : parts_of_float32_ops(rules, float16);
    for (const Target::Form& form : options_->target.forms) {
      if (!options_->target.runs(form.name, ElementType::Float16)) float16.float32_ops.push_back(form.name);
    }
    for (const Float16Note& note : convert_canonical(*model_, float16, simplifier_, parts))
      report_->notes.push_back({"fp16", note.node, note.scope, note.text});
  }

  /// No rule fires on the model, so one that fires in a trial with all calls inlined needs that.
  void inline_where_rules_fire(const RuleSet& rules) {
    Model trial = copy_of(*model_);
    track_origins(trial);
    Map<NodeId, std::string> owners;
    for (const Function& function : trial.functions) {
      for (const Graph* graph : graphs_within(*function.body)) {
        for (Node node : graph->nodes()) owners.add(node->id(), operator_of(function));
      }
    }
    if (inline_calls(trial, [](Node /*call*/) { return true; }).empty()) return;
    const size_t functions = trial.functions.size();
    const OptimizeOptions unwatched = without_callbacks();
    Report gains;
    Optimizer(trial, unwatched, gains).rewrite(rules);
    if (trial.functions.size() > functions) return;  // a rule wants them
    Set<std::string> chosen;
    for (const Report::Event& event : gains.fired) {
      for (const NodeId origin : event.matched_origins) chosen.add(owners[origin]);
    }
    for (const std::string& name : inline_calls(*model_, [&](Node call) { return chosen.contains(call->op); }))
      report_->notes.push_back(
          {"inline", "", "", fmt::format("the function {:?} is inlined, so that rules fire", name)});
    rewrite(rules);
  }

 private:
  OptimizeOptions without_callbacks() const {
    OptimizeOptions unwatched = *options_;
    unwatched.check = {};
    unwatched.progress = {};
    return unwatched;
  }

  /// The nodes that would become one of the operators that are to stay in float32. A trial on a copy shows them.
  List<Node> parts_of_float32_ops(const RuleSet& rules, Float16Options float16) const {
    Map<NodeId, Node> originals;
    for (const Graph* graph : model_->graphs()) {
      for (Node node : graph->nodes()) originals.add(node->id(), node);
    }
    Model trial = copy_of(*model_);
    track_origins(trial);
    const OptimizeOptions unwatched = without_callbacks();
    float16.overflows = {};
    Report ignored;
    Optimizer optimizer(trial, unwatched, ignored);
    convert_canonical(trial, float16, optimizer.simplifier_);
    optimizer.rewrite(rules);
    List<Node> parts;
    for (const Graph* graph : trial.graphs()) {
      for (Node node : graph->nodes()) {
        if (!float16.float32_ops.contains(std::string(node->op_type()))) continue;
        for (const NodeId origin : node->provenance.origins) parts.push_back(originals[origin]);
      }
    }
    return parts;
  }

  Model* model_;
  const OptimizeOptions* options_;
  Report* report_;
  Simplifier simplifier_;
};

inline void note_foreign_operators(const Model& model, const Target& target, Report& report) {
  Set<std::string> seen;
  for (const Graph* graph : model.graphs()) {
    for (Node node : graph->nodes()) {
      if (is_standard(node) || node->callee || !seen.add(node->op)) continue;
      report.notes.push_back({target.name, node->describe(), node->provenance.scope,
                              fmt::format("{:?} came with the model and is not standard", node->op)});
    }
  }
}

}  // namespace detail

/// `rewrite`, with the model brought to its canonical form first and after each group of rules, and its opset raised
/// where the target allows that and a rule needs it. The model then declares its inferred shapes.
inline Report optimize(Model& model, const RuleSet& rules, const OptimizeOptions& options) {
  Report report;
  report.nodes_before = model.count_nodes();
  const size_t computing_before = detail::count_computing_nodes(model.graph());
  if (options.inlining == Inlining::All) inline_functions(model);
  for (Graph* graph : model.graphs()) detail::forget_unproven_declarations(*graph);
  detail::promise_sizes(model, rules, options.assumptions);
  detail::Optimizer optimizer(model, options, report);
  if (options.float16) optimizer.convert_to_float16(rules, *options.float16);
  optimizer.rewrite(rules);
  if (options.inlining == Inlining::WhereRulesFire && !model.functions.empty())
    optimizer.inline_where_rules_fire(rules);
  if (options.conversion) {
    options.conversion(model);
    optimizer.rewrite(rules);
  }
  // A second run would not know what removed nodes implied about the inputs, so the fixed point must also be one
  // without those facts.
  while (detail::has_proven_sizes(model)) {
    model.promised_sizes = {};
    infer_shapes(model);
    detail::promise_sizes(model, rules, options.assumptions);
    if (!optimizer.rewrite(rules)) break;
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
