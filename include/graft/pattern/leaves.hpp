#pragma once
// Leaf patterns and captures.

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

/// Appends the value to a list capture, outermost first. Use it inside a Repeat or Rest.
template <Name name, class Pattern = Any>
struct Each {
  static_assert(!name.view().empty(), "graft: a capture needs a name");
  static constexpr detail::Term term{
      .kind = detail::Term::Kind::Each, .name = name.view(), .parts = detail::value_parts<Pattern>()};
};

/// A constant, captured if a name is given. An initializer that is also an input is overridable, and does not match.
template <Name name = "">
struct Const {
  static constexpr detail::Term term{.kind = detail::Term::Kind::Const, .name = name.view()};
};

/// A constant with one element: any, or exactly `value` rounded to the constant's type.
template <detail::Literal... value>
struct Scalar {
  static_assert(sizeof...(value) <= 1 && ((value.kind != detail::Literal::Kind::Text) && ...),
                "graft: Scalar takes one number; to capture it, write Var<\"name\", Scalar<>>");
  static constexpr detail::Term term{.kind = detail::Term::Kind::Scalar, .literals = detail::literals_of<value...>};
};

}  // namespace graft
