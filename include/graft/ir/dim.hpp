#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include <graft/support/hash.hpp>
#include <graft/support/intrinsics.hpp>
#include <graft/support/list.hpp>

namespace graft {

namespace detail {
struct Atom;
using AtomPtr = std::shared_ptr<const Atom>;

struct Monomial {
  int64_t coefficient = 0;
  List<AtomPtr> atoms;  // sorted by key; a power repeats its atom

  bool operator==(const Monomial&) const = default;
};
using Polynomial = List<Monomial>;
inline constexpr size_t highest_degree = 16;

/// The terms of a Dim, without a copy.
class Terms {
 public:
  Terms(std::shared_ptr<const Polynomial> shared, int64_t constant) : shared_(std::move(shared)), own_{constant, {}} {}

  size_t size() const { return shared_ ? shared_->size() : own_.coefficient != 0 ? 1 : 0; }
  bool empty() const { return size() == 0; }
  const Monomial* begin() const { return shared_ ? shared_->begin() : &own_; }
  const Monomial* end() const { return begin() + size(); }
  const Monomial& operator[](size_t index) const { return begin()[index]; }
  const Monomial& back() const { return end()[-1]; }

 private:
  std::shared_ptr<const Polynomial> shared_;
  Monomial own_;
};
}  // namespace detail

/// A symbolic size, or any integer computed from sizes: a polynomial over symbols and the atoms of dim_math.hpp.
/// `==` means provably equal, so `!=` only means not provably equal. `<` and the like are in dim_math.hpp.
class Dim {
 public:
  Dim(int64_t value = 0) : number_(value) {}  // NOLINT(google-explicit-constructor): a number is a Dim

  /// Equal names are equal sizes. The name is never parsed.
  static Dim named(std::string_view name);
  /// A distinct symbol for an axis that repeats a name, or has none: `B'2` is the second `B`.
  static Dim namesake(std::string_view name, size_t ordinal);
  /// A fresh symbol for a size, equal to no other.
  static Dim unknown() { return fresh(0); }
  /// Like `unknown`, but it may be negative.
  static Dim unknown_integer() { return fresh(std::nullopt); }

  std::optional<int64_t> constant() const { return terms_ ? std::nullopt : std::optional(number_); }
  bool is_constant() const { return !terms_; }
  /// A proven lower bound.
  std::optional<int64_t> minimum() const;
  bool at_least(int64_t bound) const { return minimum() >= bound; }
  /// Equal texts are equal Dims.
  std::string text() const;

  [[gnu::always_inline]] friend bool operator==(const Dim& a, const Dim& b) {
    return a.number_ == b.number_ && (a.terms_ == b.terms_ || a.equals(b));
  }
  friend Dim operator+(const Dim& a, const Dim& b) { return a.plus(b); }
  friend Dim operator*(const Dim& a, const Dim& b) { return a.times(b); }
  friend Dim operator-(const Dim& a, const Dim& b) { return a == b ? 0 : a + b * -1; }

  /// For the library's own algebra. Terms are in graded lexicographic order, so the constant one is last.
  detail::Terms terms() const { return {terms_, number_}; }
  static Dim from_terms(detail::Polynomial terms);
  static Dim from_term(detail::Monomial term);
  static Dim from_atom(detail::Atom atom);

 private:
  static Dim fresh(std::optional<int64_t> minimum);
  bool equals(const Dim& other) const;
  Dim plus(const Dim& other) const;
  Dim times(const Dim& other) const;
  Dim add(const Dim& other) const;
  Dim multiply(const Dim& other) const;
  using Operation = Dim (Dim::*)(const Dim&) const;
  Dim remembered(Operation operation, const Dim& other) const;
  static Dim shared(detail::Monomial* terms, size_t count);
  bool is(const Dim& other) const { return terms_ == other.terms_ && number_ == other.number_; }

  int64_t number_ = 0;                               // the constant, or else a hash of the terms
  std::shared_ptr<const detail::Polynomial> terms_;  // null for a constant
};

using Shape = List<Dim>;

namespace detail {

struct Atom {
  enum class Kind : uint8_t { Named, Unknown, Quotient, Minimum, Maximum, Broadcast, Fallback };
  Kind kind;
  std::string key;  // its identity
  std::optional<int64_t> minimum;
  List<Dim> operands{};
  std::string name{};        // for Kind::Named: the dim_param in the file
  uint64_t hash = 0;         // of the key
  bool has_unknown = false;  // itself, or in an operand
};

/// Whether `size` contains no unknowns, so that its text means the same in every run.
inline bool has_stable_text(const Dim& size) {
  if (size.is_constant()) return true;
  for (const Monomial& term : size.terms()) {
    for (const AtomPtr& atom : term.atoms) {
      if (atom->has_unknown) return false;
    }
  }
  return true;
}

inline bool atom_before(const AtomPtr& a, const AtomPtr& b) { return a != b && a->key < b->key; }

/// The monomial order: negative if `a` comes first. Coefficients are ignored.
inline int compare_powers(const Monomial& a, const Monomial& b) {
  if (a.atoms.size() != b.atoms.size()) return a.atoms.size() > b.atoms.size() ? -1 : 1;
  for (size_t i = 0; i < a.atoms.size(); ++i) {
    if (a.atoms[i] == b.atoms[i]) continue;
    if (const int order = a.atoms[i]->key.compare(b.atoms[i]->key); order != 0) return order;
  }
  return 0;
}

/// A proven lower bound of one term.
inline std::optional<int64_t> least_product(int64_t coefficient, const List<AtomPtr>& atoms) {
  int64_t least = coefficient;
  for (const AtomPtr& atom : atoms) {
    const int64_t bound = atom->minimum.value_or(-1);
    if (coefficient < 0 || bound < 0 || multiply_overflows(least, bound, least)) return std::nullopt;
  }
  return least;
}

}  // namespace detail

inline Dim Dim::named(std::string_view name) {
  const bool plain = name.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_") == name.npos;
  return from_atom(
      {detail::Atom::Kind::Named, plain ? std::string(name) : fmt::format("{:?}", name), 0, {}, std::string(name)});
}

inline Dim Dim::namesake(std::string_view name, size_t ordinal) {
  return from_atom(
      {detail::Atom::Kind::Named, fmt::format("{}'{}", name.empty() ? "~" : named(name).text(), ordinal), 0});
}

inline Dim Dim::fresh(std::optional<int64_t> minimum) {
  static std::atomic<uint64_t> counter = 0;
  // Zero-padded, so that keys sort in order of creation.
  std::string key = "?000000000000";
  uint64_t number = ++counter;
  for (size_t place = key.size() - 1; number > 0 && place > 0; number /= 10)
    key[place--] = static_cast<char>('0' + number % 10);
  return from_atom({detail::Atom::Kind::Unknown, std::move(key), minimum});
}

inline Dim Dim::from_atom(detail::Atom atom) {
  atom.hash = detail::hash_of(atom.key);
  atom.has_unknown = atom.kind == detail::Atom::Kind::Unknown;
  for (const Dim& operand : atom.operands) atom.has_unknown = atom.has_unknown || !detail::has_stable_text(operand);
  detail::Monomial term{1, {}};
  term.atoms.push_back(std::make_shared<const detail::Atom>(std::move(atom)));
  return from_term(std::move(term));
}

inline Dim Dim::from_term(detail::Monomial term) {
  if (term.atoms.size() > detail::highest_degree) return unknown_integer();
  return term.coefficient == 0 || term.atoms.empty() ? term.coefficient : shared(&term, 1);
}

inline Dim Dim::from_terms(detail::Polynomial terms) {
  constexpr size_t most_terms = 64;
  size_t count = 0;  // the first `count` terms are combined and sorted
  for (detail::Monomial& term : terms) {
    if (term.atoms.size() > detail::highest_degree) return unknown_integer();
    size_t place = 0;
    while (place < count && detail::compare_powers(terms[place], term) < 0) ++place;
    if (place < count && detail::compare_powers(terms[place], term) == 0) {
      if (detail::add_overflows(terms[place].coefficient, term.coefficient, terms[place].coefficient))
        return unknown_integer();
    } else {
      std::swap(terms[count], term);
      for (size_t i = count++; i > place; --i) std::swap(terms[i], terms[i - 1]);
    }
    if (terms[place].coefficient == 0) {
      for (--count; place < count; ++place) std::swap(terms[place], terms[place + 1]);
    }
    if (count > most_terms) return unknown_integer();
  }
  if (count == 0) return 0;
  return terms[0].atoms.empty() ? terms[0].coefficient : shared(terms.data(), count);
}

/// Hash-consing: a graph has few distinct sizes, so sharing their terms saves memory, and lets `==` and `remembered`
/// compare addresses. Unknowns are not interned: they are many and short-lived, so they would evict the rest, and be
/// cache-cold by the time they were freed.
inline Dim Dim::shared(detail::Monomial* terms, size_t count) {
  uint64_t hash = 0;
  bool has_unknown = false;
  for (size_t i = 0; i < count; ++i) {
    hash = detail::mixed(hash, static_cast<uint64_t>(terms[i].coefficient));
    for (const detail::AtomPtr& atom : terms[i].atoms) {
      hash = detail::mixed(hash, atom->hash);
      has_unknown = has_unknown || atom->has_unknown;
    }
  }
  static thread_local std::array<Dim, 1024> recent;
  Dim unshared;
  Dim& kept = has_unknown ? unshared : recent[hash % recent.size()];
  if (kept.terms_ && kept.terms_->size() == count && std::equal(terms, terms + count, kept.terms_->begin()))
    return kept;
  detail::Polynomial own(count);
  for (size_t i = 0; i < count; ++i) own[i] = std::move(terms[i]);
  kept.terms_ = std::make_shared<const detail::Polynomial>(std::move(own));
  kept.number_ = static_cast<int64_t>(hash);
  return kept;
}

inline bool Dim::equals(const Dim& other) const {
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
    return detail::add_overflows(number_, other.number_, sum) ? unknown_integer() : sum;
  }
  if (*this == 0) return other;
  if (other == 0) return *this;
  return remembered(&Dim::add, other);
}

inline Dim Dim::add(const Dim& other) const {
  detail::Polynomial sum;
  sum.reserve(terms().size() + other.terms().size());
  for (const Dim* part : {this, &other}) {
    for (const detail::Monomial& term : part->terms()) sum.push_back(term);
  }
  return from_terms(std::move(sum));
}

inline Dim Dim::times(const Dim& other) const {
  if (int64_t product = 0; !terms_ && !other.terms_) {
    return detail::multiply_overflows(number_, other.number_, product) ? unknown_integer() : product;
  }
  if (*this == 1) return other;
  if (other == 1) return *this;
  return remembered(&Dim::multiply, other);
}

/// Memoises `operation`, since a graph adds and multiplies the same few sizes again and again.
inline Dim Dim::remembered(Operation operation, const Dim& other) const {
  if (!detail::has_stable_text(*this) || !detail::has_stable_text(other)) return (this->*operation)(other);
  static thread_local std::array<std::array<Dim, 3>, 512> recent;
  const uint64_t hash =
      detail::mixed(detail::mixed(0, static_cast<uint64_t>(number_)), static_cast<uint64_t>(other.number_));
  auto& [left, right, kept] = recent[(2 * hash + (operation == &Dim::add ? 1 : 0)) % recent.size()];
  if (left.is(*this) && right.is(other)) return kept;
  Dim result = (this->*operation)(other);
  // An overflow must give a fresh unknown each time, so it is not memoised.
  if (result.terms_ && result.terms_->begin()->atoms.size() == 1 && !result.terms_->begin()->atoms[0]->minimum)
    return result;
  left = *this;
  right = other;
  kept = result;
  return result;
}

inline Dim Dim::multiply(const Dim& other) const {
  detail::Polynomial product;
  const detail::Terms others = other.terms();
  product.reserve(terms().size() * others.size());
  for (const detail::Monomial& a : terms()) {
    for (const detail::Monomial& b : others) {
      detail::Monomial& term = product.push_back({});
      term.atoms.reserve(a.atoms.size() + b.atoms.size());
      term.atoms.append(a.atoms);
      if (detail::multiply_overflows(a.coefficient, b.coefficient, term.coefficient)) return unknown_integer();
      for (const detail::AtomPtr& atom : b.atoms) {
        term.atoms.insert(std::upper_bound(term.atoms.begin(), term.atoms.end(), atom, detail::atom_before), atom);
      }
    }
  }
  return from_terms(std::move(product));
}

inline std::optional<int64_t> Dim::minimum() const {
  if (!terms_) return number_;
  int64_t sum = 0;
  for (const detail::Monomial& term : *terms_) {
    const auto least = detail::least_product(term.coefficient, term.atoms);
    if (!least || detail::add_overflows(sum, *least, sum)) return std::nullopt;
  }
  return sum;
}

inline std::string Dim::text() const {
  if (!terms_) return std::to_string(number_);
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

/// For fmt, and for streams such as Catch2's.
inline std::string format_as(const Dim& size) { return size.text(); }
template <class Traits>
std::basic_ostream<char, Traits>& operator<<(std::basic_ostream<char, Traits>& stream, const Dim& size) {
  return stream << size.text();
}

inline Dim product(const Shape& shape) {
  Dim number = 1;
  Dim symbols = 1;
  for (const Dim& dim : shape) {
    Dim& factor = dim.is_constant() ? number : symbols;
    factor = factor * dim;
  }
  return symbols * number;
}

inline Shape to_shape(const List<int64_t>& sizes) { return {sizes.begin(), sizes.end()}; }

/// The sizes as integers, if all are constant.
inline std::optional<List<int64_t>> to_ints(const Shape& shape) {
  for (const Dim& dim : shape) {
    if (!dim.is_constant()) return std::nullopt;
  }
  List<int64_t> sizes;
  sizes.reserve(shape.size());
  for (const Dim& dim : shape) sizes.push_back(dim.constant().value_or(0));
  return sizes;
}

/// Axes [first, last) of a shape.
inline Shape sub_shape(const Shape& shape, size_t first, size_t last = SIZE_MAX) {
  last = std::min(last, shape.size());
  return {shape.begin() + std::min(first, last), shape.begin() + last};
}

inline Shape joined(Shape first, const Shape& second) {
  first.reserve(first.size() + second.size());
  first.append(second);
  return first;
}

/// The shape with leading ones up to `rank`, as in broadcasting.
inline Shape padded_to(const Shape& shape, size_t rank) {
  return rank <= shape.size() ? shape : joined(Shape(rank - shape.size(), 1), shape);
}

}  // namespace graft

/// `[B,S,64]`
template <>
struct fmt::formatter<graft::Shape> : fmt::formatter<fmt::string_view> {
  template <class Context>
  auto format(const graft::Shape& shape, Context& context) const {
    return fmt::formatter<fmt::string_view>::format(graft::to_string(shape), context);
  }
};

template <>
struct fmt::formatter<graft::List<int64_t>> : fmt::formatter<graft::Shape> {
  template <class Context>
  auto format(const graft::List<int64_t>& sizes, Context& context) const {
    return fmt::formatter<graft::Shape>::format(graft::to_shape(sizes), context);
  }
};
