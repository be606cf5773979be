#pragma once
// Normalisations over the last axis.

#include <graft/rules/lower/choose.hpp>
#include <graft/rules/lower/normalizations.hpp>

namespace graft::rules {

namespace detail::norms {

template <class Input>
struct Mean : Op<"ReduceMean", Input, Attr<"axes", -1>,
                 Because<Attr<"keepdims", 1>, "without that axis, the mean broadcasts along rows">> {};

template <class Input>
struct Variance : Maybe<Op<"Add", Inner, Var<"epsilon", Scalar<>>>,
                        Mean<Either<Op<"Pow", Input, Scalar<2>>, Op<"Mul", Input, Input>>>> {};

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

/// Whether gamma and beta have exactly one number per entry of the last axis. Any other factor or bias stays outside
/// the operator.
inline bool are_per_lane(const Captures& found) {
  Value x = found.value("x");
  for (Value part : {found.value("gamma"), found.value("beta")}) {
    if (part && padded_to(part->shape(), x->rank()) != padded_to({x->dim(-1)}, x->rank())) return false;
  }
  return found.root()->shape() == x->shape();
}

struct Source : Maybe<Each<"casts", FloatCastStep>, Var<"x">> {};
struct Centered : Op<"Sub", Source, Mean<Source>> {};

/// As TensorFlow writes it.
struct Expanded : Op<"Add", Op<"Mul", Source, Var<"gain", Gain<Centered>>>,
                     Op<"Sub", Var<"beta">, Op<"Mul", Mean<Source>, Var<"gain">>>> {};
struct Layer : Where<Either<Maybe<Op<"Add", Inner, Var<"beta">>, Gained<Centered>>, Expanded>, are_per_lane,
                     "the shape of its input"> {};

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
  b.require(x->rank() > 0, "its input has no axis");
  const Shape lanes{x->dim(-1)};
  b.require(!b.may_be_zero(lanes[0]), "its last axis may be empty, which {} refuses", lowering.op);
  // A per-head norm moves before the Transpose that splits the heads, which can then cancel against attention's.
  const bool per_head = x->rank() == 4 && match<Op<"Transpose", Any, Attr<"perm", 0, 2, 1, 3>>>(x);
  const Ints order = per_head ? Ints{0, 2, 1, 3} : all_axes(x->rank());
  Description norm;
  norm.x = b.cast(b.transpose(x, order), type);
  norm.gamma = gamma ? b.cast(b.reshape(gamma, lanes), type) : b.expand(b.scalar(type, 1), lanes);
  if (Value beta = found.value("beta")) norm.beta = b.cast(b.reshape(beta, lanes), type);
  norm.epsilon = epsilon;
  return b.transpose(b.cast(lowering.write(norm, b), found.root()->type()), order);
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
