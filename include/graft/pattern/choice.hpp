#pragma once
// Alternatives, repetition and several roots.

#include <graft/pattern/checks.hpp>

namespace graft {

/// The first alternative with which the whole pattern matches.
template <class... Alternatives>
struct Either {
  static_assert(sizeof...(Alternatives) >= 2, "graft: Either needs two or more alternatives");
  static constexpr detail::Term term{.kind = detail::Term::Kind::Either,
                                     .parts = detail::value_parts<Alternatives...>()};
};

/// In the step of a Repeat or Maybe: the placeholder for the rest of the chain.
struct Inner {
  static constexpr detail::Term term{.kind = detail::Term::Kind::Inner};
};

/// `Step` from `least` to `most` times around `Pattern`, the longest chain first.
template <class Step, class Pattern, int64_t least = 0, int64_t most = 16>
struct Repeat {
  static_assert(detail::has_inner(Step::term, true), "graft: each alternative of a step must contain Inner");
  static_assert(0 <= least && least <= most, "graft: the range of a Repeat is empty");
  static constexpr detail::Term term{
      .kind = detail::Term::Kind::Repeat, .parts = detail::value_parts<Step, Pattern>(), .low = least, .high = most};
};

/// `Pattern`, with or without `Step` around it.
template <class Step, class Pattern>
struct Maybe : Repeat<Step, Pattern, 0, 1> {};

namespace detail {

constexpr bool roots_are_connected(std::span<const Term* const> roots) {
  for (size_t index = 1; index < roots.size(); ++index) {
    if (!shares_capture(*roots[index], *roots[index], roots.first(index))) return false;
  }
  return true;
}

}  // namespace detail

/// Several patterns that match at distinct values of one graph. A rule returns one replacement for each.
template <class... Patterns>
struct Roots {
  static_assert(sizeof...(Patterns) >= 2, "graft: Roots needs two or more patterns");
  static_assert(detail::roots_are_connected(detail::parts_of<Patterns...>),
                "graft: each root must share a capture with an earlier one");
  static constexpr detail::Term term{.kind = detail::Term::Kind::Roots, .parts = detail::value_parts<Patterns...>()};
};

}  // namespace graft
