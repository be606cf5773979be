#pragma once
// The biases of a UNet's feed-forward layers.

#include <graft/analysis/copies.hpp>
#include <graft/core.hpp>

namespace graft::rules {

namespace detail::biases {

struct Biased : Var<"sum", Op<"Add", Shaped<Var<"x">, "B S C">, Shaped<Const<"bias">, "C">>> {};

template <Name name, size_t output>
struct Half : SuchAs<Var<name, Either<Op<"Slice", Biased, Rest<>>, Op<"Split", Biased, Rest<>, Output<output>>>>,
                     Op<"Split", Biased, Rest<>, Attr<"axis", -1>, As<"split">, Output<output>>> {};

struct Gated : Op<"Mul", Half<"value", 0>, Var<"activated", Op<"com.microsoft::Gelu", Half<"gate", 1>>>> {};

struct Residual : Op<"Add", Biased, Shaped<Var<"skip">, "B S C">> {};

}  // namespace detail::biases

///   x ── Add(bias) ─┬─ first half ──────────── Mul   =>   x ── BiasSplitGelu
///                   └─ second half ── Gelu ──┘
struct BiasSplitGelu : Rule<"bias-split-gelu", detail::biases::Gated> {
  static constexpr std::string_view summary = "Fuses a GEGLU and its bias";
  static constexpr Stage stage = Stage::Pack;
  static constexpr std::string_view needs = "BiasSplitGelu";

  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    const Values halves{m.value<"value">(), m.value<"gate">()};
    b.require(halves[0]->shape() == halves[1]->shape() && is_cut_into(m.value<"sum">(), halves), m.node<"gate">(),
              "the gate is not the second half of the last axis, and the value the first");
    for (Value step : {m.value<"sum">(), halves[0], halves[1], m.value<"activated">()})
      b.require_unshared(step, "a step of the gate");
    b.require_target(needs, m.root()->type(), m.dim<"C">(), "a width of");
    return b.op("com.microsoft::BiasSplitGelu", {m.value<"x">(), m.value<"bias">()});
  }
};

///   x ── Add(bias) ── Add(skip)   =>   x, skip ── BiasAdd
struct BiasAdd : Rule<"bias-add", detail::biases::Residual> {
  static constexpr std::string_view summary = "Fuses a layer's bias and the residual after it";
  static constexpr Stage stage = Stage::Pack;
  static constexpr std::string_view follows = "skip-norm";
  static constexpr std::string_view needs = "BiasAdd";

  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    // Every transformer has such sums, but the operator supports only a UNet's widths.
    if (!b.target().runs(needs, m.root()->type(), m.dim<"C">()) || m.value<"sum">()->uses().size() > 1)
      Builder::decline();
    return b.op("com.microsoft::BiasAdd", {m.value<"x">(), m.value<"bias">(), m.value<"skip">()});
  }
};

}  // namespace graft::rules
