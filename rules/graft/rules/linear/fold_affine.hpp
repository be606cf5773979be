#pragma once
// BatchNormalization, and constant factors and terms, into the layer before or after them.

#include <graft/rules/algebra/operands.hpp>
#include <graft/rules/linear/weighted_layer.hpp>

namespace graft::rules {

namespace detail::folding {

template <class Input>
struct AffineStep
    : Either<Op<"Mul|Div|Add|Sub", Input, Const<"operand">, Opset<7>>,
             Op<"BatchNormalization", Input, Const<>, Const<>, Const<>, Const<>, Attr<"training_mode", 0>>,
             Op<"BatchNormalization", Input, Const<>, Const<>, Const<>, Const<>, Opset<7, 13>>> {};

template <Name ops, class Input>
struct Layer : Op<ops, Input, Const<>, Optional<Const<>>, As<"layer">> {};

struct AfterLayer : AffineStep<Unshared<Layer<"Conv|ConvTranspose|Gemm|com.microsoft::NhwcConv", Any>>> {};
struct BeforeLayer
    : Layer<"Conv|ConvTranspose|Gemm", Var<"step", Unshared<AffineStep<Var<"x", Where<Any, algebra::is_computed>>>>>> {
};

inline Affine read_batch_norm(Node norm, size_t channels, const Builder& b) {
  b.require(norm->outputs().size() == 1, norm, "it is training");
  const auto parameter = [&](size_t input) {
    b.require(norm->input(input)->shape() == Shape{static_cast<int64_t>(channels)}, norm, "it has other channels");
    return norm->input(input)->constant()->values<double>();
  };
  Affine step{parameter(1), parameter(2)};
  const List<double> mean = parameter(3);
  const double epsilon = required_attribute(norm, "epsilon").as_float();
  for (size_t channel = 0; const double variance : parameter(4)) {
    step.scale[channel] /= std::sqrt(variance + epsilon);
    step.shift[channel] -= mean[channel] * step.scale[channel];
    ++channel;
  }
  return step;
}

/// Declines unless the node has one finite factor and term for each channel of `image`.
inline Affine read_affine(Node node, Value operand, Value image, int64_t axis, const Builder& b) {
  const auto channels = static_cast<size_t>(image->dim(axis).constant().value_or(0));
  if (channels == 0 || (!operand && axis != 1)) Builder::decline();
  if (!operand) return read_batch_norm(node, channels, b);
  List<double> numbers = by_channel(operand, image, axis);
  for (double& number : numbers) {
    number = node->is("Div") ? 1 / number : node->is("Sub") ? -number : number;
    if (!std::isfinite(number)) Builder::decline();
  }
  if (numbers.empty()) Builder::decline();
  return node->is("Mul") || node->is("Div") ? Affine{numbers, List<double>(channels)}
                                            : Affine{List<double>(channels, 1.0), numbers};
}

}  // namespace detail::folding

///   x ── Conv(W, b) ── scale, shift   =>   x ── Conv(W · scale, b · scale + shift)
struct FoldAfter : Rule<"fold-after", detail::folding::AfterLayer> {
  static constexpr std::string_view summary =
      "Folds a BatchNormalization, factor or term into the Conv or Gemm before it";
  static constexpr Stage stage = Stage::Pack;
  static constexpr bool precedes_float16 = true;

  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    using namespace detail::folding;
    const WeightedLayer layer(m.node<"layer">());
    Value image = m.node<"layer">()->output();
    return layer.followed_by(read_affine(m.root()->producer(), m.maybe<"operand">(), image, layer.channel_axis(), b),
                             b);
  }
};

/// A shift does not go into a layer with padding, whose zeros it would not reach.
struct FoldBefore : Rule<"fold-before", detail::folding::BeforeLayer> {
  static constexpr std::string_view summary =
      "Folds a BatchNormalization, factor or term into the Conv or Gemm after it";
  static constexpr Stage stage = Stage::Pack;
  static constexpr std::string_view follows = "fold-after";
  static constexpr bool precedes_float16 = true;

  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    using namespace detail::folding;
    Node node = m.node<"layer">();
    Value x = m.value<"x">();
    const WeightedLayer layer(node);
    if (!x->has_shape() || x->rank() < 2 || x->shape() != m.value<"step">()->shape() ||
        x->dim(1) != layer.channels(false) || (node->is("Gemm") && int_attribute(node, "transA", 0) != 0))
      Builder::decline();
    return layer.after(read_affine(m.node<"step">(), m.maybe<"operand">(), x, 1, b), x, b);
  }
};

}  // namespace graft::rules
