#pragma once
// The plug-in interface through which support for a model family adds flags and subcommands to a Command.

#include <CLI/CLI.hpp>
#include <filesystem>
#include <ostream>

#include <graft/optimize/optimize.hpp>
#include <graft/runner/reference.hpp>
#include <graft/tool/host.hpp>
#include <graft/tool/usage.hpp>

namespace graft {

/// One model to be optimized, with its options. Extensions see it before anything has changed it.
struct Job {
  Model* model = nullptr;
  OptimizeOptions options;
  /// The input folder, and the model's path relative to it. Both are empty for a single model.
  std::filesystem::path folder{};
  std::filesystem::path component{};
  /// Outputs that are kept regardless of `--keep-outputs`, and that have the first output's type.
  List<std::string> added_outputs{};
  /// Notes to add to the report.
  List<Report::Event> notes{};
  /// `--fp16 auto`: the overflow search alone decides what stays in float32, overriding any configuration file.
  bool trusts_search = false;
  /// Files to write into the output folder: a path relative to it, and the text.
  std::map<std::filesystem::path, std::string> added_files{};
  /// With `--verify`, for `finish`: where the model runs, and on what.
  const Device* verifier = nullptr;
  VerifyOptions verify_options{};
};

/// Created anew for each run of a Command. If it throws, the run exits with status 2 and writes nothing.
class Extension {
 public:
  Extension() = default;
  Extension(const Extension&) = delete;
  Extension& operator=(const Extension&) = delete;
  virtual ~Extension() = default;

  /// Adds subcommands to `program`, and flags to `optimize`.
  virtual void declare(CLI::App& program, CLI::App& optimize) = 0;
  /// Called with all the models of one `optimize` command, before they are rewritten.
  virtual void prepare(List<Job>& /*jobs*/) {}
  /// Called for each model once it is rewritten and verified, before it is saved.
  virtual void finish(Job& /*job*/, Report& /*report*/) {}
  /// Runs the parsed subcommand if it is this extension's, and returns the exit status.
  virtual std::optional<int> run(std::ostream& /*out*/, std::ostream& /*err*/) { return std::nullopt; }

  /// That of the Command.
  std::shared_ptr<Host> host = std::make_shared<Host>();
};

using Extensions = List<std::unique_ptr<Extension>>;

}  // namespace graft
