#pragma once
// Finds the model layer that an adapter layer targets: looked up by name, and confirmed by shape.

#include <map>

#include <graft/rules/adapters/adapter.hpp>
#include <graft/rules/adapters/layers.hpp>

namespace graft::rules::detail::adapters {

struct Lookup {
  /// More than one if the module appears in several subgraphs, or is called several times.
  List<const Layer*> places{};
  /// Why `places` is empty although the name was found.
  std::string problem{};
  bool is_blocked = false;
  bool is_ambiguous = false;
};

inline bool has_shape_of(const Layer& layer, int64_t outputs, const Tensor& inputs_after_first) {
  const Ints given(inputs_after_first.shape().begin() + 1, inputs_after_first.shape().end());
  // A 1×1 convolution and a linear layer are interchangeable.
  const bool is_flat = given.size() == 1 || layer.inputs.size() == 1;
  return outputs == layer.outputs &&
         (is_flat ? count_elements(given) == count_elements(layer.inputs) : given == layer.inputs);
}

inline bool fits(const AdapterLayer& update, const Layer& layer) {
  if (update.rank() > 0 && !has_shape_of(layer, update.up.shape()[0], update.down)) return false;
  if (update.magnitude.has_bytes() &&
      std::cmp_not_equal(update.magnitude.count(), update.magnitude_per_input ? layer.inputs[0] : layer.outputs))
    return false;
  if (update.difference.has_bytes() && (update.difference.rank() < 2 || (layer.node && layer.node->is("Gather")) ||
                                        !has_shape_of(layer, update.difference.shape()[0], update.difference)))
    return false;
  if (!update.weight.has_bytes()) return true;
  if (!layer.node || layer.outputs != layer.all_outputs() || update.weight.rank() < 2) return false;
  return layer.node->is("Gather") ? update.weight.shape() == layer.weight.shape()
                                  : has_shape_of(layer, update.weight.shape()[0], update.weight);
}

class LayerIndex {
 public:
  LayerIndex(const Model& model, List<Layer> layers)
      : layers_(std::move(layers)), layers_per_block_(layers_per_block(model)) {
    for (const Layer& layer : layers_) {
      for (const std::string& name : layer.names) {
        add(direct_, name, layer);
        for (size_t start = 0, dot = name.find('.'); dot != std::string::npos; dot = name.find('.', start)) {
          if (is_index(name.substr(start, dot - start))) break;
          start = dot + 1;
          if (!is_index(name.substr(start, name.find('.', start) - start))) add(inner_, name.substr(start), layer);
        }
      }
    }
  }
  LayerIndex(const LayerIndex&) = delete;
  LayerIndex& operator=(const LayerIndex&) = delete;
  ~LayerIndex() = default;

  bool has_names() const { return !direct_.empty(); }
  bool has_directly(const AdapterLayer& update) const { return direct_.contains(key_of(update.name)); }

  /// The number of outputs of the layer with this name, in the model or a submodule; 0 if there is none.
  int64_t width_of(const std::string& name) const {
    for (const Table* table : {&direct_, &inner_}) {
      for (const char* parameter : {"", ".weight"}) {
        if (const auto found = table->find(key_of(name + parameter)); found != table->end())
          return std::max<int64_t>(found->second[0]->outputs, 1);  // a quantised layer has none
      }
    }
    return 0;
  }

  /// With `inside`, the model's module paths may have any extra prefix, unless it contains a numeric index.
  Lookup find(const AdapterLayer& update, bool inside) const {
    const auto& table = inside ? inner_ : direct_;
    const auto named = table.find(key_of(update.name));
    Lookup found;
    if (named == table.end()) return found;
    for (const Layer* layer : named->second) {
      if (!layer->obstacle.empty()) return {{}, layer->obstacle, true};
      if (fits(update, *layer)) found.places.push_back(layer);
    }
    if (found.places.empty()) return {{}, misfit(update, *named->second[0])};
    const Layer& first = *found.places[0];
    for (const Layer* other : found.places) {
      const bool is_again =
          other->source == first.source || (first.node && other->node->graph() != first.node->graph());
      if (other != &first && (!is_again || other->names[0] != first.names[0]))
        return {{}, fmt::format("it has two places, {} and {}", describe(first), describe(*other)), false, true};
    }
    add_later_calls(first, found.places);
    return found;
  }

 private:
  using Table = std::map<std::string, List<const Layer*>>;

  std::string key_of(const std::string& name) const {
    return with_diffusers_blocks(unwrapped(name), layers_per_block_);
  }

  void add(Table& table, const std::string& name, const Layer& layer) const {
    List<const Layer*>& layers = table[key_of(name)];
    if (!layers.contains(&layer)) layers.push_back(&layer);
  }

  /// TorchScript names repeated calls of a module `proj_1`, `proj_2` and so on.
  void add_later_calls(const Layer& first, List<const Layer*>& places) const {
    for (int call = 1;; ++call) {
      const auto again = direct_.find(key_of(fmt::format("{}_{}", first.names[0], call)));
      if (again == direct_.end()) return;
      for (const Layer* layer : again->second) {
        if (layer->source == first.source && layer->slice.offset == first.slice.offset && !places.contains(layer))
          places.push_back(layer);
      }
    }
  }

  static std::string describe(const Layer& layer) {
    return layer.node ? layer.node->describe() : fmt::format("{:?}", layer.source->name);
  }

  static std::string misfit(const AdapterLayer& update, const Layer& layer) {
    Ints own = (update.rank() > 0               ? update.down
                : update.difference.has_bytes() ? update.difference
                                                : update.weight)
                   .shape();
    if (update.rank() > 0) own[0] = update.up.shape()[0];
    Ints theirs{layer.outputs};
    theirs.append(layer.inputs);
    if (own == theirs) return "its magnitude or whole weight does not fit the layer";
    return fmt::format("it is for a weight of shape {}, and the model's is {}", to_string(to_shape(own)),
                       to_string(to_shape(theirs)));
  }

  List<Layer> layers_;
  int layers_per_block_;
  Table direct_;
  Table inner_;
};

}  // namespace graft::rules::detail::adapters
