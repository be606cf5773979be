#pragma once

#include <graft/rewrite/rule.hpp>

namespace graft {

namespace detail {

constexpr bool is_buildable(const Term& term) {
  using enum Term::Kind;
  if (term.kind == Var) return term.parts[0]->kind == Any;
  if (term.kind == Const) return !term.name.empty();
  if (term.kind == Scalar) return !term.literals.empty();
  bool buildable = term.kind == Op || term.kind == Attr || term.kind == Absent;
  for (const Term* part : term.parts) buildable = buildable && is_buildable(*part);
  return buildable;
}

constexpr bool reads_only_captures(const Term& replacement, const Term& pattern) {
  if (replacement.kind == Term::Kind::Var || replacement.kind == Term::Kind::Const) {
    return presence(pattern, Sort::Value, replacement.name) == Presence::Always;
  }
  bool bound = true;
  for (const Term* part : replacement.parts) bound = bound && reads_only_captures(*part, pattern);
  return bound;
}

inline Attribute build_attribute(const Term& term) {
  using Kind = Attribute::Kind;
  bool real = false;
  for (const Literal& literal : term.literals) real = real || literal.kind == Literal::Kind::Real;
  bool list = term.literals.size() > 1;
  for (const char* name :
       {"axes", "perm", "pads", "strides", "dilations", "kernel_shape", "starts", "ends", "split", "shape"}) {
    list = list || term.name == name;
  }
  Attribute attribute;
  attribute.name = term.name;
  for (const Literal& literal : term.literals) {
    if (literal.kind == Literal::Kind::Text) {
      attribute.kind = list ? Kind::StringList : Kind::String;
      attribute.strings.push_back(literal.text.data());
    } else if (real) {
      attribute.kind = list ? Kind::FloatList : Kind::Float;
      attribute.floats.push_back(static_cast<float>(literal.real));
    } else {
      attribute.kind = list ? Kind::IntList : Kind::Int;
      attribute.ints.push_back(literal.integer);
    }
  }
  return attribute;
}

/// A Scalar takes `type`: that of the last other input of its Op, or else of the root.
inline Value build(const Term& term, const Captures& captures, Builder& builder, ElementType type) {
  if (term.kind == Term::Kind::Scalar) return builder.scalar(type, term.literals[0].real);
  if (term.kind != Term::Kind::Op) return term.kind == Term::Kind::Absent ? nullptr : captures.value(term.name);
  Values inputs;
  Attributes attributes;
  for (const Term* part : term.parts) {
    if (part->kind == Term::Kind::Attr) {
      attributes.push_back(build_attribute(*part));
    } else if (Value input = inputs.push_back(
                   part->kind == Term::Kind::Scalar ? nullptr : build(*part, captures, builder, type))) {
      type = term.name == "Where" && inputs.size() == 1 ? type : input->type();
    }
  }
  for (size_t index = 0; const Term* part : term.parts) {
    if (part->kind == Term::Kind::Scalar) inputs[index] = build(*part, captures, builder, type);
    if (part->kind != Term::Kind::Attr) ++index;
  }
  return builder.op(std::string(term.name), std::move(inputs), attributes);
}

}  // namespace detail

/// A rule without a body. `To` is made of Op, Attr, Absent, Scalar and the captures of `From`.
template <Name rule_name, class From, class To>
struct Rewrite : Rule<rule_name, From> {
  static_assert(detail::is_buildable(To::term),
                "graft: a replacement is made of Op, Attr, Absent, Scalar<value> and captures");
  static_assert(detail::reads_only_captures(To::term, From::term),
                "graft: the replacement uses a name that the pattern does not always capture");

  static Value rewrite(const Match<From>& match, Builder& builder) {
    return detail::build(To::term, match.captures(), builder, match.root()->type());
  }
};

}  // namespace graft
