#pragma once
// Patterns that end a branch, and captures.

#include <graft/pattern/term.hpp>

namespace graft {

/// Any value.
struct Any {
  static constexpr detail::Term term{};
};

/// Captures the value that `Pattern` matches. A name used twice is the same value.
template <Name name, class Pattern = Any>
struct Var {
  static_assert(!name.view().empty(), "graft: a capture needs a name");
  static constexpr detail::Term term{
      .kind = detail::Term::Kind::Var, .name = name.view(), .parts = detail::value_parts<Pattern>()};
};

/// Adds the value to a list, outermost first: the capture for the parts of a Repeat or Rest.
template <Name name, class Pattern = Any>
struct Each {
  static_assert(!name.view().empty(), "graft: a capture needs a name");
  static constexpr detail::Term term{
      .kind = detail::Term::Kind::Each, .name = name.view(), .parts = detail::value_parts<Pattern>()};
};

/// A value that no caller can change, captured if it has a name. An initializer that is also an input is not one.
template <Name name = "">
struct Const {
  static constexpr detail::Term term{.kind = detail::Term::Kind::Const, .name = name.view()};
};

/// A constant with one element: any, or exactly `value` as the constant's own type rounds it.
template <detail::Literal... value>
struct Scalar {
  static_assert(sizeof...(value) <= 1 && ((value.kind != detail::Literal::Kind::Text) && ...),
                "graft: Scalar takes one number; to capture it, write Var<\"name\", Scalar<>>");
  static constexpr detail::Term term{.kind = detail::Term::Kind::Scalar, .literals = detail::literals_of<value...>};
};

}  // namespace graft
