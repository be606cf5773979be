#pragma once

#include <map>
#include <range/v3/algorithm/none_of.hpp>

#include <graft/io/safetensors.hpp>
#include <graft/ir/dim.hpp>
#include <graft/rules/adapters/adapter.hpp>
#include <graft/rules/adapters/config.hpp>
#include <graft/rules/adapters/keys.hpp>
#include <graft/rules/adapters/lycoris.hpp>

namespace graft::rules {

namespace detail::adapters {

/// Finds the adapter file in a folder. A pickle is the last resort, only so that loading it reports why it is refused.
inline std::filesystem::path file_in(const std::filesystem::path& folder) {
  for (const char* name : {"adapter_model.safetensors", "pytorch_lora_weights.safetensors"}) {
    if (std::filesystem::exists(folder / name)) return folder / name;
  }
  List<std::filesystem::path> files;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    const bool is_macos_attributes = entry.path().filename().string().starts_with("._");
    if (entry.path().extension() == ".safetensors" && !is_macos_attributes) files.push_back(entry.path());
  }
  for (const char* name : {"adapter_model.bin", "pytorch_lora_weights.bin"}) {
    if (files.empty() && std::filesystem::exists(folder / name)) return folder / name;
  }
  if (files.size() != 1)
    throw Error("{:?} has {} .safetensors files; name the adapter's", folder.string(), files.size());
  return files[0];
}

struct Entry {
  AdapterLayer layer;
  std::optional<double> alpha{};
  bool is_kohya_dora = false;
  LycorisFactors lycoris{};
};

inline void add_tensor(const std::string& name, const Key& key, const Tensor& tensor, Entry& entry) {
  using enum Key::Role;
  AdapterLayer& layer = entry.layer;
  if (key.role == Other) {
    layer.other_key = name;
  } else if (key.role == Alpha) {
    entry.alpha = tensor.only_value();
    if (!std::isfinite(entry.alpha.value_or(NAN))) throw Error("{:?} is not one finite number", name);
  } else if (!is_float(tensor.type())) {
    throw Error("{:?} is {}, not a float type", name, name_of(tensor.type()));
  } else if (key.role == Lycoris) {
    entry.lycoris.add(key.factor, tensor);
  } else {
    Tensor& place = key.role == Down         ? layer.down
                    : key.role == Up         ? layer.up
                    : key.role == Weight     ? layer.weight
                    : key.role == Difference ? layer.difference
                                             : layer.magnitude;
    if (place.has_bytes()) throw Error("{:?} repeats a tensor of its layer; is it two adapters in one file?", name);
    const bool is_vector = tensor.rank() == 1 && (key.role == Weight || key.role == Difference);
    place = is_vector ? tensor.reshaped({tensor.shape()[0], 1}) : tensor;
    entry.is_kohya_dora = entry.is_kohya_dora || key.role == DoraScale;
  }
}

inline void take_lycoris(Entry& entry, const Config& config) {
  AdapterLayer& layer = entry.layer;
  try {
    if (layer.difference.has_bytes()) throw Error("it also has a full difference");
    layer.difference = entry.lycoris.difference();
  } catch (const Error& error) {
    throw Error("the layer {:?} is not a whole LoHa or LoKr: {}", layer.name, error.what());
  }
  // Without a factorised matrix, LyCORIS does not scale. PEFT still does, by the rank in its configuration.
  const auto own = static_cast<double>(entry.lycoris.rank());
  if (const double rank = own > 0 ? own : config.rank(layer.name); rank > 0)
    layer.scale = config.scale(layer.name, rank, entry.alpha);
}

inline void check_factors(const AdapterLayer& layer) {
  if (layer.difference.has_bytes() && (layer.down.has_bytes() || layer.up.has_bytes()))
    throw Error("the layer {:?} has both LoRA factors and another change", layer.name);
  if (layer.difference.has_bytes()) return;
  if (!layer.down.has_bytes() && !layer.up.has_bytes() && !layer.magnitude.has_bytes() &&
      (layer.weight.has_bytes() || !layer.other_key.empty()))
    return;
  if (!layer.down.has_bytes() || !layer.up.has_bytes())
    throw Error("the layer {:?} lacks its {} factor", layer.name, layer.down.has_bytes() ? "up" : "down");
  const Ints& up = layer.up.shape();
  if (layer.down.rank() < 2 || up.size() < 2 || layer.down.count() == 0 || up[1] != layer.rank() ||
      std::cmp_not_equal(layer.up.count(), up[0] * up[1])) {
    throw Error("the factors of {:?} do not fit each other: {} and {}", layer.name,
                to_string(to_shape(layer.down.shape())), to_string(to_shape(up)));
  }
}

inline void read_layers(const Safetensors& file, const nlohmann::ordered_json& settings, Adapter& adapter) {
  std::map<std::string, Config> configs;
  std::map<std::pair<std::string, std::string>, Entry> entries;
  bool is_from_peft = false;
  bool has_flat_magnitudes = false;
  configs.try_emplace("", settings, "");  // first: it gives the better error for an unsupported kind
  for (const auto& [name, tensor] : file.tensors) {
    const Key key = parse_key(name, tensor.rank());
    add_tensor(name, key, tensor,
               entries.try_emplace({key.part, key.module}, AdapterLayer{key.part, key.module}).first->second);
    is_from_peft = is_from_peft || name.starts_with("base_model.");
    has_flat_magnitudes = has_flat_magnitudes || (key.role == Key::Role::DoraScale && tensor.rank() == 1);
  }
  for (auto& [key, entry] : entries) {
    AdapterLayer& layer = entry.layer;
    const Config& config = configs.try_emplace(layer.part, settings, layer.part).first->second;
    if (!entry.lycoris.empty()) take_lycoris(entry, config);
    check_factors(layer);
    if (layer.rank() > 0) layer.scale = config.scale(layer.name, static_cast<double>(layer.rank()), entry.alpha);
    // LyCORIS stores per-input magnitudes as [1, inputs, ...]. Files converted from PEFT use that shape for the
    // per-output magnitudes of convolutions.
    layer.magnitude_per_input = entry.is_kohya_dora && !has_flat_magnitudes && layer.magnitude.rank() > 1 &&
                                layer.magnitude.shape()[0] == 1 &&
                                (layer.rank() == 0 || layer.magnitude.shape()[1] == layer.down.shape()[1]);
    if (is_from_peft && !config.has_alpha() && !entry.alpha && adapter.notes.empty())
      adapter.notes.push_back("no adapter_config.json gives its alpha, so that is taken to be its rank");
    adapter.layers.push_back(layer);
  }
  if (ranges::none_of(adapter.layers,
                      [](const AdapterLayer& layer) { return layer.rank() > 0 || layer.difference.has_bytes(); }))
    throw Error("it has no LoRA factors");
}

}  // namespace detail::adapters

/// Loads a PEFT, diffusers or kohya `.safetensors` file, or its folder, and PEFT's `adapter_config.json` beside it. The
/// tensors are memory-mapped. Throws on a malformed file, a pickle, and any kind of adapter but LoRA, DoRA, LoHa and
/// LoKr.
inline Adapter load_adapter(const std::filesystem::path& path, double scale = 1) {
  const bool is_folder = std::filesystem::is_directory(path);
  const std::filesystem::path file = is_folder ? detail::adapters::file_in(path) : path;
  const Safetensors contents = load_safetensors(file);
  const std::filesystem::path config = file.parent_path() / "adapter_config.json";
  const bool is_from_peft = is_folder || file.stem() == "adapter_model" ||
                            (!contents.tensors.empty() && contents.tensors[0].name.starts_with("base_model."));
  Adapter adapter{file.string(), {}, scale};
  try {
    std::optional<nlohmann::ordered_json> settings;
    for (const auto& [key, text] : contents.metadata) {
      if (key == "lora_adapter_metadata") settings = parse_json_object(text, key);
    }
    if (!settings && is_from_peft && std::filesystem::exists(config)) settings = load_json_object(config);
    detail::adapters::read_layers(contents, settings.value_or(nlohmann::ordered_json::object()), adapter);
  } catch (const Error& error) {
    throw Error("cannot use {:?}: {}", adapter.path, error.what());
  }
  return adapter;
}

}  // namespace graft::rules
