#pragma once

#include <Eigen/Core>

#include <graft/kernels/launch.hpp>

namespace graft::detail {

/// The first product of the batch, on this thread. It is static because src/ compiles it for several instruction sets.
template <class T>
static void eigen_product(const kernels::Product& product) {
  using Matrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  const auto stored = [](const kernels::Matrices& m, int64_t rows, int64_t columns) {
    return Eigen::Map<Matrix, Eigen::Unaligned, Eigen::OuterStride<>>(
        static_cast<T*>(m.data), m.transposed ? columns : rows, m.transposed ? rows : columns,
        Eigen::OuterStride<>(m.row_stride));
  };
  const auto a = stored(product.a, product.rows, product.depth);
  const auto b = stored(product.b, product.depth, product.columns);
  auto c = stored(product.c, product.rows, product.columns);
  if (!product.accumulates) c.setZero();
  const auto times_b = [&](const auto& left) {
    if (product.b.transposed) {
      c.noalias() += left * b.transpose();
    } else {
      c.noalias() += left * b;
    }
  };
  if (product.a.transposed) {
    times_b(a.transpose());
  } else {
    times_b(a);
  }
}

}  // namespace graft::detail
