#pragma once
// A DeltaStep as ONNX Runtime's LinearAttention.

#include <graft/rules/recurrence/delta_step.hpp>

namespace graft::rules::detail::recurrence {

inline Value as_linear_attention(DeltaStep& step, Builder& b) {
  b.require_target("LinearAttention", step.past->type());
  b.require(std::isnormal(static_cast<float>(step.scale)), "the scale is {}", step.scale);  // 0 means the default
  const auto token = [&](Value x) { return b.reshape(x, {x->dim(0), 1, x->dim(1) * x->dim(2)}); };
  const Values results = b.op_with_outputs("com.microsoft::LinearAttention",
                                           {{"query", token(step.query)},
                                            {"key", token(step.key)},
                                            {"value", token(step.value)},
                                            {"past_state", step.past},
                                            {"decay", token(step.log_decay)},
                                            {"beta", token(step.beta)}},
                                           2,
                                           {{"update_rule", "gated_delta"},
                                            {"q_num_heads", step.query->dim(1).constant().value_or(0)},
                                            {"kv_num_heads", step.value->dim(1).constant().value_or(0)},
                                            {"scale", step.scale}});
  step.state = results[1];
  return results[0];
}

}  // namespace graft::rules::detail::recurrence
