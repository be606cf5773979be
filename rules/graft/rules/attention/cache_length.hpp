#pragma once

#include <graft/rules/attention/right_padding.hpp>

namespace graft::rules {

namespace detail::attention {

struct PastLength : Op<"Gather", Op<"Shape", Var<"past">>, Const<>> {};

inline bool is_given(const Dim& size, const Graph& graph) {
  const auto has_it = [&](Value input) { return input->has_shape() && input->shape().contains(size); };
  return size.is_constant() || std::any_of(graph.inputs().begin(), graph.inputs().end(), has_it);
}

}  // namespace detail::attention

///   past ── Shape ── Gather   =>   the total length that GroupQueryAttention is given, less the new tokens
///
/// A model may derive its positions from the length of its past. For a preallocated buffer, that is its capacity.
struct CacheLength : Rule<"cache-length", detail::attention::PastLength> {
  static constexpr std::string_view summary =
      "Reads the past's length from the mask, so that the cache can be one buffer";
  static constexpr Stage stage = Stage::Pack;
  static constexpr std::string_view needs = "GroupQueryAttention";
  static constexpr std::string_view assumption = detail::attention::right_padding;
  static constexpr std::string_view promise = detail::attention::right_padding_promise;

  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    Value past = m.value<"past">();
    List<Use> uses = past->uses();
    for (const Use& use : past->uses()) {
      if (use.node->is("Cast")) uses.append(use.node->output()->uses());
    }
    for (const Use& use : uses) {
      if (!use.node->is("com.microsoft::GroupQueryAttention") || role_of(use) != Parameter::Role::Past) continue;
      Value total = input_named(use.node, "total_sequence_length");
      if (past->rank() != 4 || use.node->input(0)->rank() != 3) continue;
      if (!total || !total->facts.elements || m.root()->facts.elements != Shape{past->dim(2)}) continue;
      const Dim tokens = use.node->input(0)->dim(1);
      if (!detail::attention::is_given(tokens, past->graph()->root()))
        continue;  // else it may be computed from the past's length
      const Dim length = total->facts.elements->at(0) - tokens;
      if (b.simplest(length) != b.simplest(past->dim(2)) && b.assume(assumption))
        return b.reshape(b.sizes({length}), m.root()->shape());
    }
    Builder::decline();
  }
};

}  // namespace graft::rules
