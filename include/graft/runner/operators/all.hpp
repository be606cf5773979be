#pragma once

#include <graft/runner/operators/bit_packing.hpp>
#include <graft/runner/operators/control.hpp>
#include <graft/runner/operators/detection.hpp>
#include <graft/runner/operators/experts.hpp>
#include <graft/runner/operators/fused_attention.hpp>
#include <graft/runner/operators/linear_attention.hpp>
#include <graft/runner/operators/losses.hpp>
#include <graft/runner/operators/norms.hpp>
#include <graft/runner/operators/quantized.hpp>
#include <graft/runner/operators/recurrent.hpp>
#include <graft/runner/operators/signals.hpp>
#include <graft/runner/operators/standard_attention.hpp>

namespace graft::detail::operators {

/// Each operator computes shapes on the host and leaves the elements to kernels, so it runs on any back end.
inline const KernelTable& all() {
  static const KernelTable kernels = [] {
    KernelTable table;
    for (const auto add : {add_elementwise,
                           add_shapes,
                           add_indexing,
                           add_reductions,
                           add_norms,
                           add_products,
                           add_windows,
                           add_resampling,
                           add_detection,
                           add_signals,
                           add_recurrent,
                           add_quantized,
                           add_bit_packing,
                           add_losses,
                           add_control,
                           add_rotary,
                           add_standard_attention,
                           add_fused_attention,
                           add_experts,
                           add_linear_attention})
      add(table);
    return table;
  }();
  return kernels;
}

}  // namespace graft::detail::operators
