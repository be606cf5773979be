#pragma once
// The operators that the library knows: the shipped ones, and those that the program adds.

#include <graft/schema/arity.hpp>
#include <graft/schema/records/elementwise.hpp>
#include <graft/schema/records/hybrid_models.hpp>
#include <graft/schema/records/layers.hpp>
#include <graft/schema/records/movement.hpp>
#include <graft/schema/records/onnx_runtime.hpp>

namespace graft {

namespace detail {

inline bool add_shipped_operators() {
  using namespace records;
  add_standard_signatures();
  for (const auto add :
       {add_arithmetic, add_activations, add_conversions, add_movement, add_creation, add_control, add_products,
        add_windows, add_reductions, add_normalizations, add_fused_attention, add_fused_normalizations,
        add_fused_activations, add_fused_layers, add_experts, add_recurrent_layers})
    add();
  return true;
}

// NOLINTNEXTLINE(bugprone-throwing-static-initialization): only a mistake in a record throws, and every test would fail
inline const bool has_shipped_operators = add_shipped_operators();

}  // namespace detail

/// Makes an operator known to shape inference, the clean-up, float16, the runner and `check_rule`, for the whole
/// program. Call it before any model is loaded or device opened, and before threads start. It replaces a record of the
/// same name.
inline void register_operator(OperatorSchema schema) {
  const size_t separator = schema.name.find("::");
  if (separator == 0 || separator == std::string::npos || schema.name.ends_with(':'))
    throw Error("an operator of your own needs a domain, as in \"my.domain::Op\", and {:?} has none", schema.name);
  if (schema.outputs.empty()) throw Error("the operator {:?} has no output", schema.name);
  schema.since = 0;
  detail::operator_registry()[schema.name] = {schema};
}

}  // namespace graft
