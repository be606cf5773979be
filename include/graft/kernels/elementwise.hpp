#pragma once
// Folding the operators that work element by element. Floats are computed as doubles and rounded once.

#include <graft/ir/recipes.hpp>
#include <graft/tensor/scalar.hpp>

namespace graft::detail {

/// The operators that are folded.
inline std::optional<ScalarOp> find_folded_op(std::string_view op) {
  for (const char* folded : {"Add",     "Sub",
                             "Mul",     "Neg",
                             "Div",     "Pow",
                             "Min",     "Max",
                             "Abs",     "Reciprocal",
                             "Sqrt",    "Floor",
                             "Ceil",    "Exp",
                             "Log",     "Sin",
                             "Cos",     "Tanh",
                             "Not",     "And",
                             "Or",      "Equal",
                             "Less",    "LessOrEqual",
                             "Greater", "GreaterOrEqual",
                             "Where"}) {
    if (op == folded) return find_scalar_op(op);
  }
  return std::nullopt;
}

inline Tensor broadcast_to(const Tensor& input, const Ints& shape) {
  const Ints strides = broadcast_strides(input.shape(), shape);
  return count_elements(shape) == input.count() ? input.reshaped(shape) : strided(input, shape, strides);
}

template <class T>
Tensor map_elements(ScalarOp op, const List<Tensor>& operands, ElementType type, const Ints& shape) {
  const size_t width = bits_of(type) / 8;
  return Tensor::computed(type, shape, operands, width, [=](size_t offset, size_t size, std::byte* out) {
    List<List<T>> columns;
    for (const Tensor& operand : operands) columns.push_back(operand.values<T>(offset / width, size / width));
    std::array<T, 3> x{};
    for (size_t i = 0; i < size / width; ++i) {
      for (size_t k = 0; k < columns.size(); ++k) x[k] = columns[k][i];
      store_element(type, out, i, apply_scalar(op, x[0], x[1], x[2]));
    }
  });
}

inline Tensor fold_elements(ScalarOp op, List<Tensor> operands, ElementType type, const Ints& shape) {
  const bool extremum = op == ScalarOp::Min || op == ScalarOp::Max;
  if (extremum ? operands.size() != 2 : operands.size() > 3) throw Error("no kernel for this many inputs");
  const bool floats = is_float(operands[op == ScalarOp::Where ? 1 : 0].type());
  for (Tensor& operand : operands) {
    if (!floats && is_float(operand.type())) throw Error("the operands differ in type");
    operand = broadcast_to(operand, shape);
  }
  if (floats && is_integer(type)) throw Error("the operands differ in type");
  // An integer division may fail at run time, and runtimes differ in an integer power.
  if (!floats && (needs_floats(op) || op == ScalarOp::Div || op == ScalarOp::Pow))
    throw Error("no kernel for this type");
  return floats ? map_elements<double>(op, operands, type, shape) : map_elements<int64_t>(op, operands, type, shape);
}

}  // namespace graft::detail
