#pragma once

#include <graft/rules/attention/read_spelled.hpp>
#include <graft/rules/attention/read_standard.hpp>

namespace graft::rules {

/// Attention as any exporter spells it out, or as the standard's operator.
struct AttentionPattern : Either<detail::attention::Spelled, detail::attention::Standard> {};

/// Analyses the match, and refuses it unless it is provably attention. New values are staged in the builder.
inline Sdpa read_attention(const Match<AttentionPattern>& m, Builder& b) {
  using namespace detail::attention;
  Node root = m.root()->producer();
  return root->is("Attention") ? read_standard(root, b) : read_spelled(Match<Spelled>(m.captures()), b);
}

}  // namespace graft::rules
