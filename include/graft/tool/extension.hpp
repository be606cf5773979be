#pragma once
// How knowledge of a kind of model adds flags and subcommands to a Command.

#include <CLI/CLI.hpp>
#include <filesystem>
#include <ostream>

#include <graft/optimize/optimize.hpp>
#include <graft/tool/usage.hpp>

namespace graft {

/// One model on its way through `optimize`, before anything has changed it.
struct Job {
  Model* model = nullptr;
  OptimizeOptions options;
  /// The folder that was given, and the model's path from there on. Both are empty for a single model.
  std::filesystem::path folder{};
  std::filesystem::path component{};
  /// Outputs that stay whatever `--keep-outputs` says, and that have the first output's type.
  List<std::string> added_outputs{};
  /// They go into the report.
  List<Report::Event> notes{};
  /// `--fp16 auto`: the search alone decides what stays in float32, whatever a configuration says.
  bool trusts_search = false;
};

/// One is made for each run of a Command. What it throws ends the run with status 2, and nothing written.
class Extension {
 public:
  Extension() = default;
  Extension(const Extension&) = delete;
  Extension& operator=(const Extension&) = delete;
  virtual ~Extension() = default;

  /// Adds subcommands to `program`, and flags to `optimize`.
  virtual void declare(CLI::App& program, CLI::App& optimize) = 0;
  /// Sees all the models of one `optimize`.
  virtual void prepare(List<Job>& /*jobs*/) {}
  /// The exit status, if the subcommand was one of its own.
  virtual std::optional<int> run(std::ostream& /*out*/, std::ostream& /*err*/) { return std::nullopt; }
};

using Extensions = List<std::unique_ptr<Extension>>;

}  // namespace graft
