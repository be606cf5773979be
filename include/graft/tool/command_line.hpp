#pragma once

#include <CLI/CLI.hpp>
#include <iostream>

#include <graft/io.hpp>
#include <graft/runner/open_device.hpp>
#include <graft/tool/bench_command.hpp>
#include <graft/tool/catalogue.hpp>
#include <graft/tool/explain_command.hpp>
#include <graft/tool/inspect_commands.hpp>
#include <graft/tool/optimize_command.hpp>
#include <graft/version.hpp>

namespace graft {

/// A command line over any rules and targets. `rules::command` adds what `onnx-graft` knows of particular models.
struct Command {
  std::string name;
  RuleSet rules;
  /// The first is the default.
  List<Target> targets = builtin_targets();
  /// Wrap it to define operators of your own.
  std::function<Device(std::string_view)> open = open_device;
  /// Each makes what adds further flags and subcommands.
  List<std::function<std::unique_ptr<Extension>()>> extensions{};
  /// What `--version` prints after the name.
  std::string version{library_version};
  /// For a program that gives models in memory.
  std::shared_ptr<Host> host = std::make_shared<Host>();

  /// Returns the exit status: 0 for success, 1 for a failed check, 2 for bad usage or bad input.
  int run(int argc, const char* const* argv, std::ostream& out = std::cout, std::ostream& err = std::cerr) const;
};

namespace detail {

struct RulesCommand {
  std::vector<std::string> files;
  bool markdown = false;

  void declare(CLI::App& app) {
    add_rule_files(app, files);
    app.add_flag("--markdown", markdown, "As a table for docs");
    add_examples(app, {"--rules-file my.rules", "--markdown"});
  }

  int run(const Command& command, std::ostream& out, std::ostream& err) const {
    ProgressBar bar(err, command.host->progress);
    RuleSet rules = checked_rules(files, command.rules, command.targets, command.open, bar);
    rules.append(command.rules);
    const RuleSet listed = with_cleanup(in_running_order(rules));
    out << (markdown ? catalogue_markdown(listed, command.targets) : catalogue_text(listed, command.targets));
    return 0;
  }
};

inline int run_command(const Command& command, int argc, const char* const* argv, std::ostream& out,
                       std::ostream& err) {
  const auto& [name, rules, targets, open, extensions, version, host] = command;
  constexpr int bad_input = 2;
  try {
    CLI::App app("Rewrites ONNX models without changing their answers.", name);
    app.require_subcommand(1);
    app.set_version_flag("--version", name + ' ' + version, "Print the version and exit");
    app.get_formatter()->enable_footer_formatting(false);
    add_examples(app, {"optimize model.onnx -o out.onnx", "explain model.onnx", "verify model.onnx out.onnx",
                       "optimize --help"});
    OptimizeCommand optimize_command{name, {rules, targets}, *host};
    CLI::App& optimize_app = *app.add_subcommand("optimize", "Clean a model up and apply the rules");
    optimize_command.declare(optimize_app);
    ExplainCommand explain_command{{rules, targets}, host.get()};
    CLI::App& explain_app = *app.add_subcommand("explain", "Say why a fusion does not fire, and what is left to fuse");
    explain_command.declare(explain_app);
    RunCommand model_command;
    CLI::App& run_app = *app.add_subcommand("run", "Run a model on inputs in files");
    model_command.declare(run_app);
    VerifyCommand verify_command{host.get()};
    CLI::App& verify_app = *app.add_subcommand("verify", "Check that two models give the same answers");
    verify_command.declare(verify_app);
    BenchCommand bench_command;
    CLI::App& bench_app = *app.add_subcommand("bench", "Time one model or two in ONNX Runtime");
    bench_command.declare(bench_app);
    InspectCommand inspect_command;
    CLI::App& inspect_app = *app.add_subcommand("inspect", "Show a model's interface, operators and weights");
    inspect_command.declare(inspect_app);

    DiffCommand diff_command;
    CLI::App& diff_app = *app.add_subcommand("diff", "Show two models side by side, and what changed by module");
    diff_command.declare(diff_app);

    Extensions added;
    for (const auto& make : extensions) {
      added.push_back(make())->host = host;
      added.back()->declare(app, optimize_app);
    }
    RulesCommand rules_command;
    rules_command.declare(*app.add_subcommand("rules", "Print the rules as text, with their targets"));
    try {
      app.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      if (error.get_exit_code() != 0) throw_if_misspelt(app);
      return app.exit(error, out, err) == 0 ? 0 : bad_input;
    }
    if (optimize_app.parsed()) return optimize_command.run(open, added, out, err);
    if (explain_app.parsed()) return explain_command.run(open, out, err);
    if (inspect_app.parsed()) return inspect_command.run(out);
    if (bench_app.parsed()) return bench_command.run(out, err);
    if (diff_app.parsed()) return diff_command.run(out);
    if (run_app.parsed()) return model_command.run(open, out, err);
    if (verify_app.parsed()) return verify_command.run(open, out, err);
    for (const auto& extension : added) {
      if (const auto status = extension->run(out, err)) return *status;
    }
    return rules_command.run(command, out, err);
  } catch (const WrongRule& error) {
    err << name << ": " << error.what() << '\n';
    return failed_check;
  } catch (const std::bad_alloc&) {
    err << name << ": out of memory\n";
    return bad_input;
  } catch (const std::exception& error) {
    err << name << ": " << error.what() << '\n';
    return bad_input;
  }
}

/// `run_command`, compiled once for the command, the Python module and the tests.
int run_compiled_command(const Command& command, int argc, const char* const* argv, std::ostream& out,
                         std::ostream& err);

}  // namespace detail

inline int Command::run(int argc, const char* const* argv, std::ostream& out, std::ostream& err) const {
#ifdef GRAFT_COMPILED_COMMAND
  return detail::run_compiled_command(*this, argc, argv, out, err);
#else
  return detail::run_command(*this, argc, argv, out, err);
#endif
}

}  // namespace graft
