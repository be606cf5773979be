#pragma once

#include <CLI/CLI.hpp>
#include <iostream>

#include <graft/io.hpp>
#include <graft/runner/open_device.hpp>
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

  /// Returns the exit status: 0 for success, 1 for a failed check, 2 for bad usage or bad input.
  int run(int argc, const char* const* argv, std::ostream& out = std::cout, std::ostream& err = std::cerr) const;
};

inline int Command::run(int argc, const char* const* argv, std::ostream& out, std::ostream& err) const {
  constexpr int bad_input = 2;
  try {
    CLI::App app("Rewrites ONNX models without changing their answers.", name);
    app.require_subcommand(1);
    app.set_version_flag("--version", name + ' ' + version, "Print the version and exit");
    app.get_formatter()->enable_footer_formatting(false);
    add_examples(app, {"optimize model.onnx -o out.onnx", "explain model.onnx", "verify model.onnx out.onnx",
                       "optimize --help"});
    detail::OptimizeCommand optimize_command{name, {rules, targets}};
    CLI::App& optimize_app = *app.add_subcommand("optimize", "Clean a model up and apply the rules");
    optimize_command.declare(optimize_app);
    detail::ExplainCommand explain_command{{rules, targets}};
    CLI::App& explain_app = *app.add_subcommand("explain", "Say why a fusion does not fire, and what is left to fuse");
    explain_command.declare(explain_app);
    detail::RunCommand run_command;
    CLI::App& run_app = *app.add_subcommand("run", "Run a model on inputs in files");
    run_command.declare(run_app);
    detail::VerifyCommand verify_command;
    CLI::App& verify_app = *app.add_subcommand("verify", "Check that two models give the same answers");
    verify_command.declare(verify_app);
    detail::InspectCommand inspect_command;
    CLI::App& inspect_app = *app.add_subcommand("inspect", "Show a model's interface, operators and weights");
    inspect_command.declare(inspect_app);

    detail::DiffCommand diff_command;
    CLI::App& diff_app = *app.add_subcommand("diff", "Show two models side by side, and what changed by module");
    diff_command.declare(diff_app);

    Extensions added;
    for (const auto& make : extensions) added.push_back(make())->declare(app, optimize_app);
    bool markdown = false;
    CLI::App& rules_app = *app.add_subcommand("rules", "List the rules with their patterns and targets");
    rules_app.add_flag("--markdown", markdown, "As a table for docs");
    add_examples(rules_app, {"--markdown"});
    try {
      app.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      if (error.get_exit_code() != 0) detail::throw_if_misspelt(app);
      return app.exit(error, out, err) == 0 ? 0 : bad_input;
    }
    if (optimize_app.parsed()) return optimize_command.run(open, added, out, err);
    if (explain_app.parsed()) return explain_command.run(out);
    if (inspect_app.parsed()) return inspect_command.run(out);
    if (diff_app.parsed()) return diff_command.run(out);
    if (run_app.parsed()) return run_command.run(open, out, err);
    if (verify_app.parsed()) return verify_command.run(open, out, err);
    for (const auto& extension : added) {
      if (const auto status = extension->run(out, err)) return *status;
    }
    RuleSet listed = in_running_order(rules);
    listed.append(cleanup::all());
    out << (markdown ? catalogue_markdown(listed, targets) : catalogue_text(listed, targets));
    return 0;
  } catch (const std::bad_alloc&) {
    err << name << ": out of memory\n";
    return bad_input;
  } catch (const std::exception& error) {
    err << name << ": " << error.what() << '\n';
    return bad_input;
  }
}

}  // namespace graft
