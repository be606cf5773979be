#pragma once
// The descriptions of the normalisations over the last axis. A Lowering returns the type and shape of `x`.

#include <graft/core.hpp>

namespace graft::rules {

struct Normalization {
  /// Its last axis is not empty. The statistics must be computed in float32 at least.
  Value x = nullptr;
  /// Each has the type of `x`, and one number for each entry of that axis. Beta may be null.
  Value gamma = nullptr;
  Value beta = nullptr;
  double epsilon = 0;
};

/// `(x - mean(x)) / sqrt(variance(x) + epsilon) · gamma + beta`
struct LayerNormalization : Normalization {
  static constexpr std::string_view name = "layer-norm";
};

/// `x / sqrt(mean(x²) + epsilon) · gamma`
struct RmsNormalization : Normalization {
  static constexpr std::string_view name = "rms-norm";
};

}  // namespace graft::rules
