#pragma once
// LayerNorm and RMSNorm, over any axes.

#include <graft/rules/lower/choose.hpp>
#include <graft/rules/lower/normalizations.hpp>

namespace graft::rules {

namespace detail::norms {

template <class Input>
struct Mean : Op<"ReduceMean", Input, AttrVar<"axes">,
                 Because<Attr<"keepdims", 1>, "without that axis, the mean broadcasts along rows">> {};

template <class Input>
struct Square : Either<Op<"Pow", Input, Scalar<2>>, Op<"Mul", Input, Input>> {};

struct Source : Maybe<Each<"casts", FloatCastStep>, Var<"x">> {};
struct Centered : Op<"Sub", Source, Mean<Source>> {};

// Flax computes the statistics without their axes, and the variance as mean(x²) - mean(x)².
template <class Input>
struct BareMean : Op<"ReduceMean", Input, AttrVar<"axes">, Attr<"keepdims", 0>> {};
template <class Statistic>
struct Restored : Each<"restored", Op<"Unsqueeze|Reshape", Statistic, Rest<>>> {};
template <template <class> class Average>
struct Excess : Maybe<Either<Op<"Max", Inner, Scalar<0>>, Op<"Relu", Inner>>,
                      Op<"Sub", Average<Square<Source>>, Square<Average<Source>>>> {};
struct FlaxCentered : Op<"Sub", Source, Restored<BareMean<Source>>> {};

template <class Input>
struct Moment : Either<Mean<Square<Input>>,  // with a sum, it is the L2 norm
                       Var<"sum", Op<"ReduceSum", Square<Input>, AttrVar<"axes">, Attr<"keepdims", 1>>>> {};
template <>
struct Moment<Centered> : Either<Mean<Square<Centered>>, Excess<Mean>> {};
template <>
struct Moment<FlaxCentered> : Restored<Excess<BareMean>> {};

template <class Input>
struct Variance : Maybe<Op<"Add", Inner, Var<"epsilon", Scalar<>>>, Moment<Input>> {};

template <class Input>
struct Deviation : Op<"Sqrt", Variance<Input>> {};

template <class Input>
struct Inverse : Either<Op<"Reciprocal", Deviation<Input>>, Op<"Div", Scalar<1>, Deviation<Input>>,
                        Op<"Pow", Variance<Input>, Scalar<-0.5>>> {};

template <class Input>
struct Normalized : Either<Op<"Div", Input, Deviation<Input>>, Op<"Mul", Input, Inverse<Input>>> {};

template <class Input>
struct Gain : Op<"Mul", Inverse<Input>, Var<"gamma">> {};

template <class Input>
struct Gained : Either<Maybe<Op<"Mul", Maybe<Each<"casts", FloatCastStep>, Inner>, Var<"gamma">>, Normalized<Input>>,
                       Op<"Mul", Input, Gain<Input>>> {};

/// The normalised axes in order; the last one for an operator that is fused already.
inline Ints axes_of(const Captures& found) {
  Node root = found.root()->producer();
  const size_t rank = found.value("x")->rank();
  const auto given = root->is("RMSNormalization") ? Attribute("axes", Ints{-1}) : found.attribute("axes");
  Ints axes;
  for (const int64_t axis : given ? given->as_ints() : Ints{})
    axes.push_back(static_cast<int64_t>(normal_axis(axis, rank)));
  std::sort(axes.begin(), axes.end());
  return std::adjacent_find(axes.begin(), axes.end()) == axes.end() ? axes : Ints{};
}

/// Whether gamma and beta have exactly one number per normalised entry. Any other factor or bias stays outside the
/// operator.
inline bool are_per_lane(const Captures& found) {
  Value x = found.value("x");
  Shape lanes(x->rank(), 1);
  Shape statistics = x->shape();
  const Ints axes = axes_of(found);
  for (const int64_t axis : axes) std::swap(lanes[static_cast<size_t>(axis)], statistics[static_cast<size_t>(axis)]);
  for (Value part : {found.value("gamma"), found.value("beta")}) {
    if (part && padded_to(part->shape(), x->rank()) != lanes) return false;
  }
  for (Value restored : found.values("restored")) {
    if (restored->shape() != statistics) return false;
  }
  return !axes.empty() && found.root()->shape() == x->shape();
}

/// As TensorFlow and Keras write it.
struct Expanded : Op<"Add", Op<"Mul", Source, Var<"gain", Gain<Centered>>>,
                     Either<Op<"Sub", Var<"beta">, Op<"Mul", Mean<Source>, Var<"gain">>>,
                            Op<"Add", Var<"beta">, Op<"Mul", Op<"Neg", Mean<Source>>, Var<"gain">>>>> {};

struct Layer
    : Where<Either<Maybe<Op<"Add", Inner, Var<"beta">>, Either<Gained<Centered>, Gained<FlaxCentered>>>, Expanded>,
            are_per_lane, "the shape of its input"> {};

struct SpelledRms : Where<Gained<Source>, are_per_lane, "the shape of its input"> {};
struct Rms : Either<SpelledRms, Op<"RMSNormalization", Var<"x">, Var<"gamma">, Attr<"axis", -1>>> {};

/// The operator computes its statistics in float32 whatever its type, so Casts that only protect them can be dropped.
template <class Description>
Value fuse(const Captures& found, double epsilon, const Lowering<Description>& lowering, Builder& b) {
  Value x = found.value("x");
  Value gamma = found.value("gamma");
  const ElementType type = common_float(x->type(), found.root()->type());
  for (Value cast : found.values("casts")) {
    b.require(can_represent(cast->type(), x->type()) ||
                  (cast->producer()->input(0) != x && can_represent(cast->type(), found.root()->type())),
              cast->producer(), "it rounds to {}", name_of(cast->type()));
  }
  b.require(epsilon >= 0, "epsilon is {}", epsilon);
  const Ints axes = axes_of(found);
  Ints order;  // with the normalised axes last
  for (const int64_t axis : all_axes(x->rank())) {
    if (!axes.contains(axis)) order.push_back(axis);
  }
  order.append(axes);
  // A per-head norm moves before the Transpose that splits the heads, which can then cancel against attention's.
  if (axes == Ints{3} && x->rank() == 4 && match<Op<"Transpose", Any, Attr<"perm", 0, 2, 1, 3>>>(x))
    order = {0, 2, 1, 3};
  Value moved = b.transpose(x, order);
  const Shape rows = sub_shape(moved->shape(), 0, x->rank() - axes.size());
  const Shape lanes{product(sub_shape(moved->shape(), rows.size()))};
  b.require(!b.may_be_zero(lanes[0]), "its last axis may be empty, which {} refuses", lowering.op);

  Description norm;
  norm.x = b.cast(b.reshape(moved, joined(rows, lanes)), type);
  norm.gamma = gamma ? b.cast(b.reshape(gamma, lanes), type) : b.expand(b.scalar(type, 1), lanes);
  if (Value beta = found.value("beta")) norm.beta = b.cast(b.reshape(beta, lanes), type);
  norm.epsilon = epsilon;
  if (found.value("sum")) {
    b.require(lanes[0].is_constant(), "it sums over an axis without a fixed size");
    const auto count = static_cast<double>(lanes[0].constant().value_or(1));
    norm.gamma = b.scale(norm.gamma, 1 / std::sqrt(count));
    norm.epsilon /= count;
  }
  return b.transpose(b.reshape(b.cast(lowering.write(norm, b), found.root()->type()), moved->shape()),
                     inverse_permutation(order));
}

inline double epsilon_of(const Captures& found) {
  return found.value("epsilon") ? found.value("epsilon")->scalar().value_or(0) : 0;
}

}  // namespace detail::norms

///   (x - mean(x)) / sqrt(mean((x - mean(x))²) + epsilon) · gamma + beta   =>   LayerNormalization
struct LayerNorm : Rule<"layer-norm", detail::norms::Layer> {
  static constexpr std::string_view summary = "Fuses a spelled-out LayerNorm";
  static constexpr Stage stage = Stage::Recognize;
  static constexpr std::string_view description = LayerNormalization::name;
  static constexpr bool precedes_float16 = true;

  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    using namespace detail::norms;
    const auto lowering = choose_lowering<LayerNormalization>(
        b.target(), {{"LayerNormalization-17", {"LayerNormalization", as_standard_layer_norm}}});
    return fuse(m.captures(), epsilon_of(m.captures()), lowering, b);
  }
};

///   x / sqrt(mean(x²) + epsilon) · gamma   =>   RMSNormalization, or ONNX Runtime's SimplifiedLayerNormalization
struct RmsNorm : Rule<"rms-norm", detail::norms::Rms> {
  static constexpr std::string_view summary = "Fuses an RMSNorm";
  static constexpr Stage stage = Stage::Recognize;
  static constexpr std::string_view follows = "layer-norm";
  static constexpr std::string_view description = RmsNormalization::name;
  static constexpr std::string_view needs = "SimplifiedLayerNormalization or RMSNormalization-23";
  static constexpr bool precedes_float16 = true;

  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    using namespace detail::norms;
    Node root = m.root()->producer();
    const auto lowering = choose_lowering<RmsNormalization>(
        b.target(), {{"RMSNormalization-23", {"RMSNormalization", as_standard_rms_norm}},
                     {"SimplifiedLayerNormalization", {"SimplifiedLayerNormalization", as_simplified_layer_norm}}});
    const bool fused = root->is("RMSNormalization");
    if (root->is(lowering.op) || (fused && !are_per_lane(m.captures()))) Builder::decline();
    const double epsilon = fused ? required_attribute(root, "epsilon").as_float() : epsilon_of(m.captures());
    return fuse(m.captures(), epsilon, lowering, b);
  }
};

}  // namespace graft::rules
