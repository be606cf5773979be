#pragma once

#include <graft/passes/canonicalize.hpp>
#include <graft/rewrite/driver.hpp>

namespace graft {

/// The rules named in `only` (all, if it is empty) that are not in `skip`, in their own order. Throws on an unknown
/// name.
inline RuleSet select_rules(const RuleSet& rules, const List<std::string>& only, const List<std::string>& skip) {
  RuleSet selected;
  List<std::string> known;
  std::string names;
  for (const AnyRule& rule : rules) {
    const std::string& name = known.push_back(std::string(rule.name));
    names += (names.empty() ? "" : ", ") + name;
    if ((only.empty() || only.contains(name)) && !skip.contains(name)) selected.push_back(rule);
  }
  for (const List<std::string>* asked : {&only, &skip}) {
    for (const std::string& name : *asked) {
      if (!known.contains(name)) throw Error("there is no rule {:?}; choose from {}", name, names);
    }
  }
  return selected;
}

/// `rewrite`, with the model brought to its canonical form before and after each rule.
inline Report optimize(Model& model, const RuleSet& rules, const Target& target = builtin_targets()[0]) {
  return rewrite(model, rules, {.target = target, .clean_up = canonicalize});
}

}  // namespace graft
