#pragma once
// Conditions that many small rules put on their operands.

#include <graft/core.hpp>

namespace graft::rules::detail::algebra {

inline bool has_floats(Value value) { return is_float(value->type()); }
inline bool has_one_reader(Value value) { return value->uses().size() == 1; }
inline bool is_computed(Value value) { return !value->constant(); }

using X = Var<"x">;

template <class Pattern>
struct Real : Where<Pattern, has_floats, "floats"> {};

/// A step that goes when its reader does. Merging any other would add a node.
template <class Pattern>
struct Unshared : Where<Pattern, has_one_reader, "a result with no other reader"> {};

}  // namespace graft::rules::detail::algebra
