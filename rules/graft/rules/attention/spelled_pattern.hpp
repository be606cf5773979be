#pragma once
// The pattern of attention that is spelled out in MatMul and Softmax. `chain` has each value from the probabilities
// back to the first product.

#include <graft/rules/attention/heads.hpp>

namespace graft::rules::detail::attention {

/// A plain matrix is a layer's weight: Linear, Softmax, Linear is not attention. An unknown rank is left to the rule.
inline bool is_batched(Value value) { return !value->has_shape() || value->rank() >= 3; }

struct Matrices : Where<Any, is_batched, "a batch of matrices, of rank 3 or more"> {};

// The rule proves how an operand's heads are split, repeated and cached, whichever operators do it.
struct Cached : Op<"Concat", Shaped<Any, "B G P H">, View<Any, "B S (G H) -> B G S H">, Attr<"axis", 2>> {};
struct Q : SuchAs<Var<"q", Matrices>, Scaled<"q", View<Any, "B S (N H) -> B N S H">>> {};
struct K : SuchAs<Var<"k", Matrices>, Scaled<"k", View<Any, "B T (N H) -> B N H T">>,
                  View<Cached, "B G T H -> B (G R) H T">> {};
struct V : SuchAs<Var<"v", Matrices>, View<Any, "B T (N H) -> B N T H">, View<Cached, "B G T H -> B (G R) T H">> {};

struct Scores : Op<"MatMul", Q, K> {};

/// Subtracting the row maximum does not change Softmax.
struct MinusMaximum
    : Op<"Sub", Var<"unshifted", Inner>, Op<"ReduceMax", Var<"unshifted">, Attr<"axes", -1>, Attr<"keepdims", 1>>> {};

/// The rule proves that it holds one number, whatever its shape.
template <Name name>
struct Uniform : SuchAs<Var<name>, Scalar<>> {};

struct LogitStep : Local<"regrouped capped factor divisor addend subtrahend shown hidden fill",
                         Either<FloatCastStep, Var<"regrouped", ReshapeStep>, Var<"capped", Op<"Tanh", Inner>>,
                                Op<"Mul", Inner, Uniform<"factor">>, Op<"Div", Inner, Uniform<"divisor">>,
                                Op<"Add", Inner, Var<"addend">>, Op<"Sub", Inner, Var<"subtrahend">>,
                                Op<"Where", Var<"shown">, Inner, Uniform<"fill">>,
                                Op<"Where", Var<"hidden">, Uniform<"fill">, Inner>>> {};

struct LogitChain : Repeat<Each<"chain", LogitStep>, Each<"chain", Scores>, 0, 16> {};

template <class Logits>
struct Softmax
    : Each<"chain", Op<"Softmax", Maybe<Each<"chain", MinusMaximum>, Logits>,
                       Because<Attr<"axis", -1>, "over the queries, or any axis but the keys, it is not attention">,
                       As<"softmax">>> {};

/// A column of sinks is appended to the logits, and cut from the probabilities.
struct SinkColumn : Each<"chain", Var<"extended", Op<"Concat", LogitChain, Var<"sinks">, Attr<"axis", -1>>>> {};
struct WithSinks : Each<"chain", Var<"kept", Op<"Slice", Softmax<SinkColumn>, Rest<>, Ignore<>>>> {};

struct NanGuard : Op<"Where", Op<"IsNaN", Var<"unguarded">>, Scalar<0>, Var<"unguarded", Inner>> {};

struct Probabilities : Repeat<Each<"chain", Either<FloatCastStep, Each<"reshapes", ReshapeStep>, NanGuard>>,
                              Either<Softmax<LogitChain>, WithSinks>> {};

inline bool swaps_last_axes(Value result) {
  return result->rank() >= 2 && permutation_of(result->producer()) == last_axes_swapped(result->rank());
}

/// With channels first, as in the original Stable Diffusion VAE, the second MatMul is written transposed.
struct Flipped : Where<Op<"Transpose", Probabilities>, swaps_last_axes, "the last two axes swapped"> {};
struct Spelled : Either<Op<"MatMul", Probabilities, V>, Op<"MatMul", V, Var<"flipped", Flipped>>> {};

}  // namespace graft::rules::detail::attention
