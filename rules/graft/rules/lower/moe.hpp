#pragma once
// A Mixture as ONNX Runtime's MoE.

#include <graft/ir/recipes.hpp>
#include <graft/rules/experts/routing.hpp>

namespace graft::rules::detail::experts {

/// Empty if MoE computes the mixture exactly.
inline std::string obstacle_to_moe(const Mixture& mixture, const Target& target) {
  if (!target.runs("MoE", mixture.x->type())) {
    Target newest = target;
    if (!target.tested.empty()) newest.release = target.tested.back().release;
    return newest.runs("MoE", mixture.x->type())
               ? fmt::format("MoE needs --target {}@{}", target.name, newest.release.text())
               : fmt::format("target {} has no MoE for {}", target.name, mixture.x->type());
  }
  if (mixture.activation.kind == ExpertActivation::Kind::Other) return "MoE lacks the experts' activation";
  if (mixture.scales_input) return "MoE cannot scale an expert's input";
  if (mixture.choices() > mixture.experts()) return "a token has more choices than there are experts";
  return is_non_negative(mixture.weights) ? "" : "MoE cannot take weights that may be negative";
}

/// Logits whose Softmax is each token's weights over their sum. An expert that is not chosen gets log(0).
inline Value weights_as_logits(const Mixture& mixture, Value weights, Builder& b) {
  if (mixture.may_repeat) b.require_opset(16, "a token may choose an expert twice");
  Value zeros = b.expand(b.scalar(weights->type(), 0), {mixture.x->dim(0), mixture.experts()});
  Attributes attributes{{"axis", 1}};
  if (mixture.may_repeat) attributes.push_back({"reduction", "add"});
  return b.cast(b.op("Log", {b.op("ScatterElements", {zeros, mixture.chosen, weights}, attributes)}),
                mixture.x->type());
}

/// The rows of each expert's layers in turn, which is the layout of `swiglu_fusion = 1`.
inline Value stacked_layers(const List<ExpertLayers>& layers, bool biases, bool reversed, Builder& b) {
  const auto has_bias = [](const ExpertLayers& layer) { return !layer.biases.empty(); };
  if (biases && std::none_of(layers.begin(), layers.end(), has_bias)) return nullptr;
  const int64_t outputs = layers[0].outputs();
  const Ints row = biases ? Ints{} : Ints{layers[0].inputs()};
  const Tensor no_bias = strided(Tensor::scalar(layers[0].weights[0].type(), 0), {outputs}, {0});
  List<Tensor> experts;
  for (size_t expert = 0; expert < layers[0].weights.size(); ++expert) {
    List<Tensor> parts;
    for (const ExpertLayers& layer : layers) {
      const Tensor& part = !biases ? layer.weights[expert] : has_bias(layer) ? layer.biases[expert] : no_bias;
      parts.push_back(part.reshaped({outputs, biases ? 1 : row[0]}));
    }
    Ints shape{outputs * std::ssize(parts)};
    shape.append(row);
    experts.push_back((parts.size() == 1 ? parts[0] : concatenated(parts, 1)).reshaped(shape));
  }
  if (reversed) std::reverse(experts.begin(), experts.end());
  return b.constant(stacked(experts));
}

inline Attributes activation_attributes(const ExpertActivation& activation) {
  using enum ExpertActivation::Kind;
  if (activation.kind != SwiGlu)
    return {{"activation_type", activation.kind == Relu ? "relu" : activation.kind == Silu ? "silu" : "gelu"}};
  Attributes attributes{{"activation_type", "swiglu"},
                        {"swiglu_fusion", 1},
                        {"activation_alpha", activation.alpha},
                        {"activation_beta", activation.beta}};
  if (std::isfinite(activation.limit)) attributes.push_back({"swiglu_limit", activation.limit});
  return attributes;
}

inline Value as_moe(const Mixture& mixture, Builder& b) {
  const ElementType type = mixture.x->type();
  b.require_target("MoE", type);
  const auto router = as_softmax_router(mixture, b);
  Value weights =
      router ? nullptr : b.cast(mixture.weights, common_float(mixture.weights->type(), ElementType::Float32));
  // Of equal logits TopK takes the first and MoE the last, so the experts are listed backwards.
  Ints backwards = all_axes(static_cast<size_t>(mixture.experts()));
  std::reverse(backwards.begin(), backwards.end());
  Value logits = router ? b.op("Gather", {router->logits, b.constant(Tensor::of(backwards))}, {{"axis", 1}})
                        : weights_as_logits(mixture, weights, b);
  Value sequences = without_reshapes(mixture.x);
  const bool keeps_batch = router && sequences->rank() == 3 && sequences->dim(2) == mixture.x->dim(1);

  Attributes attributes = activation_attributes(mixture.activation);
  attributes.append({{"k", mixture.choices()}, {"normalize_routing_weights", !router || router->normalizes}});
  const bool reversed = router.has_value();
  Value result = b.op("com.microsoft::MoE",
                      {{"input", keeps_batch ? sequences : mixture.x},
                       {"router_probs", logits},
                       {"fc1_experts_weights", stacked_layers(mixture.inner, false, reversed, b)},
                       {"fc1_experts_bias", stacked_layers(mixture.inner, true, reversed, b)},
                       {"fc2_experts_weights", stacked_layers({mixture.down}, false, reversed, b)},
                       {"fc2_experts_bias", stacked_layers({mixture.down}, true, reversed, b)}},
                      attributes);
  return router ? result : b.op("Mul", {result, b.cast(b.op("ReduceSum", {weights}, {{"axes", Ints{1}}}), type)});
}

}  // namespace graft::rules::detail::experts
