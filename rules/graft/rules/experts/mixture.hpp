#pragma once
// A mixture of experts: the one description that `read_experts` fills in, and that is lowered to each operator.

#include <graft/core.hpp>

namespace graft::rules {

/// One linear layer of each expert.
struct ExpertLayers {
  /// Each is `[outputs, inputs]`, and is computed only when it is read.
  List<Tensor> weights;
  /// Each is `[outputs]`. There are none, or one for each weight.
  List<Tensor> biases;

  int64_t outputs() const { return weights.at(0).shape()[0]; }
  int64_t inputs() const { return weights.at(0).shape()[1]; }
};

/// What lies between an expert's inner layers and its last one.
struct ExpertActivation {
  enum class Kind : uint8_t { Other, SwiGlu, Relu, Silu, TanhGelu };

  Kind kind = Kind::Other;
  /// SwiGlu is `g · sigmoid(alpha · g) · (clip(up, ±limit) + beta)`, where `g = min(gate, limit)`.
  double alpha = 1;
  double beta = 0;
  double limit = HUGE_VAL;
  /// Writes the model's own nodes again, whatever the kind, on a result for each inner layer.
  std::function<Value(const Values&, Builder&)> apply;
};

/// For each token, the sum over its chosen experts of `weight · down(activation(inner(x)))`.
/// A Lowering returns the type of `x`, in any shape with the elements of `x`.
struct Mixture {
  static constexpr std::string_view name = "experts";

  /// `[tokens, width]`
  Value x = nullptr;
  /// `[tokens, choices]`: the index of an expert, as int64 and not negative; and its weight, in any float type.
  Value chosen = nullptr;
  Value weights = nullptr;
  /// Whether a token may choose one expert twice.
  bool may_repeat = false;
  /// Whether a weight scales its expert's input, as in Llama 4, and not its output.
  bool scales_input = false;
  /// One layer; or two, which for SwiGlu are the gate and up.
  List<ExpertLayers> inner;
  ExpertActivation activation;
  ExpertLayers down;
  /// Whether the model already runs each expert once, and only on its own tokens.
  bool is_dispatched = false;

  int64_t experts() const { return std::ssize(down.weights); }
  int64_t choices() const { return chosen->dim(1).constant().value_or(0); }
};

}  // namespace graft::rules
