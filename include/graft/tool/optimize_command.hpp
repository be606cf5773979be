#pragma once

#include <graft/tool/report_json.hpp>
#include <graft/tool/requirement.hpp>
#include <graft/tool/rule_arguments.hpp>
#include <graft/tool/run_commands.hpp>
#include <graft/tool/summary.hpp>
#include <graft/tool/unfused.hpp>
#include <graft/tool/verified_optimize.hpp>

namespace graft::detail {

struct OptimizeCommand {
  std::string program;
  RuleArguments choice;
  std::string input{};
  std::string output{};
  std::string report_path{};
  std::vector<std::string> require{};
  SaveOptions save_options{};
  bool json = false;
  bool verify = false;
  CheckArguments check{};

  void declare(CLI::App& app) {
    app.add_option("IN", input, "The model to read")->required();
    app.add_option("-o,--output", output, "The model to write")->required()->type_name("OUT");
    choice.declare(app);
    add_list(app, "--require", require, "Fail unless the rule fires, at least N times")->type_name("RULE[=N]");
    app.add_option("--report", report_path, "Write each rewrite, refusal and note as JSON")->type_name("FILE");
    app.add_flag("--json", json, "Print that JSON in place of the summary");
    app.add_flag("--external-data", save_options.external_data, "Put the weights in OUT.data, as always over 2 GB");
    CLI::Option* flag =
        app.add_flag("--verify", verify, "Run each rewrite and the whole model; write nothing if an answer changes");
    for (CLI::Option* option : check.declare(app)) option->needs(flag);
  }

  int run(const OpenDevice& open, std::ostream& out, std::ostream& err) const {
    const Target target = choice.target();
    const RuleSet rules = choice.rules();
    const List<std::string> assumptions = choice.assumptions();
    List<Requirement> requirements;
    for (const std::string& text : require) choice.chosen_rule(requirements.push_back(Requirement::parse(text)).rule);
    Model model = load(input);
    SideFile report_file(report_path, model, {output, data_path_for(model, output).string()});

    auto [report, verification] =
        verify ? verified_optimize(model, rules, open(check.device.name), target, assumptions, check.options_for(model))
               : VerifiedReport{optimize(model, rules, target, assumptions), {}};
    std::ostream& words = json ? err : out;
    if (verify && !verification.passed()) {
      words << summarize(verification);
      return fail(verification.failures.at(0), err);
    }
    find_unfused(model, rules, target, report);
    const std::string missed = missed_requirements(requirements, report, target);
    const std::string report_text = json || !report_path.empty() ? to_json(report) : "";
    report_file.prepare(report_text);
    if (missed.empty()) save(model, output, save_options);
    report_file.commit();
    out << (json ? report_text : summarize(report, program));
    if (verify) words << summarize(verification);
    return missed.empty() ? 0 : fail(missed, err);
  }

 private:
  int fail(const std::string& reason, std::ostream& err) const {
    err << fmt::format("{}: {:?} is not written: {}\n", program, output, reason);
    return failed_check;
  }

  std::string missed_requirements(const List<Requirement>& requirements, const Report& report,
                                  const Target& target) const {
    std::string text;
    for (const Requirement& requirement : requirements) {
      if (requirement.is_met(report)) continue;
      const std::string& rule = requirement.rule;
      text += fmt::format("{}{} fired {} of {} required times", text.empty() ? "" : "; ", rule, report.count(rule),
                          requirement.least);
      text += choice.chosen_rule(rule).is_for(target) ? fmt::format(" (`{} explain --rule {}` says why)", program, rule)
                                                      : fmt::format(" (it is not tried for {})", target.name);
    }
    return text;
  }
};

}  // namespace graft::detail
