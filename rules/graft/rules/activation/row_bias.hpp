#pragma once

#include <graft/core.hpp>

namespace graft::rules {

namespace detail::gelu {

struct VectorSum : Var<"sum", Op<"Add", Shaped<Var<"x">, "... _ C">, Shaped<Const<"bias">, "C">>> {};
struct AfterVector : Either<Op<"com.microsoft::Gelu", VectorSum>, Op<"Gelu", VectorSum, Attr<"approximate", "none">>> {
};

}  // namespace detail::gelu

///   x ── Add(bias [C]) ── Gelu   =>   x ── Add(bias [1, C]) ── Gelu
///
/// ONNX Runtime's optimizer makes a BiasGelu of the first, which on the CPU takes a third longer.
struct RowBias : Rule<"row-bias", detail::gelu::AfterVector> {
  static constexpr std::string_view summary = "Keeps the runtime from fusing a bias into a slower GELU";
  static constexpr Stage stage = Stage::Lower;
  static constexpr std::string_view follows = "gemm";
  static constexpr std::string_view needs = "Gelu/after-row";

  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    Value bias = m.value<"bias">();
    if (m.value<"sum">()->uses().size() > 1 || !b.uses(needs, bias->type())) Builder::decline();
    const Tensor& vector = *bias->constant();
    Value row = b.weight(vector.reshaped({1, vector.shape()[0]}), {bias});
    return b.copy(m.root()->producer(), 0, b.op("Add", {m.value<"x">(), row}));
  }
};

}  // namespace graft::rules
