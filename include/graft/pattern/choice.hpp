#pragma once
// Alternatives and repetition.

#include <graft/pattern/checks.hpp>

namespace graft {

/// The first alternative with which the whole pattern matches.
template <class... Alternatives>
struct Either {
  static_assert(sizeof...(Alternatives) >= 2, "graft: Either needs two or more alternatives");
  static constexpr detail::Term term{.kind = detail::Term::Kind::Either,
                                     .parts = detail::value_parts<Alternatives...>()};
};

/// In the step of a Repeat, Maybe or Readers: the placeholder for the value that the step reads.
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

/// `Step` around `Pattern`, exactly once.
template <class Step, class Pattern>
struct Around : Repeat<Step, Pattern, 1, 1> {};

/// `Pattern`, with or without `Step` around it.
template <class Step, class Pattern>
struct Maybe : Repeat<Step, Pattern, 0, 1> {};

}  // namespace graft
