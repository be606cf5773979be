#pragma once

#include <graft/io/load.hpp>
#include <graft/io/tensor_folder.hpp>
#include <graft/runner/verify.hpp>
#include <graft/tool/bench/results.hpp>
#include <graft/tool/size_arguments.hpp>
#include <graft/tool/usage.hpp>

namespace graft::detail {

class BenchCommand {
 public:
  void declare(CLI::App& app) {
    constexpr int most_threads = 1024;
    constexpr int longest = 1 << 24;
    app.add_option("A", first_, "The model to time")->required();
    app.add_option("B", second_, "Another with the same inputs, to take turns with it");
    app.add_option("--ort-library", options_.library,
                   "ONNX Runtime's library or Python package; by default that of python3")
        ->type_name("PATH");
    const auto add_count = [&](const char* flag, auto& count, int most, const char* help) {
      return app.add_option(flag, count, help)->check(CLI::Range(1, most).description(""))->type_name("N");
    };
    add_count("--threads", options_.threads, most_threads, "For each operator; by default the runtime's choice");
    add_count("--rounds", options_.rounds, longest, "How often each model is timed")->capture_default_str();
    CLI::Option* given = app.add_option("--inputs", inputs_, "Run on the inputs in this folder")->type_name("DIR");
    add_count("--prompt", sizes_.prompt, longest, "The tokens of a prefill or a text")
        ->capture_default_str()
        ->excludes(given);
    add_count("--keys", keys_, longest, "Time one new token over so many keys; may be a list")
        ->delimiter(',')
        ->allow_extra_args(false)
        ->capture_default_str()
        ->excludes(given);
    add_sizes(app, "--dim", dims_, "The size of a named axis of the made-up inputs; may be repeated")->excludes(given);
    app.add_flag("--json", json_, "Print JSON in place of the table");
    add_examples(app, {"model.onnx out.onnx", "llama.onnx out.onnx --threads 1 --prompt 512 --keys 64,4096"});
  }

  int run(std::ostream& out, std::ostream& err) {
    ProgressBar bar(err);
    List<Model> models;
    const List<std::string> paths = second_.empty() ? List{first_} : List{first_, second_};
    for (const std::string& path : paths) models.push_back(load(path));
    const List<bench::Workload> workloads = workloads_for(models);
    options_.library = ort::find_library(options_.library);
    bench::Benchmark benchmark = bench::Stopwatch(models, options_, bar).run(workloads);
    for (auto&& [own, path] : ranges::views::zip(benchmark.models, paths)) own.path = path;
    bar.clear();
    if (json_) {
      out << json_text(bench::benchmark_json(benchmark));
      return 0;
    }
    out << fmt::format(
        "ONNX Runtime {} on the CPU, {}; medians and quartiles of {}\n{}", escaped(benchmark.version),
        options_.threads > 0 ? counted(static_cast<size_t>(options_.threads), "thread") : "its own number of threads",
        counted(static_cast<size_t>(options_.rounds), "round"), bench::ResultTable(benchmark).text());
    return 0;
  }

 private:
  List<bench::Workload> workloads_for(const List<Model>& models) {
    const Graph& graph = models[0].graph();
    if (!inputs_.empty())
      return {{"the given inputs", {[feed = read_inputs(models[0], inputs_).feed] { return feed; }}}};
    const VerifyOptions sized = with_fixed_sizes({.sizes = parse_sizes("--dim", dims_)}, graph, models.back().graph());
    check_options(graph, sized);
    sizes_.fixed = sized.sizes;
    sizes_.keys = keys_;
    return bench::workloads_for(graph, sizes_);
  }

  std::string first_;
  std::string second_;
  std::string inputs_;
  std::vector<std::string> dims_;
  std::vector<int64_t> keys_{1024};
  bench::WorkloadSizes sizes_;
  bench::Stopwatch::Options options_{.library = {}, .rounds = 15};
  bool json_ = false;
};

}  // namespace graft::detail
