#pragma once
// The operators that can compute in float16, and what each does to the size of numbers. All others stay as they are.

#include <graft/schema/operators.hpp>
#include <graft/support/map.hpp>

namespace graft::detail::half {

struct Row {
  enum class Kind : uint8_t {
    /// Its results are some of its inputs.
    Moves,
    Computes,
    /// It sums products: a layer, or a part of attention.
    Mixes,
    /// Its results have a size of their own, whatever goes in.
    Bounds,
    /// It both mixes and bounds.
    Normalizes,
  };
  static constexpr uint32_t all = ~0U;

  Kind kind;
  /// A bit for each input and output that changes type with the operator. Higher ones follow bit 31.
  uint32_t inputs;
  uint32_t outputs;
  std::string_view ops;  // between spaces; a leading dot stands for com.microsoft

  bool has_input(size_t index) const { return ((inputs >> std::min<size_t>(index, 31)) & 1U) != 0; }
  bool has_output(size_t index) const { return ((outputs >> std::min<size_t>(index, 31)) & 1U) != 0; }
};

inline constexpr auto rows = [] {
  using enum Row::Kind;
  constexpr uint32_t all = Row::all;
  return std::to_array<Row>({
      {Moves, 1, all,
       "DepthToSpace Expand Flatten Gather GatherElements GatherND Identity Reshape ReverseSequence Slice SpaceToDepth "
       "Split Squeeze Tile Transpose Trilu Unsqueeze Compress"},
      {Moves, all, 1, "Concat"},
      {Moves, 0, 1, "Cast ConstantOfShape"},
      {Computes, 0b110, 1, "Where"},
      {Computes, 0b101, 1, "Pad Scatter ScatterElements ScatterND"},
      {Computes, all, 1,
       "Abs Add Clip Div Elu Exp Gelu HardSwish LeakyRelu Log LogSoftmax Max Mean Min Mish Mul Neg Pow PRelu "
       "Reciprocal "
       "Relu Selu Softplus Sqrt Sub Sum Swish ThresholdedRelu .BiasAdd .BiasGelu .BiasSplitGelu .FastGelu .Gelu "
       ".QuickGelu"},
      {Computes, 1, 1,
       "AveragePool GlobalAveragePool GlobalMaxPool MaxPool ReduceL1 ReduceLogSumExp ReduceMax ReduceMean ReduceMin "
       "ReduceSum Resize Upsample"},
      {Computes, 0b111, 1, "RotaryEmbedding"},
      {Computes, 0b1101, 1, ".RotaryEmbedding"},
      {Mixes, all, 1, "Conv ConvTranspose Einsum Gemm MatMul .FusedMatMul .NhwcConv"},
      {Mixes, 0b101101, 1, ".MatMulNBits"},
      {Mixes, 0b111111, all, "Attention"},
      {Mixes, 0b110111, all, ".Attention"},
      {Mixes, 0b11101111, all, ".MultiHeadAttention"},
      {Mixes, 0b1100'1101'1001'1111, all, ".GroupQueryAttention"},
      {Bounds, all, 1, "Erf HardSigmoid Sigmoid Sign Softsign Tanh"},
      {Bounds, all, 0, "ArgMax ArgMin Equal Greater GreaterOrEqual IsNaN Less LessOrEqual"},
      {Normalizes, all, 1,
       "BatchNormalization GroupNormalization InstanceNormalization LayerNormalization RMSNormalization "
       "SimplifiedLayerNormalization Softmax"},
      {Normalizes, 0b11101111, all, "GRU LSTM RNN"},
      {Normalizes, all, 0b1001, ".SkipLayerNormalization .SkipSimplifiedLayerNormalization"},
      {Normalizes, 1, 1, ".GroupNorm"},
      {Normalizes, 0b11001, all, ".SkipGroupNorm"},
  });
}();

inline List<std::string> operators_of(const Row& row) {
  List<std::string> ops;
  for (std::string_view rest = row.ops; !rest.empty();) {
    const std::string_view name = rest.substr(0, rest.find(' '));
    rest.remove_prefix(std::min(name.size() + 1, rest.size()));
    ops.push_back(name.starts_with('.') ? "com.microsoft::" + std::string(name.substr(1)) : std::string(name));
  }
  return ops;
}

/// Null for an operator that stays in float32.
inline const Row* find_row(Node node) {
  static const Map<std::string, const Row*> by_operator = [] {
    Map<std::string, const Row*> table;
    for (const Row& row : rows) {
      for (const std::string& op : operators_of(row)) table.add(op, &row);
    }
    return table;
  }();
  const Row* const* row = by_operator.find(node->op);
  return row ? *row : nullptr;
}

inline bool is_one_of(Node node, std::initializer_list<std::string_view> ops) {
  return std::find(ops.begin(), ops.end(), node->op) != ops.end();
}

inline bool is_kind(Node node, Row::Kind kind) {
  const Row* row = find_row(node);
  return row && row->kind == kind;
}

inline bool is_float32(Value value) { return value && value->type() == ElementType::Float32; }
inline bool is_single(Value value) { return value->has_shape() && product(value->shape()) == 1; }

/// It takes its input in whichever type that has.
inline bool takes_any_type(Node node) { return is_one_of(node, {"Cast", "Shape", "Size"}); }

/// An outer product sums nothing, and so is no layer.
inline bool is_layer(Node node) {
  Value left = node->input(0);
  if (node->is("MatMul") && left->has_shape() && left->rank() > 0 && left->dim(-1) == 1) return false;
  if (node->is("Einsum") && left->has_shape() && left->rank() == 1) return false;
  return is_kind(node, Row::Kind::Mixes) || is_kind(node, Row::Kind::Normalizes);
}

/// Uses that ONNX Runtime 1.24 refuses or gets wrong in float16.
inline bool is_unsafe_in_half(Node node) {
  const Attribute* reduction = node->op.starts_with("Scatter") ? node->find_attribute("reduction") : nullptr;
  if (reduction) return reduction->strings != List<std::string>{"none"};
  if (!node->is("Attention")) return false;
  const Attribute* heads = node->find_attribute("q_num_heads");
  const Attribute* key_heads = node->find_attribute("kv_num_heads");
  return node->output(3) || (heads && key_heads && heads->ints != key_heads->ints && !node->input(4));
}

/// Whether a number or type that the node makes is an attribute of its function, and so differs from call to call.
inline bool depends_on_caller(Node node) {
  return is_one_of(node, {"Cast", "Clip", "ConstantOfShape", "Pad"}) &&
         std::any_of(node->attributes.begin(), node->attributes.end(),
                     [](const Attribute& attribute) { return !attribute.reference.empty(); });
}

/// Whether the node can change type without a doubt about any value that it reads or makes.
inline bool can_be_half(Node node) {
  const Row* row = find_row(node);
  if (!row || is_unsafe_in_half(node) || depends_on_caller(node) ||
      (node->is("Pow") && !is_float(node->input(0)->type())))
    return false;
  bool changes = false;
  for (size_t index = 0; index < node->inputs().size(); ++index) {
    Value input = node->input(index);
    if (!input || !row->has_input(index)) continue;
    using enum ElementType;
    if (input->type() == Unknown || input->type() == Float64 || input->type() == BFloat16) return false;
    changes = changes || is_float32(input);
  }
  for (Value output : node->outputs()) {
    if (!output) continue;
    const bool is_doubtful =
        output->type() == ElementType::Unknown || (is_float32(output) && !row->has_output(output->output_index()));
    if (is_doubtful && !output->uses().empty()) return false;
    changes = changes || (is_float32(output) && row->has_output(output->output_index()));
  }
  return changes;
}

/// After an operator that has no shape rule, types are unknown until an operand that must be alike shows them.
inline void deduce_float32(Graph& graph, Node node) {
  const Row* row = find_row(node);
  if (!row || row->inputs == 0 || node->is("Pow")) return;
  const auto deduce = [&](Value value) {
    if (value && value->type() == ElementType::Unknown) graph.edit(value).facts.type = ElementType::Float32;
  };
  const size_t first = node->is("Where") ? 1 : 0;
  const bool are_alike = row->has_input(first + 1) &&
                         !is_one_of(node, {"RMSNormalization", "BatchNormalization", "SimplifiedLayerNormalization"});
  if (are_alike && is_float32(node->input(first + 1))) deduce(node->input(first));
  if (!is_float32(node->input(first))) return;
  if (are_alike) deduce(node->input(first + 1));
  for (Value output : node->outputs()) {
    if (output && row->has_output(output->output_index())) deduce(output);
  }
}

}  // namespace graft::detail::half
