#pragma once
// Which nodes can compute in float16, going by their operators' records.

#include <graft/analysis/divisors.hpp>
#include <graft/schema/registry.hpp>

namespace graft::detail::half {

inline Float16Use use_of(Node node) {
  const OperatorSchema* schema = schema_of(node);
  return schema ? schema->float16 : Float16Use::None;
}

/// Whether the input or output changes type with its node.
inline bool converts_input(Node node, size_t index) {
  const Parameter* parameter = use_of(node) == Float16Use::None ? nullptr : schema_of(node)->input(index);
  return parameter && parameter->has_data_type();
}
inline bool converts_output(Value value) {
  Node node = value->producer();
  const Parameter* parameter =
      use_of(node) == Float16Use::None ? nullptr : schema_of(node)->output(value->output_index());
  return parameter && parameter->has_data_type();
}

inline bool is_one_of(Node node, std::initializer_list<std::string_view> ops) {
  return std::find(ops.begin(), ops.end(), node->op) != ops.end();
}

inline bool is_float32(Value value) { return value && value->type() == ElementType::Float32; }
inline bool is_single(Value value) { return value->has_shape() && product(value->shape()) == 1; }

/// Whether the node accepts an input of any type.
inline bool takes_any_type(Node node) { return is_one_of(node, {"Cast", "Shape", "Size"}); }

/// An outer product sums nothing, and so is no layer.
inline bool is_layer(Node node) {
  Value left = node->input(0);
  if (node->is("MatMul") && left->has_shape() && left->rank() > 0 && left->dim(-1) == 1) return false;
  if (node->is("Einsum") && left->has_shape() && left->rank() == 1) return false;
  return use_of(node) == Float16Use::SumsProducts || use_of(node) == Float16Use::Normalizes;
}

/// Forms that ONNX Runtime 1.24 rejects or computes wrongly in float16.
inline bool is_unsafe_in_half(Node node) {
  const Attribute* reduction = node->op.starts_with("Scatter") ? node->find_attribute("reduction") : nullptr;
  if (reduction) return reduction->strings != List<std::string>{"none"};
  if (!node->is("Attention")) return false;
  const Attribute* heads = node->find_attribute("q_num_heads");
  const Attribute* key_heads = node->find_attribute("kv_num_heads");
  return node->output(3) || (heads && key_heads && heads->ints != key_heads->ints && !input_named(node, "past_key"));
}

/// Whether a constant or type that it produces refers to an attribute of its function, and so differs between calls.
inline bool depends_on_caller(Node node) {
  return is_one_of(node, {"Cast", "Clip", "ConstantOfShape", "Pad"}) &&
         std::any_of(node->attributes.begin(), node->attributes.end(),
                     [](const Attribute& attribute) { return !attribute.reference.empty(); });
}

/// Whether the node can switch to float16, which needs the types of its inputs and outputs to be known.
inline bool can_be_half(Node node) {
  if (use_of(node) == Float16Use::None || is_unsafe_in_half(node) || depends_on_caller(node) ||
      (node->is("Pow") && !is_float(node->input(0)->type())))
    return false;
  bool changes = false;
  for (size_t index = 0; index < node->inputs().size(); ++index) {
    Value input = node->input(index);
    if (!input || !converts_input(node, index)) continue;
    using enum ElementType;
    if (input->type() == Unknown || input->type() == Float64 || input->type() == BFloat16) return false;
    changes = changes || is_float32(input);
  }
  for (Value output : node->outputs()) {
    if (!output) continue;
    const bool is_doubtful = output->type() == ElementType::Unknown || (is_float32(output) && !converts_output(output));
    if (is_doubtful && !output->uses().empty()) return false;
    changes = changes || (is_float32(output) && converts_output(output));
  }
  return changes;
}

/// Types are unknown after an operator without a shape rule. This deduces them from a same-typed operand.
inline void deduce_float32(Graph& graph, Node node) {
  const size_t first = node->is("Where") ? 1 : 0;
  if (!converts_input(node, first) || node->is("Pow")) return;
  const auto deduce = [&](Value value) {
    if (value && value->type() == ElementType::Unknown) graph.edit(value).facts.type = ElementType::Float32;
  };
  const OperatorSchema& schema = *schema_of(node);
  const bool are_alike =
      converts_input(node, first + 1) && schema.input(first + 1)->type_variable == schema.input(first)->type_variable;
  if (are_alike && is_float32(node->input(first + 1))) deduce(node->input(first));
  if (!is_float32(node->input(first))) return;
  if (are_alike) deduce(node->input(first + 1));
  for (Value output : node->outputs()) {
    if (output && converts_output(output)) deduce(output);
  }
}

}  // namespace graft::detail::half
