#pragma once

#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <iostream>
#include <range/v3/view/filter.hpp>
#include <range/v3/view/transform.hpp>

#include <graft/io.hpp>
#include <graft/runner/open_device.hpp>
#include <graft/tool/report_json.hpp>
#include <graft/tool/run_commands.hpp>
#include <graft/tool/summary.hpp>
#include <graft/tool/verified_optimize.hpp>

namespace graft {

/// The command line of `onnx-graft`, over any rules and targets.
struct Command {
  std::string name;
  RuleSet rules;
  /// The first is the default.
  List<Target> targets = builtin_targets();
  /// Wrap it to define operators of your own.
  std::function<Device(std::string_view)> open = open_device;

  /// Returns the exit status: 0 for success, 1 for a failed check, 2 for bad usage or bad input.
  int run(int argc, const char* const* argv, std::ostream& out = std::cout, std::ostream& err = std::cerr) const;
};

namespace detail {

inline std::string names_of(auto&& targets) {
  return fmt::to_string(fmt::join(targets | ranges::views::transform(&Target::name), ", "));
}

inline List<std::string> assumptions_of(const RuleSet& rules) {
  List<std::string> names;
  for (const AnyRule& rule : rules) {
    if (const std::string name(rule.assumption); !name.empty() && !names.contains(name)) names.push_back(name);
  }
  return names;
}

struct OptimizeArguments {
  std::string input;
  std::string output;
  std::string target;
  std::string report;
  std::vector<std::string> only;
  std::vector<std::string> skip;
  std::vector<std::string> assume;
  SaveOptions save;
  bool verify = false;
  CheckArguments check;

  void declare(CLI::App& app, const Command& command) {
    const List<Target>& targets = command.targets;
    target = targets.at(0).name;
    app.add_option("IN", input, "The model to read")->required();
    app.add_option("-o,--output", output, "The model to write")->required()->type_name("OUT");
    app.add_option("--target", target, "Where it will run: " + names_of(targets))->capture_default_str();
    app.add_option("--rules", only, "Only these rules")->delimiter(',')->allow_extra_args(false)->type_name("A,B");
    app.add_option("--skip", skip, "All rules but these")->delimiter(',')->allow_extra_args(false)->type_name("A,B");
    app.add_option("--assume", assume,
                   "Promise this about the inputs: " + comma_separated(assumptions_of(command.rules)))
        ->delimiter(',')
        ->allow_extra_args(false)
        ->type_name("A,B");
    app.add_option("--report", report, "Write each rewrite, refusal and note as JSON")->type_name("FILE");
    app.add_flag("--external-data", save.external_data, "Put the weights in OUT.data, as always over 2 GB");
    CLI::Option* flag =
        app.add_flag("--verify", verify, "Run each rewrite and the whole model; write nothing if an answer changes");
    for (CLI::Option* option : check.declare(app)) option->needs(flag);
  }
};

inline int run_optimize(const Command& command, const OptimizeArguments& arguments, std::ostream& out,
                        std::ostream& err) {
  const Target target = find_target(arguments.target, command.targets);
  const RuleSet rules = select_rules(command.rules, {arguments.only.begin(), arguments.only.end()},
                                     {arguments.skip.begin(), arguments.skip.end()});
  const List<std::string> known = assumptions_of(command.rules);
  for (const std::string& name : arguments.assume) {
    if (!known.contains(name)) throw Error("there is no assumption {:?}; choose from {}", name, comma_separated(known));
  }
  Model model = load(arguments.input);
  std::optional<OutputFile> report_file;  // opened first, so that a bad path leaves no model behind
  if (const std::string& path = arguments.report; !path.empty()) {
    if (reads_file(model, path) || same_file(path, arguments.output) ||
        same_file(path, data_path_for(model, arguments.output))) {
      throw Error("cannot write the report to {:?}: that is a file of the model", path);
    }
    report_file.emplace(path);
  }
  const List<std::string> assumptions{arguments.assume.begin(), arguments.assume.end()};
  const auto [report, verification] = arguments.verify
                                          ? verified_optimize(model, rules, command.open(arguments.check.device.name),
                                                              target, assumptions, arguments.check.options_for(model))
                                          : VerifiedReport{optimize(model, rules, target, assumptions), {}};
  if (arguments.verify && !verification.passed()) {
    out << summarize(verification);
    err << fmt::format("{}: {:?} is not written: {}\n", command.name, arguments.output, verification.failures.at(0));
    return failed_check;
  }
  if (report_file) {
    report_file->write(to_json(report));
    report_file->finish();
  }
  save(model, arguments.output, arguments.save);
  if (report_file) report_file->commit();
  out << summarize(report) << (arguments.verify ? summarize(verification) : "");
  return 0;
}

inline void list_rules(const Command& command, std::ostream& out) {
  for (const AnyRule& rule : command.rules) {
    const auto tried = [&](const Target& target) { return rule.is_for(target); };
    const std::string targets = names_of(command.targets | ranges::views::filter(tried));
    out << fmt::format("{:<18} {} [{}]\n", rule.name, rule.summary, targets);
  }
}

}  // namespace detail

inline int Command::run(int argc, const char* const* argv, std::ostream& out, std::ostream& err) const {
  constexpr int bad_input = 2;
  try {
    CLI::App app("Rewrites ONNX models without changing their answers.", name);
    app.require_subcommand(1);
    detail::OptimizeArguments arguments;
    CLI::App& optimize_app = *app.add_subcommand("optimize", "Clean a model up and apply the rules");
    arguments.declare(optimize_app, *this);
    detail::RunCommand run_command;
    CLI::App& run_app = *app.add_subcommand("run", "Run a model on inputs in files");
    run_command.declare(run_app);
    detail::VerifyCommand verify_command;
    CLI::App& verify_app = *app.add_subcommand("verify", "Check that two models give the same answers");
    verify_command.declare(verify_app);
    app.add_subcommand("rules", "List the rules and their targets");
    try {
      app.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      return app.exit(error, out, err) == 0 ? 0 : bad_input;
    }
    if (optimize_app.parsed()) return detail::run_optimize(*this, arguments, out, err);
    if (run_app.parsed()) return run_command.run(open, out);
    if (verify_app.parsed()) return verify_command.run(open, out);
    detail::list_rules(*this, out);
    return 0;
  } catch (const std::exception& error) {
    err << name << ": " << error.what() << '\n';
    return bad_input;
  }
}

}  // namespace graft
