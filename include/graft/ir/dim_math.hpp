#pragma once
// The non-polynomial operations on Dim. Each simplifies where it can, and otherwise makes a new atom.

#include <numeric>

#include <graft/ir/dim.hpp>
#include <graft/support/error.hpp>

namespace graft {

namespace detail {

inline Dim compound(Atom::Kind kind, std::string_view name, List<Dim> operands, std::optional<int64_t> minimum) {
  constexpr size_t longest_key = 2048;  // nested terms would grow exponentially
  std::string key = std::string(name) + to_string(operands);
  if (key.size() > longest_key) return minimum >= 0 ? Dim::unknown() : Dim::unknown_integer();
  return Dim::from_atom({kind, std::move(key), minimum, std::move(operands)});
}

/// Whether they are provably unequal; `!=` only says that they are not provably equal.
inline bool are_unequal(const Dim& a, const Dim& b) { return a != b && (a - b).constant().value_or(0) != 0; }

/// The atom that `dim` consists of, if it is just one.
inline AtomPtr only_atom(const Dim& dim) {
  const auto terms = dim.terms();
  return terms.size() == 1 && terms[0].coefficient == 1 && terms[0].atoms.size() == 1 ? terms[0].atoms[0] : nullptr;
}

/// The gcd of the coefficients.
inline int64_t content(const Dim& dim) {
  int64_t divisor = 0;
  for (const Monomial& term : dim.terms()) {
    if (term.coefficient == INT64_MIN) return 1;
    divisor = std::gcd(divisor, term.coefficient);
  }
  return divisor;
}

inline std::optional<Monomial> divide_monomial(const Monomial& term, const Monomial& divisor) {
  if (term.coefficient == INT64_MIN || term.coefficient % divisor.coefficient != 0 ||
      !std::includes(term.atoms.begin(), term.atoms.end(), divisor.atoms.begin(), divisor.atoms.end(), atom_before))
    return std::nullopt;
  Monomial quotient{term.coefficient / divisor.coefficient, {}};
  for (const AtomPtr* next = divisor.atoms.begin(); const AtomPtr& atom : term.atoms) {
    if (next != divisor.atoms.end() && !atom_before(atom, *next)) {
      ++next;
    } else {
      quotient.atoms.push_back(atom);
    }
  }
  return quotient;
}

/// Adds `dim` to a sorted set of operands, flattening it if it is an atom of this kind.
inline void gather_operands(Atom::Kind kind, const Dim& dim, List<Dim>& operands) {
  const AtomPtr atom = only_atom(dim);
  for (const Dim& operand : atom && atom->kind == kind ? atom->operands : List{dim}) {
    auto place = operands.begin();
    while (place != operands.end() && place->text() < operand.text()) ++place;
    if (place == operands.end() || *place != operand) operands.insert(place, operand);
  }
}

/// Whether `part` is like min(S, 77), from a sliced position table, where `whole` is S. It is 1 only if S is.
inline bool is_clamped(const Dim& part, const Dim& whole) {
  const AtomPtr atom = only_atom(part);
  if (!atom || atom->kind != Atom::Kind::Minimum || !atom->operands.contains(whole)) return false;
  for (const Dim& operand : atom->operands) {
    if (operand != whole && !operand.at_least(2)) return false;
  }
  return true;
}

/// Makes an atom for a commutative and associative operation.
inline Dim symmetric(Atom::Kind kind, std::string_view name, const Dim& a, const Dim& b,
                     std::optional<int64_t> minimum) {
  List<Dim> operands;
  gather_operands(kind, a, operands);
  gather_operands(kind, b, operands);
  return compound(kind, name, std::move(operands), minimum);
}

}  // namespace detail

/// The dim_param in the file; empty unless `dim` is a single named symbol.
inline std::string name_of_size(const Dim& dim) {
  const detail::AtomPtr atom = detail::only_atom(dim);
  return atom ? atom->name : "";
}

/// The polynomial `q` with `q * b == a`, if there is one.
inline std::optional<Dim> divide_exactly(const Dim& a, const Dim& b) {
  constexpr int most_steps = 64;
  if (b == 0) return std::nullopt;
  if (b == 1) return a;
  if (a == b) return 1;
  if (const auto top = a.constant(), bottom = b.constant(); top && *top != 0) {
    if (!bottom || *top == INT64_MIN || *top % *bottom != 0) return std::nullopt;
    return *top / *bottom;
  }
  const detail::Terms divisor = b.terms();
  Dim quotient = 0;
  Dim rest = a;
  for (int step = 0; step < most_steps && rest != 0; ++step) {
    auto term = detail::divide_monomial(rest.terms()[0], divisor[0]);
    if (!term) return std::nullopt;
    const Dim part = Dim::from_term(*std::move(term));
    quotient = quotient + part;
    if (divisor.size() == 1 && rest.terms().size() == 1) return quotient;
    rest = rest - part * b;
  }
  return rest == 0 ? std::optional(quotient) : std::nullopt;
}

namespace detail {

/// `floor(a / b)` for a positive `b`, where that is a polynomial.
inline std::optional<Dim> floor_polynomial(const Dim& a, int64_t b) {
  const auto terms = a.terms();
  const int64_t remainder = terms.empty() || !terms.back().atoms.empty() ? 0 : terms.back().coefficient % b;
  return divide_exactly(a - (remainder < 0 ? remainder + b : remainder), b);
}

}  // namespace detail

/// Rounds towards zero, as ONNX's integer Div does. For sizes that is the floor.
inline Dim divide(const Dim& a, const Dim& b) {
  if (b == 0 || a == INT64_MIN) return Dim::unknown_integer();
  if (const auto exact = divide_exactly(a, b)) return *exact;
  const int64_t divisor = b.constant().value_or(0);
  if (const auto dividend = a.constant(); dividend && divisor != 0) return *dividend / divisor;
  if (divisor > 0 && a.at_least(0)) {
    if (const auto floor = detail::floor_polynomial(a, divisor)) return *floor;
  }
  std::optional<int64_t> least;
  if (a.at_least(0) && b.at_least(0)) least = 0;
  if (const auto bound = a.minimum(); bound && divisor > 0) least = *bound / divisor;
  const int64_t common = std::gcd(detail::content(a), detail::content(b));
  return detail::compound(detail::Atom::Kind::Quotient, "div",
                          {divide_exactly(a, common).value_or(a), divide_exactly(b, common).value_or(b)}, least);
}

namespace detail {

inline bool has_operand(const Dim& term, Atom::Kind kind, const Dim& operand) {
  const AtomPtr atom = only_atom(term);
  return atom && atom->kind == kind && atom->operands.contains(operand);
}

inline bool is_at_most(const Dim& a, const Dim& b) {
  return (b - a).at_least(0) || has_operand(a, Atom::Kind::Minimum, b) || has_operand(b, Atom::Kind::Maximum, a);
}

}  // namespace detail

/// These hold for every run, or are false for every run. Otherwise they throw NotKnown, which refuses a rule's match:
/// returning false would make `!(a < b)` and `std::max` claim what is not proven.
inline bool operator<=(const Dim& a, const Dim& b) {
  if (detail::is_at_most(a, b)) return true;
  if (detail::is_at_most(b + 1, a)) return false;
  throw NotKnown("whether {} exceeds {} is known only at run time", a.text(), b.text());
}
inline bool operator>=(const Dim& a, const Dim& b) { return b <= a; }
inline bool operator<(const Dim& a, const Dim& b) { return !(b <= a); }
inline bool operator>(const Dim& a, const Dim& b) { return !(a <= b); }

inline Dim smaller(const Dim& a, const Dim& b) {
  if (detail::is_at_most(a, b)) return a;
  if (detail::is_at_most(b, a)) return b;
  return detail::symmetric(detail::Atom::Kind::Minimum, "min", a, b, std::min(a.minimum(), b.minimum()));
}

inline Dim larger(const Dim& a, const Dim& b) {
  if (detail::is_at_most(a, b)) return b;
  if (detail::is_at_most(b, a)) return a;
  return detail::symmetric(detail::Atom::Kind::Maximum, "max", a, b, std::max(a.minimum(), b.minimum()));
}

namespace detail {

inline bool never_one(const Dim& size) { return size == 0 || size.at_least(2) || detail::content(size) > 1; }

}  // namespace detail

/// The broadcast of two sizes, assuming that they are compatible.
inline Dim broadcast(const Dim& a, const Dim& b) {
  if (a == b || b == 1) return a;
  if (a == 1 || (b.is_constant() && !a.is_constant())) return b;
  if (detail::never_one(a)) return a;
  if (detail::never_one(b)) return b;
  if (detail::is_clamped(b, a)) return a;
  if (detail::is_clamped(a, b)) return b;
  if (divide_exactly(a, b)) return a;  // a multiple of `b` is 1 only if `b` is
  if (divide_exactly(b, a)) return b;
  return detail::symmetric(detail::Atom::Kind::Broadcast, "broadcast", a, b, 0);
}

namespace detail {

/// `size`, or `fallback` if `size` is 0, as in Reshape's shape input.
inline Dim nonzero_or(const Dim& size, const Dim& fallback) {
  if (size == 0) return fallback;
  if (size.at_least(1) || size == fallback || fallback == 0) return size;
  return compound(Atom::Kind::Fallback, "or", {size, fallback}, fallback.at_least(1) ? 1 : 0);
}

/// Rebuilds an atom of this kind from new operands, simplifying it.
inline Dim evaluate_term(Atom::Kind kind, const Shape& operands) {
  using enum Atom::Kind;
  const auto combine = kind == Quotient    ? divide
                       : kind == Minimum   ? smaller
                       : kind == Maximum   ? larger
                       : kind == Broadcast ? broadcast
                                           : nonzero_or;
  Dim result = operands.at(0);
  for (size_t i = 1; i < operands.size(); ++i) result = combine(result, operands[i]);
  return result;
}

}  // namespace detail

}  // namespace graft
