#pragma once
// Arithmetic on arrays. Each function computes in the working type and rounds once to the type of its operands.

#include <graft/runner/movement.hpp>

namespace graft::detail {

/// The type that kernels compute in for elements of `type`.
inline ElementType working_type(ElementType type) {
  if (type == ElementType::Float64 || type == ElementType::UInt64) return type;
  return is_float(type) ? ElementType::Float32 : ElementType::Int64;
}

inline Array cast(const Array& x, ElementType type) {
  if (x.type() == type) return x;
  Array result(x.backend(), type, x.shape());
  const kernels::Convert kernel{result.data(), x.data(), type, x.type()};
  if (x.count() > 0) x.backend().launch({kernel, working_type(x.type()), x.count(), x.count()});
  return result;
}

inline Array widened(const Array& x) { return x ? cast(x, working_type(x.type())) : x; }

/// An array, or a number that takes the type of the other operands.
struct Operand {
  // NOLINTBEGIN(google-explicit-constructor)
  Operand(Array value) : array(std::move(value)) { array.backend(); }
  Operand(double value) : number(value) {}
  // NOLINTEND(google-explicit-constructor)

  Array array;
  double number = 0;
};

/// Comparisons give bool. Operands are of one type, but for the condition of a Where.
inline Array map(ScalarOp op, List<Operand> operands) {
  Array like;
  for (size_t i = op == ScalarOp::Where ? 1 : 0; i < operands.size(); ++i) {
    if (!like) like = operands[i].array;
    if (operands[i].array) require_type(operands[i].array, like.type());
  }
  require(is_float(like.type()) ? !needs_integers(op) : !needs_floats(op), "it does not take {}", name_of(like.type()));
  const ElementType type = working_type(like.type());
  Ints shape;
  for (Operand& operand : operands) {
    operand.array = operand.array ? cast(operand.array, type) : filled(like.backend(), type, {}, operand.number);
    shape = broadcast_shape(shape, operand.array.shape());
  }
  const Array result(like.backend(), type, shape);
  kernels::Map kernel{result.data(), {}, op, {}};
  std::array<Ints, 4> strides{Ints{}, {}, {}, strides_of(shape)};
  for (size_t i = 0; i < kernel.in.size(); ++i) {
    const Array& operand = operands[std::min(i, operands.size() - 1)].array;
    kernel.in[i] = operand.data();
    strides[i] = broadcast_strides(operand.shape(), shape);
  }
  for (size_t axis = 0; axis < shape.size(); ++axis)
    kernel.walk.add_axis(shape[axis], {strides[0][axis], strides[1][axis], strides[2][axis], strides[3][axis]});
  launch(result, kernel, kernel.walk.runs(), result.count());
  return cast(result, gives_truth(op) ? ElementType::Bool : like.type());
}

inline Array operator+(const Array& a, const Operand& b) { return map(ScalarOp::Add, {a, b}); }
inline Array operator-(const Array& a, const Operand& b) { return map(ScalarOp::Sub, {a, b}); }
inline Array operator*(const Array& a, const Operand& b) { return map(ScalarOp::Mul, {a, b}); }
inline Array operator/(const Array& a, const Operand& b) { return map(ScalarOp::Div, {a, b}); }
inline Array operator<(const Array& a, const Operand& b) { return map(ScalarOp::Less, {a, b}); }
inline Array operator>(const Array& a, const Operand& b) { return map(ScalarOp::Greater, {a, b}); }
inline Array equal(const Array& a, const Operand& b) { return map(ScalarOp::Equal, {a, b}); }
inline Array clamp(const Array& x, const Operand& low, const Operand& high) {
  return map(ScalarOp::Min, {map(ScalarOp::Max, {x, low}), high});
}
inline Array where(const Array& condition, const Operand& yes, const Operand& no) {
  require_type(condition, ElementType::Bool);
  return map(ScalarOp::Where, {condition, yes, no});
}

/// `x · scale + bias`, where the bias is optional. Neither may broadcast `x` to a larger shape.
inline Array affine(const Array& x, const Array& scale, const Array& bias) {
  Array result = bias ? map(ScalarOp::MulAdd, {x, scale, bias}) : x * scale;
  require_shape(result, x.shape(), "the scaled input");
  return result;
}

/// `x + bias`, where the bias may be left out.
inline Array biased(const Array& x, const Array& bias, int64_t axis = -1) {
  return bias ? x + along(bias, x, axis) : x;
}

/// The largest or lowest value of a type.
inline Array extreme(Backend& backend, ElementType type, bool largest) {
  using enum ElementType;
  if (is_float(type)) return filled(backend, type, {}, largest ? HUGE_VAL : -HUGE_VAL);
  const bool is_signed = type == Int8 || type == Int16 || type == Int32 || type == Int64;
  const uint64_t lowest = is_signed ? ~uint64_t{0} << (bits_of(type) - 1) : 0;
  return Array::of(backend, type, {}, List{largest ? ~lowest : lowest});
}

/// Reduces with Add, Mul, Min or Max. The axes are kept, with size 1.
inline Array reduce(ScalarOp op, const Array& x, const Ints& axes) {
  Ints shape = x.shape();
  Ints reduced;
  for (const int64_t axis : axes) {
    shape[x.axis(axis)] = 1;
    if (const auto index = static_cast<int64_t>(x.axis(axis)); !reduced.contains(index)) reduced.push_back(index);
  }
  std::sort(reduced.begin(), reduced.end());
  if (x.count() == 0) {
    if (op == ScalarOp::Min || op == ScalarOp::Max)
      return expand(extreme(x.backend(), x.type(), op == ScalarOp::Min), shape);
    return filled(x.backend(), x.type(), shape, op == ScalarOp::Mul ? 1 : 0);
  }
  Ints kept;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (!reduced.contains(axis)) kept.push_back(axis);
  }
  const Array rows = widened(transpose(x, kept + reduced));
  const Array result(x.backend(), rows.type(), shape);
  launch(rows, kernels::Reduce{result.data(), rows.data(), x.count() / result.count(), op}, result.count(), x.count());
  return cast(result, x.type());
}

inline Array mean(const Array& x, const Ints& axes) {
  const Array sum = reduce(ScalarOp::Add, widened(x), axes);
  const int64_t terms = x.count() / std::max<int64_t>(sum.count(), 1);
  return cast(sum / static_cast<double>(terms), x.type());
}

inline Array softmax(const Array& x, int64_t axis, bool logarithm = false) {
  const Array rows = widened(move_axis(x, axis, -1));
  const Array result(x.backend(), rows.type(), rows.shape());
  launch(rows, kernels::Softmax{result.data(), rows.data(), x.dim(axis), logarithm}, as_matrix(rows, -1).dim(0),
         x.count());
  return move_axis(cast(result, x.type()), -1, axis);
}

inline void multiply(Backend& backend, const kernels::Product& product) {
  require(product.type == working_type(product.type) && is_float(product.type), "it does not take {}",
          name_of(product.type));
  if (product.rows > 0 && product.columns > 0 && product.depth > 0 && product.batch > 0) backend.multiply(product);
}

/// The arrays have two or more axes, and their leading ones broadcast.
inline Array matmul(const Array& a, const Array& b, bool transpose_a = false, bool transpose_b = false) {
  require_type(b, a.type());
  const int64_t rows = a.dim(transpose_a ? -1 : -2);
  const int64_t depth = a.dim(transpose_a ? -2 : -1);
  const int64_t columns = b.dim(transpose_b ? -2 : -1);
  if (depth != b.dim(transpose_b ? -1 : -2))
    throw Error("{} and {} cannot be multiplied", shape_text(a.shape()), shape_text(b.shape()));
  if (!is_float(a.type())) {  // BLAS has no exact integer product
    const Array left = unsqueeze(transpose_a ? move_axis(a, -1, -2) : a, -2);
    const Array right = unsqueeze(transpose_b ? b : move_axis(b, -1, -2), -3);
    return entry(reduce(ScalarOp::Add, left * right, {-1}), -1, 0);
  }
  const auto leading = [](const Array& x) { return part_of(x.shape(), 0, x.axis(-2)); };
  const Ints batch = broadcast_shape(leading(a), leading(b));
  if (depth == 0) return filled(a.backend(), a.type(), batch + Ints{rows, columns}, 0);
  const auto is_one = [&](const Array& x) { return count_of(leading(x)) == 1; };
  const auto spread = [&](const Array& x) {
    return is_one(x) ? widened(x) : expand(widened(x), batch + Ints{x.dim(-2), x.dim(-1)});
  };
  const auto matrices = [&](const Array& x, bool transposed) {
    return kernels::Matrices{x.data(), x.dim(-1), is_one(x) ? 0 : x.dim(-2) * x.dim(-1), transposed};
  };
  const Array left = spread(a);
  const Array right = spread(b);
  const Array result(a.backend(), left.type(), batch + Ints{rows, columns});
  const int64_t stacked = is_one(b) && !transpose_a ? count_of(batch) : 1;  // one tall GEMM for a shared weight
  multiply(a.backend(),
           {left.type(), rows * stacked, columns, depth, matrices(left, transpose_a), matrices(right, transpose_b),
            matrices(result, false), count_of(batch) / std::max<int64_t>(stacked, 1)});
  return cast(result, a.type());
}

}  // namespace graft::detail
