#pragma once
// Normalisations over the last axis.

#include <graft/core.hpp>

namespace graft::rules {

namespace detail::norms {

template <class Input>
struct Mean : Op<"ReduceMean", Input, Attr<"axes", -1>, Attr<"keepdims", 1>> {};

template <class Input>
struct Variance : Maybe<Op<"Add", Inner, Var<"epsilon", Scalar<>>>,
                        Mean<Either<Op<"Pow", Input, Scalar<2>>, Op<"Mul", Input, Input>>>> {};

template <class Input>
struct Deviation : Op<"Sqrt", Variance<Input>> {};

/// The numerator may be the float16 value whose upcast is squared.
template <class Input, class Numerator = Input>
struct Normalized
    : Var<"normalized",
          Either<Op<"Div", Numerator, Deviation<Input>>,
                 Op<"Mul", Numerator,
                    Either<Op<"Reciprocal", Deviation<Input>>, Op<"Div", Scalar<1>, Deviation<Input>>,
                           Op<"Pow", Variance<Input>, Scalar<-0.5>>>>>> {};

/// One number for each lane, and nothing else. Anything else stays outside the operator.
inline bool are_per_lane(const Captures& found) {
  Value x = found.value("x");
  for (Value part : {found.value("gamma"), found.value("beta")}) {
    if (part && padded_to(part->shape(), x->rank()) != padded_to({x->dim(-1)}, x->rank())) return false;
  }
  return found.root()->shape() == x->shape();
}

template <class Core>
struct Gained : Maybe<Op<"Mul", Maybe<Each<"casts", FloatCastStep>, Inner>, Var<"gamma">>, Core> {};

struct Source : Maybe<Each<"casts", FloatCastStep>, Var<"x">> {};
struct Centered : Op<"Sub", Source, Mean<Source>> {};
struct Layer : Where<Maybe<Op<"Add", Inner, Var<"beta">>, Gained<Normalized<Centered>>>, are_per_lane> {};

struct SpelledRms : Where<Gained<Normalized<Source>>, are_per_lane> {};
struct Rms : Either<SpelledRms, Op<"RMSNormalization", Var<"x">, Var<"gamma">, Attr<"axis", -1>>> {};

/// The operator has float32 statistics whatever its type, so Casts that only guard them can go.
inline Value emit(const Captures& found, const std::string& op, const std::string& form, double epsilon, Builder& b) {
  Value x = found.value("x");
  Value gamma = found.value("gamma");
  const ElementType type = common_float(x->type(), found.root()->type());
  for (Value cast : found.values("casts")) {
    b.require(holds(cast->type(), x->type()) || (cast->producer()->input(0) != x && holds(cast->type(), found.root()->type())),
              "{} rounds to {}", cast->producer()->describe(), name_of(cast->type()));
  }
  b.require_target(form, type);
  b.require(epsilon >= 0, "epsilon is {}", epsilon);
  const Shape lanes{x->dim(-1)};
  Values inputs{b.cast(x, type), gamma ? b.cast(b.reshape(gamma, lanes), type) : b.expand(b.scalar(type, 1), lanes)};
  if (Value beta = found.value("beta")) inputs.push_back(b.cast(b.reshape(beta, lanes), type));
  return b.cast(b.op(op, inputs, {{"axis", -1}, {"epsilon", epsilon}}), found.root()->type());
}

inline double epsilon_of(const Captures& found) {
  return found.value("epsilon") ? found.value("epsilon")->scalar().value_or(0) : 0;
}

struct Residual : Var<"sum", Op<"Add", Var<"x">, Var<"skip">>> {};
struct Skip : Either<Op<"LayerNormalization", Residual, Var<"gamma">, Optional<Var<"beta">>>,
                     Op<"SimplifiedLayerNormalization", Residual, Var<"gamma">>> {};

}  // namespace detail::norms

///   (x - mean(x)) / sqrt(mean((x - mean(x))²) + epsilon) · gamma + beta   =>   LayerNormalization
struct LayerNorm : Rule<"layer-norm", detail::norms::Layer> {
  static constexpr std::string_view summary = "Fuses a spelled-out LayerNorm";

  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    using namespace detail::norms;
    return emit(m.captures(), "LayerNormalization", "LayerNormalization-17", epsilon_of(m.captures()), b);
  }
};

///   x / sqrt(mean(x²) + epsilon) · gamma   =>   RMSNormalization, or ONNX Runtime's SimplifiedLayerNormalization
struct RmsNorm : Rule<"rms-norm", detail::norms::Rms> {
  static constexpr std::string_view summary = "Fuses an RMSNorm";

  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    using namespace detail::norms;
    Node root = m.root()->producer();
    const bool standard = b.target().runs("RMSNormalization-23");
    const bool fused = root->is("RMSNormalization");
    if (fused && (standard || !are_per_lane(m.captures()))) Builder::decline();
    const double epsilon = fused ? required_attribute(root, "epsilon").as_float() : epsilon_of(m.captures());
    const std::string op = standard ? "RMSNormalization" : "SimplifiedLayerNormalization";
    return emit(m.captures(), op, standard ? op + "-23" : op, epsilon, b);
  }
};

///   x ── Add(skip) ─┬─ norm ──   =>   x, skip ── SkipLayerNormalization ─┬──
///                   └─────────                                           └── the sum
struct SkipNorm : Rule<"skip-norm", detail::norms::Skip> {
  static constexpr std::string_view summary = "Fuses a residual sum into the normalisation that reads it";
  static constexpr std::string_view needs = "SkipLayerNormalization";

  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    Node norm = m.root()->producer();
    Value sum = m.value<"sum">();
    Values inputs{m.value<"x">(), m.value<"skip">(), m.value<"gamma">(), m.maybe<"beta">()};
    const Shape lanes{sum->dim(-1)};
    const bool fits = inputs[0]->shape() == inputs[1]->shape() && (sum->rank() == 2 || sum->rank() == 3) &&
                      normal_axis(int_attribute(norm, "axis", -1), sum->rank()) + 1 == sum->rank() &&
                      inputs[2]->shape() == lanes && inputs[2]->type() == sum->type() &&
                      (!inputs[3] || inputs[3]->shape() == lanes) && norm->outputs().size() == 1;
    if (!fits) Builder::decline();  // the normalisation is fused already, and providers differ on a skip that broadcasts
    b.require_target("Skip" + norm->op, sum->type());
    const bool kept = sum->uses().size() > 1;
    const Values outputs = b.op_with_outputs("com.microsoft::Skip" + norm->op, inputs, kept ? 4 : 1,
                                             {{"epsilon", float_attribute(norm, "epsilon", 1e-5)}},
                                             kept ? List<size_t>{1, 2} : List<size_t>{});
    if (kept) b.replace(sum, outputs[3]);
    return outputs[0];
  }
};

}  // namespace graft::rules
