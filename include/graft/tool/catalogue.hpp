#pragma once
// The rules with their patterns and targets, for the terminal and for the docs.

#include <graft/pattern/outline.hpp>
#include <graft/rewrite/stages.hpp>

namespace graft {

namespace detail {

inline List<std::string> targets_of(const AnyRule& rule, const List<Target>& targets) {
  List<std::string> names;
  for (const Target& target : targets) {
    if (rule.is_for(target)) names.push_back(target.name);
  }
  return names;
}

inline std::string stage_text(const AnyRule& rule) {
  List<std::string> followed;
  for (const std::string_view name : words_of(rule.follows)) followed.push_back(fmt::format("`{}`", name));
  return fmt::format("{}{}{}", name_of(rule.stage), followed.empty() ? "" : ", after ", listed(followed, "and"));
}

/// Each line of the outline, broken at spaces.
inline std::string outline_text(const AnyRule& rule) {
  constexpr size_t width = 110;
  std::string text;
  for (std::string_view rest : Outline::of(*rule.pattern)) {
    for (bool first = true; !rest.empty(); first = false) {
      const size_t end = std::min(rest.size() <= width ? rest.size() : rest.rfind(' ', width), rest.size());
      text += fmt::format("    {}{}\n", first ? "" : "    ", rest.substr(0, end));
      rest.remove_prefix(std::min(end + 1, rest.size()));
    }
  }
  return text;
}

}  // namespace detail

inline std::string catalogue_text(const RuleSet& rules, const List<Target>& targets = builtin_targets()) {
  std::string text;
  for (const AnyRule& rule : rules) {
    text += fmt::format("{}{}{}{} [{}]\n{}\n", rule.name, rule.summary.empty() ? "" : ": ", rule.summary,
                        rule.assumption.empty() ? "" : fmt::format("; uses --assume {}", rule.assumption),
                        detail::comma_separated(detail::targets_of(rule, targets)), detail::outline_text(rule));
  }
  return text +
         "(a | b) is either, [Op] p is p with or without that step, {Op Op} p is p under any run of those steps\n";
}

/// A table of the rules, and a block with their patterns.
inline std::string catalogue_markdown(const RuleSet& rules, const List<Target>& targets = builtin_targets()) {
  std::string table = "| Rule | What it does | Stage | Targets | Uses `--assume` |\n|---|---|---|---|---|\n";
  std::string patterns;
  for (const AnyRule& rule : rules) {
    const List<std::string> names = detail::targets_of(rule, targets);
    table += fmt::format("| `{}` | {} | {} | {} | {} |\n", rule.name, rule.summary, detail::stage_text(rule),
                         names.size() == targets.size() ? "all" : detail::comma_separated(names), rule.assumption);
    patterns += fmt::format("{}\n{}", rule.name, detail::outline_text(rule));
  }
  return fmt::format("{}\n```text\n{}```\n", table, patterns);
}

}  // namespace graft
