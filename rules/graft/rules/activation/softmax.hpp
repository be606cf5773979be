#pragma once
// Softmax as Keras and JAX spell it. Without the maximum it would overflow, which the operator does not.

#include <limits>

#include <graft/core.hpp>

namespace graft::rules {

namespace detail::softmax {

template <Name op, class Input>
struct Along : Op<op, Input, AttrVar<"axes">, Attr<"keepdims", 1>> {};

struct Maximum
    : Maybe<Op<"Max", Inner, Scalar<-std::numeric_limits<double>::infinity()>>, Along<"ReduceMax", Var<"x">>> {};
struct Shifted : Var<"shifted", Op<"Sub", Var<"x">, Maximum>> {};
struct Powers : Var<"powers", Op<"Exp", Shifted>> {};
struct Total : Along<"ReduceSum", Powers> {};

struct Spelled : Either<Op<"Div", Powers, Total>, Op<"Mul", Powers, Op<"Reciprocal", Total>>,
                        Op<"Sub", Shifted, Var<"logarithm", Op<"Log", Total>>>> {};

}  // namespace detail::softmax

///   exp(x - max(x)) / sum(exp(x - max(x)))   =>   Softmax, and likewise LogSoftmax
struct Softmax : Rule<"softmax", detail::softmax::Spelled> {
  static constexpr std::string_view summary = "Fuses a spelled-out Softmax or LogSoftmax";
  static constexpr Stage stage = Stage::Recognize;
  static constexpr bool precedes_float16 = true;

  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    Value x = m.value<"x">();
    const Ints axes = m.attribute<"axes">().as_ints();
    b.require(axes.size() == 1, "it is over {} axes", axes.size());
    if (normal_axis(axes[0], x->rank()) + 1 != x->rank()) b.require_opset(13, "its axis is not the last");
    return b.op(m.maybe<"logarithm">() ? "LogSoftmax" : "Softmax", {x}, {{"axis", axes[0]}});
  }
};

}  // namespace graft::rules
