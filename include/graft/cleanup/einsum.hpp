#pragma once

#include <graft/rewrite/clean_rewrite.hpp>
#include <graft/schema/shapes/layers.hpp>

namespace graft::cleanup {

namespace detail {

/// The letters of a product with one row, one column and one summed letter, and any batch letters.
struct ProductLetters {
  List<std::string> terms;
  std::string batch{};
  std::string rows{};
  std::string columns{};
  std::string summed{};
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
  if (!(left_only + right_only + result_only).empty() || summed.size() != 1 || rows.size() != 1 || columns.size() != 1)
    return std::nullopt;
  // Einsum would broadcast a summed axis of one; MatMul does not.
  const Dim& left_size = einsum->input(0)->shape()[terms[0].find(summed)];
  const Dim& right_size = einsum->input(1)->shape()[terms[1].find(summed)];
  if (left_size != right_size && !(graft::detail::never_one(left_size) && graft::detail::never_one(right_size)))
    return std::nullopt;

  return ProductLetters{terms, batch, rows, columns, summed};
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
    const auto& [terms, batch, rows, columns, summed] = *letters;
    const auto arrange = [&](Value value, const std::string& from, const std::string& to) {
      Ints permutation;
      for (const char letter : to) permutation.push_back(static_cast<int64_t>(from.find(letter)));
      return from == to ? value : b.op("Transpose", {value}, {{"perm", permutation}});
    };
    const Values operands{arrange(m.value<"left">(), terms[0], batch + rows + summed),
                          arrange(m.value<"right">(), terms[1], batch + summed + columns)};
    return arrange(b.op("MatMul", operands), batch + rows + columns, terms[2]);
  }
};

}  // namespace graft::cleanup
