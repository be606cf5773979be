#pragma once

#include <graft/core.hpp>

namespace graft::rules {

namespace detail::norms {

struct AddedResidual
    : Op<"LayerNormalization", Var<"sum", Op<"Add", Shaped<Any, "B S C">, Shaped<Any, "B S C">>>, Rest<>> {};

}  // namespace detail::norms

///   x ── Add(skip) ── LayerNormalization   =>   x ── Sum(skip) ── LayerNormalization
///
/// ONNX Runtime's optimizer makes a SkipLayerNormalization of the first, which on the CPU takes up to four times as
/// long.
struct SumResidual : Rule<"sum-residual", detail::norms::AddedResidual> {
  static constexpr std::string_view summary = "Keeps the runtime from fusing a residual into a slower normalisation";
  static constexpr Stage stage = Stage::Lower;
  static constexpr std::string_view needs = "LayerNormalization/after-sum";

  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    Value sum = m.value<"sum">();
    if (sum->uses().size() > 1 || !b.uses(needs, sum->type())) Builder::decline();
    return b.copy(m.root()->producer(), 0, b.op("Sum", sum->producer()->inputs()));
  }
};

}  // namespace graft::rules
