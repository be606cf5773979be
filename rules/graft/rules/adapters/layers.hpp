#pragma once
// The layers of a model that an adapter can change, whether it is a plain export or fused.

#include <range/v3/algorithm/count_if.hpp>
#include <range/v3/range/conversion.hpp>
#include <range/v3/view/filter.hpp>

#include <graft/analysis/layout.hpp>
#include <graft/ir/recipes.hpp>
#include <graft/rules/adapters/module_names.hpp>
#include <graft/schema/attributes.hpp>

namespace graft::rules::detail::adapters {

struct Layer {
  /// The module path; then, where that may add information, the one derived from the weight's name.
  List<std::string> names;
  Node node = nullptr;
  size_t weight_input = 1;
  /// The stored weight, and its contents as the node sees them, after any Cast or Transpose.
  Value source = nullptr;
  Tensor weight{};
  /// Whether the weight is `[outputs, ...]`, and not `[inputs, outputs]`.
  bool outputs_first = false;
  /// Gemm's `alpha`.
  double alpha = 1;
  /// The weight's shape in PyTorch's layout: the first axis, and the remaining ones.
  int64_t outputs = 0;
  Ints inputs{};
  /// This layer's part of a packed weight's outputs; all of them if the weight is not packed.
  PackedSlice slice{};
  /// Why the layer cannot be changed; empty if it can.
  std::string obstacle{};

  bool has_channels_last() const { return node && weight_input == 1 && node->is("com.microsoft::NhwcConv"); }
  int64_t fan_in() const { return static_cast<int64_t>(count_elements(inputs).value_or(0)); }
  int64_t all_outputs() const { return weight.shape()[outputs_first ? 0 : 1]; }
};

inline int64_t place_in(const PackedSlice& slice, int64_t output) {
  return slice.offset + output / slice.width * slice.period + output % slice.width;
}

/// Reorders PyTorch's `[rows, inputs...]` to the layer's input layout, which differs for NhwcConv.
inline Tensor in_layout_of(const Layer& layer, const Tensor& rows) {
  if (!layer.has_channels_last()) return rows;
  return transposed(rows.reshaped({rows.shape()[0], layer.inputs[0], layer.fan_in() / layer.inputs[0]}), {0, 2, 1});
}

inline bool is_quantized_layer(Node node) {
  for (const char* mark : {"NBits", "Integer", "QLinearMatMul", "QLinearConv", "QGemm", "DynamicQuantizeMatMul", "Bnb4",
                           "FpQ4", "BlockQuantized", "QAttention"}) {
    if (node->op_type().find(mark) != std::string_view::npos) return true;
  }
  return false;
}

/// Traces the weight back through the Transpose, Cast and Identity nodes that constant folding leaves after a shared
/// weight. Returns false if it is an activation.
inline bool read_weight(Layer& layer) {
  List<Node> steps;
  Value source = layer.node->input(layer.weight_input);
  while (source && !source->tensor && source->producer() &&
         (source->producer()->is("Transpose") || source->producer()->is("Cast") || source->producer()->is("Identity")))
    source = steps.push_back(source->producer())->input(0);
  if (!source) return false;
  const std::optional<Tensor> stored = source->tensor;
  if (source->producer() && source->producer()->op_type() == "DequantizeLinear" && source->producer()->input(0)->tensor)
    layer.obstacle = "its weight is quantised";
  if (!stored || !stored->is_readable()) return !layer.obstacle.empty();
  if (!is_float(stored->type())) return false;
  layer.source = source;
  layer.weight = *stored;
  if (!source->constant() && (!steps.empty() || source->uses().size() > 1 || source->pinned))
    layer.obstacle = fmt::format("its weight {:?} is shared, and no constant", source->name);
  while (!steps.empty()) {
    Node step = steps.pop_back();
    if (step->is("Cast") && !is_float(step->output()->type())) return false;
    if (step->is("Cast")) layer.weight = converted(layer.weight, step->output()->type());
    if (step->is("Transpose")) layer.weight = transposed(layer.weight, permutation_of(step));
  }
  return true;
}

inline bool is_lookup(Node node) { return node->is("Gather") || node->is("com.microsoft::GatherBlockQuantized"); }

/// For a slot, which stands beside the weight and needs only its sizes: `weight` then has no contents.
inline bool read_quantized_weight(Layer& layer) {
  Node node = layer.node;
  Value codes = node->input(is_lookup(node) ? 0 : 1);
  if (!codes || node->output()->type() == ElementType::Unknown) return false;
  const auto size_of = [](Value value, int64_t axis) {
    return value->has_shape() && value->rank() > 0 ? value->dim(axis).constant().value_or(0) : 0;
  };
  Ints shape{size_of(codes, 0), size_of(is_lookup(node) ? node->output() : codes, -1)};
  if (node->is("com.microsoft::MatMulNBits")) {
    shape = {int_attribute(node, "K", 0), int_attribute(node, "N", 0)};
  } else if (node->is("MatMul") || node->is("Gemm")) {
    if (!codes->has_shape() || codes->rank() != 2) return false;
    while (codes->producer() && codes->producer()->is("Transpose")) codes = codes->producer()->input(0);
    if (!codes->producer() || !codes->producer()->is("DequantizeLinear")) return false;
    codes = codes->producer()->input(0);
  } else if (!node->is("com.microsoft::GatherBlockQuantized")) {
    return false;
  }
  if (!without_reshapes(codes)->tensor) return false;
  layer.source = without_reshapes(codes);
  layer.weight = Tensor::opaque(node->output()->type(), shape);
  return true;
}

/// The orientation comes from the operator, since a square weight fits either way.
inline bool read_sizes(Layer& layer) {
  Node node = layer.node;
  const Ints& shape = layer.weight.shape();
  const bool is_conv = node->op.ends_with("Conv");
  if ((is_conv ? shape.size() < 3 : shape.size() != 2) || layer.weight.count() == 0) return false;
  layer.outputs_first = is_conv || (node->is("Gemm") && int_attribute(node, "transB", 0) != 0);
  if (node->is("Gemm")) layer.alpha = float_attribute(node, "alpha", 1);
  layer.outputs = layer.all_outputs();
  layer.inputs = layer.outputs_first ? Ints(shape.begin() + 1, shape.end()) : Ints{shape[0]};
  if (layer.has_channels_last()) std::rotate(layer.inputs.begin(), layer.inputs.end() - 1, layer.inputs.end());
  layer.slice = {{}, {}, 0, layer.outputs, layer.outputs};
  return true;
}

inline void add_names(Layer& layer, const std::string& scope, std::string weight_name) {
  if (!scope.empty()) layer.names.push_back(module_of(scope));
  const bool is_own = layer.source && (scope.empty() || layer.source->uses().size() == 1);
  if (is_own && drop_suffix(weight_name, ".weight")) layer.names.push_back(module_of(weight_name));
}

/// This node's slices. Equal packed weights are deduplicated, so one lists the slices of all its consumers.
inline List<PackedSlice> own_slices(const Layer& layer) {
  const List<PackedSlice>& all = layer.source->provenance.slices;
  const auto is_own = [&](const PackedSlice& slice) {
    return slice.scope.starts_with(layer.node->provenance.scope + '.');
  };
  const auto own = all | ranges::views::filter(is_own) | ranges::to<List>();
  return own.empty() ? all : own;
}

inline void add_packed_layers(const Layer& whole, List<Layer>& layers) {
  for (const PackedSlice& slice : own_slices(whole)) {
    if (slice.width < 1 || slice.offset < 0 || slice.period < slice.width ||
        slice.offset > slice.period - slice.width || whole.outputs % slice.period != 0)
      throw Error("the packed weight {:?} has a slice that lies outside it", whole.source->name);
    Layer& part = layers.push_back(whole);
    part.slice = slice;
    part.outputs = whole.outputs / slice.period * slice.width;
    add_names(part, slice.scope, slice.source);
  }
}

/// Biases and the weights of norms. Only their own name shows that they are still the parameter, and not 1 + weight.
inline void add_vectors(Node node, List<Layer>& layers) {
  for (size_t index = 0; index < node->inputs().size() && !node->is("Identity"); ++index) {
    Value input = node->input(index);
    if (!input || !input->has_shape()) continue;
    const bool is_row = input->rank() == 2 && input->dim(0) == 1 && input->name.ends_with(".bias");
    std::string module = input->rank() == 1 || is_row ? input->name : "";
    Layer layer{{}, node, index};
    if ((!drop_suffix(module, ".bias") && !drop_suffix(module, ".weight")) || !read_weight(layer) || !layer.source)
      continue;
    layer.names = {module_of(module) + input->name.substr(module.size())};
    // An exporter may have merged equal parameters of several modules.
    const auto is_reader = [](const Use& use) { return !use.node->is("Identity"); };
    if (ranges::count_if(input->uses(), is_reader) > 1 &&
        unwrapped(module_of(node->provenance.scope)) != unwrapped(module_of(module)))
      continue;
    if (node->provenance.sources.size() > 1 || layer.source->provenance.is_rescaled)
      layer.obstacle = "its node is fused; use the export";
    layer.outputs_first = !is_row;
    layer.outputs = layer.all_outputs();
    layer.inputs = {1};
    layer.slice = {{}, {}, 0, layer.outputs, layer.outputs};
    layers.push_back(layer);
  }
}

inline List<Layer> layers_of(const Model& model, bool for_slots = false) {
  List<Layer> layers;
  for (const Graph* graph : model.graphs()) {
    for (Node node : graph->nodes()) {
      add_vectors(node, layers);
      Layer layer{{}, node};
      const bool takes_rows = node->is("Gather") && int_attribute(node, "axis", 0) == 0;
      if (takes_rows) layer.weight_input = 0;
      const bool has_weight =
          takes_rows || node->is("MatMul") || node->is("Gemm") || node->is("Conv") || layer.has_channels_last();
      if (for_slots && (has_weight || is_quantized_layer(node)) && read_quantized_weight(layer)) {
        if (!read_sizes(layer)) continue;
      } else if (is_quantized_layer(node)) {
        layer.obstacle = fmt::format("it is quantised, as {}", node->describe());
      } else if (!has_weight || !read_weight(layer) || (layer.source && !read_sizes(layer))) {
        continue;
      }
      const Provenance origin = layer.source ? layer.source->provenance : Provenance{};
      if (origin.is_rescaled)
        layer.obstacle =
            "a factor has been folded into its weight; use the export, or optimize it with --skip "
            "fold-after,fold-before";
      if (!origin.slices.empty() && node->op_type().starts_with("MatMul")) {
        add_packed_layers(layer, layers);
      } else {
        add_names(layers.push_back(layer), node->provenance.scope, origin.sources.empty() ? "" : origin.sources[0]);
      }
    }
  }
  return layers;
}

}  // namespace graft::rules::detail::adapters
