#pragma once
// `--rules-file`: rules from text, each of which must pass `check_rule`.

#include <CLI/CLI.hpp>
#include <range/v3/algorithm/find.hpp>

#include <graft/language/parse.hpp>
#include <graft/optimize/optimize.hpp>
#include <graft/testing/check_rule.hpp>
#include <graft/tool/progress_bar.hpp>

namespace graft::detail {

/// A loaded rule changes answers, or nothing shows that it does not.
class WrongRule : public Error {
 public:
  using Error::Error;
};

inline CLI::Option* add_rule_files(CLI::App& app, std::vector<std::string>& files) {
  return app.add_option("--rules-file", files, "Further rules, as text, which are checked first; may be repeated")
      ->allow_extra_args(false)
      ->type_name("FILE");
}

/// The program's rules and the clean-up's.
inline RuleSet with_cleanup(RuleSet rules) {
  rules.append(cleanup::all());
  return rules;
}

/// Those of `added` that are not `known`. `rules` prints the built-in ones too, so an equal one is no mistake.
inline RuleSet new_rules(const RuleSet& added, RuleSet known) {
  RuleSet found;
  for (const AnyRule& rule : added) {
    if (const AnyRule* namesake = ranges::find(known, rule.name, &AnyRule::name); namesake == known.end()) {
      found.push_back(known.push_back(rule));
    } else if (!rule.replacement || rules_text({rule}) != rules_text({*namesake})) {
      throw Error("there is another rule {}; give yours a name of its own", rule.name);
    }
  }
  for (const AnyRule& rule : found) {
    for (const std::string_view name : words_of(rule.follows)) select_rules(known, {std::string(name)}, {});
  }
  return found;
}

/// The rules that the files add to those of the program.
inline RuleSet checked_rules(const std::vector<std::string>& files, const RuleSet& own, const List<Target>& targets,
                             const OpenDevice& open, ProgressBar& bar) {
  if (files.empty()) return {};
  const RuleSet known = with_cleanup(own);
  RuleSet loaded;
  for (const std::string& file : files) loaded.append(load_rules(file, known));
  loaded = new_rules(loaded, known);
  testing::CheckOptions options{.targets = targets, .device = open("cpu")};
  for (size_t done = 0; const AnyRule& rule : loaded) {
    options.progress = [&](const std::string& step, size_t /*graphs*/, size_t /*of*/) {
      bar(step, done, loaded.size());
    };
    if (const auto check = rule.is_unchecked ? std::nullopt : std::optional(testing::check_rule(rule, options));
        check && !check->passed()) {
      std::string text = summarize(*check);
      text += check->failures.empty() ? "show a graph with such_as, or write `rule NAME(unchecked):` to go without"
                                      : "narrow its pattern, or add a condition after `if`";
      throw WrongRule("the rule {}", text);
    }
    ++done;
  }
  bar.clear();
  return loaded;
}

}  // namespace graft::detail
