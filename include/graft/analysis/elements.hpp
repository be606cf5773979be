#pragma once
// Symbolic evaluation of one element at a symbolic index, to find what a subgraph computes however it is spelled.

#include <graft/analysis/origin.hpp>
#include <graft/analysis/stored_pattern.hpp>
#include <graft/support/map.hpp>
#include <graft/tensor/scalar.hpp>

namespace graft {

/// A number; or a symbolic integer over indices, sizes or inputs; or else the opaque element at `place`. In the last
/// case `operands` are the operands of the arithmetic that computes it, if the evaluator follows that operator.
struct Element {
  std::optional<double> number{};
  std::optional<Dim> integer{};
  Place place{};
  List<Element> operands{};

  static Element of(const Dim& value) {
    const auto fixed = value.constant();
    return fixed && std::in_range<int32_t>(*fixed) ? Element{static_cast<double>(*fixed)} : Element{.integer = value};
  }

  std::optional<Dim> as_integer() const {
    if (number && std::abs(*number) < 0x1p31 && *number == std::trunc(*number)) return static_cast<int64_t>(*number);
    return integer;
  }
  /// The operator that computes it from `operands`; empty if there are none.
  std::string_view op() const { return operands.empty() ? std::string_view() : place.value->producer()->op; }

  /// A structural key: within one case, elements with equal texts are equal.
  std::string text() const {
    if (number) return fmt::format("{}", *number);
    if (integer) return integer->text();
    if (operands.empty()) return fmt::format("{}{}", static_cast<const void*>(place.value), to_string(place.index));
    std::string joined_text = fmt::format("{} {}(", name_of(place.value->type()), op());
    for (const Element& operand : operands) joined_text += operand.text() + ',';
    return joined_text + ')';
  }
};

/// Evaluates elements; use it inside `all`. A bool is always concrete: if it could be either, the case is split.
class Elements : public Cases {
 public:
  /// A hook, called first for each place whose index has its value's rank. It may stop the evaluation there, or supply
  /// an input's contents.
  std::function<std::optional<Element>(const Place&)> given;
  /// Numbers at or below this are absorbing: such a number plus an unknown counts as that number.
  double swallowing = -std::numeric_limits<double>::infinity();

  Element at(const Place& place) {
    constexpr int most_visits = 2048;
    if (std::exchange(case_, serial()) != serial()) {
      unknowns_ = {};
      visits_ = 0;
    }
    Value value = place.value;
    if (value->has_shape() && value->rank() != place.index.size()) return unknown(place);
    if (auto element = given ? given(place) : std::nullopt) return *std::move(element);
    if (++visits_ > most_visits || !value->has_shape()) return unknown(place);
    if (const auto& known = value->facts.elements; known && !value->constant()) {
      const int64_t offset = known->size() == 1 ? 0 : place.offset().constant().value_or(-1);
      if (offset >= 0 && offset < std::ssize(*known) && value->type() != ElementType::Bool)
        return Element::of((*known)[static_cast<size_t>(offset)]);
    }
    if (value->constant()) return stored(place);
    if (const auto source = source_of(place)) return at(*source);
    try {
      return value->producer() && detail::is_standard(value->producer()) ? computed(place) : unknown(place);
    } catch (const Error&) {
      return unknown(place);
    }
  }

  /// The input element that this one is copied from, if its producer only moves data: a view, Slice, Split, Concat,
  /// Tile, a Gather, or a ScatterND of the form `x[:a, :b] = y`.
  std::optional<Place> source_of(const Place& place) {
    try {
      return origin_of(place).find();
    } catch (const Error&) {
      return std::nullopt;
    }
  }

 private:
  detail::Origin origin_of(const Place& place) {
    return {place, *this, [this](const Place& index) { return integer_at(index); }};
  }

  Dim integer_at(const Place& place) {
    const Element element = at(place);
    if (element.number && !element.as_integer()) return *element.number < 0 ? INT32_MIN : INT32_MAX;  // "to the end"
    return element.as_integer().value_or(Dim::unknown_integer());
  }

  Dim integer_for(const Place& place) { return integer_for(Element{.place = place}.text()); }

  Dim integer_for(const std::string& key) {
    unknowns_.add(key, Dim::unknown_integer());
    return unknowns_[key];
  }

  Element unknown(const Place& place) {
    if (place.value->type() == ElementType::Bool) return {not_negative(integer_for(place)) ? 1 : 0};
    return is_integer(place.value->type()) ? Element::of(integer_for(place)) : Element{.place = place};
  }

  Element stored(const Place& place) {
    std::string key;
    for (const Dim& entry : place.index) key += entry.is_constant() ? entry.text() + ',' : ",";
    auto& patterns = patterns_[place.value];
    if (!patterns.contains(key)) patterns.add(key, {*place.value->constant(), place.index});
    const detail::StoredPattern& pattern = patterns[key];
    if (const auto number = pattern.number_at(place.index, *this)) return {number};
    if (const auto integer = pattern.integer_at(place.index, *this)) return Element::of(*integer);
    return unknown({place.value, pattern.first_copy(place.index, *this)});
  }

  Element computed(const Place& place) {
    Node node = place.value->producer();
    const std::string_view op = node->op;
    const Shape& index = place.index;
    detail::Origin origin = origin_of(place);
    const auto operand = [&](size_t input) { return at(origin.operand(input)); };
    // When the second of a braced pair throws, g++ 14 destroys the first out of scope, which ASan reports.
    const auto both_operands = [&] {
      List<Element> operands{operand(0)};
      operands.push_back(operand(1));
      return operands;
    };
    if (op == "ConstantOfShape") return {detail::fill_of(node).only_value(), {}, place};
    if (op == "Where" || op == "And" || op == "Or") {
      const auto condition = operand(0).number;
      if (!condition) return unknown(place);
      if (op == "Where") return operand(*condition != 0 ? 1 : 2);
      return (*condition != 0) == (op == "Or") ? Element{condition} : operand(1);
    }
    if (op == "Cast") return cast(operand(0), place);
    if (op == "Range") {
      const auto start = at({node->input(0)}).as_integer();
      const auto step = at({node->input(2)}).as_integer();
      return start && step ? cast(Element::of(*start + index.at(0) * *step), place) : unknown(place);
    }
    if (op == "Trilu" && index.size() >= 2) {
      const Dim above = index.back() - index[index.size() - 2] - (node->input(1) ? integer_at({node->input(1)}) : 0);
      return not_negative(int_attribute(node, "upper", 1) != 0 ? above : 0 - above) ? operand(0) : Element{0};
    }
    if (op == "Clip" && node->inputs().size() == 3 && node->input(1) && node->input(2)) {
      List<Element> operands{arithmetic("Max", both_operands(), place)};
      operands.push_back(operand(2));
      Element clipped = arithmetic("Min", std::move(operands), place);
      return clipped.number || clipped.integer ? clipped : unknown(place);
    }
    if ((op == "Div" || op == "Mod") && is_integer(place.value->type())) {
      const List<Element> operands = both_operands();
      const auto dividend = operands[0].as_integer();
      const Dim divisor = operands[1].as_integer().value_or(0);
      const bool is_plain = dividend && divisor.is_constant() && divisor.at_least(1) && proves(*dividend);
      if (const auto parts = is_plain ? divide_index(*dividend, divisor) : std::nullopt)
        return Element::of(op == "Div" ? parts->first : parts->second);
      if (dividend && divisor.is_constant() && divisor != 0 &&
          !operands[0].number)  // equal dividends give equal results
        return Element::of(integer_for(
            fmt::format("{} {} {} {}", op, int_attribute(node, "fmod", 0), dividend->text(), divisor.text())));
    }
    if (op == "MatMul") {  // an outer product broadcasts like Mul
      const bool outer = node->input(0)->rank() >= 2 && node->input(0)->dim(-1) == 1 && node->input(1)->dim(-2) == 1;
      return outer ? arithmetic("Mul", both_operands(), place) : unknown(place);
    }
    for (const char* unary : {"Not", "Neg", "Abs", "Sin", "Cos"}) {
      if (op == unary) return arithmetic(op, {operand(0)}, place);
    }
    for (const char* binary : {"Add", "Sub", "Mul", "Div", "Min", "Max", "Xor", "Equal", "Less", "LessOrEqual",
                               "Greater", "GreaterOrEqual"}) {
      if (op == binary && node->inputs().size() == 2) return arithmetic(op, both_operands(), place);
    }
    return unknown(place);
  }

  static Element rounded(double number, ElementType type) {
    const bool small = std::abs(number) < 0x1p31;
    if (is_integer(type) && (!small || detail::rounded_to(type, number) != std::trunc(number)))
      throw Error("too large to follow");
    return {detail::rounded_to(type, number)};
  }

  Element cast(Element input, const Place& place) {
    using enum ElementType;
    const ElementType type = place.value->type();
    if (!is_arithmetic(type)) return unknown(place);
    if (input.number) return rounded(*input.number, type);
    if (!input.integer)
      return is_float(type) ? Element{.place = place, .operands = {std::move(input)}} : unknown(place);
    const Dim& integer = *input.integer;
    if (type == Bool) return {equal(integer, 0) ? 0 : 1};
    const int64_t exact = type == Float16 ? 2048 : 127;
    if (bits_of(type) >= 32 && type != UInt32) return input;
    if (!not_negative(integer + (is_float(type) ? exact : 0))) return unknown(place);
    if (not_negative(exact - integer)) return input;
    if (!is_float(type)) return unknown(place);
    assume(integer_for(place) - exact);  // it is rounded, but stays large
    return Element::of(integer_for(place));
  }

  static std::optional<double> on_numbers(std::string_view op, double a, double b) {
    const auto scalar = detail::find_scalar_op(op);
    // A sine stays a formula, since runtimes round it differently.
    return scalar && !detail::needs_floats(*scalar) ? std::optional(detail::apply_scalar(*scalar, a, b)) : std::nullopt;
  }

  std::optional<Dim> on_integers(std::string_view op, const Dim& a, const Dim& b) {
    if (op == "Add" || op == "Sub") return op == "Add" ? a + b : a - b;
    if (op == "Mul") return a * b;
    if (op == "Neg" || op == "Abs") return op == "Abs" && not_negative(a) ? a : 0 - a;
    if (op == "Min" || op == "Max") return not_negative(a - b) == (op == "Max") ? a : b;
    if (op == "Equal") return equal(a, b) ? 1 : 0;
    if (!op.starts_with("Less") && !op.starts_with("Greater")) return std::nullopt;
    return not_negative((op.starts_with("Less") ? b - a : a - b) - (op.ends_with("Equal") ? 0 : 1)) ? 1 : 0;
  }

  Element arithmetic(std::string_view op, List<Element> operands, const Place& place) {
    const Element& a = operands[0];
    const Element& b = operands.back();
    const ElementType type = place.value->type();
    if (const auto number = a.number && b.number ? on_numbers(op, *a.number, *b.number) : std::nullopt)
      return rounded(*number, type);
    for (const Element& operand : operands) {
      const bool lowers = op == "Add" || op == "Min" || (op == "Sub" && &operand == &a);
      if (lowers && is_float(type) && operand.number && *operand.number <= swallowing) return operand;
    }
    const auto first = a.as_integer();
    const auto second = b.as_integer();
    if (const auto integer = first && second ? on_integers(op, *first, *second) : std::nullopt)
      return cast(Element::of(*integer), place);
    return is_float(type) ? Element{.place = place, .operands = std::move(operands)} : unknown(place);
  }

  detail::Map<Value, detail::Map<std::string, detail::StoredPattern>> patterns_;
  detail::Map<std::string, Dim> unknowns_;
  size_t case_ = 0;
  int visits_ = 0;
};

/// The value of all elements of `value`, if it is provably a splat.
inline std::optional<double> uniform_number(Value value) {
  if (value->scalar()) return value->scalar();
  Elements elements;
  std::optional<double> found;
  const bool uniform = elements.all([&] {
    const auto number = elements.at({value, elements.index_within(value->shape())}).number;
    if (!found) found = number;
    return number && number == found;
  });
  return uniform ? found : std::nullopt;
}

}  // namespace graft
