#pragma once
// Moving two RotaryEmbedding nodes into GroupQueryAttention, which looks its tables up by a token's place in the cache.

#include <graft/rules/sdpa.hpp>

namespace graft::rules::detail::attention {

struct Rotated : Op<"com.microsoft::RotaryEmbedding", Var<"x">, Var<"rows">, Var<"cos">, Var<"sin">> {};

/// Finds what a table holds for a token as a formula of its position and the lane, and computes that for all positions.
class PositionTable {
 public:
  /// With `trusted`, an input with an integer for each new token is taken to hold its position.
  PositionTable(const Sdpa& a, Dim total, bool trusted, Builder& b)
      : a_(&a), total_(std::move(total)), trusted_(trusted), b_(&b) {}

  /// `[positions, lanes]`, or null.
  Value of(Value table, Value rows) {
    lanes_ = table->dim(1).constant().value_or(0);
    Elements elements;
    Dim row;
    const Dim token = position_ - (a_->keys() - a_->queries);
    elements.given = [&](const Place& place) -> std::optional<Element> {
      const bool is_position = trusted_ && place.value->is_input() && is_integer(place.value->type()) &&
                               (place.index == Shape{row, token} || place.index == Shape{0, token});
      return is_position ? std::optional(Element::of(position_)) : std::nullopt;
    };
    List<Element> formulas;
    const bool found = elements.all([&] {
      row = elements.index_below(a_->batch);
      for (const Dim& bound : {token, a_->queries - 1 - token, lanes_ - 1 - lane_}) elements.assume(bound);
      const auto entry = elements.at({rows, rows->rank() == 2 ? Shape{row, token} : Shape{0}}).as_integer();
      if (entry) formulas.push_back(elements.at({table, {rows->rank() == 2 ? *entry : *entry + token, lane_}}));
      return entry && formulas.back().text() == formulas[0].text();
    });
    Value result = found && !formulas.empty() ? build(formulas[0], table->type()) : nullptr;
    return result && result->rank() == 2 && result->dim(1) == lanes_ && by_position_ == 1 ? result : nullptr;
  }

 private:
  Value build(const Element& element, ElementType type) {
    if (element.number) return b_->scalar(type, *element.number);
    if (element.integer) {
      ++by_position_;
      return element.integer == position_ ? b_->cast(b_->range(0, total_, {total_, 1}), type) : nullptr;
    }
    if (element.operands.empty()) return element.place.value->constant() ? stored(element.place) : nullptr;
    const ElementType result = element.place.value->type();
    Values operands;
    for (const Element& operand : element.operands) {
      if (!operands.push_back(build(operand, result))) return nullptr;
    }
    if (element.op() == "Cast") return b_->cast(operands[0], result);
    return b_->op(std::string(element.op() == "MatMul" ? "Mul" : element.op()), operands);
  }

  Value stored(const Place& place) {
    Value part = place.value;
    Shape shape{1, 1};
    for (int64_t axis = 0; const Dim& index : place.index) {
      const int64_t step = (index - lane_).is_constant() ? 1 : 2;
      if (index == position_ && shape == Shape{1, 1}) {
        shape[0] = part->dim(axis);
        ++by_position_;
      } else if (const auto fixed = index.constant()) {
        part = b_->slice(part, axis, *fixed, 1);
      } else if (const auto first = (index - lane_ * step).constant(); first && shape[1] == 1) {
        part = b_->slice(part, axis, *first, lanes_, step);
        shape[1] = lanes_;
      } else {
        return nullptr;
      }
      ++axis;
    }
    return b_->reshape(part, shape);
  }

  const Sdpa* a_;
  Dim total_;
  bool trusted_;
  Builder* b_;
  Dim position_ = Dim::unknown();
  Dim lane_ = Dim::unknown();
  int64_t lanes_ = 0;
  int by_position_ = 0;  // parts of the formula that vary with it
};

/// Where that is exact, takes the rotation off inputs 0 and 1, and sets inputs 7 and 8 and the attributes for it.
inline void rotate_inside(Values& inputs, Attributes& attributes, const Sdpa& a, const Dim& total, bool trusted,
                          Builder& b) {
  const auto q = match<Rotated>(inputs[0]);
  const auto k = match<Rotated>(inputs[1]);
  if (!q || !k) return;
  const Dim width = q->value<"cos">()->dim(1) * 2;
  const int64_t interleaved = int_attribute(inputs[0]->producer(), "interleaved", 0);
  for (Node node : {inputs[0]->producer(), inputs[1]->producer()}) {
    const int64_t heads = int_attribute(node, "num_heads", 0);
    const int64_t partial = int_attribute(node, "rotary_embedding_dim", 0);
    const bool alike = node->input(1) == q->value<"rows">() && node->input(2) == q->value<"cos">() &&
                       node->input(3) == q->value<"sin">() && int_attribute(node, "interleaved", 0) == interleaved;
    if (!alike ||
        (partial == 0 ? width != a.head_size() : width != partial || a.head_size() * heads != node->input(0)->dim(2)))
      return;
  }
  for (const Dim& size : {width, a.head_size()}) {
    if (!b.target().runs("GroupQueryAttention/rotary", a.precision, size)) return;
  }
  Value cos = PositionTable(a, total, trusted, b).of(q->value<"cos">(), q->value<"rows">());
  Value sin = cos ? PositionTable(a, total, trusted, b).of(q->value<"sin">(), q->value<"rows">()) : nullptr;
  if (!sin) return;
  inputs[0] = q->value<"x">();
  inputs[1] = k->value<"x">();
  inputs[7] = cos;
  inputs[8] = sin;
  attributes.append({{"do_rotary", 1}, {"rotary_interleaved", interleaved}});
}

}  // namespace graft::rules::detail::attention
