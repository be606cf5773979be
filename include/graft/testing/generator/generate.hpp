#pragma once
// One graph for a pattern, in an opset and a type that suit it.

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

/// Mostly float32, in which the smallest errors show.
inline List<ElementType> types_for(const List<const Term*>& terms) {
  using enum ElementType;
  List<ElementType> types{Float32, Float32, Float32, Float32, Float16};
  for (const Term* term : terms) {
    const OperatorSchema* schema = term->is_node() ? find_schema(term->name) : nullptr;
    if (term->is_node() && !(schema && schema->is(Trait::TakesIntegers))) return types;
  }
  types.push_back(Int32);
  return types;
}

/// The graph takes the choice `aim`, if that has a term. Throws if this attempt fails.
inline Model generate(const Term& pattern, const Choice& aim, Random& random) {
  const List<const Term*> terms = terms_of(pattern);
  const Chooser chooser(pattern, aim);
  const ElementType type = random.pick(types_for(terms));
  for (int64_t opset = random.pick(opsets_for(terms));;) {
    const Random start = random;  // so that a later opset gets the same choices
    try {
      return Generator::run(pattern, chooser, opset, type, random);
    } catch (const NeedsOpset& needed) {
      opset = needed.version;
      random = start;
    }
  }
}

}  // namespace graft::detail
