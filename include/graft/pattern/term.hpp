#pragma once
// The table that patterns compile to. Each pattern type has one constexpr Term that points at those of its parts, so
// a part that is used twice is stored once, and a named struct inherits the table of the pattern that it names.

#include <graft/ir/node.hpp>
#include <graft/pattern/name.hpp>

namespace graft {

class Captures;

namespace detail {

struct ShapeSpec;

/// The value of an Attr or Scalar, as a template argument.
struct Literal {
  enum class Kind : uint8_t { Integer, Real, Text };
  static constexpr size_t longest_text = 47;

  Kind kind = Kind::Integer;
  int64_t integer = 0;
  double real = 0;
  std::array<char, longest_text + 1> text{};

  // NOLINTBEGIN(google-explicit-constructor, modernize-avoid-c-arrays): it is made from a literal
  constexpr Literal(std::integral auto value) : integer(value), real(static_cast<double>(value)) {}
  constexpr Literal(std::floating_point auto value) : kind(Kind::Real), real(value) {}
  template <size_t Size>
  constexpr Literal(const char (&value)[Size]) : kind(Kind::Text) {
    static_assert(Size <= longest_text + 1, "graft: the text of an Attr is too long");
    for (size_t i = 0; i < Size; ++i) text[i] = value[i];
  }
  // NOLINTEND(google-explicit-constructor, modernize-avoid-c-arrays)
};

struct Term {
  enum class Kind : uint8_t {
    // These match a value.
    Any,
    Const,
    Scalar,
    Factor,
    Op,
    Parent,
    Var,
    Each,
    Either,
    Repeat,
    Inner,
    Shaped,
    View,
    Where,
    Local,
    Like,
    // So do these, and further values, which become roots too.
    Roots,
    Readers,
    Outputs,
    // These stand for inputs of an Op.
    Absent,
    Optional,
    Rest,
    // These constrain the node of an Op.
    Attr,
    AttrVar,
    Ignore,
    Opset,
    As,
    Output,
  };

  /// How the name of an Op or Parent is read.
  enum class Naming : uint8_t { One, Set, Verbatim };

  Kind kind = Kind::Any;
  /// The name of the operator, capture or attribute; several for a Local or Ignore. For a Where, what it expects.
  std::string_view name{};
  std::span<const Term* const> parts{};
  /// An index, or the bounds of a range.
  int64_t low = 0;
  int64_t high = 0;
  std::span<const Literal> literals{};
  const ShapeSpec* shapes = nullptr;
  bool (*on_value)(Value) = nullptr;
  bool (*on_captures)(const Captures&) = nullptr;
  /// In place of `on_value`, in a table that is built at run time.
  const std::function<bool(Value)>* on_value_closure = nullptr;
  /// Why it matters, for explanations.
  std::string_view why{};
  /// The name that an AttrVar binds.
  std::string_view variable{};
  Naming naming = Naming::One;
  /// What the generator may build in its place.
  std::span<const Term* const> samples{};

  constexpr bool matches_value() const { return kind <= Kind::Outputs; }
  constexpr bool has_several_roots() const { return kind >= Kind::Roots && kind <= Kind::Outputs; }
  /// Whether its first part is a step, in which Inner stands for its second.
  constexpr bool binds_inner() const { return kind == Kind::Repeat || kind == Kind::Readers; }
  constexpr bool names_attribute() const { return kind == Kind::Attr || kind == Kind::AttrVar; }
  constexpr bool is_node() const { return kind == Kind::Op || kind == Kind::Parent; }
  /// A Where on Any, whose predicate therefore assumes nothing about the value.
  constexpr bool tests_a_leaf() const { return tests_value() && parts[0]->kind == Kind::Any; }
  constexpr bool tests_value() const { return on_value || on_value_closure; }
  bool accepts(Value value) const { return on_value ? on_value(value) : (*on_value_closure)(value); }
  constexpr bool constrains_node() const { return kind >= Kind::Attr; }
};

template <class T>
concept HasTerm = requires { T::term.kind; };

template <class... Parts>
inline constexpr std::array<const Term*, sizeof...(Parts)> parts_of{&Parts::term...};

template <Literal... values>
inline constexpr std::array<Literal, sizeof...(values)> literals_of{values...};

/// The terms of parts that must each match a value.
template <class... Parts>
consteval std::span<const Term* const> value_parts() {
  static_assert((HasTerm<Parts> && ...), "graft: this is not a pattern");
  static_assert((Parts::term.matches_value() && ...),
                "graft: Attr, Opset, As, Output, Absent, Optional and Rest belong directly in an Op");
  static_assert((!Parts::term.has_several_roots() && ...), "graft: Roots, Readers and Outputs must be outermost");
  return parts_of<Parts...>;
}

}  // namespace detail

}  // namespace graft
