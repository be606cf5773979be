#pragma once
// Times models in ONNX Runtime, in turns, each in a process of its own.

#include <nlohmann/json.hpp>
#include <range/v3/algorithm/sort.hpp>

#include <graft/runner/runner.hpp>
#include <graft/tool/bench/workloads.hpp>
#include <graft/tool/onnx_runtime.hpp>

namespace graft::detail::bench {

struct Spread {
  double median = 0;
  double lower_quartile = 0;
  double upper_quartile = 0;

  static Spread of(List<double> values) {
    ranges::sort(values);
    const auto at = [&](double part) {
      const double place = part * static_cast<double>(values.size() - 1);
      const auto below = static_cast<size_t>(place);
      return std::lerp(values[below], values[std::min(below + 1, values.size() - 1)], place - std::floor(place));
    };
    return {at(0.5), at(0.25), at(0.75)};
  }
};

struct OperatorCost {
  std::string op;
  size_t nodes = 0;
  double seconds = 0;
};

struct Benchmark {
  struct Load {
    std::string path;
    double seconds = 0;
    size_t peak_bytes_loaded = 0;
    size_t peak_bytes = 0;
  };
  struct Step {
    std::string name;
    std::string inputs;
    /// An entry for each model. The operators are those after the runtime's own rewrites, the costliest first.
    List<Spread> seconds{};
    List<List<OperatorCost>> operators{};
    /// The second model's time over the first's in the same round.
    std::optional<Spread> ratio{};
  };

  std::string version;
  List<Load> models;
  List<Step> steps;
};

/// The costs in each run of a profile; none if it is no JSON, as when a node's name has a quote.
inline List<List<OperatorCost>> costs_in(const std::string& path) {
  const auto events = nlohmann::json::parse(map_file(path).bytes.text(), nullptr, false);
  Map<std::string, OperatorCost> current;
  List<List<OperatorCost>> runs;
  for (size_t index = 0; events.is_array() && index < events.size(); ++index) {
    const nlohmann::json& event = events[index];
    const std::string name = event.value("name", "");
    if (name == "model_run")
      ranges::sort(runs.push_back(std::exchange(current, {}).entries()), std::greater(), &OperatorCost::seconds);
    if (!name.ends_with("_kernel_time")) continue;
    const std::string op = event.at("args").value("op_name", "");
    if (op == "If" || op == "Loop" || op == "Scan") continue;  // their nodes are listed too
    current.add(op, {op});
    ++current[op].nodes;
    current[op].seconds += event.value("dur", 0.0) * 1e-6;
  }
  return runs;
}

class Stopwatch {
 public:
  struct Options {
    std::string library;
    int threads = 0;
    int rounds = 0;
  };

  Stopwatch(const List<Model>& models, Options options, ProgressBar& bar)
      : models_(&models), options_(std::move(options)), bar_(&bar) {}

  Benchmark run(const List<Workload>& workloads) {
    Benchmark result;
    List<std::unique_ptr<ort::Worker>> workers;
    for (const Model& model : *models_) {
      (*bar_)("loading", workers.size(), models_->size());
      const auto before = std::chrono::steady_clock::now();
      workers.push_back(start(model));
      const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - before;
      const ort::Worker::Status status = workers.back()->status();
      result.version = status.version;
      result.models.push_back({{}, elapsed.count(), status.peak_bytes});
    }
    List<NamedTensors> feeds;
    for (const Workload& workload : workloads) {
      const NamedTensors& feed = feeds.push_back(first_that_runs(workload, *workers[0]));
      result.steps.push_back(time({workload.name, describe(feed)}, feed, workers));
    }
    for (auto&& [load, worker] : ranges::views::zip(result.models, workers))
      load.peak_bytes = std::exchange(worker, nullptr)->status().peak_bytes;
    for (const Model& model : *models_) profile(model, feeds, result.steps);
    return result;
  }

 private:
  static void naming(const Model& model, const std::function<void()>& work) try { work(); } catch (const Error& error) {
    throw Error("{:?}: {}", model.source_files[0], error.what());
  }

  std::unique_ptr<ort::Worker> start(const Model& model, const std::string& profile = {}) const {
    ort::Worker::Task task{options_.library, model.source_files[0], {}, {true, true, options_.threads, profile}};
    for (const Graph::OutputSlot& slot : model.graph().output_slots) task.outputs.push_back(slot.name);
    std::unique_ptr<ort::Worker> worker;
    naming(model, [&] { worker = ort::Worker::start(task); });
    return worker;
  }

  NamedTensors first_that_runs(const Workload& workload, ort::Worker& worker) const {
    std::string first_error;
    for (const auto& make : workload.feeds) {
      NamedTensors feed;
      const std::optional<std::string> error = failure_of([&] { worker.keep(feed = make()); });
      if (!error) return feed;
      if (first_error.empty()) first_error = fmt::format("With {}: {}", describe(feed), *error);
      if (!worker.is_alive()) break;
    }
    throw Error("{:?} does not run for {}; change --dim, --prompt, --keys or --inputs. {}",
                (*models_)[0].source_files[0], workload.name, first_error);
  }

  Benchmark::Step time(Benchmark::Step step, const NamedTensors& feed,
                       const List<std::unique_ptr<ort::Worker>>& workers) const {
    const List<Model>& models = *models_;
    for (size_t index = 1; index < models.size(); ++index)
      naming(models[index], [&] { workers[index]->keep(feed_for(models[index].graph(), feed)); });
    List<List<double>> seconds(models.size());
    List<double> ratios;
    for (const auto& worker : workers) worker->seconds_of_run();  // the second run sets the arena up for good
    for (size_t round = 0; std::cmp_less(round, options_.rounds); ++round) {
      (*bar_)(step.name, round, static_cast<size_t>(options_.rounds));
      for (size_t turn = 0; turn < models.size(); ++turn) seconds[turn].push_back(workers[turn]->seconds_of_run());
      ratios.push_back(seconds.back().back() / seconds[0].back());
    }
    for (const List<double>& own : seconds) step.seconds.push_back(Spread::of(own));
    if (models.size() > 1) step.ratio = Spread::of(ratios);
    return step;
  }

  /// In a session of its own, since profiling slows small nodes down.
  void profile(const Model& model, const List<NamedTensors>& feeds, List<Benchmark::Step>& steps) const {
    const Interruption interruption(*bar_);  // so that Ctrl-C leaves no profile behind
    const ort::ScratchFolder folder;
    const auto worker = start(model, folder / "profile");
    for (size_t done = 0; const NamedTensors& feed : feeds) {
      interruption.progress()("profiling", done++, feeds.size());
      worker->keep(feed_for(model.graph(), feed));
      worker->seconds_of_run();
    }
    List<List<OperatorCost>> runs = costs_in(worker->end_profile());
    runs.resize(2 * steps.size());  // the first run on each feed only warms up
    for (size_t index = 0; index < steps.size(); ++index) steps[index].operators.push_back(runs[2 * index + 1]);
  }

  const List<Model>* models_;
  Options options_;
  ProgressBar* bar_;
};

}  // namespace graft::detail::bench
