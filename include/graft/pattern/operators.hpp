#pragma once
// The operators that an Op or Parent names, and the mistakes in those names that are known at compile time.

#include <graft/pattern/term.hpp>
#include <graft/schema/operator_names.hpp>

namespace graft::detail {

inline constexpr std::string_view any_operator = "*";
inline constexpr std::string_view elementwise_class = "@elementwise";
inline constexpr std::string_view view_class = "@view";
inline constexpr std::string_view reshape_class = "@reshape";

constexpr bool is_class(std::string_view name) { return name == any_operator || name.starts_with('@'); }

/// The term of a node with the operator, or one of the operators, that `op` names.
constexpr Term node_term(Term::Kind kind, std::string_view op, std::span<const Term* const> parts) {
  Term term{.kind = kind, .name = without_mark(op), .parts = parts};
  if (op.starts_with(verbatim_mark)) {
    term.naming = Term::Naming::Verbatim;
  } else if (std::string_view rest = op; is_class(take_word(rest, '|')) || !rest.empty()) {
    term.naming = Term::Naming::Set;
  }
  return term;
}

/// The operators and classes that a term names.
inline List<std::string_view> operators_of(const Term& term) {
  return term.naming == Term::Naming::Set ? words_of(term.name, '|') : List{term.name};
}

/// The corrections are empty for names that are right.
struct NameFaults {
  std::string_view op{};
  std::string_view attribute{};
  bool has_wrong_kind = false;
  bool has_wrong_arity = false;
};

/// A pattern compares numbers, so there an integer stands for a float too. A replacement must be exact.
constexpr bool fits_kind(const Term& attr, std::string_view kind, bool is_exact) {
  using enum Literal::Kind;
  bool fits = attr.literals.size() == 1 || kind.ends_with('s');
  for (const Literal& literal : attr.literals) {
    const bool is_float = literal.kind == Real || (literal.kind == Integer && !is_exact);
    fits = fits && (kind.starts_with("float")
                        ? is_float
                        : kind.starts_with(literal.kind == Text ? "string" : "int") && literal.kind != Real);
  }
  return fits;
}

constexpr bool fits_arity(const Term& op, const NameRow& row) {
  size_t needed = 0;
  size_t possible = 0;
  for (const Term* part : op.parts) {
    const bool may_be_input = part->names_attribute() || part->kind == Term::Kind::Ignore;
    if (!part->constrains_node() || may_be_input) possible += part->kind == Term::Kind::Rest ? row.least_inputs : 1;
    if (part->matches_value()) ++needed;
  }
  return needed <= row.most_inputs && possible >= row.least_inputs;
}

constexpr void check_attributes(const Term& op, const NameRow& row, bool is_exact, NameFaults& faults) {
  for (const Term* part : op.parts) {
    if (!part->names_attribute() && part->kind != Term::Kind::Ignore) continue;
    for (std::string_view names = part->name; !names.empty() && faults.attribute.empty();)
      faults.attribute = correction_of_attribute(row, take_word(names));
    const std::string_view kind = part->kind == Term::Kind::Attr ? row.kind_of(part->name) : "";
    faults.has_wrong_kind = faults.has_wrong_kind || (!kind.empty() && !fits_kind(*part, kind, is_exact));
  }
}

/// In a set, the inputs and attributes must suit one of the operators.
constexpr NameFaults name_faults(const Term& op, bool is_exact = false) {
  NameFaults faults;
  bool suits_one = op.naming == Term::Naming::Verbatim;
  for (std::string_view rest = op.name; op.naming != Term::Naming::Verbatim && !rest.empty();) {
    const std::string_view name = take_word(rest, '|');
    if (is_class(name)) {
      NearestName nearest{name};
      for (const std::string_view known : {any_operator, elementwise_class, view_class, reshape_class})
        nearest.offer(known, known);
      if (nearest.name != name) return {.op = nearest.name};
    }
    const NameRow* row = find_name_row(name);
    if (const auto meant = row || is_class(name) ? "" : correction_of_operator(name); !meant.empty())
      return {.op = meant};
    faults = {};
    if (row) check_attributes(op, *row, is_exact, faults);
    if (row && op.kind == Term::Kind::Op) faults.has_wrong_arity = !fits_arity(op, *row) && row->is_complete();
    suits_one = suits_one || (faults.attribute.empty() && !faults.has_wrong_kind && !faults.has_wrong_arity);
  }
  return suits_one ? NameFaults{} : faults;
}

/// The compiler prints the argument of one that is false.
template <Name<64> correction>
inline constexpr bool did_you_mean = correction.letters[0] == '\0';

template <const Term& op>
consteval bool has_known_names() {
  constexpr NameFaults faults = name_faults(op);
  static_assert(did_you_mean<Name<64>(faults.op)>,
                "graft: there is no such operator; for one of your own without a domain, write \"=Name\"");
  static_assert(did_you_mean<Name<64>(faults.attribute)>, "graft: the operator has no such attribute");
  static_assert(!faults.has_wrong_kind, "graft: the attribute has another kind: integer, float or text, one or a list");
  static_assert(!faults.has_wrong_arity, "graft: the operator has another number of inputs; Rest<> leaves them open");
  return true;
}

}  // namespace graft::detail
