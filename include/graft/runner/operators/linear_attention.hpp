#pragma once
// The recurrent layers of hybrid language models: short causal convolutions, linear attention and their gates.

#include <graft/runner/operators/elementwise.hpp>
#include <graft/runner/operators/indexing.hpp>
#include <graft/runner/operators/norms.hpp>
#include <graft/runner/operators/rotary.hpp>

namespace graft::detail::operators {

inline Arrays causal_conv(Call& call) {
  require(call.integer("ndim", 1) == 1 && call.integer("dilation", 1) == 1,
          "only one axis without dilation is supported");
  const bool channels_last = call.flag("channels_last");
  const auto oriented = [&](const Array& x) { return channels_last ? transpose(x, {0, 2, 1}) : x; };
  require_rank(call["input"], 3, "the input");
  const Array x = oriented(call["input"]);
  const int64_t taps = call["weight"].dim(-1);
  require_shape(call["weight"], {x.dim(1), 1, taps}, "the weight");
  const Ints state{x.dim(0), x.dim(1), taps - 1};
  const Array past =
      call.optional("past_state") ? oriented(call["past_state"]) : filled(call.backend, x.type(), state, 0);
  require_shape(past, state, "the past");
  const Array all = concat({past, x}, 2);
  Array sum = biased(filled(call.backend, x.type(), x.shape(), 0), call.optional("bias"), 1);
  for (int64_t tap = 0; tap < taps; ++tap) sum = sum + slice(all, 2, tap, x.dim(2)) * entry(call["weight"], 2, tap);
  if (call.choice("activation", {"none", "silu", "swish"}) != "none") sum = swish(sum, 1);
  return {oriented(sum), oriented(slice(all, 2, x.dim(2), taps - 1))};
}

/// `[batch, heads, length, size]`, with each head repeated for those next to it.
inline Array repeated_heads(const Array& x, int64_t heads) {
  require(x.dim(1) > 0 && heads % x.dim(1) == 0, "{} heads do not serve {}", x.dim(1), heads);
  const Ints groups{x.dim(0), x.dim(1), heads / x.dim(1), x.dim(2), x.dim(3)};
  return expand(unsqueeze(x, 2), groups).reshaped(with_size(x.shape(), 1, heads));
}

inline Arrays linear_attention(Call& call) {
  call.ignore({"chunk_size"});
  const std::string rule = call.choice("update_rule", {"gated_delta", "gated", "delta", "linear"});
  const int64_t heads = call.integer("kv_num_heads");
  const Array own_queries = split_heads(call["query"], call.integer("q_num_heads"));
  const int64_t size = own_queries.dim(3);
  const Array queries = repeated_heads(own_queries, heads);
  const Array keys = repeated_heads(split_heads(call["key"], call["key"].dim(-1) / std::max<int64_t>(size, 1)), heads);
  const Array values = split_heads(call["value"], heads);
  const Array decays = rule.starts_with("gated") ? apply(ScalarOp::Exp, split_heads(call["decay"], heads)) : Array();
  const Array betas = rule.ends_with("delta") ? split_heads(call["beta"], heads) : Array();
  const Ints shape{values.dim(0), heads, size, values.dim(3)};
  Array state = call.optional("past_state") ? call["past_state"] : filled(call.backend, values.type(), shape, 0);
  require_shape(state, shape, "the past");
  require_shape(keys, queries.shape(), "the keys");
  require_shape(values, with_size(keys.shape(), 3, values.dim(3)), "the values");

  Arrays outputs{slice(values, 2, 0, 0)};
  for (int64_t time = 0; time < values.dim(2); ++time) {
    const auto now = [&](const Array& x) { return slice(x, 2, time, 1); };
    if (decays) state = state * transpose(now(decays), {0, 1, 3, 2});
    const Array update = betas ? (now(values) - matmul(now(keys), state)) * now(betas) : now(values);
    state = state + matmul(now(keys), update, true);
    outputs.push_back(matmul(now(queries), state));
  }
  const double scale = call.real("scale", 0);
  return {merge_heads(concat(outputs, 2)) * (scale != 0 ? scale : 1 / std::sqrt(static_cast<double>(size))), state};
}

inline Arrays linear_attention_gate(Call& call) {
  const Array x = call["a"] + call["dt_bias"];
  const Array softplus =
      map(ScalarOp::Max, {x, 0}) + apply(ScalarOp::Log, apply(ScalarOp::Exp, apply(ScalarOp::Abs, x) * -1) + 1);
  return {softplus * call["decay_scale"], call.optional("b") ? apply(ScalarOp::Sigmoid, call["b"]) : Array()};
}

/// Normalises each run of `width` lanes. The scale is optional, and has a number for each lane of a run, or of all.
inline Array rms_of_runs(const Array& x, int64_t width, const Array& scale, double epsilon) {
  require(width > 0 && x.dim(-1) % width == 0, "{} lanes are not runs of {}", x.dim(-1), width);
  const Array normal = normalize(x.reshaped({x.count() / width, width}), 1, epsilon, false)[0];
  if (!scale) return normal.reshaped(x.shape());
  require(scale.count() == width || scale.count() == x.dim(-1), "the scale has {} numbers", scale.count());
  return (normal.reshaped({x.count() / scale.count(), scale.count()}) * flat(scale)).reshaped(x.shape());
}

inline Arrays branchwise_rms_norm(Call& call) {
  const int64_t branches = call.integer("num_branches", 0);
  require(branches > 0 && call["X"].dim(-1) % branches == 0, "only a last axis of whole branches is supported");
  return {rms_of_runs(call["X"], call["X"].dim(-1) / branches, call.optional("scale"), call.real("epsilon"))};
}

inline Arrays gated_rms_norm(Call& call) {
  const Array& gate = call["gate"];
  require_shape(gate, call["X"].shape(), "the gate");
  const bool is_sigmoid = call.choice("activation", {"silu", "swish", "sigmoid"}) == "sigmoid";
  return {rms_of_runs(call["X"], call["scale"].count(), call["scale"], call.real("epsilon")) *
          (is_sigmoid ? apply(ScalarOp::Sigmoid, gate) : swish(gate, 1))};
}

inline void add_linear_attention(KernelTable& all) {
  all["com.microsoft::CausalConvWithState"] = widening(causal_conv);
  all["com.microsoft::LinearAttention"] = widening_mixed(linear_attention);
  all["com.microsoft::LinearAttentionGate"] = widening_mixed(linear_attention_gate);
  all["com.microsoft::BranchwiseRMSNorm"] = widening_mixed(branchwise_rms_norm);
  all["com.microsoft::GatedRMSNorm"] = widening(gated_rms_norm);
}

}  // namespace graft::detail::operators
