#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include <graft/ir/list.hpp>

namespace graft {

namespace detail {
struct Atom;
using AtomPtr = std::shared_ptr<const Atom>;

struct Monomial {
  int64_t coefficient = 0;
  List<AtomPtr> atoms;  // sorted by key; a power repeats its atom
};
using Polynomial = List<Monomial>;
}  // namespace detail

/// A size, or any integer computed from sizes: a polynomial over symbols and the terms of dim_math.hpp.
/// `==` means provably equal, so `!=` only means that no proof is at hand.
class Dim {
 public:
  Dim(int64_t value = 0) : constant_(value) {}  // NOLINT(google-explicit-constructor): a number is a Dim

  /// Equal names are equal sizes. The name is never parsed.
  static Dim named(std::string_view name);
  /// A size that is equal to no other.
  static Dim unknown() { return fresh(0); }
  /// The same, but it may be negative.
  static Dim unknown_integer() { return fresh(std::nullopt); }

  std::optional<int64_t> constant() const { return terms_ ? std::nullopt : std::optional(constant_); }
  bool is_constant() const { return !terms_; }
  /// A proven lower bound.
  std::optional<int64_t> minimum() const;
  bool at_least(int64_t bound) const { return minimum() >= bound; }
  /// Equal texts are equal Dims.
  std::string text() const;

  friend bool operator==(const Dim& a, const Dim& b) { return a.equals(b); }
  friend Dim operator+(const Dim& a, const Dim& b) { return a.plus(b); }
  friend Dim operator*(const Dim& a, const Dim& b) { return a.times(b); }
  friend Dim operator-(const Dim& a, const Dim& b) { return a + b * -1; }

  /// For the library's own algebra. Terms are in graded lexicographic order, so the constant one is last.
  detail::Polynomial terms() const;
  static Dim from_terms(const detail::Polynomial& terms);
  static Dim from_atom(detail::Atom atom);

 private:
  static Dim fresh(std::optional<int64_t> minimum);
  bool equals(const Dim& other) const;
  Dim plus(const Dim& other) const;
  Dim times(const Dim& other) const;

  int64_t constant_ = 0;
  std::shared_ptr<const detail::Polynomial> terms_;  // null for a constant
};

using Shape = List<Dim>;

namespace detail {

struct Atom {
  enum class Kind : uint8_t { Named, Unknown, Quotient, Minimum, Maximum, Broadcast };
  Kind kind;
  std::string key;  // its identity
  std::optional<int64_t> minimum;
  List<Dim> operands{};
  std::string name{};  // of a Named one, as the file has it
};

inline bool atom_before(const AtomPtr& a, const AtomPtr& b) { return a != b && a->key < b->key; }

/// Negative when `a` comes first; coefficients do not count.
inline int compare_powers(const Monomial& a, const Monomial& b) {
  if (a.atoms.size() != b.atoms.size()) return a.atoms.size() > b.atoms.size() ? -1 : 1;
  for (size_t i = 0; i < a.atoms.size(); ++i) {
    if (const int order = a.atoms[i]->key.compare(b.atoms[i]->key); order != 0) return order;
  }
  return 0;
}

}  // namespace detail

inline Dim Dim::named(std::string_view name) {
  const bool plain = name.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_") == name.npos;
  return from_atom(
      {detail::Atom::Kind::Named, plain ? std::string(name) : fmt::format("{:?}", name), 0, {}, std::string(name)});
}

inline Dim Dim::fresh(std::optional<int64_t> minimum) {
  static std::atomic<uint64_t> counter = 0;
  // Padded, so that keys sort by age however many were made before.
  return from_atom({detail::Atom::Kind::Unknown, fmt::format("?{:012}", ++counter), minimum});
}

inline Dim Dim::from_atom(detail::Atom atom) {
  return from_terms({{1, {std::make_shared<const detail::Atom>(std::move(atom))}}});
}

inline detail::Polynomial Dim::terms() const {
  if (terms_) return *terms_;
  return constant_ == 0 ? detail::Polynomial{} : detail::Polynomial{{constant_, {}}};
}

inline Dim Dim::from_terms(const detail::Polynomial& terms) {
  constexpr size_t most_terms = 64;
  constexpr size_t highest_degree = 16;
  detail::Polynomial sum;
  for (const detail::Monomial& term : terms) {
    auto place = sum.begin();
    while (place != sum.end() && detail::compare_powers(*place, term) < 0) ++place;
    if (place == sum.end() || detail::compare_powers(*place, term) != 0) place = sum.insert(place, {0, term.atoms});
    if (__builtin_add_overflow(place->coefficient, term.coefficient, &place->coefficient)) return unknown_integer();
    if (place->coefficient == 0) sum.erase(place);
    if (sum.size() > most_terms || term.atoms.size() > highest_degree) return unknown_integer();
  }
  if (sum.empty()) return 0;
  if (sum[0].atoms.empty()) return sum[0].coefficient;
  Dim result;
  result.terms_ = std::make_shared<const detail::Polynomial>(std::move(sum));
  return result;
}

inline bool Dim::equals(const Dim& other) const {
  if (terms_ == other.terms_) return constant_ == other.constant_;
  if (!terms_ || !other.terms_ || terms_->size() != other.terms_->size()) return false;
  for (size_t i = 0; i < terms_->size(); ++i) {
    const detail::Monomial& a = (*terms_)[i];
    const detail::Monomial& b = (*other.terms_)[i];
    if (a.coefficient != b.coefficient || detail::compare_powers(a, b) != 0) return false;
  }
  return true;
}

inline Dim Dim::plus(const Dim& other) const {
  if (int64_t sum = 0; !terms_ && !other.terms_) {
    return __builtin_add_overflow(constant_, other.constant_, &sum) ? unknown_integer() : sum;
  }
  detail::Polynomial sum = terms();
  for (detail::Monomial& term : other.terms()) sum.push_back(std::move(term));
  return from_terms(sum);
}

inline Dim Dim::times(const Dim& other) const {
  if (int64_t product = 0; !terms_ && !other.terms_) {
    return __builtin_mul_overflow(constant_, other.constant_, &product) ? unknown_integer() : product;
  }
  if (*this == 1) return other;
  if (other == 1) return *this;
  detail::Polynomial product;
  const detail::Polynomial others = other.terms();
  for (const detail::Monomial& a : terms()) {
    for (const detail::Monomial& b : others) {
      detail::Monomial& term = product.push_back(a);
      if (__builtin_mul_overflow(a.coefficient, b.coefficient, &term.coefficient)) return unknown_integer();
      for (const detail::AtomPtr& atom : b.atoms) {
        term.atoms.insert(std::upper_bound(term.atoms.begin(), term.atoms.end(), atom, detail::atom_before), atom);
      }
    }
  }
  return from_terms(product);
}

inline std::optional<int64_t> Dim::minimum() const {
  if (!terms_) return constant_;
  int64_t sum = 0;
  for (const detail::Monomial& term : *terms_) {
    int64_t least = term.coefficient;
    for (const detail::AtomPtr& atom : term.atoms) {
      const int64_t bound = atom->minimum.value_or(-1);
      if (term.coefficient < 0 || bound < 0 || __builtin_mul_overflow(least, bound, &least)) return std::nullopt;
    }
    if (__builtin_add_overflow(sum, least, &sum)) return std::nullopt;
  }
  return sum;
}

inline std::string Dim::text() const {
  if (!terms_) return std::to_string(constant_);
  std::string text;
  for (const detail::Monomial& term : *terms_) {
    if (!text.empty() && term.coefficient > 0) text += '+';
    std::string_view separator;
    if (term.coefficient != 1 || term.atoms.empty()) {
      text += std::to_string(term.coefficient);
      separator = "*";
    }
    for (const detail::AtomPtr& atom : term.atoms) text.append(std::exchange(separator, "*")).append(atom->key);
  }
  return text;
}

inline std::string to_string(const Shape& shape) {
  std::string text = "[";
  for (const Dim& dim : shape) text += (text.size() > 1 ? "," : "") + dim.text();
  return text + "]";
}

inline Dim product(const Shape& shape) {
  Dim result = 1;
  for (const Dim& dim : shape) result = result * dim;
  return result;
}

inline Shape to_shape(const List<int64_t>& sizes) { return {sizes.begin(), sizes.end()}; }

/// The numbers, if every entry is one.
inline std::optional<List<int64_t>> to_ints(const Shape& shape) {
  List<int64_t> sizes;
  for (const Dim& dim : shape) {
    const auto size = dim.constant();
    if (!size) return std::nullopt;
    sizes.push_back(*size);
  }
  return sizes;
}

/// Axes [first, last) of a shape.
inline Shape sub_shape(const Shape& shape, size_t first, size_t last = SIZE_MAX) {
  Shape result;
  for (size_t axis = first; axis < std::min(last, shape.size()); ++axis) result.push_back(shape[axis]);
  return result;
}

inline Shape joined(Shape first, const Shape& second) {
  for (const Dim& dim : second) first.push_back(dim);
  return first;
}

/// The shape with ones in front, up to `rank`: how broadcasting sees it.
inline Shape padded_to(const Shape& shape, size_t rank) {
  return joined(Shape(rank - std::min(rank, shape.size()), 1), shape);
}

}  // namespace graft
