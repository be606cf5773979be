#pragma once
// Patterns with several roots. They stand outermost, and a rule returns one replacement for each root.

#include <graft/pattern/checks.hpp>

namespace graft {

namespace detail {

constexpr bool roots_are_connected(std::span<const Term* const> roots) {
  for (size_t index = 1; index < roots.size(); ++index) {
    if (!shares_capture(*roots[index], *roots[index], roots.first(index))) return false;
  }
  return true;
}

}  // namespace detail

/// Several patterns that match at distinct values of one graph.
template <class... Patterns>
struct Roots {
  static_assert(sizeof...(Patterns) >= 2, "graft: Roots needs two or more patterns");
  static_assert(detail::roots_are_connected(detail::parts_of<Patterns...>),
                "graft: each root must share a capture with an earlier one");
  static constexpr detail::Term term{.kind = detail::Term::Kind::Roots, .parts = detail::value_parts<Patterns...>()};
};

/// All readers of a value that match `Step`, if there are at least so many. Each is a root, in the graph's order.
/// A name has one meaning in all of them, unless it is Local, and a reader that disagrees with the first is left out.
template <class Step, class Pattern, int64_t least = 2>
struct Readers {
  static_assert(detail::has_inner(Step::term, true), "graft: each alternative of a step must contain Inner");
  static_assert(least >= 1, "graft: Readers needs at least one reader");
  static constexpr detail::Term term{
      .kind = detail::Term::Kind::Readers, .parts = detail::value_parts<Step, Pattern>(), .low = least};
};

/// The whole node that `Pattern` matches: each output that it has is a root, whether anything reads it or not.
template <class Pattern>
struct Outputs {
  static constexpr detail::Term term{.kind = detail::Term::Kind::Outputs, .parts = detail::value_parts<Pattern>()};
};

}  // namespace graft
