#pragma once

#include <graft/rewrite/clean_rewrite.hpp>
#include <graft/schema/shapes/layers.hpp>

namespace graft::cleanup {

namespace detail {

/// The letters of a product with one row, one column and one summed letter, and any batch letters. A dense layer,
/// whose right operand is a weight, may have several of each.
struct ProductLetters {
  List<std::string> terms;
  std::string batch{};
  std::string rows{};
  std::string columns{};
  std::string summed{};
  /// Einsum broadcasts a summed axis of one, and MatMul does not.
  bool may_broadcast = false;
};

inline std::optional<ProductLetters> product_letters(Node einsum) {
  const List<std::string> terms = graft::detail::einsum_terms(einsum);
  std::array<std::string, 8> letters;  // by the terms that have them: bit 0 left, bit 1 right, bit 2 result
  for (const char letter : terms[2] + terms[0] + terms[1]) {
    size_t where = 0;
    for (size_t term = 0; term < terms.size(); ++term) {
      const auto count = static_cast<size_t>(std::count(terms[term].begin(), terms[term].end(), letter));
      if (count > 1) return std::nullopt;
      where |= count << term;
    }
    if (letters[where].find(letter) == std::string::npos) letters[where] += letter;
  }
  const auto& [none, left_only, right_only, summed, result_only, rows, columns, batch] = letters;
  const bool is_dense = batch.empty() && einsum->input(1)->constant();
  for (const std::string* group : {&summed, &rows, &columns}) {
    if (group->empty() || (group->size() > 1 && !is_dense)) return std::nullopt;
  }
  bool may_broadcast = false;
  for (const char letter : summed) {
    const Dim& left = einsum->input(0)->shape()[terms[0].find(letter)];
    const Dim& right = einsum->input(1)->shape()[terms[1].find(letter)];
    const bool are_equal =
        left == right || (summed.size() == 1 && graft::detail::never_one(left) && graft::detail::never_one(right));
    may_broadcast = may_broadcast || !are_equal;
  }
  // The nodes that allow for that pay only where attention then fuses.
  Node source = einsum->input(0)->producer();
  if (may_broadcast && (is_dense || !source || !source->is("Softmax"))) return std::nullopt;
  if (!(left_only + right_only + result_only).empty()) return std::nullopt;
  return ProductLetters{terms, batch, rows, columns, summed, may_broadcast};
}

/// Reshapes the axes from `first` up to `end` into one.
inline Value merged(Value value, size_t first, size_t end, Builder& b) {
  const Shape& shape = value->shape();
  return b.reshape(value, joined(joined(sub_shape(shape, 0, first), {product(sub_shape(shape, first, end))}),
                                 sub_shape(shape, end)));
}

/// Gives the second-to-last axis this length, and keeps its product with any other operand that has it: one row is
/// repeated, and for a length of 1 the rows are summed.
inline Value with_rows(Value matrices, const Dim& length, Builder& b) {
  const Shape batch = sub_shape(matrices->shape(), 0, matrices->rank() - 2);
  const Dim& width = matrices->dim(-1);
  const Dim all = broadcast(matrices->dim(-2), length);
  Value repeated = b.expand(matrices, joined(batch, {all, width}));
  Value runs = b.reshape(repeated, joined(batch, {divide(all, larger(length, 1)), length, width}));
  return b.op("ReduceSum", {runs}, {{"axes", {std::ssize(batch)}}, {"keepdims", 0}});
}

inline bool is_matrix_product(Value result) { return is_float(result->type()) && product_letters(result->producer()); }

using MatrixProduct = Where<Op<"Einsum", Var<"left">, Var<"right">>, is_matrix_product, "a product of float matrices">;

}  // namespace detail

struct EinsumAsMatMul : Rule<"einsum-mat-mul", detail::MatrixProduct> {
  static constexpr std::string_view summary = "Writes an Einsum that is a matrix product as MatMul";
  static constexpr Stage stage = Stage::Clean;

  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    const auto letters = detail::product_letters(m.root()->producer());
    if (!letters) Builder::decline();
    const auto& [terms, batch, rows, columns, summed, may_broadcast] = *letters;
    const auto arrange = [&](Value value, const std::string& from, const std::string& to) {
      Ints permutation;
      for (const char letter : to) permutation.push_back(static_cast<int64_t>(from.find(letter)));
      return from == to ? value : b.op("Transpose", {value}, {{"perm", permutation}});
    };
    Value left = m.value<"left">();
    Value right = m.value<"right">();
    // Keras writes attention's scores as keys times queries, with the result transposed.
    if (!right->constant() && !may_broadcast && terms[2].find(columns) < terms[2].find(rows)) {
      const Values operands{arrange(right, terms[1], batch + columns + summed),
                            arrange(left, terms[0], batch + summed + rows)};
      return arrange(b.op("MatMul", operands), batch + columns + rows, terms[2]);
    }
    left = arrange(left, terms[0], batch + rows + summed);
    right = arrange(right, terms[1], batch + summed + columns);
    if (may_broadcast) right = detail::with_rows(right, left->dim(-1), b);
    const size_t first_column = batch.size() + summed.size();
    const Shape widths = sub_shape(right->shape(), first_column);
    right = detail::merged(detail::merged(right, first_column, right->rank(), b), batch.size(), first_column, b);
    Value result = b.op("MatMul", {detail::merged(left, batch.size() + rows.size(), left->rank(), b), right});
    if (widths.size() > 1) result = b.reshape(result, joined(sub_shape(result->shape(), 0, rows.size()), widths));
    return arrange(result, batch + rows + columns, terms[2]);
  }
};

}  // namespace graft::cleanup
