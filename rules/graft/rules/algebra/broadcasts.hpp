#pragma once
// Nodes that a broadcast makes unnecessary.

#include <graft/analysis/elements.hpp>
#include <graft/rules/algebra/operands.hpp>

namespace graft::rules {

namespace detail::algebra {

struct Expanded : Var<"expanded", Op<"Expand", X, Any>> {};
struct Broadcast
    : Either<Op<"Add|Sub|Mul|Div|Pow|Min|Max|And|Or|Xor|Equal|Less|LessOrEqual|Greater|GreaterOrEqual", Expanded, Any,
                Opset<8>>,
             Op<"Sub|Div|Pow|Less|LessOrEqual|Greater|GreaterOrEqual", Any, Expanded, Opset<8>>,
             Op<"Where", Expanded, Any, Any>, Op<"Where", Any, Expanded, Any>, Op<"Where", Any, Any, Expanded>> {};

inline bool broadcast_to(const Values& operands, const Shape& wanted, const Builder& b) {
  Shape shape;
  for (Value operand : operands) {
    const Shape own = padded_to(operand->shape(), shape.size());
    shape = padded_to(shape, own.size());
    for (size_t axis = 0; axis < own.size(); ++axis) shape[axis] = broadcast(shape[axis], own[axis]);
  }
  return b.simplest(shape) == b.simplest(wanted);
}

inline bool have_shapes(const Values& values) {
  return std::all_of(values.begin(), values.end(), [](Value value) { return value->has_shape(); });
}

inline bool keeps_shape(const Captures& found) { return found.root()->shape() == found.value("x")->shape(); }

struct Recurrence : Op<"LSTM|GRU|RNN", Rest<>> {};

}  // namespace detail::algebra

struct DropExpand : Rule<"drop-expand", detail::algebra::Broadcast> {
  static constexpr std::string_view summary = "Removes an Expand before an operator that broadcasts as far";
  static constexpr Stage stage = Stage::Clean;

  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    using namespace detail::algebra;
    Values inputs = m.root()->producer()->inputs();
    *std::find(inputs.begin(), inputs.end(), m.value<"expanded">()) = m.value<"x">();
    if (!m.root()->has_shape() || !have_shapes(inputs) || !broadcast_to(inputs, m.root()->shape(), b))
      Builder::decline();
    return b.copy(m.root()->producer(), inputs);
  }
};

struct DropWhere
    : CleanRewrite<"drop-where", "Removes a Where between a value and itself",
                   Where<Op<"Where", Any, Var<"x">, Var<"x">>, detail::algebra::keeps_shape, "the shape of x">,
                   Var<"x">> {};

struct DropZeroState : Rule<"drop-zero-state", Outputs<detail::algebra::Recurrence>> {
  static constexpr std::string_view summary = "Leaves out an initial state of zeros";
  static constexpr Stage stage = Stage::Lower;

  static Values rewrite(const Match<Pattern>& m, Builder& b) {
    Node layer = m.root()->producer();
    Values inputs = layer->inputs();
    for (size_t index = 0; index < inputs.size(); ++index) {
      const bool is_state = schema_of(layer)->input(index)->name.starts_with("initial_");
      if (is_state && inputs[index] && inputs[index]->has_shape() && uniform_number(inputs[index]) == 0.0)
        inputs[index] = nullptr;
    }
    if (inputs == layer->inputs()) Builder::decline();
    return b.copy(layer, inputs)->producer()->outputs();
  }
};

}  // namespace graft::rules
