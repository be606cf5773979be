#pragma once

#include <graft/core.hpp>

namespace graft::rules {

namespace detail::folding {

/// Adapters find the parts of a packed weight only in a MatMul.
inline bool is_plain_weight(Value weight) {
  const ElementType type = weight->type();
  return (type == ElementType::Float32 || type == ElementType::Float16) && weight->constant()->count() > 0 &&
         weight->provenance.slices.empty();
}

struct Matrix : Shaped<Where<Const<"weight">, is_plain_weight, "a float32 or float16 weight">, "K N"> {};
struct BiasedProduct : Op<"Add", Unshared<Op<"MatMul", Shaped<Var<"x">, "_ K">, Matrix>>,
                          Either<Shaped<Const<"bias">, "N">, Shaped<Const<"bias">, "1 N">>, Opset<7>> {};

}  // namespace detail::folding

struct Gemm : Rewrite<"gemm", detail::folding::BiasedProduct, Op<"Gemm", Var<"x">, Const<"weight">, Const<"bias">>> {
  static constexpr std::string_view summary = "Fuses the MatMul of a matrix with its bias";
  static constexpr Stage stage = Stage::Lower;
};

}  // namespace graft::rules
