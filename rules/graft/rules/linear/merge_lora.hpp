#pragma once

#include <graft/rules/linear/linear.hpp>

namespace graft::rules {

namespace detail::lora {

/// Casts and reshapes keep the rows of an activation in their order.
struct SameRows : Either<FloatCastStep, ReshapeStep> {};

/// A non-constant factor is matched too, so that the refusal can name it.
template <Name name, class Pattern>
struct Factors : Repeat<Either<ScaleStep<name>, SameRows, Op<"Mul", Inner, Each<"gates">>>, Pattern> {};

struct Down : Var<"down", Linear<Factors<"inner", Var<"x">>>> {};
struct Up : Maybe<Op<"Add", Inner, Const<"bias">>, Var<"up", Linear<Factors<"inner", Down>>>> {};
struct Branch : Var<"branch", Factors<"outer", Up>> {};

/// The base layer, followed by its bias and any other adapters.
struct Base
    : Repeat<Each<"base", Either<SameRows, Op<"Add", Inner, Any>>>, Each<"base", Linear<Repeat<SameRows, Var<"x">>>>> {
};

struct Sum : Op<"Add", Repeat<Op<"Add", Inner, Each<"others">>, Branch, 0, 3>, Base> {};

/// The up projection and the sum in one node, as `addmm` writes them.
struct Accumulation : Var<"branch", Var<"up", Op<"Gemm", Factors<"inner", Down>, Any, Base, Attr<"beta", 1.0>>>> {};

struct Pattern : Either<Sum, Accumulation> {};

/// Refuses if the branch does not line up with the base element for element, or a Cast rounds more than the layers do.
inline void require_aligned(const Match<Pattern>& m, bool transposed_input, const Builder& b) {
  const Values base = m.values<"base">();
  bool regrouped = false;
  for (Node node : m.nodes()) {
    regrouped = regrouped || is_reshape(node);
    const ElementType type = node->output()->type();
    b.require(!node->is("Cast") || can_represent(type, base.back()->type()) ||
                  can_represent(type, m.value<"down">()->type()) || can_represent(type, m.value<"up">()->type()),
              node, "it rounds to {}", name_of(type));
  }
  if (!regrouped) return;
  bool aligned = !transposed_input && m.value<"branch">()->shape() == base[0]->shape();
  for (size_t i = 0; i + 1 < base.size(); ++i) {
    aligned = aligned && (!base[i]->producer()->is("Add") || base[i]->shape() == base[i + 1]->shape());
  }
  b.require(aligned, "the branch and the base layer are reshaped differently");
}

/// Whether the model itself takes this sum to float16, after further terms at most.
inline bool is_narrowed(Value sum, int further_steps = 16) {
  return std::all_of(sum->uses().begin(), sum->uses().end(), [&](const Use& use) {
    if (use.node->is("Shape") || (use.node->is("Cast") && use.node->output()->type() == ElementType::Float16))
      return true;
    return further_steps > 0 && (use.node->is("Add") || is_view(use.node)) &&
           is_narrowed(use.node->output(), further_steps - 1);
  });
}

struct Layers {
  LinearLayer base;
  LinearLayer down;
  LinearLayer up;
  /// The factor by which `down · up` is added to the base weight.
  double scale;
};

inline Layers read_branch(const Match<Pattern>& m, const Builder& b) {
  for (Node node : m.nodes()) {
    for (Value gate : m.values<"gates">())
      b.require(!node->inputs().contains(gate), node, "the scale {:?} is not a constant scalar", gate->name);
  }
  const Values steps = m.values<"base">();
  const LinearLayer base(steps.back()->producer(), b);
  const LinearLayer down(m.node<"down">(), b);
  const LinearLayer up(m.node<"up">(), b);
  b.require(!down.bias, m.node<"down">(), "the down projection has a bias");
  for (Value step : steps) b.require_unshared(step, "the result without the adapter");
  b.require(base.transposes_input == down.transposes_input && !up.transposes_input,
            "the branch transposes differently");
  require_aligned(m, base.transposes_input, b);
  b.require(
      steps.back()->type() != ElementType::Float16 || m.root()->type() == ElementType::Float16 || is_narrowed(m.root()),
      "the sum stays {}, and could overflow in a float16 layer", m.root()->type());
  const double scale = m.factor<"outer">() * m.factor<"inner">() * down.alpha * up.alpha / base.alpha;
  b.require(std::isfinite(static_cast<float>(scale)), "the scale is {}", scale);
  return {base, down, up, scale};
}

/// Rebuilds the base layer and the steps after it, with another weight.
inline Value with_weight(Values steps, Value weight, Builder& b) {
  Value inner = steps.pop_back();
  Value result = b.copy(inner->producer(), 1, weight);
  for (; !steps.empty(); inner = steps.pop_back())
    result = b.copy(steps.back()->producer(), index_of(inner, steps.back()->producer()), result);
  return result;
}

/// Adds the terms of the sum other than the merged product: the branch's own bias, and other branches.
inline Value with_other_terms(Value sum, const LinearLayer& up, const Match<Pattern>& m, Builder& b) {
  for (const auto& [bias, factor] : {std::pair{up.bias, up.beta}, std::pair{m.maybe<"bias">(), 1.0}}) {
    if (!bias || m.value<"up">() == m.root()) continue;
    const Dim width = up.out_features();
    b.require(m.value<"branch">()->rank() > 0 && m.value<"branch">()->dim(-1) == width && bias->shape() == Shape{width},
              "{:?} is not a plain bias", bias->name);
    sum = b.op("Add", {sum, b.cast(b.scale(bias, factor * m.factor<"outer">()), sum->type())});
  }
  for (Value other : m.values<"others">()) sum = b.op("Add", {sum, other});
  return sum;
}

}  // namespace detail::lora

///   x ──┬── Linear(W) ─────────────────────────── Add         x ── Linear(W + scale · down · up)
///       └── Linear(down) ── Linear(up) ── scale ──┘      =>
struct MergeLora : Rule<"lora-merge", detail::lora::Pattern> {
  static constexpr std::string_view summary = "Merges a constant LoRA branch into its base weight";
  static constexpr Stage stage = Stage::Weights;
  static constexpr bool precedes_float16 = true;

  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    using namespace detail::lora;
    const auto [base, down, up, scale] = read_branch(m, b);
    const Tensor merged = base.is_transposed ? plus_low_rank(base.stored, up.matrix(true), down.matrix(true), scale)
                                             : plus_low_rank(base.stored, down.matrix(), up.matrix(), scale);
    Value weight = b.weight(merged, {base.weight, down.weight, up.weight});
    return with_other_terms(with_weight(m.values<"base">(), weight, b), up, m, b);
  }
};

}  // namespace graft::rules
