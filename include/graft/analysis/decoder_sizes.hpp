#pragma once
// Size constraints that hold when a generation loop calls a decoder, for a rule's `promised_sizes`.

#include <graft/ir/model.hpp>
#include <graft/ir/size_relations.hpp>

namespace graft {

/// A KV cache input of shape `[batch, heads, length, size]`, and the new entries that are appended to it.
struct CacheStep {
  Value past;
  Value fresh;
};

/// Promises that all pasts have the same length, that the batch and the new tokens are not empty, and that no input is
/// broadcast over the batch, the new tokens or the keys.
inline SizePromises decoder_sizes(const Model& model, const List<CacheStep>& caches) {
  using namespace detail;
  if (caches.empty()) return {};
  SizePromises promises;
  SizeRelations known = relations_of(model.graph());
  const auto promise = [&](const Dim& a, const Dim& b) {
    if (known.resolve(a) == known.resolve(b) || !has_stable_text(a + b)) return;
    known.learn_equal(a, b);
    promises.equal.push_back({a, b});
  };
  const auto& [first_past, first_fresh] = caches[0];
  const Dim batch = first_past->dim(0);
  const Dim tokens = first_fresh->dim(-2);
  for (const auto& [past, fresh] : caches) {
    promise(past->dim(0), batch);
    promise(past->dim(2), first_past->dim(2));
  }
  for (Value input : model.graph().inputs()) {
    if (input->has_shape() && input->rank() == 2 && !input->dim(0).is_constant() && !input->dim(1).is_constant()) {
      promise(input->dim(0), batch);
      if (!is_float(input->type())) promises.nonzero.push_back(input->dim(1));  // tokens, positions or a mask
    }
  }
  List<DimPair> broadcasts;
  for (const Graph* graph : model.graphs()) broadcasts.append(relations_of(*graph).broadcasts());
  const Dim keys = first_past->dim(2) + tokens;
  for (const Dim& size : {batch, tokens}) {
    const AtomPtr atom = only_atom(known.resolve(size));
    for (const Dim& operand : atom && atom->kind == Atom::Kind::Broadcast ? atom->operands : Shape{})
      promise(operand, atom->operands[0]);
  }
  for (const Dim& size : {batch, keys, tokens}) {
    for (const auto& [a, b] : broadcasts) {
      const Shape pair{known.resolve(a), known.resolve(b)};
      const Dim other = pair[0] == known.resolve(size) ? pair[1] : pair[0];
      const AtomPtr atom = only_atom(other);
      // A single new token may legitimately be broadcast over all keys.
      const bool is_own = other == known.resolve(batch) || other == known.resolve(tokens);
      if (pair.contains(known.resolve(size)) && atom && atom->operands.empty() && !is_own) promise(other, size);
    }
  }
  promises.nonzero.append({batch, tokens});
  return promises;
}

}  // namespace graft
