#pragma once
// The standard's Attention, as corrected after onnx 1.21: the soft cap comes before the mask, and a fully masked row
// gives zeros. As in ONNX Runtime 1.32, the lowest number of a mask's type masks a key as minus infinity does.

#include <graft/runner/operators/shapes.hpp>
#include <graft/runner/operators/tiled_attention.hpp>

namespace graft::detail::operators {

/// The fourth output, which is the only thing that needs all logits at once.
inline Array logits_output(const TiledAttention& a, int64_t mode) {
  require(mode >= 0 && mode <= 3, "qk_matmul_output_mode = {} is not supported", mode);
  Backend& backend = a.query.backend();
  const Array grouped =
      a.query.reshaped({a.key.dim(0), a.key.dim(1), a.query.dim(1) / a.key.dim(1) * a.query.dim(2), a.key.dim(3)});
  Array logits = matmul(grouped, a.key, false, true).reshaped(a.logits_shape()) * a.factor();
  if (mode >= 1 && a.softcap > 0) logits = apply(ScalarOp::Tanh, logits / a.softcap) * a.softcap;
  if (mode <= 1) return logits;
  if (a.bias) logits = logits + a.bias;
  const auto each_row = [&](const Ints& numbers) {
    return Array::of(backend, numbers).reshaped({std::ssize(numbers), 1, 1, 1});
  };
  logits = where(iota(backend, logits.dim(3)) < each_row(a.lengths), logits, -HUGE_VAL);
  if (a.causal) logits = where(diagonal_offsets(logits) > each_row(a.starts), -HUGE_VAL, logits);
  return mode == 2 ? logits : where(equal(reduce(ScalarOp::Max, logits, {3}), -HUGE_VAL), 0, softmax(logits, 3));
}

/// Adds a sliding window around each query's position to the bias.
inline void add_window(TiledAttention& a, int64_t left, int64_t right) {
  if (left < 0 && right < 0) return;
  Backend& backend = a.query.backend();
  const Array starts = Array::of(backend, a.starts).reshaped({std::ssize(a.starts), 1, 1, 1});
  const Array ahead = iota(backend, a.key.dim(2)) - (starts + unsqueeze(iota(backend, a.query.dim(2)), 1));
  if (!a.bias) a.bias = filled(backend, a.query.type(), {}, 0);
  if (left >= 0) a.bias = where(ahead < -static_cast<double>(left), -HUGE_VAL, a.bias);
  if (right >= 0) a.bias = where(ahead > static_cast<double>(right), -HUGE_VAL, a.bias);
}

inline Arrays standard_attention(Call& call) {
  call.ignore({"softmax_precision", "q_num_heads", "kv_num_heads"});
  const bool merged = call["Q"].rank() == 3;
  const auto heads = [&](size_t input, const char* count) {
    return merged ? split_heads(call[input], call.integer(count)) : call[input];
  };
  TiledAttention a{heads(0, "q_num_heads"), heads(1, "kv_num_heads"), heads(2, "kv_num_heads")};
  require(a.query.dim(0) > 0 && a.query.dim(2) > 0 && a.key.dim(2) > 0,
          "ONNX Runtime refuses an empty batch or sequence");
  a.scale = call.real("scale", 0);
  require(a.scale != 0 || !call.find("scale"), "a scale of 0 is not supported");
  a.softcap = call.real("softcap");
  a.causal = call.flag("is_causal");
  a.gives_zeros = true;
  if (call.optional("past_key") || call.optional("past_value")) {
    a.starts = {call["past_key"].dim(2)};
    a.key = concat({call["past_key"], a.key}, 2);
    a.value = concat({call["past_value"], a.value}, 2);
  }
  if (call.optional("nonpad_kv_seqlen")) {
    require(!call.optional("past_key"), "nonpad_kv_seqlen cannot stand beside a past");
    a.lengths = call["nonpad_kv_seqlen"].values<int64_t>();
    a.starts = (call["nonpad_kv_seqlen"] - static_cast<double>(a.query.dim(2))).values<int64_t>();
  }
  if (const Array& mask = call.optional("attn_mask")) {
    const Array hidden = filled(call.backend, a.query.type(), {}, -HUGE_VAL);
    a.bias = mask.type() == ElementType::Bool ? where(mask, 0, hidden) : cast(mask, hidden.type());
    if (call.opset() >= 24 && mask.dim(-1) < a.key.dim(2))
      a.bias = pad_axis(a.bias, -1, 0, a.key.dim(2) - mask.dim(-1), "constant", hidden);
  }
  add_window(a, call.integer("left_window_size", -1), call.integer("right_window_size", -1));
  const Array result = a.run();
  const int64_t mode = call.integer("qk_matmul_output_mode");
  return {merged ? merge_heads(result) : result, a.key, a.value, call.wants(3) ? logits_output(a, mode) : Array()};
}

inline void add_standard_attention(KernelTable& all) {
  all["Attention"] = [](Call& call) {
    require_type(call["K"], call["Q"].type());
    const ElementType value_type = call["V"].type();
    if (const Array mask = call.optional("attn_mask");
        mask.type() == ElementType::Float16 || mask.type() == ElementType::Float32) {
      const double lowest = mask.type() == ElementType::Float16 ? -65504 : std::numeric_limits<float>::lowest();
      call.inputs()[input_index(call.node, "attn_mask")] = where(equal(mask, lowest), -HUGE_VAL, mask);
    }
    Arrays outputs = widening_mixed(standard_attention)(call);
    outputs[2] = cast(outputs[2], value_type);
    return outputs;
  };
}

}  // namespace graft::detail::operators
