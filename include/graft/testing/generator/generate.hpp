#pragma once
// One graph for a pattern, in an opset that suits it.

#include <graft/testing/generator/generator.hpp>

namespace graft::detail {

/// The opsets in which many operators changed, and the ends of the pattern's own Opset ranges.
inline Ints opsets_for(const List<const Term*>& terms) {
  constexpr int64_t oldest = 11;
  Ints opsets{12, 13, 17, 17, 18, 21, 23};
  for (const Term* term : terms) {
    for (const int64_t version : term->kind == Term::Kind::Opset ? Ints{term->low, term->high} : Ints{}) {
      if (version >= oldest && version <= newest_opset) opsets.push_back(version);
    }
  }
  return opsets;
}

/// The first opset that has all operators of a replacement, if that is later than the usual ones; else 0.
inline int64_t least_opset_for(const Term& replacement) {
  constexpr int64_t usual = 21;
  int64_t least = 0;
  for (const Term* term : terms_of(replacement))
    least = std::max(least, term->kind == Term::Kind::Op ? first_opset(term->name) : 0);
  return least > usual ? least : 0;
}

/// The graph takes the choice `aim`, if that has a term. Throws if this attempt fails.
inline Generated generate(const Term& pattern, const Choice& aim, const GraphSpec& spec, Random& random) {
  const Chooser chooser(pattern, aim);
  for (int64_t opset = std::max(random.pick(opsets_for(terms_of(pattern))), spec.least_opset);;) {
    const Random start = random;  // so that a later opset gets the same choices
    try {
      return Generator::run(pattern, chooser, opset, spec, random);
    } catch (const NeedsOpset& needed) {
      opset = needed.version;
      random = start;
    }
  }
}

}  // namespace graft::detail
