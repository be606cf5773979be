#pragma once

#include <graft/core.hpp>

namespace graft::rules {

/// A Lowering returns the type and shape of `x`.
struct GeluActivation {
  static constexpr std::string_view name = "gelu";

  Value x;
  /// True for the erf form, false for the tanh approximation.
  bool is_exact;
};

}  // namespace graft::rules
