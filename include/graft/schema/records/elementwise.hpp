#pragma once
// The records of the standard's elementwise operators.

#include <graft/schema/fold_guards.hpp>
#include <graft/schema/records/record.hpp>
#include <graft/schema/shapes/elementwise.hpp>

namespace graft::detail::records {

inline void add_arithmetic() {
  using enum Trait;
  using Half = Float16Use;
  const Trait ieee = Elementwise | FoldsAnyValue;
  standard(
      "Add Mul",
      {.traits = ieee | Commutative | Rounds | TakesIntegers, .shape = infer_arithmetic, .float16 = Half::Computes});
  standard("Sub Div", {.traits = ieee | Rounds | TakesIntegers, .shape = infer_arithmetic, .float16 = Half::Computes});
  standard("Min Max",
           {.traits = ieee | Commutative | TakesIntegers, .shape = infer_arithmetic, .float16 = Half::Computes});
  standard("Sum Mean", {.traits = ieee | Commutative | Rounds, .shape = infer_arithmetic, .float16 = Half::Computes});
  standard("Pow",
           {.traits = ieee | Rounds, .shape = infer_arithmetic, .float16 = Half::Computes, .can_fold = has_float_data});
  standard("Mod",
           {.traits = Elementwise | TakesIntegers, .shape = infer_arithmetic, .gaps = {.float16 = discontinuous}});
  standard("Neg", {.traits = ieee | TakesIntegers, .shape = infer_negation, .float16 = Half::Computes});
  standard("Abs", {.traits = ieee | TakesIntegers, .shape = infer_like_input, .float16 = Half::Computes});
  standard("Sign", {.traits = Elementwise | TakesIntegers, .shape = infer_like_input, .float16 = Half::Saturates});
  standard("Clip", {.traits = Elementwise | TakesIntegers, .shape = infer_like_input, .float16 = Half::Computes});
  standard("Sqrt Reciprocal Exp Log", {.traits = ieee | Rounds, .shape = infer_like_input, .float16 = Half::Computes});
  standard("Floor Ceil Round", {.traits = ieee, .shape = infer_like_input, .gaps = {.float16 = discontinuous}});
  standard("Sin Cos Atan", {.traits = ieee | Rounds, .shape = infer_like_input, .gaps = {.float16 = needs_precision}});
  standard("Tan Asin Acos Sinh Cosh Asinh Acosh Atanh Expm1 Log1p",
           {.traits = Elementwise, .shape = infer_like_input, .gaps = {.float16 = needs_precision}});
  standard("Where", {.traits = ieee | TakesIntegers, .shape = infer_where, .float16 = Half::Computes});

  standard("Equal", {.traits = ieee | Commutative, .shape = infer_comparison, .float16 = Half::Saturates});
  standard("Less LessOrEqual Greater GreaterOrEqual",
           {.traits = ieee, .shape = infer_comparison, .float16 = Half::Saturates});
  standard("IsNaN", {.traits = ieee, .shape = infer_test, .float16 = Half::Saturates});
  standard("IsInf", {.traits = ieee, .shape = infer_test, .gaps = {.float16 = "a large number would become infinite"}});
  standard("And Or Xor", {.traits = ieee | Commutative, .shape = infer_comparison});
  standard("Not", {.traits = ieee, .shape = infer_negation});
  standard("BitwiseAnd BitwiseOr BitwiseXor", {.traits = Elementwise | Commutative, .shape = infer_arithmetic});
  standard("BitwiseNot", {.traits = Elementwise, .shape = infer_like_input});
  standard("BitShift",
           {.traits = Elementwise, .shape = infer_arithmetic, .gaps = {.folding = runtimes_differ, .generator = rare}});
}

inline void add_activations() {
  using enum Trait;
  using Half = Float16Use;
  standard("Tanh",
           {.traits = Elementwise | FoldsAnyValue | Rounds, .shape = infer_like_input, .float16 = Half::Saturates});
  standard("Erf Sigmoid", {.traits = Elementwise | Rounds,
                           .shape = infer_like_input,
                           .float16 = Half::Saturates,
                           .can_fold = has_float_data});
  standard("HardSigmoid Softsign", {.traits = Elementwise, .shape = infer_like_input, .float16 = Half::Saturates});
  standard("Gelu Softplus", {.traits = Elementwise | Rounds, .shape = infer_like_input, .float16 = Half::Computes});
  standard("Relu LeakyRelu PRelu ThresholdedRelu Elu Selu HardSwish Mish Swish",
           {.traits = Elementwise, .shape = infer_like_input, .float16 = Half::Computes});
  standard("Celu GeGLU SwiGLU", {.traits = Elementwise, .shape = infer_like_input, .gaps = {.float16 = rare}});
  standard("Shrink", {.traits = Elementwise,
                      .shape = infer_like_input,
                      .can_fold = has_float_data,
                      .gaps = {.float16 = discontinuous}});
}

inline void add_conversions() {
  using enum Trait;
  using Half = Float16Use;
  standard("Cast", {.inputs = {{"input", Parameter::Role::Other}},
                    .traits = Elementwise | FoldsAnyValue,
                    .shape = infer_cast,
                    .float16 = Half::MovesData,
                    .can_fold = casts_in_range});
  standard("CastLike",
           {.shape = infer_cast, .gaps = {.float16 = "it becomes a Cast first", .folding = "it becomes a Cast first"}});
  standard("BitCast", {.shape = infer_cast_of_bits, .gaps = {.float16 = "its bits matter", .generator = rare}});
  const OperatorSchema::Gaps quantized{.float16 = quantizes, .folding = fused_by_back_ends, .generator = needs_example};
  standard("QuantizeLinear DequantizeLinear",
           {.shape = infer_quantize, .gaps = {.float16 = quantizes, .folding = fused_by_back_ends}});
  standard("DynamicQuantizeLinear", {.shape = infer_dynamic_quantize, .gaps = quantized});
  standard("Pack Unpack", {.gaps = {.shape = rare, .folding = fused_by_back_ends, .generator = rare}});
  standard("DequantizePacked", {.gaps = {.shape = rare, .float16 = quantizes, .kernel = rare}});
}

}  // namespace graft::detail::records
