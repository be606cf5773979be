#pragma once
// The names that PEFT, diffusers and kohya give an adapter's tensors.

#include <array>

#include <graft/support/error.hpp>

namespace graft::rules::detail::adapters {

struct Key {
  enum class Role : uint8_t { Down, Up, Alpha, Magnitude, DoraScale, Weight, Difference, Lycoris, Other };

  std::string part;
  std::string module;
  Role role = Role::Other;
  /// For LoHa and LoKr, as `lokr_w1`.
  std::string factor{};
};

inline bool drop_prefix(std::string& text, std::string_view prefix) {
  const bool found = text.starts_with(prefix);
  if (found) text.erase(0, prefix.size());
  return found;
}

inline bool drop_suffix(std::string& text, std::string_view suffix) {
  const bool found = text.ends_with(suffix);
  if (found) text.resize(text.size() - suffix.size());
  return found;
}

inline constexpr auto pipeline_parts =
    std::to_array<std::string_view>({"unet", "transformer", "text_encoder", "text_encoder_2", "text_encoder_3"});

inline std::string take_part(std::string& key) {
  if (drop_prefix(key, "base_model.model.") || drop_prefix(key, "lycoris_")) return {};
  for (const std::string_view part : pipeline_parts) {
    if (drop_prefix(key, fmt::format("{}.", part)) || drop_prefix(key, fmt::format("lora_{}_", part)))
      return std::string(part);
  }
  for (const auto& [prefix, part] : {std::pair{"lora_te_", "text_encoder"},
                                     {"lora_te1_", "text_encoder"},
                                     {"lora_te2_", "text_encoder_2"},
                                     {"lora_te3_", "text_encoder_3"},
                                     {"diffusion_model.", "unet"}}) {
    if (drop_prefix(key, prefix)) return part;
  }
  return {};
}

inline constexpr std::string_view supported_kinds = "only LoRA, DoRA, LoHa and LoKr are supported";

/// Throws if the key belongs to a kind of adapter that is not supported.
inline void refuse_other_kinds(const std::string& key) {
  for (const auto& [mark, kind] : {std::pair{".hada_t", "LoHa with a Tucker core"},
                                   {".lokr_t", "LoKr with a Tucker core"},
                                   {".ia3_", "IA3"},
                                   {".on_input", "IA3"},
                                   {".oft_", "OFT"},
                                   {".boft_", "BOFT"},
                                   {".lora_E", "AdaLoRA"},
                                   {".vera_", "VeRA"},
                                   {".vblora_", "VB-LoRA"},
                                   {".fourierft_", "FourierFT"},
                                   {".hra_", "HRA"},
                                   {".lora_mid.", "LoCon with a Tucker core"},
                                   {".a1.weight", "GLoRA"},
                                   {".lora_B.bias", "LoRA with lora_bias"},
                                   {"prompt_embeddings", "prompt tuning"}}) {
    if (key.find(mark) != std::string::npos) throw Error("it is {} (it has {:?}); {}", kind, key, supported_kinds);
  }
}

/// Maps a legacy diffusers attention-processor key, such as `attn1.processor.to_q_lora`, to its layer's module.
inline std::string from_processor(std::string module) {
  if (const size_t place = module.rfind(".processor."); place != std::string::npos) module.erase(place, 10);
  const bool is_clip = module.find("self_attn.to_") != std::string::npos;
  for (const char* layer : {"q", "k", "v", "out"}) {
    if (is_clip && drop_suffix(module, fmt::format("to_{}", layer))) module += fmt::format("{}_proj", layer);
  }
  return module.ends_with(".to_out") ? module + ".0" : module;
}

/// XLabs's keys for Flux name an attention processor. This puts in the layer that it adds to.
inline void resolve_xlabs_processor(std::string& key) {
  for (const auto& [mark, layer] : {std::pair{".processor.qkv_lora1.", ".img_attn.qkv"},
                                    {".processor.qkv_lora2.", ".txt_attn.qkv"},
                                    {".processor.proj_lora1.", ".img_attn.proj"},
                                    {".processor.proj_lora2.", ".txt_attn.proj"},
                                    {".processor.qkv_lora.", ".qkv"}}) {
    if (const size_t place = key.rfind(mark); place != std::string::npos)
      key.replace(place, std::string_view(mark).size(), fmt::format("{}.lora.", layer));
  }
}

/// A tensor of one axis is a bias, or the weight of a norm.
inline Key parse_key(std::string text, size_t rank = 2) {
  using enum Key::Role;
  refuse_other_kinds(text);
  Key key{take_part(text), {}};
  resolve_xlabs_processor(text);
  for (const char* mark : {".hada_w", ".lokr_w"}) {
    if (const size_t place = text.rfind(mark); place != std::string::npos)
      return {key.part, text.substr(0, place), Lycoris, text.substr(place + 1, text.find('.', place + 1) - place - 1)};
  }
  if (drop_suffix(text, ".diff_b")) return {key.part, text + ".bias", Difference};
  if (drop_suffix(text, ".diff")) return {key.part, rank == 1 ? text + ".weight" : text, Difference};
  const bool is_alpha = drop_suffix(text, ".alpha");
  // A mark is followed by `.weight`, by PEFT's adapter name, or by both.
  for (const auto& [mark, role] : {std::pair{".lora_A", Down},
                                   {".lora_B", Up},
                                   {".lora_embedding_A", Down},
                                   {".lora_embedding_B", Up},
                                   {".lora_down", Down},
                                   {".lora_up", Up},
                                   {".lora.down", Down},
                                   {".lora.up", Up},
                                   {".lora_linear_layer.down", Down},
                                   {".lora_linear_layer.up", Up},
                                   {"_lora.down", Down},
                                   {"_lora.up", Up},
                                   {".lora_magnitude_vector", Magnitude},
                                   {".dora_scale", DoraScale}}) {
    const size_t place = (text + '.').rfind(mark + std::string("."));
    if (place == std::string::npos || text.ends_with(".bias")) continue;
    return {key.part, from_processor(text.substr(0, place)), is_alpha ? Alpha : role};
  }
  const bool is_bias = !is_alpha && rank == 1 && drop_suffix(text, ".bias");
  key.role = is_alpha ? Alpha : is_bias || drop_suffix(text, ".weight") ? Weight : Other;
  if (is_alpha) drop_suffix(text, "_lora");
  for (const char* wrapper : {".base_layer", ".modules_to_save.default", ".modules_to_save"})
    drop_suffix(text, wrapper);
  key.module = is_alpha ? from_processor(text) : text;
  if (key.role == Weight && rank == 1) key.module += is_bias ? ".bias" : ".weight";
  return key;
}

}  // namespace graft::rules::detail::adapters
