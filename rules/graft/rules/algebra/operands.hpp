#pragma once
// Conditions that many small rules put on their operands.

#include <graft/core.hpp>

namespace graft::rules::detail::algebra {

inline bool has_floats(Value value) { return is_float(value->type()); }
inline bool is_computed(Value value) { return !value->constant(); }

using X = Var<"x">;

template <class Pattern>
struct Real : Where<Pattern, has_floats, "floats"> {};

}  // namespace graft::rules::detail::algebra
