#pragma once
// Detects rules that never reach a fixed point, as opposed to those that merely take long.

#include <graft/ir/model.hpp>
#include <graft/rewrite/report.hpp>
#include <graft/support/map.hpp>

namespace graft::detail {

class Termination {
 public:
  explicit Termination(size_t nodes) : most_rewrites_(1000 + 16 * nodes) {}

  void after_rewrite(const Report& report) const {
    if (report.fired.size() > most_rewrites_)
      give_up(report, most_rewrites_ / 2, fmt::format("after {} rewrites, these rules still fire", most_rewrites_));
  }

  /// Call it after a round in which rules fired, from `report.fired[first]` on. The graphs must be sorted.
  void after_round(const Model& model, const Report& report, size_t first) {
    constexpr size_t usual_rounds = 3;
    constexpr size_t most_returns = 16;  // the structure may recur while attributes or weights converge
    constexpr size_t most_rounds = 1000;
    if (++rounds_ == most_rounds)
      give_up(report, first, fmt::format("after {} rounds, these rules still fire", most_rounds));
    if (rounds_ <= usual_rounds) return;
    Visit& visit = visits_[hash_of_wiring(model)];
    if (++visit.count == most_returns) give_up(report, visit.rewrites, "these rules undo each other");
    visit.rewrites = report.fired.size();
  }

 private:
  struct Visit {
    size_t count = 0;
    size_t rewrites = 0;
  };

  static size_t hash_of_wiring(const Model& model) {
    size_t hash = 0;
    for (const Graph* graph : model.graphs()) {
      for (Node node : graph->nodes()) {
        hash = hash * 1'000'003 + std::hash<std::string>()(node->op);
        for (Value input : node->inputs())
          hash = hash * 1'000'003 + (input && input->producer() ? input->producer()->position() + 1 : 0);
      }
    }
    return hash;
  }

  [[noreturn]] static void give_up(const Report& report, size_t first, const std::string& finding) {
    List<std::string> rules;
    for (size_t index = first; index < report.fired.size(); ++index) {
      if (const std::string& name = report.fired[index].rule; !rules.contains(name)) rules.push_back(name);
    }
    throw Error("rewriting does not end: {}: {}", finding, comma_separated(rules));
  }

  size_t most_rewrites_;
  size_t rounds_ = 0;
  Map<size_t, Visit> visits_;
};

}  // namespace graft::detail
