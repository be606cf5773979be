#pragma once

#include <graft/pattern/leaves.hpp>
#include <graft/pattern/operators.hpp>

namespace graft {

namespace detail {

constexpr bool rest_is_last(std::span<const Term* const> parts) {
  bool after_rest = false;
  for (const Term* part : parts) {
    if (after_rest && !part->constrains_node()) return false;
    after_rest = after_rest || part->kind == Term::Kind::Rest;
  }
  return true;
}

}  // namespace detail

/// The first output of a node with this operator (`"Relu"`, `"com.microsoft::Gelu"`) and exactly these inputs.
/// `"Add|Mul"` is either, `"*"` is any, and `"@elementwise"`, `"@view"` and `"@reshape"` are classes. Two inputs of a
/// commutative operator match in either order. Attr, AttrVar, Ignore, Opset, As and Output may stand anywhere among
/// them.
template <Name op, class... Parts>
struct Op {
  static_assert(!op.view().empty(), "graft: an Op needs an operator");
  static_assert((detail::HasTerm<Parts> && ...), "graft: this is not a pattern");
  static_assert((!Parts::term.has_several_roots() && ...), "graft: Roots, Readers and Outputs must be outermost");
  static_assert(detail::rest_is_last(detail::parts_of<Parts...>), "graft: Rest must be the last input");
  static constexpr detail::Term term = detail::node_term(detail::Term::Kind::Op, op.view(), detail::parts_of<Parts...>);
  static_assert(detail::has_known_names<term>());
};

/// In a replacement: a node with the operator and attributes of a captured one, and these inputs. An Attr or AttrVar
/// among them changes that attribute. Without inputs, it has those of the captured node.
template <Name node, class... Parts>
struct Like {
  static_assert((detail::HasTerm<Parts> && ...), "graft: this is not a pattern");
  static constexpr detail::Term term{
      .kind = detail::Term::Kind::Like, .name = node.view(), .parts = detail::parts_of<Parts...>};
};

/// An omitted input.
struct Absent {
  static constexpr detail::Term term{.kind = detail::Term::Kind::Absent};
};

/// An input that is either omitted or matches.
template <class Pattern = Any>
struct Optional {
  static constexpr detail::Term term{.kind = detail::Term::Kind::Optional, .parts = detail::value_parts<Pattern>()};
};

/// All remaining inputs, if any. Each one that is present must match.
template <class Pattern = Any>
struct Rest {
  static constexpr detail::Term term{.kind = detail::Term::Kind::Rest, .parts = detail::value_parts<Pattern>()};
};

/// The attribute has this value or list: as written, as the input that replaced it in later opsets (which the Op then
/// need not list), or by default. `axis` and `axes` are compared as axes, so -1 matches 3 where the rank is 4.
template <Name name, detail::Literal... values>
struct Attr {
  static_assert(sizeof...(values) > 0, "graft: an Attr needs a value");
  static constexpr detail::Term term{
      .kind = detail::Term::Kind::Attr, .name = name.view(), .literals = detail::literals_of<values...>};
};

/// Captures the attribute, whatever it is, as the variable `variable`. A variable used twice is the same value. In a
/// replacement, it sets the attribute to that value.
template <Name name, Name variable = name>
struct AttrVar {
  static_assert(!variable.view().empty(), "graft: a capture needs a name");
  static constexpr detail::Term term{
      .kind = detail::Term::Kind::AttrVar, .name = name.view(), .variable = variable.view()};
};

/// The rule is right whatever these attributes are, which stand between spaces; `Ignore<>` says so of all. Otherwise
/// it refuses a node with an attribute that is not at its default, and that it neither tests, reads nor carries over.
template <Name names = "">
struct Ignore {
  static constexpr detail::Term term{.kind = detail::Term::Kind::Ignore, .name = names.view()};
};

/// An Attr, with an explanation that a near miss shows when the attribute has another value.
template <class Part, Name why>
struct Because {
  static_assert(Part::term.kind == detail::Term::Kind::Attr, "graft: Because takes an Attr");
  static constexpr detail::Term term = [] {
    detail::Term explained = Part::term;
    explained.why = why.view();
    return explained;
  }();
};

/// The model imports the operator's domain at a version in this range.
template <int64_t first, int64_t last = INT64_MAX>
struct Opset {
  static_assert(first <= last, "graft: the Opset range is empty");
  static constexpr detail::Term term{.kind = detail::Term::Kind::Opset, .low = first, .high = last};
};

/// Captures the node. A name used twice is the same node.
template <Name name>
struct As {
  static_assert(!name.view().empty(), "graft: a capture needs a name");
  static constexpr detail::Term term{.kind = detail::Term::Kind::As, .name = name.view()};
};

/// The Op matches this output of its node, not the first.
template <size_t index>
struct Output {
  static constexpr detail::Term term{.kind = detail::Term::Kind::Output, .low = index};
};

}  // namespace graft
