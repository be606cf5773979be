#pragma once
// The weights that can be quantised, each with the nodes that read it.

#include <graft/core.hpp>
#include <graft/ir/quantized.hpp>
#include <graft/ir/recipes.hpp>

namespace graft::rules::detail::quantizing {

struct Weight {
  Value source = nullptr;
  Graph* graph = nullptr;
  WeightMatrix matrix{};
  /// MatMul, Gemm, Gather and MoE nodes.
  List<Node> readers{};
  /// Why it stays as it is; empty if it does not.
  std::string obstacle{};

  int bits = 4;
  QuantizedLayout layout = QuantizedLayout::Packed;
  QuantizationError error{};
  Value codes = nullptr;
  Value scales = nullptr;

  bool is_read_by(std::string_view op_type) const {
    return std::any_of(readers.begin(), readers.end(), [&](Node node) { return node->op_type() == op_type; });
  }
  bool is_multiplied() const { return is_read_by("MatMul") || is_read_by("Gemm"); }
};

inline bool transposes_weight(Node layer) { return layer->is("Gemm") && int_attribute(layer, "transB", 0) != 0; }

/// Whether the value ranks experts. A router is small, and a rounding in it changes which expert runs.
inline bool routes(Value value, int steps_left = 8) {
  const List<std::string_view> passing{"Softmax", "Sigmoid", "Add", "Mul", "Div", "Cast", "Gather", "Reshape"};
  return std::any_of(value->uses().begin(), value->uses().end(), [&](const Use& use) {
    if (use.node->is("TopK") || (use.node->is("com.microsoft::MoE") && use.index == 1)) return true;
    return steps_left > 0 && passing.contains(use.node->op) && routes(use.node->output(), steps_left - 1);
  });
}

/// The mean square of each lane of a norm's result, which its scale and shift give away. Empty for any other value.
inline List<float> importance_of(Value input) {
  const auto passes = [](Node node) { return node && (node->is("Cast") || node->is("GatherND") || is_reshape(node)); };
  while (passes(input->producer())) input = input->producer()->input(0);
  Node norm = input->producer();
  if (!norm || input->output_index() != 0 ||
      (!norm->op.ends_with("LayerNormalization") && !norm->is("RMSNormalization")))
    return {};
  const size_t first = norm->op_type().starts_with("Skip") ? 2 : 1;
  const size_t end = first + (norm->op.ends_with("SimplifiedLayerNormalization") ? 1 : 2);
  List<float> squares;
  for (size_t index = first; index < end && norm->input(index); ++index) {
    const Tensor* parameter = norm->input(index)->constant();
    if (!parameter || !parameter->is_readable()) return {};
    squares.resize(parameter->count());
    for (size_t lane = 0; const float number : parameter->values<float>()) squares[lane++] += number * number;
  }
  return squares;
}

inline void add_reader(Weight& weight, Node node, ElementType type, bool is_outputs_first) {
  const Tensor& stored = *weight.source->constant();
  const int64_t columns = stored.shape().back();
  const Tensor matrix = converted(stored, type).reshaped({static_cast<int64_t>(stored.count()) / columns, columns});
  if (weight.readers.empty()) weight.matrix = {matrix, is_outputs_first};
  if (weight.matrix.stored.type() != type || weight.matrix.is_outputs_first != is_outputs_first)
    weight.obstacle = "its readers differ in type or in the axis that they sum over";
  if (weight.readers.push_back(node); !node->is("MatMul") && !node->is("Gemm")) return;
  if (routes(node->output())) weight.obstacle = "it routes tokens to experts";
  if (weight.matrix.importance.empty()) weight.matrix.importance = importance_of(node->input(0));
}

/// Follows the Casts and Transposes that constant folding leaves after a shared weight.
inline void find_readers(Weight& weight, Value value, bool is_transposed) {
  for (const auto& [node, index] : value->uses()) {
    const bool is_matrix = weight.source->rank() == 2;
    if (is_matrix && node->is("Cast") && is_float(node->output()->type())) {
      find_readers(weight, node->output(), is_transposed);
    } else if (is_matrix && node->is("Transpose")) {
      find_readers(weight, node->output(), is_transposed != (permutation_of(node)[0] == 1));
    } else if (is_matrix && index == 1 && (node->is("MatMul") || node->is("Gemm"))) {
      add_reader(weight, node, value->type(), is_transposed != transposes_weight(node));
    } else if (is_matrix && index == 0 && node->is("Gather") && int_attribute(node, "axis", 0) == 0) {
      add_reader(weight, node, value->type(), !is_transposed);
    } else if (!is_matrix && node->is("com.microsoft::MoE") && index > 1) {
      add_reader(weight, node, value->type(), true);
    } else {
      weight.obstacle = fmt::format("{} needs it as floats", node->is_exit() ? "an output" : node->describe());
    }
  }
}

/// Of the tables that are only looked up, that of the tokens is the largest with the width of a layer's input. The
/// others hold positions or angles: they are small, and need their precision.
inline List<Weight> without_small_tables(const List<Weight>& weights) {
  Ints widths;
  for (const Weight& weight : weights) {
    if (weight.is_multiplied()) widths.push_back(weight.matrix.inputs());
  }
  size_t largest = 0;
  for (const Weight& weight : weights) {
    if (weight.is_read_by("Gather") && widths.contains(weight.matrix.inputs()))
      largest = std::max(largest, weight.matrix.stored.count());
  }
  List<Weight> kept;
  for (const Weight& weight : weights) {
    const bool holds_tokens = weight.matrix.stored.count() == largest && widths.contains(weight.matrix.inputs());
    if (holds_tokens || weight.is_multiplied() || weight.is_read_by("MoE")) kept.push_back(weight);
  }
  return kept;
}

inline List<Weight> weights_of(Model& model) {
  constexpr int64_t fewest_outputs = 16;
  List<Weight> weights;
  for (Graph* graph : model.graphs()) {
    for (Value value : graph->initializers()) {
      const Tensor* tensor = value->constant();
      if (!tensor || !tensor->is_readable() || !is_float(tensor->type()) || tensor->count() == 0) continue;
      Weight weight{value, graph};
      if (tensor->rank() == 2 || tensor->rank() == 3) find_readers(weight, value, false);
      if (weight.readers.empty()) continue;
      const bool is_small = weight.matrix.inputs() < quantized_block || weight.matrix.outputs() < fewest_outputs;
      if (is_small && weight.obstacle.empty()) weight.obstacle = "it is too small to gain";
      weights.push_back(std::move(weight));
    }
  }
  return without_small_tables(weights);
}

}  // namespace graft::rules::detail::quantizing
