#pragma once
// Relu, Clip, Min and Max with constant bounds, and the activations that are made of them.

#include <graft/rules/algebra/operands.hpp>

namespace graft::rules {

namespace detail::algebra {

struct ClipStep : Each<"clips", Either<Op<"Relu", Inner>, Op<"Min|Max", Inner, Scalar<>>,
                                       Op<"Clip", Inner, Optional<Scalar<>>, Optional<Scalar<>>, Opset<6>>>> {};

struct Bounds {
  double low = -HUGE_VAL;
  double high = HUGE_VAL;

  /// Of a chain of steps, the outermost first.
  static Bounds of(Values steps, const Builder& b) {
    Bounds all;
    while (!steps.empty()) {
      const Bounds next = of(steps.pop_back()->producer());
      b.require(next.low <= next.high, "a lower bound is not below its upper bound");
      all = {std::clamp(all.low, next.low, next.high), std::clamp(all.high, next.low, next.high)};
    }
    return all;
  }

 private:
  static Bounds of(Node step) {
    if (step->is("Relu")) return {.low = 0};
    // A Clip without a bound still takes an infinity to the largest number.
    const double largest = largest_finite(step->output()->type());
    if (step->is("Clip")) return {bound_of(step, "min", -largest), bound_of(step, "max", largest)};
    const double bound = step->input(1)->scalar().value_or(step->input(0)->scalar().value_or(NAN));
    return step->is("Min") ? Bounds{.high = bound} : Bounds{.low = bound};
  }

  static double bound_of(Node clip, const char* name, double otherwise) {
    if (clip->graph()->opset() < 11) return float_attribute(clip, name, otherwise);
    Value bound = input_named(clip, name);
    return bound ? bound->scalar().value_or(NAN) : otherwise;
  }
};

struct Clips : Real<Around<ClipStep, Unshared<Around<ClipStep, Var<"x", Where<Any, is_computed>>>>>> {};

struct Shifted : Maybe<Unshared<Op<"Add", Inner, Var<"offset", Scalar<>>>>, Scaled<"slope", X>> {};
struct Ramp : Repeat<Unshared<ClipStep>, Shifted, 1, 2> {};

/// The factor that brings a ramp to a height of 1 may come after its product with another value.
struct ScaledRamp : Around<ScaleStep<"factor">, Either<Ramp, Unshared<Op<"Mul", Ramp, Var<"gated">>>>> {};
struct UnitRamp : Around<ClipStep, Unshared<Op<"Add", Around<ScaleStep<"slope">, X>, Var<"offset", Scalar<>>>>> {};

struct Sixes : Op<"Clip", Op<"Add", X, Scalar<3>>, Scalar<0>, Scalar<6>> {};
struct Fifths : Op<"Clip", Op<"Add", Op<"Mul", X, Scalar<0.2>>, Scalar<0.5>>, Scalar<0>, Scalar<1>> {};
struct HardGate : Real<SuchAs<Either<ScaledRamp, UnitRamp>, Op<"Div", Sixes, Scalar<6>>,
                              Op<"Mul", Op<"Mul", X, Sixes>, Scalar<1.0 / 6>>, Fifths>> {};

struct HardSwishes
    : Op<"Mul", X, Unshared<Op<"HardSigmoid", X, Attr<"alpha", 1.0 / 6>, Attr<"beta", 0.5>>>, Opset<14>> {};

}  // namespace detail::algebra

struct MergeClips : Rule<"merge-clips", detail::algebra::Clips> {
  static constexpr std::string_view summary = "Makes one Clip or Relu of a chain of Relu, Clip, Min and Max";
  static constexpr Stage stage = Stage::Lower;
  static constexpr std::string_view follows = "hard-sigmoid";

  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    const auto [low, high] = detail::algebra::Bounds::of(m.values<"clips">(), b);
    Value x = m.value<"x">();
    if (low == 0 && high == HUGE_VAL) return b.op("Relu", {x});
    const auto bound = [&](double number, double usual) {
      return number == usual ? nullptr : b.scalar(x->type(), number);
    };
    const double largest = largest_finite(x->type());
    if (b.opset() >= 11) return b.op("Clip", {x, bound(low, -largest), bound(high, largest)});
    if (b.opset() < 6 || x->type() != ElementType::Float32) Builder::decline();
    return b.op("Clip", {x}, {{"min", low}, {"max", high}});
  }
};

///   clip(slope · x + offset, 0, h) / h   =>   HardSigmoid
struct HardSigmoid : Rule<"hard-sigmoid", detail::algebra::HardGate> {
  static constexpr std::string_view summary = "Fuses a spelled-out HardSigmoid";
  static constexpr Stage stage = Stage::Lower;

  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    const auto [low, high] = detail::algebra::Bounds::of(m.values<"clips">(), b);
    const ElementType type = m.root()->type();
    const double factor = m.factor<"factor">();
    const double alpha = m.factor<"slope">() * factor;
    const double beta = m.maybe<"offset">() ? m.maybe<"offset">()->scalar().value_or(NAN) * factor : 0;
    const double rounding = type == ElementType::Float16 ? 0x1p-10 : 0x1p-22;
    const bool is_gate = low == 0 && std::abs(high * factor - 1) <= rounding && std::abs(beta) <= 1;
    // Its attributes are float32, and ONNX Runtime has no kernel for bfloat16.
    if (!is_gate || !std::isnormal(static_cast<float>(alpha)) ||
        (type != ElementType::Float32 && type != ElementType::Float16))
      Builder::decline();
    Value gate = b.op("HardSigmoid", {m.value<"x">()}, {{"alpha", alpha}, {"beta", beta}});
    return m.maybe<"gated">() ? b.op("Mul", {m.maybe<"gated">(), gate}) : gate;
  }
};

struct HardSwish : Rewrite<"hard-swish", detail::algebra::HardSwishes, Op<"HardSwish", Var<"x">>> {
  static constexpr std::string_view summary = "Fuses x · HardSigmoid(x), from opset 14 on";
  static constexpr Stage stage = Stage::Lower;
  static constexpr std::string_view follows = "hard-sigmoid";
};

}  // namespace graft::rules
