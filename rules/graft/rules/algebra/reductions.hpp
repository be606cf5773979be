#pragma once

#include <graft/rules/algebra/operands.hpp>

namespace graft::rules {

namespace detail::algebra {

/// The axes that a Reduce, ArgMax or ArgMin removes, counted from the front and in order. Empty if they are not known.
inline Ints reduced_axes(Node reduce) {
  const auto given = attribute(reduce, reduce->op.starts_with("Arg") ? "axis" : "axes");
  if (!given || !reduce->input(0)->has_shape()) return {};
  Ints axes;
  for (const int64_t axis : given->ints)
    axes.push_back(static_cast<int64_t>(normal_axis(axis, reduce->input(0)->rank())));
  std::sort(axes.begin(), axes.end());
  return std::adjacent_find(axes.begin(), axes.end()) == axes.end() ? axes : Ints{};
}

inline Shape reduced_shape(const Shape& shape, const Ints& axes, bool keeps_dims) {
  Shape reduced;
  for (int64_t axis = 0; const Dim& size : shape) {
    const bool goes = axes.contains(axis++);
    if (!goes || keeps_dims) reduced.push_back(goes ? 1 : size);
  }
  return reduced;
}

inline Dim count_along(const Ints& axes, Value value) {
  Dim count = 1;
  for (const int64_t axis : axes) count = count * value->dim(axis);
  return count;
}

template <class... Parts>
struct Reduction
    : Op<"ReduceMean|ReduceSum|ReduceMax|ReduceMin|ReduceProd|ReduceL1|ReduceL2|ReduceSumSquare|ReduceLogSum|"
         "ReduceLogSumExp|ArgMax|ArgMin",
         X, Rest<>, As<"reduce">, Parts...> {};

struct Reshaped
    : SuchAs<Op<"Unsqueeze|Squeeze|Reshape|Flatten", Unshared<Reduction<>>, Rest<>, Ignore<>>,
             Op<"Unsqueeze", Op<"ReduceSum|ReduceMax", X, Attr<"axes", 1>, Attr<"keepdims", 0>>, Attr<"axes", 1>>,
             Op<"Squeeze", Op<"ReduceMean", X, Attr<"axes", -1>, Attr<"keepdims", 1>>, Attr<"axes", -1>>> {};

struct ScaledSum : SuchAs<Around<ScaleStep<"factor">, Unshared<Op<"ReduceSum", X, Rest<>, As<"sum">>>>,
                          Op<"Div", Op<"ReduceSum", Shaped<X, "... 4">, Attr<"axes", -1>>, Scalar<4>>> {};

}  // namespace detail::algebra

struct KeepDims : Rule<"keep-dims", detail::algebra::Reshaped> {
  static constexpr std::string_view summary = "Lets a reduction keep or drop its axes in place of the node that does";
  static constexpr Stage stage = Stage::Clean;

  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    using namespace detail::algebra;
    Node reduce = m.node<"reduce">();
    const Ints axes = reduced_axes(reduce);
    const bool keeps = int_attribute(reduce, "keepdims", 1) == 0;
    if (axes.empty() || m.root()->facts.shape != reduced_shape(m.value<"x">()->shape(), axes, keeps))
      Builder::decline();
    return b.copy(reduce, {}, {{"keepdims", keeps}});
  }
};

struct SumAsMean : Rule<"sum-as-mean", detail::algebra::ScaledSum> {
  static constexpr std::string_view summary = "Writes a sum over its count as ReduceMean";
  static constexpr Stage stage = Stage::Clean;

  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    using namespace detail::algebra;
    Node sum = m.node<"sum">();
    const Ints axes = reduced_axes(sum);
    const auto count = static_cast<double>(count_along(axes, m.value<"x">()).constant().value_or(0));
    const double rounding = m.root()->type() == ElementType::Float64 ? 0x1p-52 : 0x1p-23;
    if (axes.empty() || std::abs(count * m.factor<"factor">() - 1) > rounding) Builder::decline();
    b.ignore_attributes(sum);  // the only other one concerns empty axes
    return b.op("ReduceMean", {m.value<"x">()}, {{"axes", axes}, required_attribute(sum, "keepdims")});
  }
};

}  // namespace graft::rules
