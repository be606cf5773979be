#pragma once
// The values that a condition computes with. What cannot be proven throws an Error, so it is neither true nor false.

#include <cmath>
#include <vector>

#include <graft/ir/dim_math.hpp>
#include <graft/ir/node.hpp>
#include <graft/support/words.hpp>

namespace graft::detail {

struct Quantity {
  enum class Kind : uint8_t { Integer, Real, Text, List };

  Kind kind = Kind::Integer;
  /// A size, a truth value or the number of a type.
  Dim integer{};
  double real = 0;
  /// The type that `real` was stored in. A number that it is compared with is rounded to that too.
  ElementType precision = ElementType::Float64;
  std::string text{};
  std::vector<Quantity> entries{};

  static Quantity of(Dim size) { return {.integer = std::move(size)}; }
  static Quantity of_real(double number, ElementType type = ElementType::Float64) {
    return {.kind = Kind::Real, .real = number, .precision = type};
  }
  static Quantity of_text(std::string its_text) { return {.kind = Kind::Text, .text = std::move(its_text)}; }

  static Quantity of(const Attribute& attribute) {
    using enum Attribute::Kind;
    Quantity list{Kind::List};
    for (const int64_t number : attribute.ints) list.entries.push_back(of(number));
    for (const float number : attribute.floats) list.entries.push_back(of_real(number, ElementType::Float32));
    for (const std::string& entry : attribute.strings) list.entries.push_back(of_text(entry));
    if (attribute.kind == IntList || attribute.kind == FloatList || attribute.kind == StringList) return list;
    if (list.entries.size() != 1) throw NotKnown("{} is {}", attribute.name, attribute_text(attribute));
    return list.entries[0];
  }

  /// Of a constant.
  static Quantity element(const Tensor& tensor, size_t index) {
    return is_float(tensor.type()) ? of_real(tensor.values<double>(index, 1)[0], tensor.type())
                                   : of(tensor.values<int64_t>(index, 1)[0]);
  }

  int64_t constant() const {
    require(kind == Kind::Integer, "an operand is no integer");
    if (const auto known = integer.constant()) return *known;
    throw NotKnown("{} is known only at run time", integer.text());
  }
  double number() const {
    require(kind != Kind::Real || !std::isnan(real), "an operand is NaN");
    return kind == Kind::Real ? real : static_cast<double>(constant());
  }
  double number_beside(const Quantity& other) const {
    const double rounded = rounded_to(other.precision, number());
    return precision == ElementType::Float64 && std::isnormal(rounded) ? rounded : number();
  }
};

inline bool are_equal(const Quantity& a, const Quantity& b) {
  using enum Quantity::Kind;
  if (a.kind == List && b.kind == List) {
    return std::equal(a.entries.begin(), a.entries.end(), b.entries.begin(), b.entries.end(),
                      [](const Quantity& first, const Quantity& second) { return are_equal(first, second); });
  }
  if (a.kind == Text && b.kind == Text) return a.text == b.text;
  if (a.kind == Integer && b.kind == Integer) return !(a.integer < b.integer) && !(b.integer < a.integer);
  return a.number_beside(b) == b.number_beside(a);
}

inline bool is_less(const Quantity& a, const Quantity& b) {
  if (a.kind == Quantity::Kind::Integer && b.kind == Quantity::Kind::Integer) return a.integer < b.integer;
  return a.number_beside(b) < b.number_beside(a);
}

inline bool compare(std::string_view symbol, const Quantity& a, const Quantity& b) {
  if (symbol == "in") {
    require(b.kind == Quantity::Kind::List, "`in` takes a list");
    return std::any_of(b.entries.begin(), b.entries.end(), [&](const Quantity& entry) { return are_equal(a, entry); });
  }
  if (symbol == "==" || symbol == "!=") return are_equal(a, b) == (symbol == "==");
  return has_word("< >=", symbol) ? is_less(a, b) == (symbol == "<") : is_less(b, a) == (symbol == ">");
}

/// `/` divides exactly, and `%` has the sign of the divisor.
inline Quantity calculate(char symbol, const Quantity& a, const Quantity& b) {
  const bool has_integers = a.kind == Quantity::Kind::Integer && b.kind == Quantity::Kind::Integer;
  if (symbol == '%') {
    const int64_t divisor = b.constant();
    require(has_integers && divisor > 0, "`%` takes integers, and a positive divisor");
    if (!a.integer.is_constant() && divide_exactly(a.integer, divisor)) return Quantity::of(0);
    const int64_t rest = a.constant() % divisor;
    return Quantity::of(rest < 0 ? rest + divisor : rest);
  }
  if (symbol == '/') return Quantity::of_real(a.number() / b.number());
  const auto apply = [symbol](const auto& x, const auto& y) {
    return symbol == '+' ? x + y : symbol == '-' ? x - y : x * y;
  };
  return has_integers ? Quantity::of(apply(a.integer, b.integer)) : Quantity::of_real(apply(a.number(), b.number()));
}

}  // namespace graft::detail
