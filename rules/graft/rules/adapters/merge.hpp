#pragma once

#include <range/v3/algorithm/any_of.hpp>
#include <range/v3/view/zip.hpp>

#include <graft/io/model_folder.hpp>
#include <graft/passes/dead_code.hpp>
#include <graft/rules/adapters/factors.hpp>

namespace graft::rules {

namespace detail::adapters {

/// Groups the updates by the weight of a node, in order of first appearance.
inline List<List<Update>> by_node(const List<Update>& updates) {
  std::map<std::pair<Node, size_t>, size_t> places;
  List<List<Update>> groups;
  for (const Update& update : updates) {
    const auto [place, is_new] = places.try_emplace({update.layer->node, update.layer->weight_input}, groups.size());
    if (is_new) groups.push_back({});
    groups[place->second].push_back(update);
  }
  return groups;
}

/// DoRA: rescales each output row of the layer, or each input column, of a float32 matrix to its trained norm.
inline Tensor with_magnitudes(const Tensor& matrix, const Update& update) {
  const Layer& layer = *update.layer;
  const int64_t fan_in = layer.fan_in();
  const int64_t channels = layer.inputs[0];
  const int64_t output_step = layer.outputs_first ? fan_in : 1;
  const int64_t input_step = layer.outputs_first ? 1 : layer.all_outputs();
  const auto recipe = [=, magnitude = update.change->magnitude, per_input = update.change->magnitude_per_input,
                       outputs = layer.outputs, slice = layer.slice, alpha = layer.alpha,
                       channels_last = layer.has_channels_last(),
                       what = describe(update)](size_t, size_t bytes, std::byte* out) {
    List<float> numbers = matrix.values<float>();
    const auto each = [&](const auto& visit) {
      for (int64_t output = 0; output < outputs; ++output) {
        for (int64_t input = 0; input < fan_in; ++input) {
          const int64_t group = !per_input ? output : channels_last ? input % channels : input / (fan_in / channels);
          visit(numbers.begin()[place_in(slice, output) * output_step + input * input_step],
                static_cast<size_t>(group));
        }
      }
    };
    const List<float> lengths = finite_numbers(magnitude, what);
    List<double> factors(lengths.size());
    each([&](float number, size_t group) { factors[group] += double{number} * number; });
    for (size_t group = 0; group < factors.size(); ++group)
      factors[group] = factors[group] > 0 ? lengths[group] / std::sqrt(factors[group]) / std::fabs(alpha) : 0;
    each([&](float& number, size_t group) { number = static_cast<float>(number * factors[group]); });
    std::memcpy(out, numbers.data(), bytes);
  };
  return Tensor::computed(ElementType::Float32, matrix.shape(), {matrix}, 0, recipe);
}

/// Adds the update's scaled difference to its outputs of a float32 matrix.
inline Tensor plus_difference(const Tensor& matrix, const Update& update) {
  const Layer& layer = *update.layer;
  Tensor change = converted(in_layout_of(layer, update.change->difference), ElementType::Float32)
                      .reshaped({layer.outputs, layer.fan_in()});
  if (!layer.outputs_first) change = transposed(change);
  const auto width = static_cast<size_t>(matrix.shape()[1]);
  const auto own_width = static_cast<size_t>(change.shape()[1]);
  const auto recipe = [=, slice = layer.slice, scale = static_cast<float>(update.scale()), what = describe(update)](
                          size_t offset, size_t bytes, std::byte* out) {
    const size_t rows = bytes / sizeof(float) / width;
    const Bytes own = change.read(offset / width * own_width, rows * own_width * sizeof(float));
    const List<float> numbers =
        finite_numbers(Tensor::from_bytes(ElementType::Float32, {static_cast<int64_t>(rows * own_width)}, own), what);
    List<float> sums(rows * width);
    std::memcpy(sums.data(), matrix.read(offset, bytes).data(), bytes);
    List<size_t> columns;
    while (columns.size() < own_width)
      columns.push_back(own_width == width ? columns.size()
                                           : static_cast<size_t>(place_in(slice, std::ssize(columns))));
    for (size_t row = 0; row < rows; ++row) {
      for (size_t i = 0; i < own_width; ++i)
        sums.data()[row * width + columns.data()[i]] += scale * numbers.data()[row * own_width + i];
    }
    std::memcpy(out, sums.data(), bytes);
  };
  return Tensor::computed(ElementType::Float32, matrix.shape(), {matrix, change}, width * sizeof(float), recipe);
}

/// Rounds a float32 matrix to `type`. Throws, when it is read, on a number that overflows.
inline Tensor rounded(const Tensor& matrix, ElementType type) {
  if (matrix.type() == type || !(largest_finite(type) < largest_finite(matrix.type()))) return converted(matrix, type);
  const size_t width = bits_of(type) / 8;
  return Tensor::computed(type, matrix.shape(), {matrix}, width, [=](size_t offset, size_t size, std::byte* out) {
    const Tensor piece = Tensor::from_bytes(matrix.type(), {static_cast<int64_t>(size / width)},
                                            matrix.read(offset / width * sizeof(float), size / width * sizeof(float)));
    for (const float number : piece.values<float>()) {
      if (std::isfinite(number) && std::abs(number) > largest_finite(type))
        throw Error("a merged weight, {}, overflows {}", number, type);
    }
    std::memcpy(out, converted(piece, type).read().data(), size);
  });
}

/// The weight that the factors are added to: the node's, unless an adapter brings its own.
inline Tensor base_weight(const List<Update>& updates) {
  const Layer& layer = *updates[0].layer;
  const Update* owner = nullptr;
  for (const Update& update : updates) {
    if (!update.change->weight.has_bytes()) continue;
    if (owner && owner->change->weight.read().text() != update.change->weight.read().text())
      throw Error("{} and {} each bring a whole weight", describe(*owner), describe(update));
    owner = &update;
  }
  if (!owner) return layer.weight;
  Tensor own = in_layout_of(layer, owner->change->weight).reshaped({layer.outputs, layer.fan_in()});
  if (!layer.outputs_first) own = layer.node->is("Gather") ? owner->change->weight : transposed(own);
  return converted(own, layer.weight.type());
}

/// All updates are summed in float32, and rounded once.
inline Tensor merged_weight(const List<Update>& updates) {
  using enum Factors::Side;
  const Layer& layer = *updates[0].layer;
  const int64_t outputs = layer.all_outputs();
  const int64_t inputs = layer.fan_in();
  const bool has_steps = ranges::any_of(updates, [](const Update& update) {
    return update.change->magnitude.has_bytes() || update.change->difference.has_bytes();
  });
  Tensor sum = base_weight(updates).reshaped(layer.outputs_first ? Ints{outputs, inputs} : Ints{inputs, outputs});
  if (has_steps) sum = converted(sum, ElementType::Float32);
  const Tensor left = Factors::of(updates, layer.outputs_first ? Outputs : Inputs, sum.shape()[0], false);
  const Tensor right = Factors::of(updates, layer.outputs_first ? Inputs : Outputs, sum.shape()[1], true);
  if (left.count() > 0) sum = plus_low_rank(sum, left, right, 1);
  for (const Update& update : updates) {
    if (update.change->difference.has_bytes()) sum = plus_difference(sum, update);
    if (update.change->magnitude.has_bytes()) sum = with_magnitudes(sum, update);
  }
  return rounded(sum, layer.weight.type()).reshaped(layer.weight.shape());
}

/// Each node gets a new weight, so other consumers of the old one are unaffected. Subgraphs that run the same module
/// share the new one.
inline void merge_updates(Model& model, const List<Update>& updates) {
  std::map<const Graph*, Graph*> graphs;
  for (Graph* graph : model.graphs()) graphs[graph] = graph;
  std::map<std::tuple<Value, const AdapterLayer*, bool, size_t>, Value> made;
  for (const List<Update>& own : by_node(updates)) {
    const Layer& layer = *own[0].layer;
    Graph& graph = *graphs[layer.source->graph()];
    if (layer.source->is_input()) {
      graph.edit(layer.source).tensor = merged_weight(own);
      continue;
    }
    Value& weight = made[{layer.source, own[0].change, layer.outputs_first, own.size()}];
    if (!weight) {
      weight = graph.add_constant(merged_weight(own));
      graph.edit(weight).name = layer.source->name;
      graph.edit(weight).provenance = layer.source->provenance;
      graph.edit(weight).provenance.slices = own_slices(layer);
    }
    graphs[layer.node->graph()]->set_input(layer.node, layer.weight_input, weight);
  }
  if (!updates.empty()) remove_dead_code(model);
}

inline void require_plain_dora(const List<Adapter>& adapters) {
  for (const Adapter& adapter : adapters) {
    for (const AdapterLayer& layer : adapter.layers) {
      if (layer.magnitude.has_bytes() && (adapter.scale != 1 || adapters.size() > 1)) {
        throw Error("{:?} is DoRA, which has no agreed meaning {}", adapter.path,
                    adapter.scale != 1 ? "with a scale" : "beside another adapter");
      }
    }
  }
}

inline Component component_of(const Model& model, std::string kind, bool for_slots = false) {
  return {std::move(kind), std::make_unique<LayerIndex>(model, layers_of(model, for_slots))};
}

}  // namespace detail::adapters

/// Adds each adapter's products to the model's weights; the sums are computed lazily, on saving. Throws, before
/// changing any weight, if an adapter layer has no unique match, unless it is for another pipeline component or
/// `allow_missing` is set.
inline List<AdapterReport> merge_adapters(Model& model, const List<Adapter>& adapters,
                                          const AdapterOptions& options = {}) {
  using namespace detail::adapters;
  require_plain_dora(adapters);
  List<Component> components;
  components.push_back(component_of(model, kind_of(model)));
  const List<AdapterReport> reports = place_all(components, false, adapters, options);
  merge_updates(model, components[0].updates);
  return reports;
}

/// Merges each part of an adapter, such as `unet`, into the models in the subfolder of that name.
inline List<AdapterReport> merge_adapters(ModelFolder& folder, const List<Adapter>& adapters,
                                          const AdapterOptions& options = {}) {
  using namespace detail::adapters;
  require_plain_dora(adapters);
  List<Component> components;
  for (const auto& [path, model] : folder.components)
    components.push_back(component_of(model, path.parent_path().filename().string()));
  const List<AdapterReport> reports = place_all(components, true, adapters, options);
  for (auto&& [file, component] : ranges::views::zip(folder.components, components))
    merge_updates(file.model, component.updates);
  return reports;
}

}  // namespace graft::rules
