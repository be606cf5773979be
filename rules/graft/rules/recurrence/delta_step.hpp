#pragma once

#include <graft/core.hpp>

namespace graft::rules {

/// One token of the gated delta rule, for each head:
///
///     decayed = exp(log_decay) · past
///     state = decayed + key ⊗ beta · (value - keyᵀ × decayed)
///     output = scale · queryᵀ × state
///
/// A Lowering returns the output as `[batch, 1, heads · value size]`, and sets `state`.
struct DeltaStep {
  static constexpr std::string_view name = "delta-rule";

  /// `[batch, key heads, key size]`. Each key head serves as many adjacent heads as the others.
  Value query = nullptr;
  Value key = nullptr;
  /// `[batch, heads, value size]`
  Value value = nullptr;
  /// `[batch, heads, 1 or key size]`
  Value log_decay = nullptr;
  /// `[batch, heads, 1]`
  Value beta = nullptr;
  /// `[batch, heads, key size, value size]`
  Value past = nullptr;
  Value state = nullptr;
  double scale = 1;
};

}  // namespace graft::rules
