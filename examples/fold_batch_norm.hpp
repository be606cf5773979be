#pragma once
// A rule from outside transformers. team_graft.cpp ships it, and pattern_test.cpp tests it.

#include <graft/core.hpp>

namespace example {

using namespace graft;

template <Name name>
struct PerChannel : Shaped<Const<name>, "C"> {};

struct Conv : Op<"Conv", Var<"x">, Shaped<Const<"weight">, "C ...">, Optional<PerChannel<"bias">>, As<"conv">> {};
struct ConvBatchNorm : Op<"BatchNormalization", Conv, PerChannel<"gamma">, PerChannel<"beta">, PerChannel<"mean">,
                          PerChannel<"variance">> {};

///   x ── Conv(W, b) ── BatchNormalization   =>   x ── Conv(W · s, (b - mean) · s + beta)
///
/// with s = gamma / sqrt(variance + epsilon). `optimize` folds that arithmetic into the weights.
struct FoldBatchNorm : Rule<"fold-batch-norm", ConvBatchNorm> {
  static constexpr std::string_view summary = "Folds a BatchNormalization into the Conv before it";
  static constexpr Stage stage = Stage::Weights;
  static constexpr bool precedes_float16 = true;

  static Value rewrite(const Match<ConvBatchNorm>& m, Builder& b) {
    Node conv = m.node<"conv">();
    Node norm = m.root()->producer();
    Value weight = m.value<"weight">();
    b.require(norm->outputs().size() == 1 && int_attribute(norm, "training_mode", 0) == 0, norm, "it is training");
    for (Value input : norm->inputs())
      b.require(input->type() == ElementType::Float32, norm, "it has {}, not float32", name_of(input->type()));
    b.require_unshared(conv->output(), "the convolution's result");

    Value epsilon = b.scalar(ElementType::Float32, required_attribute(norm, "epsilon").as_float());
    Value scale = b.op("Div", {m.value<"gamma">(), b.op("Sqrt", {b.op("Add", {m.value<"variance">(), epsilon})})});
    Value bias = m.maybe<"bias">() ? m.maybe<"bias">() : b.scalar(ElementType::Float32, 0);
    bias = b.op("Add", {b.op("Mul", {b.op("Sub", {bias, m.value<"mean">()}), scale}), m.value<"beta">()});
    Shape per_filter(weight->rank(), 1);
    per_filter[0] = m.dim<"C">();
    weight = b.op("Mul", {weight, b.reshape(scale, per_filter)});
    return b.op("Conv", {m.value<"x">(), weight, bias}, conv->attributes);
  }
};

}  // namespace example
