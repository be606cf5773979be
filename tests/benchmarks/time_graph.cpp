// Prints the seconds that `optimize` spends on a model's graph: loading, rewriting, and serialising without the
// weights.

#include <chrono>

#include <graft/io.hpp>
#include <graft/optimize/optimize.hpp>
#include <graft/rules/all.hpp>
#include <graft/tool/unfused.hpp>

int main(int argc, char** argv) {
  using namespace graft;
  if (argc != 3) throw Error("usage: time-graph MODEL TARGET");
  auto last = std::chrono::steady_clock::now();
  const auto lap = [&] {
    const auto start = std::exchange(last, std::chrono::steady_clock::now());
    return std::chrono::duration<double>(last - start).count();
  };
  Model model = load(argv[1]);
  const double loading = lap();
  Report report = optimize(model, rules::all(), find_target(argv[2]));
  find_unfused(model, rules::all(), find_target(argv[2]), report);
  const double rewriting = lap();
  detail::ModelWriter().write(model);
  fmt::print("{:.4f} {:.4f} {:.4f} {} {}\n", loading, rewriting, lap(), report.nodes_before, report.nodes_after);
}
