#pragma once
// The assumption `right-padding`, and what it says about the sizes of a decoder's inputs.

#include <graft/analysis/decoder_sizes.hpp>
#include <graft/core.hpp>

namespace graft::rules::detail::attention {

inline constexpr std::string_view right_padding = "right-padding";

inline constexpr std::string_view right_padding_promise =
    "every input has a row for each sequence; the mask has a 0 or 1 for each token so far; padding follows at least "
    "one real token, and only in the first step; positions count the real tokens; each past is this model's own last "
    "present. Outputs at padded positions are unspecified, and other inputs give wrong numbers without an error";

/// A Concat that appends new tokens to a past. `pasts_and_new_entries` checks that it extends an input and is returned.
struct Extended
    : Op<"Concat", Repeat<Either<FloatCastStep, ReshapeStep>, Var<"past">>, Var<"fresh">, Attr<"axis", -2>> {};

inline bool is_returned(Value value) {
  for (const Use& use : value->uses()) {
    const bool passes = use.index == 0 && (use.node->is("Cast") || is_reshape(use.node));
    if (use.node->is_exit() || (passes && is_returned(use.node->output()))) return true;
  }
  return false;
}

/// The model's KV caches: those that a Concat extends, and those that the standard's Attention extends itself.
inline List<CacheStep> pasts_and_new_entries(const Model& model) {
  List<CacheStep> caches;
  const auto add = [&](Value past, Value fresh) {
    if (past && past->is_input() && past->graph() == &model.graph() && past->has_shape() && past->rank() == 4 &&
        !past->dim(2).is_constant() && fresh->has_shape())
      caches.push_back({past, fresh});
  };
  for (const Graph* graph : model.graphs()) {
    for (Node node : graph->root().is_function ? List<Node>{} : graph->nodes()) {
      if (node->is("Attention")) {
        add(input_named(node, "past_key"), input_named(node, "K"));
        add(input_named(node, "past_value"), input_named(node, "V"));
      }
      const auto found =
          node->is("Concat") && is_returned(node->output()) ? match<Extended>(node->output()) : std::nullopt;
      if (found) add(found->value<"past">(), found->value<"fresh">());
    }
  }
  return caches;
}

inline SizePromises right_padding_sizes(const Model& model) {
  return decoder_sizes(model, pasts_and_new_entries(model));
}

}  // namespace graft::rules::detail::attention
