#pragma once
// ONNX Runtime's mixtures of experts, as its CPU provider defines them.

#include <graft/runner/operators/elementwise.hpp>
#include <graft/runner/operators/indexing.hpp>
#include <graft/runner/operators/quantized.hpp>
#include <graft/runner/operators/reductions.hpp>

namespace graft::detail::operators {

class ExpertFunction {
 public:
  explicit ExpertFunction(Call& call)
      : name_(call.choice("activation_type", {"relu", "silu", "gelu", "identity", "swiglu"})),
        alpha_(call.real("activation_alpha", 1)),
        beta_(call.real("activation_beta", 0)),
        limit_(call.real("swiglu_limit", HUGE_VAL)) {
    require(call.integer("swiglu_fusion", 0) == (is_gated() ? 1 : 0), "only swiglu with alternating rows is supported");
    require(!call.flag("use_sparse_mixer"), "providers differ on use_sparse_mixer");
  }

  bool is_gated() const { return name_ == "swiglu"; }

  Array operator()(const Array& x) const {
    if (name_ == "relu") return map(ScalarOp::Max, {x, 0});
    if (name_ == "gelu") return apply(ScalarOp::FastGelu, x);
    if (!is_gated()) return name_ == "silu" ? swish(x, 1) : x;
    const Array gate = map(ScalarOp::Min, {slice(x, 1, 0, x.dim(1) / 2, 2), limit_});
    const Array up = clamp(slice(x, 1, 1, x.dim(1) / 2, 2), -limit_, limit_);
    return swish(gate, alpha_) * (up + beta_);
  }

 private:
  std::string name_;
  double alpha_;
  double beta_;
  double limit_;
};

/// One expert's `[outputs, inputs]` matrix of the layer `fc1` or `fc2`.
using ExpertMatrix = std::function<Array(const std::string& layer, int64_t expert, int64_t inputs)>;

inline Arrays mix_experts(Call& call, bool normalizes, const ExpertMatrix& matrix) {
  const Array x = widened(as_matrix(call["input"], -1));
  const Array logits = widened(call["router_probs"]);
  const int64_t experts = call["fc1_experts_weights"].dim(0);
  const int64_t choices = call.integer("k", 1);
  require(call["input"].rank() == 2 || call["input"].rank() == 3, "its input has {} axes", call["input"].rank());
  require_shape(logits, {x.dim(0), experts}, "router_probs");
  require(call["fc2_experts_weights"].dim(0) == experts, "its two layers differ in their number of experts");
  const ExpertFunction function(call);
  const Arrays biases{widened(call.optional("fc1_experts_bias")), widened(call.optional("fc2_experts_bias"))};

  const Array all = softmax(logits, 1);
  const Array probabilities = where(equal(all, all), all, 0);  // a row of -inf gives zeros
  const Array places = best_places(probabilities, 1, choices, true, true);
  Array weights = take_elements(probabilities, places, 1);
  if (normalizes) {
    const Array sums = total(weights, {1});
    weights = weights / where(sums > 0, sums, 1);
  }
  List<Ints> slots(static_cast<size_t>(experts));
  for (int64_t slot = 0; const int64_t expert : places.values<int64_t>())
    slots[static_cast<size_t>(expert)].push_back(slot++);

  Arrays results{filled(call.backend, x.type(), {0, x.dim(1)}, 0)};
  Ints order;
  for (int64_t expert = 0; expert < experts; ++expert) {
    Ints tokens = slots[static_cast<size_t>(expert)];
    if (tokens.empty()) continue;
    order.append(tokens);
    for (int64_t& token : tokens) token /= choices;
    const auto layer = [&](const Array& rows, size_t index) {
      const Array product = matmul(rows, matrix(index == 0 ? "fc1" : "fc2", expert, rows.dim(1)), false, true);
      return biases[index] ? biased(product, entry(biases[index], 0, expert)) : product;
    };
    results.push_back(layer(function(layer(take(x, 0, tokens), 0)), 1));
  }
  const Array terms = take(concat(results, 0), 0, inverse_permutation(order)).reshaped({x.dim(0), choices, x.dim(1)});
  const Array factors = unsqueeze(weights, 2);
  const Array sum = total(where(factors > 0, terms * factors, 0), {1});
  return {cast(sum, call["input"].type()).reshaped(call["input"].shape())};
}

inline Arrays moe(Call& call) {
  for (const char* stack : {"fc1_experts_weights", "fc2_experts_weights"}) require_type(call[stack], call[0].type());
  return mix_experts(call, call.flag("normalize_routing_weights"),
                     [&](const std::string& layer, int64_t expert, int64_t /*inputs*/) {
                       return widened(entry(call[layer + "_experts_weights"], 0, expert));
                     });
}

/// Each scale serves a row of a weight, or a block of that.
inline Arrays quantized_moe(Call& call) {
  // The first only allows less precision. The CPU provider normalises whatever the second says.
  call.ignore({"accuracy_level", "normalize_routing_weights"});
  const int64_t bits = call.integer("expert_weight_bits", 4);
  const int64_t block = call.integer("block_size", 0);
  require(bits == 4 || bits == 8, "{} bits are not supported", bits);
  const Arrays scales{widened(call["fc1_scales"]), widened(call["fc2_scales"])};
  return mix_experts(call, true, [&](const std::string& layer, int64_t expert, int64_t inputs) {
    const Array bytes = entry(call[layer + "_experts_weights"], 0, expert);
    const Array own = as_matrix(entry(scales[layer == "fc1" ? 0 : 1], 0, expert), 1);
    const Array steps = cast(unpacked(bytes, bytes.dim(0), inputs, bits), own.type()) - (1 << (bits - 1));
    return steps * (block > 0 ? parameter_for(steps, own, steps.type(), 1, block) : own);
  });
}

inline void add_experts(KernelTable& all) {
  all["com.microsoft::MoE"] = moe;
  all["com.microsoft::QMoE"] = quantized_moe;
  all["com.microsoft::GatedAdd"] = widening([](Call& call) {
    require_shape(call["gate"], with_size(call["X"].shape(), call["X"].axis(-1), 1), "the gate");
    return Arrays{call["X"] + call["Y"] * call["gate"]};
  });
}

}  // namespace graft::detail::operators
