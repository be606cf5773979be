#pragma once
// The flags that choose rules, which the commands that apply them share.

#include <CLI/CLI.hpp>
#include <range/v3/algorithm/contains.hpp>
#include <range/v3/range/conversion.hpp>
#include <range/v3/view/filter.hpp>
#include <range/v3/view/transform.hpp>

#include <graft/tool/rule_files.hpp>

namespace graft::detail {

/// A flag that takes `A,B`, and may be repeated.
inline CLI::Option* add_list(CLI::App& app, const std::string& flag, std::vector<std::string>& list,
                             const std::string& help) {
  return app.add_option(flag, list, help)->delimiter(',')->allow_extra_args(false)->type_name("A,B");
}

class RuleArguments {
 public:
  RuleArguments(RuleSet rules, const List<Target>& targets)
      : rules_(std::move(rules)), targets_(&targets), target_(targets.at(0).name) {}

  void declare(CLI::App& app) {
    const auto names = *targets_ | ranges::views::transform(&Target::name) | ranges::to<List<std::string>>();
    app.add_option("--target", target_,
                   "Where it will run: " + comma_separated(names) + "; NAME@1.32 for that release on")
        ->capture_default_str();
    add_rule_files(app, files_);
    add_list(app, "--rules", only_, "Only these rules");
    add_list(app, "--skip", skip_, "All rules but these, which may be those of the clean-up");
    add_list(app, "--assume", assume_, "Promise this about the inputs: " + comma_separated(known_assumptions()));
  }

  /// Their rules come first, so that no built-in one takes their places away.
  void load_files(const OpenDevice& open, ProgressBar& bar) {
    List<Target> targets = *targets_;
    if (!ranges::contains(targets, target_, &Target::name)) targets.push_back(target());
    RuleSet all = checked_rules(files_, rules_, targets, open, bar);
    all.append(rules_);
    rules_ = std::move(all);
  }

  const List<Target>& all_targets() const { return *targets_; }

  // Each of these throws on a name that is not known.

  Target target() const { return find_target(target_, *targets_); }
  RuleSet rules() const {
    select_rules(with_cleanup(rules_), {}, {skip_.begin(), skip_.end()});  // for its check of the names
    return select_rules(rules_, {only_.begin(), only_.end()}, skipped_among(rules_));
  }
  RuleSet cleanup() const { return select_rules(cleanup::all(), {}, skipped_among(cleanup::all())); }

  List<std::string> assumptions() const {
    const List<std::string> known = known_assumptions();
    for (const std::string& name : assume_) {
      if (!known.contains(name)) throw_unknown("assumption", name, known);
    }
    return {assume_.begin(), assume_.end()};
  }

  /// For another flag that names a rule.
  AnyRule chosen_rule(const std::string& name) const {
    const AnyRule rule = select_rules(rules_, {name}, {})[0];
    if (!ranges::contains(rules(), rule.name, &AnyRule::name))
      throw Error("--rules or --skip leaves the rule {} out", name);
    return rule;
  }

 private:
  List<std::string> skipped_among(const RuleSet& rules) const {
    const auto is_skipped = [&](std::string_view name) { return ranges::contains(skip_, name); };
    return rules | ranges::views::transform(&AnyRule::name) | ranges::views::filter(is_skipped) |
           ranges::to<List<std::string>>();
  }

  List<std::string> known_assumptions() const {
    const List<Report::Assumption> known = detail::known_assumptions(rules_);
    return known | ranges::views::transform(&Report::Assumption::name) | ranges::to<List<std::string>>();
  }

  RuleSet rules_;
  const List<Target>* targets_;
  std::string target_;
  std::vector<std::string> files_;
  std::vector<std::string> only_;
  std::vector<std::string> skip_;
  std::vector<std::string> assume_;
};

}  // namespace graft::detail
