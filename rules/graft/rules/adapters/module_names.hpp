#pragma once
// Normalises module paths from exporters and adapters to one spelling, with underscores for dots as in kohya files.

#include <charconv>

#include <graft/ir/model.hpp>
#include <graft/rules/adapters/keys.hpp>

namespace graft::rules::detail::adapters {

inline bool is_index(std::string_view word) {
  return !word.empty() && word.find_first_not_of("0123456789") == word.npos;
}

/// The module path of a scope. TorchScript repeats the name of a called container, as in `layer1.layer1.0`, and PEFT
/// moves the layer into `base_layer`.
inline std::string module_of(std::string scope) {
  drop_suffix(scope, ".base_layer");
  scope.insert(0, ".");
  for (size_t start = 0; start != std::string::npos; start = scope.find('.', start + 1)) {
    for (size_t end = scope.find('.', start + 1); end != std::string::npos; end = scope.find('.', end + 1)) {
      const size_t length = end - start;
      if (scope.compare(end, length + 1, scope, start, length + 1) != 0) continue;
      const std::string_view rest = std::string_view(scope).substr(end + length + 1);
      if (is_index(rest.substr(0, rest.find('.')))) scope.erase(end, length);
    }
  }
  return scope.substr(1);
}

/// Replaces dots with underscores, and strips the wrapper prefixes that exports and adapters may or may not have.
inline std::string unwrapped(std::string name) {
  std::replace(name.begin(), name.end(), '.', '_');
  for (bool dropped = true; std::exchange(dropped, false);) {
    for (const char* wrapper : {"base_model_", "model_", "module_", "_orig_mod_", "text_model_", "text_encoder_2_",
                                "text_encoder_", "unet_", "diffusion_model_", "transformer_"})
      dropped = dropped || drop_prefix(name, wrapper);
  }
  return name;
}

/// Removes a leading number such as `12_` and returns it; -1 if there is none.
inline int take_number(std::string& name) {
  const std::string word = name.substr(0, name.find('_'));
  int number = -1;
  if (!is_index(word) || std::from_chars(word.data(), word.data() + word.size(), number).ec != std::errc()) return -1;
  name.erase(0, word.size() + 1);
  return number;
}

/// A UNet's `layers_per_block`, inferred from the names of its first blocks; 2 for any other model.
inline int layers_per_block(const Model& model) {
  int resnets = 0;
  int first_downsampler = INT32_MAX;
  for (Node node : model.graph().nodes()) {
    std::string name = unwrapped(module_of(node->provenance.scope));
    if (drop_prefix(name, "down_blocks_0_resnets_")) resnets = std::max(resnets, std::min(take_number(name), 1000) + 1);
    if (drop_prefix(name, "input_blocks_") && name.ends_with("_0_op"))
      first_downsampler = std::min(first_downsampler, take_number(name));
  }
  return resnets > 0 ? resnets : first_downsampler > 1 && first_downsampler < 1000 ? first_downsampler - 1 : 2;
}

inline std::string resnet_layer(const std::string& name) {
  for (const auto& [theirs, ours] : {std::pair{"in_layers_2", "conv1"},
                                     {"out_layers_3", "conv2"},
                                     {"emb_layers_1", "time_emb_proj"},
                                     {"skip_connection", "conv_shortcut"}}) {
    if (name == theirs) return ours;
  }
  return name;
}

/// Translates to diffusers' block names. Stability's UNet, and so kohya's SDXL files, number the blocks consecutively.
inline std::string with_diffusers_blocks(const std::string& name, int layers) {
  for (const auto& [theirs, ours] : {std::pair{"input_blocks_0_0", "conv_in"},
                                     {"out_2", "conv_out"},
                                     {"time_embed_0", "time_embedding_linear_1"},
                                     {"time_embed_2", "time_embedding_linear_2"},
                                     {"label_emb_0_0", "add_embedding_linear_1"},
                                     {"label_emb_0_2", "add_embedding_linear_2"}}) {
    if (name == theirs) return ours;
  }
  std::string rest = name;
  if (drop_prefix(rest, "middle_block_")) {
    const int place = take_number(rest);
    if (place < 0) return name;
    return place == 1 ? "mid_block_attentions_0_" + rest
                      : fmt::format("mid_block_resnets_{}_{}", place / 2, resnet_layer(rest));
  }
  const bool is_down = drop_prefix(rest, "input_blocks_");
  if (!is_down && !drop_prefix(rest, "output_blocks_")) return name;
  const int place = take_number(rest) - (is_down ? 1 : 0);
  const int inner = take_number(rest);
  if (place < 0 || inner < 0) return name;
  const std::string block = fmt::format("{}_blocks_{}", is_down ? "down" : "up", place / (layers + 1));
  if (rest == (is_down ? "op" : "conv")) return fmt::format("{}_{}samplers_0_conv", block, is_down ? "down" : "up");
  return fmt::format("{}_{}_{}_{}", block, inner == 0 ? "resnets" : "attentions", place % (layers + 1),
                     inner == 0 ? resnet_layer(rest) : rest);
}

}  // namespace graft::rules::detail::adapters
