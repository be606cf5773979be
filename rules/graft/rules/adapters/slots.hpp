#pragma once
// Adapters that are chosen at run time. A slot is two inputs, `MODULE.lora_A.weight` of shape [inputs, rank] and
// `MODULE.lora_B.weight` of shape [rank, outputs], whose defaults have rank 0.

#include <range/v3/algorithm/find.hpp>

#include <graft/rules/adapters/merge.hpp>
#include <graft/tensor/named_tensors.hpp>

namespace graft::rules {

namespace detail::adapters {

inline constexpr std::string_view down_suffix = ".lora_A.weight";
inline constexpr std::string_view up_suffix = ".lora_B.weight";

inline Value input_named(const Graph& graph, const std::string& name) {
  const Value* found = ranges::find(graph.inputs(), name, &ValueData::name);
  return found == graph.inputs().end() ? nullptr : *found;
}

/// Returns each slot as a Layer without a node, whose `source` is the down-factor input.
inline List<Layer> slots_of(const Model& model) {
  List<Layer> slots;
  for (Value down : model.graph().inputs()) {
    std::string module = down->name;
    Value up = drop_suffix(module, down_suffix) ? input_named(model.graph(), module + std::string(up_suffix)) : nullptr;
    if (!up || !down->has_shape() || !up->has_shape() || down->rank() != 2 || up->rank() != 2) continue;
    Layer& slot = slots.push_back({.names = {module},
                                   .source = down,
                                   .outputs = up->dim(1).constant().value_or(0),
                                   .inputs = {down->dim(0).constant().value_or(0)}});
    slot.slice = {{}, {}, 0, slot.outputs, slot.outputs};
  }
  return slots;
}

inline void require_switchable(const List<Update>& updates) {
  for (const Update& update : updates) {
    if (update.change->difference.has_bytes())
      throw Error("{} is not of low rank, so it can only be merged", describe(update));
    if (update.change->magnitude.has_bytes() || update.change->weight.has_bytes()) {
      throw Error("{} {}, so it can only be merged", describe(update),
                  update.change->magnitude.has_bytes() ? "is DoRA" : "brings a whole weight");
    }
  }
}

class SlotWriter {
 public:
  explicit SlotWriter(Model& model) : main_(&model.graph()) {
    for (Graph* graph : model.graphs()) graphs_[graph] = graph;
    for (const Layer& slot : slots_of(model)) older_.push_back(slot.names[0]);
  }

  void add(const Layer& layer) {
    const std::string& module = layer.names[0];
    if (older_.contains(module) || done_.contains(&layer)) return;
    done_.push_back(&layer);
    if (!layer.node->graph()->sees(main_)) throw Error("{:?} is in a function, which cannot read an input", module);
    if (main_->opset() < 11) throw Error("slots need opset 11 or later, and the model has {}", main_->opset());
    layer_ = &layer;
    const Dim rank = Dim::named(module + ".lora_rank");
    Value down = input(module + std::string(down_suffix), {layer.fan_in(), rank});
    Value up = input(module + std::string(up_suffix), {rank, layer.outputs});
    if (layer.node->op.ends_with("Conv")) {
      add_to_kernel(down, up);
    } else {
      add_branch(down, up);
    }
  }

 private:
  Graph& graph() { return *graphs_[layer_->node->graph()]; }
  Value ints(const Ints& numbers) { return graph().add_constant(Tensor::of(numbers)); }

  Value op(const char* type, const Values& inputs, Attributes attributes = {}) {
    NodeData& node = graph().edit(graph().add_node(type, inputs, std::move(attributes)));
    node.name = fmt::format("/{}/lora/{}", layer_->names[0], type);
    node.provenance = {{node.name}, layer_->names[0] + ".lora", {}};
    return node.output();
  }

  Value input(const std::string& name, const Shape& shape) {
    if (Value again = input_named(*main_, name)) return again;
    const ElementType type = layer_->weight.type();
    const Ints empty{shape[0].constant().value_or(0), shape[1].constant().value_or(0)};
    ValueData& value = main_->edit(main_->add_input(main_->add_constant(Tensor::of(type, empty, List<float>{}))));
    value.name = name;
    value.declared = {type, shape};
    return &value;
  }

  /// A Conv cannot have zero channels, so the product is added to its weight at run time instead.
  void add_to_kernel(Value down, Value up) {
    Ints shape{layer_->outputs};
    shape.append(layer_->inputs);
    Value change = op("Reshape", {op("MatMul", {op("Transpose", {up}), op("Transpose", {down})}), ints(shape)});
    if (layer_->has_channels_last()) change = op("Transpose", {change}, {{"perm", Ints{0, 2, 3, 1}}});
    graph().set_input(layer_->node, 1, op("Add", {layer_->node->input(1), change}));
  }

  void add_branch(Value down, Value up) {
    Node node = layer_->node;
    if (layer_->outputs != layer_->all_outputs()) {  // the other layers of a packed weight get a column of zeros
      Ints columns(static_cast<size_t>(layer_->all_outputs()), layer_->outputs);
      for (int64_t output = 0; output < layer_->outputs; ++output)
        columns.begin()[place_in(layer_->slice, output)] = output;
      up = op("Gather", {op("Pad", {up, ints({0, 0, 0, 1})}), ints(columns)}, {{"axis", 1}});
    }
    const bool is_transposed = node->is("Gemm") && int_attribute(node, "transA", 0) != 0;
    Value x = node->input(0);
    if (is_transposed && main_->opset() >= 29 && (!x->has_shape() || x->rank() != 2))
      throw Error("{} transposes an input that may not be a matrix", node->describe());
    if (is_transposed) x = op("Transpose", {x});
    Value low = is_lookup(node) ? op("Gather", {down, node->input(1)}) : op("MatMul", {x, down});
    const List<Use> readers = node->output()->uses();
    Value sum = op("Add", {node->output(), op("MatMul", {low, up})});
    for (const Use& use : readers) graph().set_input(use.node, use.index, sum);
  }

  Graph* main_;
  std::map<const Graph*, Graph*> graphs_;
  List<std::string> older_;
  List<const Layer*> done_;
  const Layer* layer_ = nullptr;
};

}  // namespace detail::adapters

/// Adds a slot, for factors of any rank, to each layer that any of the adapters changes. With the slots empty, the
/// model's outputs are unchanged. Throws as `merge_adapters` does, and on DoRA.
inline List<AdapterReport> add_adapter_slots(Model& model, const List<Adapter>& adapters,
                                             const AdapterOptions& options = {}) {
  using namespace detail::adapters;
  List<Component> components;
  components.push_back(component_of(model, kind_of(model), true));
  const List<AdapterReport> reports = place_all(components, false, adapters, options);
  require_switchable(components[0].updates);
  SlotWriter writer(model);
  for (const Update& update : components[0].updates) writer.add(*update.layer);
  infer_shapes(model);
  return reports;
}

struct PackedAdapter {
  /// For `save_onnx_adapter`, or to feed as inputs.
  NamedTensors inputs;
  List<AdapterReport> reports;
};

/// Computes the slot inputs that make the model behave as if the adapters were merged.
inline PackedAdapter pack_adapters(const Model& model, const List<Adapter>& adapters,
                                   const AdapterOptions& options = {}) {
  using namespace detail::adapters;
  List<Component> components;
  const Component& slots = components.push_back({kind_of(model), std::make_unique<LayerIndex>(model, slots_of(model))});
  if (!slots.index->has_names()) throw Error("the model has no slots; `lora slots` makes them");
  PackedAdapter packed{{}, place_all(components, false, adapters, options)};
  require_switchable(slots.updates);
  std::map<std::string, List<Update>> by_slot;
  for (const Update& update : slots.updates) by_slot[update.layer->names[0]].push_back(update);
  for (const auto& [module, updates] : by_slot) {
    const Layer& slot = *updates[0].layer;
    const auto add = [&](const std::string& name, const Tensor& factors) {
      packed.inputs.push_back({name, converted(factors, input_named(model.graph(), name)->type())});
    };
    add(module + std::string(down_suffix), Factors::of(updates, Factors::Side::Inputs, slot.fan_in(), false));
    add(module + std::string(up_suffix), Factors::of(updates, Factors::Side::Outputs, slot.outputs, true));
  }
  return packed;
}

}  // namespace graft::rules
