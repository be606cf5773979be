#pragma once

#include <graft/core.hpp>

namespace graft::rules {

/// A rotary position embedding (RoPE): the first `2 · pairs` lanes of each head are rotated in pairs, and the others
/// are unchanged.
/// A Lowering returns the type and shape of `x`.
struct Rotation {
  static constexpr std::string_view name = "rotary";

  /// `[batch, length, heads, size]`
  Value x;
  /// `[batch or 1, length or 1, 1, pairs]`
  Value cos;
  Value sin;
  /// Whether a pair is lanes `2i` and `2i + 1`, and not `i` and `pairs + i`.
  bool interleaved;
  /// The value of the model that it stands for.
  Value result = nullptr;
};

}  // namespace graft::rules
