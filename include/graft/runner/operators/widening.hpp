#pragma once
// Composite operators compute in at least float32, and round once.

#include <graft/runner/arithmetic.hpp>
#include <graft/runner/device.hpp>

namespace graft::detail::operators {

/// The operator sees its float inputs in their working type. Its float outputs get the type of input 0.
inline OperatorKernel widening(OperatorKernel op, bool mixed_types = false) {
  return [op = std::move(op), mixed_types](Call& call) {
    const ElementType type = call[0].type();
    require(is_float(type), "it does not take {}", name_of(type));
    for (Array& input : call.inputs()) {
      if (!is_float(input.type())) continue;
      if (!mixed_types) require_type(input, type);
      input = cast(input, working_type(type));
    }
    Arrays outputs = op(call);
    for (Array& output : outputs) output = is_float(output.type()) ? cast(output, type) : output;
    return outputs;
  };
}

/// The same, for an operator whose parameters may be of another float type than its data.
inline OperatorKernel widening_mixed(OperatorKernel op) { return widening(std::move(op), true); }

inline Array apply(ScalarOp op, const Array& x) { return map(op, {x}); }

}  // namespace graft::detail::operators
