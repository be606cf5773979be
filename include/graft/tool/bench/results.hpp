#pragma once
// A Benchmark as a table and as JSON.

#include <graft/tool/bench/measure.hpp>
#include <graft/tool/inventory_text.hpp>

namespace graft::detail::bench {

inline std::string time_text(double seconds) {
  return seconds >= 1 ? fmt::format("{:.2f} s", seconds)
                      : fmt::format("{:.{}f} ms", seconds * 1e3, seconds < 1e-2 ? 3 : 1);
}

class ResultTable {
 public:
  explicit ResultTable(const Benchmark& benchmark) {
    const auto add_loads = [&](const char* label, const std::function<std::string(const Benchmark::Load&)>& cell) {
      List<std::string>& row = rows_.push_back({label});
      for (const Benchmark::Load& load : benchmark.models) row.push_back(cell(load));
    };
    add_loads("", [](const Benchmark::Load& load) { return escaped(load.path); });
    add_loads("load", [](const Benchmark::Load& load) { return time_text(load.seconds); });
    add_loads("peak memory, loaded", [](const Benchmark::Load& load) { return bytes_text(load.peak_bytes_loaded); });
    add_loads("peak memory, all runs", [](const Benchmark::Load& load) { return bytes_text(load.peak_bytes); });
    for (const Benchmark::Step& step : benchmark.steps) add_step(step);
  }

  std::string text() const { return in_columns(rows_); }

 private:
  void add_step(const Benchmark::Step& step) {
    constexpr size_t most_operators = 6;
    rows_.push_back({fmt::format("\n{}: {}", step.name, step.inputs)});
    List<std::string>& times = rows_.push_back({"  time"});
    for (const auto& [median, lower, upper] : step.seconds)
      times.push_back(fmt::format("{} ({} to {})", time_text(median), time_text(lower), time_text(upper)));
    if (step.ratio) {
      times.push_back(fmt::format("ratio {:.2f} ({:.2f} to {:.2f})", step.ratio->median, step.ratio->lower_quartile,
                                  step.ratio->upper_quartile));
    }
    for (size_t rank = 0; rank < most_operators; ++rank) {
      List<std::string> row{rank == 0 ? "  costliest operators" : ""};
      bool has_any = false;
      for (const List<OperatorCost>& costs : step.operators) {
        has_any = has_any || rank < costs.size();
        row.push_back(rank >= costs.size() ? "-"
                                           : fmt::format("{} in {} {}", time_text(costs[rank].seconds),
                                                         costs[rank].nodes, escaped(costs[rank].op)));
      }
      if (has_any) rows_.push_back(std::move(row));
    }
  }

  List<List<std::string>> rows_;
};

inline Json benchmark_json(const Benchmark& benchmark) {
  const auto spread = [](const Spread& own) {
    return Json{{"median", own.median}, {"lower_quartile", own.lower_quartile}, {"upper_quartile", own.upper_quartile}};
  };
  const auto costs = [](const List<OperatorCost>& all) {
    return array_of(all, [](const OperatorCost& cost) {
      return Json{{"op", cost.op}, {"nodes", cost.nodes}, {"seconds", cost.seconds}};
    });
  };
  const auto load = [](const Benchmark::Load& own) {
    return Json{{"path", own.path},
                {"load_seconds", own.seconds},
                {"peak_bytes_loaded", own.peak_bytes_loaded},
                {"peak_bytes", own.peak_bytes}};
  };
  const auto step = [&](const Benchmark::Step& own) {
    return Json{{"name", own.name},
                {"inputs", own.inputs},
                {"seconds", array_of(own.seconds, spread)},
                {"ratio", own.ratio ? spread(*own.ratio) : Json()},
                {"operators", array_of(own.operators, costs)}};
  };
  return {{"version", benchmark.version},
          {"models", array_of(benchmark.models, load)},
          {"steps", array_of(benchmark.steps, step)}};
}

}  // namespace graft::detail::bench
