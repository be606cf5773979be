#pragma once
// Every kernel that a back end can launch.

#include <variant>

#include <graft/kernels/attention.hpp>
#include <graft/kernels/indexed.hpp>
#include <graft/kernels/rows.hpp>
#include <graft/kernels/strided.hpp>
#include <graft/kernels/windows.hpp>

namespace graft::detail::kernels {

using Kernel = std::variant<Copy, Map, Convert, Random, Reduce, Cumulate, Softmax, Normalize, Rank, Gather, Scatter,
                            Resample, GridSample, Unfold, Fold, Pool, AttentionTile>;

/// A kernel, for each index below `count`.
struct Launch {
  Kernel kernel;
  ElementType type;
  int64_t count;
  /// Roughly how many elements it touches, to decide whether to use threads.
  int64_t work;
};

/// Calls `function(kernel, T{})`.
template <class Function>
void visit(const Launch& launch, const Function& function) {
  std::visit([&]<class K>(const K& kernel) { with_type<K>(launch.type, [&](auto zero) { function(kernel, zero); }); },
             launch.kernel);
}

/// Runs the indices [begin, end) of a launch on this thread.
template <class Team = Alone>
void run_on_host(const Launch& launch, int64_t begin, int64_t end, const Team& team = {}) {
  kernels::visit(launch, [&]<class K, class T>(const K& shared, T) {
    const K kernel = shared;  // a local copy, so that no store can alias it
    for (int64_t index = begin; index < end; ++index) {
      if constexpr (RowKernel<K>) {
        kernel.template row<T>(index, team);
      } else if (team.lane == 0) {
        kernel.template element<T>(index);
      }
    }
  });
}

/// A batch of row-major matrices.
struct Matrices {
  void* data;
  int64_t row_stride;
  int64_t batch_stride = 0;
  bool transposed = false;
};

/// `c = a · b`, or `c += a · b`, in float32 or float64. No size is 0.
struct Product {
  ElementType type;
  int64_t rows;
  int64_t columns;
  int64_t depth;
  Matrices a;
  Matrices b;
  Matrices c;
  int64_t batch = 1;
  bool accumulates = false;

  /// The same product for a column-major library such as BLAS: cᵀ = bᵀ · aᵀ.
  Product for_blas() const { return {type, columns, rows, depth, b, a, c, batch, accumulates}; }
};

}  // namespace graft::detail::kernels
