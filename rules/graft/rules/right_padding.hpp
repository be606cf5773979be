#pragma once
// The assumption `right-padding`, and what it says about the sizes of a decoder's inputs.

#include <graft/core.hpp>

namespace graft::rules::detail::attention {

inline constexpr std::string_view right_padding = "right-padding";

inline constexpr std::string_view right_padding_promise =
    "every input has a row for each sequence; the mask has a 0 or 1 for each token so far; padding follows at least "
    "one real token, and only in the first step; positions count the real tokens; each past is this model's own last "
    "present. Outputs at padded positions are unspecified, and other inputs give wrong numbers without an error";

/// A Concat that appends new tokens to an input, and gives the result back to the caller.
struct Extended
    : Op<"Concat", Repeat<Either<FloatCastStep, ReshapeStep>, Var<"past">>, Var<"fresh">, Attr<"axis", -2>> {};

inline bool is_returned(Value value) {
  for (const Use& use : value->uses()) {
    const bool passes = use.index == 0 && (use.node->is("Cast") || is_reshape(use.node));
    if (use.node->is_exit() || (passes && is_returned(use.node->output()))) return true;
  }
  return false;
}

/// The standard's Attention holds its cache itself.
inline List<std::pair<Value, Value>> pasts_and_new_entries(const Model& model) {
  List<std::pair<Value, Value>> caches;
  const auto add = [&](Value past, Value fresh) {
    if (past && past->is_input() && past->graph() == &model.graph() && past->has_shape() && past->rank() == 4 &&
        !past->dim(2).is_constant() && fresh->has_shape())
      caches.push_back({past, fresh});
  };
  for (const Graph* graph : model.graphs()) {
    for (Node node : graph->root().is_function ? List<Node>{} : graph->nodes()) {
      for (size_t part = 1; part < 3 && node->is("Attention"); ++part) add(node->input(3 + part), node->input(part));
      const auto found =
          node->is("Concat") && is_returned(node->output()) ? match<Extended>(node->output()) : std::nullopt;
      if (found) add(found->value<"past">(), found->value<"fresh">());
    }
  }
  return caches;
}

/// All pasts have one length, nothing is empty, and no input is broadcast over the batch, the new tokens or the keys.
inline SizePromises right_padding_sizes(const Model& model) {
  using namespace graft::detail;
  const auto caches = pasts_and_new_entries(model);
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
    if (input->has_shape() && input->rank() == 2 && !input->dim(0).is_constant() && !input->dim(1).is_constant())
      promise(input->dim(0), batch);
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
      // One new token may well be broadcast over all keys.
      const bool is_own = other == known.resolve(batch) || other == known.resolve(tokens);
      if (pair.contains(known.resolve(size)) && atom && atom->operands.empty() && !is_own) promise(other, size);
    }
  }
  promises.nonzero = {batch, tokens};
  return promises;
}

}  // namespace graft::rules::detail::attention
