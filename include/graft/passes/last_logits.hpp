#pragma once

#include <graft/passes/keep_outputs.hpp>
#include <graft/passes/raise_opset.hpp>
#include <graft/runner/input_roles.hpp>

namespace graft {

namespace detail {

/// A decoder's head: nodes that treat each token apart, from hidden states `[batch, tokens, width]` to the logits.
struct Head {
  Value hidden = nullptr;
  /// The last node first, each with the input that has the tokens. Reshapes are left out.
  List<Use> steps{};
};

/// Whether the value is the same for every run.
inline bool is_stored(Value value) {
  Node node = value->producer();
  return value->tensor || (node && (is_view(node) || node->is("Cast")) && is_stored(node->input(0)));
}

/// The input of `node` that has the tokens, if it treats them apart and as rows of a matrix too.
inline std::optional<size_t> token_input(Node node) {
  const bool is_layer = node->is("MatMul") || node->is("com.microsoft::MatMulNBits") ||
                        (node->is("Gemm") && int_attribute(node, "transA", 0) == 0);
  if (!is_layer && !has_trait(node, Trait::Elementwise) && !node->is("Cast")) return std::nullopt;
  std::optional<size_t> found;
  for (size_t index = 0; index < node->inputs().size(); ++index) {
    Value input = node->input(index);
    if (!input) continue;
    const bool is_weight = is_layer && (index == 1 || node->is("com.microsoft::MatMulNBits")) && index > 0;
    if (!is_stored(input) && !found && (index == 0 || !is_layer)) {
      found = index;
    } else if (!is_stored(input) || !input->has_shape() ||
               (is_weight ? node->is("MatMul") && input->rank() != 2 : input->rank() > 1)) {
      return std::nullopt;
    }
  }
  return found;
}

inline std::optional<Head> head_of(Value logits) {
  if (!logits->has_shape() || logits->rank() != 3 || !is_float(logits->type())) return std::nullopt;
  Head head{logits};
  bool has_layer = false;
  bool is_reshaped = false;
  while (!has_layer || head.hidden->rank() != 3) {
    Node node = head.hidden->producer();
    if (!node || !node->input(0) || !node->input(0)->has_shape()) return std::nullopt;
    const bool keeps_rows =
        is_reshape(node) && node->input(0)->rank() > 1 && node->input(0)->dim(-1) == head.hidden->dim(-1);
    const std::optional<size_t> index = keeps_rows ? 0 : token_input(node);
    if (!index || !node->input(*index)->has_shape()) return std::nullopt;
    if (!keeps_rows) head.steps.push_back({node, *index});
    is_reshaped = is_reshaped || keeps_rows;
    has_layer = has_layer || node->is("Gemm") || node->op_type().starts_with("MatMul");
    head.hidden = node->input(*index);
  }
  if (is_reshaped && head.hidden->dim(1) != logits->dim(1)) return std::nullopt;
  return head;
}

/// `[batch, 1]`: the last token of each row that the mask does not mark as padding, or else the very last.
inline Value last_real_tokens(Graph& graph, Value hidden) {
  const auto ints = [&](const Ints& numbers) { return graph.add_constant(Tensor::of(numbers)); };
  const auto op = [&](const char* type, const Values& inputs, Attributes attributes = {}) {
    return graph.add_node(type, inputs, std::move(attributes))->output();
  };
  const Interface interface(graph);
  const bool has_fixed_cache = interface.first(InputRole::Kind::Past) && !interface.has_growing_cache;
  // Beside an encoder's states, a mask is the encoder's unless its name or its length says otherwise.
  const auto is_encoders = [](Value input) { return name_has(input, "encoder"); };
  const bool has_encoder = std::any_of(graph.inputs().begin(), graph.inputs().end(), is_encoders);
  Value mask = nullptr;
  for (const InputRole& role : interface.roles) {
    if (mask || role.kind != InputRole::Kind::Padding || is_encoders(role.input)) continue;
    const bool has_tokens = interface.tokens && interface.shares_axis(role.input, 1, interface.tokens);
    if (!has_encoder || has_tokens || name_has(role.input, "decoder")) mask = role.input;
  }
  require(!has_fixed_cache || !mask, "with a cache of fixed size, the mask does not say which new token is the last");
  Value sizes = op("Shape", {hidden});
  Value tokens = op("Gather", {sizes, ints({1})});
  if (!mask)
    return op("Expand", {op("Sub", {tokens, ints({1})}),
                         op("Concat", {op("Gather", {sizes, ints({0})}), ints({1})}, {{"axis", 0}})});
  Value fresh = op("Slice", {mask, op("Neg", {tokens}), ints({INT64_MAX}), ints({1})});
  Value real = op("Cast", {op("Cast", {fresh}, {{"to", ElementType::Bool}})}, {{"to", ElementType::Float32}});
  return op("ArgMax", {op("Expand", {real, op("Gather", {sizes, ints({0, 1})})})},
            {{"axis", 1}, {"select_last_index", 1}});
}

}  // namespace detail

/// Whether the first output is logits `[batch, tokens, vocabulary]` that `keep_last_logits` can cut.
inline bool has_head(const Model& model) {
  return !model.graph().outputs().empty() && detail::head_of(model.graph().outputs()[0]).has_value();
}

/// Computes the first output only for each row's last real token, as `[batch, 1, vocabulary]`. Throws without a head.
inline void keep_last_logits(Model& model) {
  constexpr int64_t needed_opset = 13;
  Graph& graph = model.graph();
  detail::require(has_head(model), "the first output is not a linear layer's result for [batch, tokens, width]");
  if (graph.opset() < needed_opset) raise_opset(model, needed_opset);
  detail::Head head = detail::head_of(graph.outputs()[0]).value_or(detail::Head{});
  detail::require(head.hidden != nullptr, "its head did not survive the conversion to opset {}", needed_opset);
  Value last = detail::last_real_tokens(graph, head.hidden);
  Value rows = graph.add_node("GatherND", {head.hidden, last}, {{"batch_dims", 1}})->output();
  while (!head.steps.empty()) {
    const auto [old, index] = head.steps.pop_back();
    Values inputs = old->inputs();
    inputs[index] = rows;
    NodeData& node = graph.edit(graph.add_node(old->op, inputs, old->attributes));
    node.name = old->name;
    node.provenance = old->provenance;
    rows = node.output();
  }
  Value logits = graph.add_node("Unsqueeze", {rows, graph.add_constant(Tensor::of(Ints{1}))})->output();
  const Graph::OutputSlot old_slot = graph.output_slots[0];
  Facts declared = old_slot.declared;
  if (declared.shape && declared.shape->size() == 3) (*declared.shape)[1] = 1;
  graph.output_slots[0] = {old_slot.name, {}, declared};
  graph.set_input(graph.exit(), 0, logits);
  remove_dead_code(model);
  infer_shapes(model);
}

}  // namespace graft
