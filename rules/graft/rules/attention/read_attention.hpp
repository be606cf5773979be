#pragma once

#include <graft/rules/attention/read_spelled.hpp>
#include <graft/rules/attention/read_standard.hpp>
#include <graft/rules/attention/sinks.hpp>

namespace graft::rules {

/// Attention as any exporter spells it out, or as the standard's operator.
struct AttentionPattern : Either<detail::attention::Spelled, detail::attention::Standard> {};

namespace detail::attention {

/// The attention without its sinks, and those, or null.
inline std::pair<Sdpa, Value> read_with_sinks(const Match<AttentionPattern>& m, Builder& b) {
  Node root = m.root()->producer();
  if (root->is("Attention")) return {read_standard(root, b), nullptr};
  const Match<Spelled> spelled(m.captures());
  const Sdpa a = read_spelled(spelled, b);
  return {a, read_sinks(spelled, a, b)};
}

}  // namespace detail::attention

/// Analyses the match, and refuses it unless it is provably attention. New values are staged in the builder.
/// Sinks become one more key.
inline Sdpa read_attention(const Match<AttentionPattern>& m, Builder& b) {
  const auto [a, sinks] = detail::attention::read_with_sinks(m, b);
  return sinks ? detail::attention::with_sink_key(a, sinks, b) : a;
}

}  // namespace graft::rules
