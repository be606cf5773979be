#pragma once
// Generators for elementwise operators.

#include <graft/testing/generator/site.hpp>

namespace graft::detail {

/// All inputs have the shape of the result.
inline void make_alike(NodeSite& s) {
  constexpr size_t most_inputs = 8;
  const OperatorSchema* schema = find_schema(s.op, s.draft.opset());
  const bool has_own_type = schema && schema->input(0) && schema->input(0)->type != ElementType::Unknown;
  if (s.has(0, 1) && !has_own_type) s.lead(s.wish.shape);
  for (size_t index = has_own_type ? 0 : 1; schema && schema->input(index) && index < most_inputs; ++index) {
    if (s.has(index, index < schema->least_inputs() ? 1 : 0.3)) s.like_first(index);
  }
}

/// The input is usually positive, so that the outputs are comparable; the other cases catch a rule that is wrong
/// outside the operator's domain.
inline void make_positive_unary(NodeSite& s) {
  s.lead(0, {.shape = s.wish.shape, .type = s.type, .positive = s.random.chance(0.9)});
}

inline void make_float_test(NodeSite& s) { s.lead(0, {s.wish.shape, s.draft.number_type()}); }

inline void make_cast(NodeSite& s) {
  using enum ElementType;
  ElementType from = s.wish.type == Float32 ? Float16 : Float32;
  if (s.random.chance(0.35)) from = s.random.pick(generated_types());
  s.input(0, {s.wish.shape, from}, [](Value) { return true; });
  if (s.op == "Cast") s.set({"to", s.wish.type});
  if (s.op == "CastLike") s.input(1, {{}, s.wish.type}, [](Value) { return true; });
}

/// Adjusts the wish for an operand that needs special values, such as a divisor or an exponent.
inline Wish operand_wish(NodeSite& s, size_t index, Wish wish) {
  wish.positive = (s.op == "Div" || s.op == "Mod") ? index == 1 : s.op == "Pow" && index == 0 && s.random.chance(0.5);
  if (s.op == "Pow" && index == 1) wish.ready = s.draft.scalar(wish.type, s.random.pick<double>({2, 3, 0.5}));
  if (s.op == "Where" && wish.stretch > 0 && is_float(wish.type) && s.random.chance(0.6))  // a mask's fill value
    wish.ready = s.draft.scalar(wish.type, wish.type == ElementType::Float16 ? -6e4 : -1e9);
  return wish;
}

/// Makes inputs [first, last) so that they broadcast, and returns the shape of the result.
inline Shape make_operands(NodeSite& s, size_t first, size_t last) {
  List<size_t> order;
  for (size_t index = first; index < last; ++index) {
    auto place = order.begin();
    const bool early = s.random.chance(0.25);
    while (place != order.end() &&
           (early ? s.freedom(*place) < s.freedom(index) : s.freedom(*place) <= s.freedom(index)))
      ++place;
    order.insert(place, index);
  }
  Shape shape = s.lead(order.at(0), operand_wish(s, order[0], {s.wish.shape, s.type}))->shape();
  for (size_t next = 1; next < order.size(); ++next) {
    const Shape whole = broadcasts_with(shape, s.wish.shape) ? broadcast_of(shape, s.wish.shape) : shape;
    Wish wish{.shape = whole, .type = s.type, .stretch = whole.size(), .constant = 0.5};
    if (s.random.chance(0.05)) wish = s.draft.narrowed(wish);
    Value operand = s.input(order[next], operand_wish(s, order[next], wish),
                            [&](Value x) { return x->type() == s.type && broadcasts_with(x->shape(), shape); });
    shape = broadcast_of(shape, operand->shape());
  }
  return shape;
}

inline void make_binary(NodeSite& s) {
  make_operands(s, 0, 2);
  if (s.op == "Mod" && is_float(s.type)) s.set({"fmod", 1});
}

inline void make_variadic(NodeSite& s) { make_operands(s, 0, s.count_inputs()); }

inline void make_logical(NodeSite& s) {
  s.type = ElementType::Bool;
  make_operands(s, 0, s.op == "Not" ? 1 : 2);
}

inline void make_bitwise(NodeSite& s) {
  if (!is_integer(s.type)) s.type = ElementType::Int32;
  make_operands(s, 0, s.op == "BitwiseNot" ? 1 : 2);
}

inline void make_comparison(NodeSite& s) {
  s.type = s.draft.number_type();
  make_operands(s, 0, 2);
}

inline void make_where(NodeSite& s) {
  const Shape shape = make_operands(s, 1, 3);
  s.within(0, {.shape = shape, .type = ElementType::Bool, .stretch = shape.size(), .constant = 0.3});
}

inline void make_prelu(NodeSite& s) {
  const Shape shape = s.lead(s.wish.shape)->shape();
  s.within(1, {.shape = shape, .type = s.type, .stretch = shape.size(), .constant = 0.9});
}

inline void make_clip(NodeSite& s) {
  s.lead(s.wish.shape);
  const double low = is_float(s.type) ? s.random.real(-1, 0.3) : s.random.real(0, 3);
  const double high = is_float(s.type) ? s.random.real(0.2, 1) : s.random.real(2, 6);
  if (!s.fixed("min") && s.has(1)) s.given(1, s.draft.scalar(s.type, low));
  if (!s.fixed("max") && s.has(2)) s.given(2, s.draft.scalar(s.type, high));
}

/// Per tensor, or sometimes per entry of an axis.
inline void make_quantization(NodeSite& s) {
  using enum ElementType;
  const bool quantizes = s.op == "QuantizeLinear";
  const ElementType real = is_float(s.draft.spec.type) ? s.draft.spec.type : Float32;
  const ElementType stored = s.type == Int8 || s.type == UInt8 ? s.type : s.random.pick<ElementType>({Int8, UInt8});
  Value x = s.input(0, {s.wish.shape, quantizes ? real : stored},
                    [&](Value value) { return is_float(value->type()) == quantizes; });
  Shape shape;
  if (x->rank() > 0 && s.draft.opset() >= 13 && s.random.chance(0.2))
    shape = {x->dim(s.set({"axis", s.random.below(x->rank())}).as_int())};
  const auto is_shaped = [&](Value value) { return value->shape() == shape; };
  s.input(1, {.shape = shape, .type = quantizes ? x->type() : real, .constant = 1, .positive = true}, is_shaped);
  if (s.has(2, 0.8)) s.input(2, {.shape = shape, .type = quantizes ? stored : x->type(), .constant = 1}, is_shaped);
}

inline void make_biased_activation(NodeSite& s) {
  Value x = s.lead(s.wish.shape, 1);
  if (s.has(1, s.op.ends_with("BiasGelu") ? 1 : 0.5)) s.weight(1, {x->dim(-1)});
}

}  // namespace graft::detail
