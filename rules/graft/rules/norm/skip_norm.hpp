#pragma once

#include <graft/core.hpp>

namespace graft::rules {

namespace detail::norms {

struct Residual : Var<"sum", Either<Op<"Add", Var<"x">, Var<"skip">>, Op<"Sum", Var<"x">, Var<"skip">>>> {};
struct Skip : Either<Op<"LayerNormalization", Residual, Var<"gamma">, Optional<Var<"beta">>>,
                     Op<"SimplifiedLayerNormalization", Residual, Var<"gamma">>> {};

/// Whether the two differ only in dynamic sizes.
inline bool may_be_equal(const Shape& a, const Shape& b) {
  const auto may_match = [](const Dim& x, const Dim& y) { return x == y || (!x.is_constant() && !y.is_constant()); };
  return std::equal(a.begin(), a.end(), b.begin(), b.end(), may_match);
}

/// Removes a layer's bias from input 0 or 1, and appends it as the last input.
inline void absorb_bias(Values& inputs) {
  for (size_t index = 0; index < 2; ++index) {
    const auto biased = match<Op<"Add", Var<"layer">, Const<"bias">>>(inputs[index]);
    if (!biased || inputs[index]->uses().size() > 1 || biased->value<"bias">()->shape() != inputs[2]->shape() ||
        biased->value<"layer">()->facts.shape != inputs[index]->shape())
      continue;
    inputs[index] = biased->value<"layer">();
    inputs.push_back(biased->value<"bias">());
    return;
  }
}

}  // namespace detail::norms

///   x ── Add(skip) ─┬─ norm ──   =>   x, skip ── SkipLayerNormalization ─┬──
///                   └─────────                                           └── the sum
struct SkipNorm : Rule<"skip-norm", detail::norms::Skip> {
  static constexpr std::string_view summary = "Fuses a residual sum into the normalisation that reads it";
  static constexpr Stage stage = Stage::Pack;
  static constexpr std::string_view needs = "SkipLayerNormalization or SkipSimplifiedLayerNormalization";

  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    Node norm = m.root()->producer();
    Value sum = m.value<"sum">();
    Values inputs{m.value<"x">(), m.value<"skip">(), m.value<"gamma">(), m.maybe<"beta">()};
    if ((sum->rank() != 2 && sum->rank() != 3) || !b.target().runs("Skip" + norm->op)) Builder::decline();
    const Shape lanes{sum->dim(-1)};
    const bool fits = detail::norms::may_be_equal(inputs[0]->shape(), inputs[1]->shape()) &&
                      normal_axis(int_attribute(norm, "axis", -1), sum->rank()) + 1 == sum->rank() &&
                      inputs[2]->shape() == lanes && inputs[2]->type() == sum->type() &&
                      (!inputs[3] || inputs[3]->shape() == lanes) && norm->outputs().size() == 1;
    if (!fits) Builder::decline();  // the norm is already fused, and providers disagree on a skip that broadcasts
    b.require(inputs[0]->shape() == inputs[1]->shape(), sum->producer(), "one addend may broadcast over the other");
    b.require_target("Skip" + norm->op, sum->type());
    if (!norm->is("LayerNormalization")) inputs.pop_back();  // it has no beta
    if (b.uses("Skip" + norm->op + "/bias", sum->type())) detail::norms::absorb_bias(inputs);
    const bool kept = sum->uses().size() > 1;
    const Values outputs = b.op_with_outputs("com.microsoft::Skip" + norm->op, inputs, kept ? 4 : 1,
                                             {{"epsilon", float_attribute(norm, "epsilon", 1e-5)}},
                                             kept ? List<size_t>{1, 2} : List<size_t>{});
    if (kept) b.replace(sum, outputs[3]);
    return outputs[0];
  }
};

}  // namespace graft::rules
