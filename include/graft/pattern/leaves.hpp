#pragma once
// Leaf patterns and captures.

#include <graft/pattern/checks.hpp>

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

/// `Pattern`, in which these names, between spaces, are new each time that it matches, as in each step of a Repeat.
/// They may be captures, letters of shapes and attribute variables. `Match::each` reads them.
template <Name names, class Pattern>
struct Local {
  using Body = Pattern;
  static constexpr detail::Term term{
      .kind = detail::Term::Kind::Local, .name = names.view(), .parts = detail::value_parts<Pattern>()};
  static_assert(detail::binds_each(Pattern::term, names.view()), "graft: a name of this Local is not in its pattern");
};

/// A constant, captured if a name is given. An initializer that is also an input is overridable, and does not match.
template <Name name = "">
struct Const {
  static constexpr detail::Term term{.kind = detail::Term::Kind::Const, .name = name.view()};
};

/// A constant with one element: any, or exactly `value` rounded to the constant's type. As an operand that is
/// broadcast, it must not raise the rank of the result.
template <detail::Literal... value>
struct Scalar {
  static_assert(sizeof...(value) <= 1 && ((value.kind != detail::Literal::Kind::Text) && ...),
                "graft: Scalar takes one number; to capture it, write Var<\"name\", Scalar<>>");
  static constexpr detail::Term term{.kind = detail::Term::Kind::Scalar, .literals = detail::literals_of<value...>};
};

}  // namespace graft
