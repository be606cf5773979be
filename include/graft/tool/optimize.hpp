#pragma once

#include <graft/passes/canonicalize.hpp>
#include <graft/passes/raise_opset.hpp>
#include <graft/rewrite/driver.hpp>

namespace graft {

namespace detail {

inline bool knows_more_than_declared(const Graph& graph) {
  for (Value input : graph.inputs()) {
    if (input->facts.shape != input->declared.shape) return true;
  }
  return false;
}

}  // namespace detail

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
      if (!known.contains(name))
        throw Error("there is no rule {:?}; choose from {}", name, detail::comma_separated(known));
    }
  }
  return selected;
}

/// `rewrite`, with the model brought to its canonical form before and after each rule, and its opset raised where the
/// target allows that and a rule needs it.
inline Report optimize(Model& model, const RuleSet& rules, const Target& target = builtin_targets()[0],
                       const List<std::string>& assumptions = {},
                       const std::function<void(const Proposal&)>& check = {}) {
  const RewriteOptions options{target, canonicalize, raise_opset, assumptions, check};
  Report report = rewrite(model, rules, options);
  // A second run would not know what removed nodes implied about the inputs, so the end must hold without that too.
  while (detail::knows_more_than_declared(model.graph())) {
    infer_shapes(model);
    const Report more = rewrite(model, rules, options);
    report.nodes_after = more.nodes_after;
    report.refused = more.refused;
    report.fired.append(more.fired);
    report.notes.append(more.notes);
    if (more.fired.empty()) break;
  }
  return report;
}

}  // namespace graft
