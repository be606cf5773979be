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

/// For a replacement with an operator that is newer than the usual opsets, the first that has it; else 0.
inline int64_t least_opset_for(const Term& replacement) {
  int64_t least = 0;
  for (const Term* term : terms_of(replacement)) {
    if (term->kind != Term::Kind::Op || !find_schema(term->name, newest_opset)) continue;
    for (int64_t opset = 21; !find_schema(term->name, opset); ++opset) least = std::max(least, opset + 1);
  }
  return least;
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
