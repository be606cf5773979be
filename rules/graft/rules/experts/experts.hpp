#pragma once

#include <graft/rules/experts/read_experts.hpp>
#include <graft/rules/lower/moe.hpp>
#include <graft/rules/lower/sorted_experts.hpp>

namespace graft::rules {

///   x ─┬─ router ── choices, weights ─┐        x ─┬─ router ─┐
///      └─ experts ──────────────────── sum  =>     └────────── MoE
struct Experts : Rule<"experts", ExpertsPattern> {
  static constexpr std::string_view summary = "Fuses a mixture of experts, or runs each expert only on its own tokens";
  static constexpr Stage stage = Stage::Fuse;
  static constexpr std::string_view follows = "quick-gelu";
  static constexpr std::string_view description = Mixture::name;
  static constexpr std::string_view needs = "MoE or Experts/sorted";
  static constexpr std::string_view fused_ops = "com.microsoft::MoE com.microsoft::QMoE";

  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    const Lowering<Mixture>* own = b.target().lowerings.find<Mixture>();
    return replace_experts(m, own ? own->write : cheapest_form, b);
  }

 private:
  static Value cheapest_form(Mixture& mixture, Builder& b) {
    using namespace detail::experts;
    const std::string obstacle = obstacle_to_moe(mixture, b.target());
    if (obstacle.empty()) return as_moe(mixture, b);
    if (mixture.is_dispatched || mixture.choices() >= mixture.experts())
      Builder::keep(fmt::format("no expert runs in vain, and {}", obstacle));
    b.note(fmt::format("tokens are sorted by expert, since {}", obstacle));
    return as_sorted_experts(mixture, b);
  }
};

}  // namespace graft::rules
