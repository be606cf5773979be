#pragma once
// Pattern tables that are built at run time, and the equality of tables.

#include <deque>

#include <graft/pattern/checks.hpp>
#include <graft/support/map.hpp>

namespace graft::detail {

/// Owns all that its terms point at.
class TermStore {
 public:
  std::string_view keep(std::string text) { return texts_.emplace_back(std::move(text)); }
  const Term* keep(const Term& term) { return &terms_.emplace_back(term); }
  std::span<const Term* const> keep(List<const Term*> parts) { return span_of(parts_.emplace_back(std::move(parts))); }
  std::span<const Literal> keep(List<Literal> literals) { return span_of(literals_.emplace_back(std::move(literals))); }
  std::span<const double> keep(List<double> numbers) { return span_of(numbers_.emplace_back(std::move(numbers))); }
  const ShapeSpec* keep(const ShapeSpec& shapes) { return &shapes_.emplace_back(shapes); }
  const std::function<bool(Value)>* keep(std::function<bool(Value)> predicate) {
    return &predicates_.emplace_back(std::move(predicate));
  }

 private:
  template <class T>
  static std::span<const T> span_of(const List<T>& list) {
    return {list.begin(), list.size()};
  }

  std::deque<std::string> texts_;
  std::deque<Term> terms_;
  std::deque<List<const Term*>> parts_;
  std::deque<List<Literal>> literals_;
  std::deque<List<double>> numbers_;
  std::deque<ShapeSpec> shapes_;
  std::deque<std::function<bool(Value)>> predicates_;
};

/// Hash-consing: two terms get one number if they are equal in every field, at every depth.
class TermNumbers {
 public:
  size_t of(const Term& term) {
    if (const size_t* known = numbers_.find(&term)) return *known;
    std::string key =
        fmt::format("{} {:?} {} {} {:?} {:?} {} {} {} {}", static_cast<int>(term.kind), term.name, term.low, term.high,
                    term.why, term.variable, static_cast<int>(term.naming), reinterpret_cast<uintptr_t>(term.on_value),
                    reinterpret_cast<uintptr_t>(term.on_captures), fmt::ptr(term.on_value_closure));
    for (const Literal& literal : term.literals)
      key += fmt::format(" {}:{}:{}:{:?}", static_cast<int>(literal.kind), literal.integer, literal.real,
                         std::string_view(literal.text.data()));
    for (const Term* part : term.parts) key += fmt::format(" part {}", of(*part));
    for (const Term* sample : term.samples) key += fmt::format(" sample {}", of(*sample));
    return numbers_[&term] = keys_.add(key);
  }

 private:
  Map<const Term*, size_t> numbers_;
  KeyIndex keys_;
};

}  // namespace graft::detail
