#pragma once

#include <range/v3/range/conversion.hpp>
#include <range/v3/view/filter.hpp>
#include <range/v3/view/indices.hpp>

#include <graft/testing/choices.hpp>
#include <graft/testing/random.hpp>

namespace graft::detail {

/// Resolves a pattern's choices at random, but steers towards one of them, the focus, until it is taken.
class Chooser {
 public:
  /// A `focus` without a term means no steering.
  Chooser(const Term& pattern, const Choice& focus) : focus_(focus) {
    if (focus.term) mark(pattern);
  }

  /// `richness` is the chance of one more step of a Repeat. `steering` is cleared when the focus is taken.
  int64_t choose(const Term& term, double richness, bool& steering, Random& random) const {
    if (steering && &term == focus_.term) {
      steering = false;
      return focus_.option;
    }
    const auto leads_there = [&](size_t part) { return steering && on_the_way_.contains(term.parts[part]); };
    if (term.is_node()) return static_cast<int64_t>(random.below(std::max<size_t>(operator_choices(term).size(), 1)));
    if (term.kind == Term::Kind::Optional) return leads_there(0) || random.chance(0.5) ? 1 : 0;
    if (term.kind == Term::Kind::Repeat) {
      // If both the repeated step and the innermost pattern contain the focus, either will do.
      int64_t count = std::max<int64_t>(term.low, leads_there(0) && (!leads_there(1) || random.chance(0.3)) ? 1 : 0);
      while (count < term.low + 3 && random.chance(term.high == 1 ? 0.5 : richness)) ++count;
      return std::min(count, term.high);
    }
    const auto ways =
        ranges::views::indices(term.parts.size()) | ranges::views::filter(leads_there) | ranges::to<List>();
    return static_cast<int64_t>(ways.empty() ? random.below(term.parts.size()) : random.pick(ways));
  }

  /// Whether to build one of a term's samples in its place.
  bool takes_sample(const Term& term, bool steering, Random& random) const {
    return !term.samples.empty() && random.chance(steering && on_the_way_.contains(&term) ? 0.3 : 0.7);
  }

 private:
  bool mark(const Term& term) {
    if (seen_.contains(&term)) return on_the_way_.contains(&term);
    seen_.push_back(&term);
    bool leads_there = &term == focus_.term;
    for (const Term* part : term.parts) leads_there = mark(*part) || leads_there;
    if (leads_there) on_the_way_.push_back(&term);
    return leads_there;
  }

  Choice focus_;
  List<const Term*> seen_;
  List<const Term*> on_the_way_;
};

}  // namespace graft::detail
