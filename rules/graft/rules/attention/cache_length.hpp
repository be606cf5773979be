#pragma once

#include <graft/rules/attention/right_padding.hpp>

namespace graft::rules {

namespace detail::attention {

struct SizeOfPast : Path<Parent<"Gather", 0>, Parent<"Shape", 0, "sizes">, Shaped<Var<"past">, "_ _ P _">> {};

template <class PastKey, class PastValue>
struct Extends : Op<"com.microsoft::GroupQueryAttention", Shaped<Any, "_ S _">, Optional<>, Optional<>, PastKey,
                    PastValue, Any, Var<"total">, Rest<>> {};
struct Past : Maybe<FloatCastStep, Var<"past">> {};

/// The second root is the operator that extends the past, which stays as it is.
struct PastLength : Roots<SuchAs<SizeOfPast, Op<"Gather", Op<"Shape", Var<"past">>, Scalar<2>>>,
                          Either<Extends<Past, Any>, Extends<Any, Past>>> {};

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

  static Values rewrite(const Match<Pattern>& m, Builder& b) {
    const std::optional<Shape>& total = m.value<"total">()->facts.elements;
    if (m.dim<"P">().is_constant() || !total || total->size() != 1 || m.root()->facts.elements != Shape{m.dim<"P">()})
      Builder::decline();
    // Otherwise the count of new tokens may be computed from the past's length.
    if (!detail::attention::is_given(m.dim<"S">(), m.root()->graph()->root())) Builder::decline();
    const Dim length = total->at(0) - m.dim<"S">();
    if (b.simplest(length) == b.simplest(m.dim<"P">()) || !b.assume(assumption)) Builder::decline();
    b.ignore_attributes(m.node<"sizes">());  // the root's elements show which size it is
    return {b.reshape(b.sizes({length}), m.root()->shape()), m.roots()[1]};
  }
};

}  // namespace graft::rules
