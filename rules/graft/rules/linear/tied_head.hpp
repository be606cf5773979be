#pragma once

#include <graft/core.hpp>

namespace graft::rules {

namespace detail::folding {

struct TransposedTable : Unshared<Op<"Transpose", Shaped<Const<"table">, "N K">, As<"transpose">>> {};
struct TiedProduct : Op<"MatMul", Shaped<Var<"x">, "... K">, TransposedTable> {};

}  // namespace detail::folding

///   x, Transpose(table) ── MatMul   =>   x ── Reshape ── Gemm(table, transB) ── Reshape
///
/// Clean-up leaves the Transpose of a shared weight, such as a head that is tied to the embedding. ONNX Runtime folds
/// it on loading, and so holds one more copy of the table.
struct TiedHead : Rule<"tied-head", detail::folding::TiedProduct> {
  static constexpr std::string_view summary = "Keeps the runtime from making a transposed copy of a shared table";
  static constexpr Stage stage = Stage::Lower;
  static constexpr std::string_view needs = "Gemm/shared-table";

  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    constexpr size_t fewest_weights = size_t{1} << 16;  // a smaller copy is not worth two more nodes
    Value x = m.value<"x">();
    Value table = m.value<"table">();
    if (permutation_of(m.node<"transpose">()) != Ints{1, 0} || table->constant()->count() < fewest_weights ||
        !b.uses(needs, x->type()))
      Builder::decline();
    Dim rows = 1;
    for (int64_t axis = 0; axis + 1 < std::ssize(x->shape()); ++axis) rows = rows * x->dim(axis);
    Value product = b.op("Gemm", {b.reshape(x, {rows, m.dim<"K">()}), table}, {{"transB", 1}});
    return b.reshape(product, m.root()->shape());
  }
};

}  // namespace graft::rules
