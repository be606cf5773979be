#pragma once
// The rules with their patterns and targets, for the terminal and for the docs.

#include <graft/language/print.hpp>

namespace graft {

namespace detail {

inline List<std::string> targets_of(const AnyRule& rule, const List<Target>& targets) {
  List<std::string> names;
  for (const Target& target : targets) {
    Target newest = target;
    if (!target.tested.empty()) newest.release = target.tested.back().release;
    if (rule.is_for(newest)) names.push_back(target.name + (rule.is_for(target) ? "" : '@' + newest.release.text()));
  }
  return names;
}

inline std::string stage_text(const AnyRule& rule) {
  List<std::string> followed;
  for (const std::string_view name : words_of(rule.follows)) followed.push_back(fmt::format("`{}`", name));
  return fmt::format("{}{}{}", name_of(rule.stage), followed.empty() ? "" : ", after ", listed(followed, "and"));
}

}  // namespace detail

/// `rules_text`, with each rule's targets in a comment.
inline std::string catalogue_text(const RuleSet& rules, const List<Target>& targets = builtin_targets()) {
  std::string text =
      fmt::format("# Of a rule with a body in C++, this has only the pattern.\nversion {}\n", rules_version);
  detail::RulePrinter printer;
  for (const AnyRule& rule : rules) {
    const bool has_summary = !rule.summary.empty() && !rule.replacement;
    text += fmt::format("\n# {}{}{}{} [{}]\n{}", rule.name, has_summary ? ": " : "", has_summary ? rule.summary : "",
                        rule.assumption.empty() ? "" : fmt::format("; uses --assume {}", rule.assumption),
                        detail::comma_separated(detail::targets_of(rule, targets)), printer.print(rule));
  }
  return text;
}

/// A table of the rules.
inline std::string catalogue_markdown(const RuleSet& rules, const List<Target>& targets = builtin_targets()) {
  std::string table = "| Rule | What it does | Stage | Targets | Uses `--assume` |\n|---|---|---|---|---|\n";
  for (const AnyRule& rule : rules) {
    const List<std::string> names = detail::targets_of(rule, targets);
    table += fmt::format("| `{}` | {} | {} | {} | {} |\n", rule.name, rule.summary, detail::stage_text(rule),
                         names.size() == targets.size() ? "all" : detail::comma_separated(names), rule.assumption);
  }
  return table;
}

}  // namespace graft
