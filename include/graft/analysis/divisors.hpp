#pragma once

#include <graft/ir/node.hpp>

namespace graft::detail {

/// The non-constant float32 input that the node divides by or takes the logarithm of, and which therefore must not
/// round to 0. Null if there is none.
inline Value divisor_of(Node node) {
  const bool inverts = node->is("Pow") && node->input(1)->scalar().value_or(0) < 0;
  if (!node->is("Div") && !node->is("Reciprocal") && !node->is("Log") && !inverts) return nullptr;
  Value value = node->input(node->is("Div") ? 1 : 0);
  return value->type() == ElementType::Float32 && !value->constant() ? value : nullptr;
}

}  // namespace graft::detail
