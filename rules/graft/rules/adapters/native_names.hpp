#pragma once
// Trainers for Flux and Wan use the module names of the original code. Exports usually have those of diffusers, which
// also keeps apart the layers that the original fuses.

#include <range/v3/algorithm/find.hpp>
#include <sstream>

#include <graft/ir/recipes.hpp>
#include <graft/rules/adapters/adapter.hpp>
#include <graft/rules/adapters/module_names.hpp>

namespace graft::rules::detail::adapters {

/// A native name with underscores for dots, and the layers that it stands for, in the order of its outputs.
struct Translation {
  std::string_view native;
  std::string_view layers;
};

inline constexpr auto flux_double_block = std::to_array<Translation>({
    {"img_attn_qkv", "attn.to_q attn.to_k attn.to_v"},
    {"txt_attn_qkv", "attn.add_q_proj attn.add_k_proj attn.add_v_proj"},
    {"img_attn_proj", "attn.to_out.0"},
    {"txt_attn_proj", "attn.to_add_out"},
    {"img_mlp_0", "ff.net.0.proj"},
    {"img_mlp_2", "ff.net.2"},
    {"txt_mlp_0", "ff_context.net.0.proj"},
    {"txt_mlp_2", "ff_context.net.2"},
    {"img_mod_lin", "norm1.linear"},
    {"txt_mod_lin", "norm1_context.linear"},
});

inline constexpr auto flux_single_block = std::to_array<Translation>({
    {"linear1", "attn.to_q attn.to_k attn.to_v proj_mlp"},
    {"linear2", "proj_out"},
    {"modulation_lin", "norm.linear"},
});

inline constexpr auto wan_attention = std::to_array<Translation>({
    {"q", "to_q"},
    {"k", "to_k"},
    {"v", "to_v"},
    {"o", "to_out.0"},
    {"k_img", "add_k_proj"},
    {"v_img", "add_v_proj"},
    {"norm_q", "norm_q"},
    {"norm_k", "norm_k"},
    {"norm_k_img", "norm_added_k"},
});

inline constexpr auto wan_block =
    std::to_array<Translation>({{"ffn_0", "ffn.net.0.proj"}, {"ffn_2", "ffn.net.2"}, {"norm3", "norm2"}});

inline constexpr std::string_view flux_last_modulation = "final_layer_adaLN_modulation_1";

inline constexpr auto outside_the_blocks = std::to_array<Translation>({
    {"img_in", "x_embedder"},
    {"txt_in", "context_embedder"},
    {"time_in_in_layer", "time_text_embed.timestep_embedder.linear_1"},
    {"time_in_out_layer", "time_text_embed.timestep_embedder.linear_2"},
    {"vector_in_in_layer", "time_text_embed.text_embedder.linear_1"},
    {"vector_in_out_layer", "time_text_embed.text_embedder.linear_2"},
    {"guidance_in_in_layer", "time_text_embed.guidance_embedder.linear_1"},
    {"guidance_in_out_layer", "time_text_embed.guidance_embedder.linear_2"},
    {"final_layer_linear", "proj_out"},
    {flux_last_modulation, "norm_out.linear"},
    {"text_embedding_0", "condition_embedder.text_embedder.linear_1"},
    {"text_embedding_2", "condition_embedder.text_embedder.linear_2"},
    {"time_embedding_0", "condition_embedder.time_embedder.linear_1"},
    {"time_embedding_2", "condition_embedder.time_embedder.linear_2"},
    {"time_projection_1", "condition_embedder.time_proj"},
    {"img_emb_proj_0", "condition_embedder.image_embedder.norm1"},
    {"img_emb_proj_1", "condition_embedder.image_embedder.ff.net.0.proj"},
    {"img_emb_proj_3", "condition_embedder.image_embedder.ff.net.2"},
    {"img_emb_proj_4", "condition_embedder.image_embedder.norm2"},
    {"head_head", "proj_out"},
});

/// The names in diffusers; none if `name` is not a native one.
inline List<std::string> diffusers_names(std::string name) {
  std::string prefix;
  const auto from = [&](std::span<const Translation> table) {
    const auto row = ranges::find(table, name, &Translation::native);
    List<std::string> names;
    std::istringstream layers(std::string(row == table.end() ? "" : row->layers));
    for (std::string layer; layers >> layer;) names.push_back(prefix + layer);
    return names;
  };
  const auto is_in = [&](std::string_view native, std::string_view own) {
    if (!drop_prefix(name, native)) return false;
    prefix = fmt::format("{}.{}.", own, take_number(name));
    return true;
  };
  if (is_in("double_blocks_", "transformer_blocks")) return from(flux_double_block);
  if (is_in("single_blocks_", "single_transformer_blocks")) {
    if (name == "qkv") return {prefix + "attn.to_q", prefix + "attn.to_k", prefix + "attn.to_v"};  // XLabs
    return from(flux_single_block);
  }
  if (!is_in("blocks_", "blocks")) return from(outside_the_blocks);
  const bool is_self = drop_prefix(name, "self_attn_");
  if (!is_self && !drop_prefix(name, "cross_attn_")) return from(wan_block);
  prefix += is_self ? "attn1." : "attn2.";
  return from(wan_attention);
}

/// Applies `change` to each tensor of the layer that has a row for each output.
inline void change_outputs(AdapterLayer& layer, const std::function<Tensor(const Tensor&)>& change) {
  if (layer.magnitude_per_input) throw Error("{:?} is DoRA over its inputs, which cannot be split", layer.name);
  if (layer.magnitude.has_bytes())
    layer.magnitude = layer.magnitude.reshaped({static_cast<int64_t>(layer.magnitude.count())});
  for (Tensor* tensor : {&layer.up, &layer.magnitude, &layer.weight, &layer.difference}) {
    if (tensor->has_bytes()) *tensor = change(*tensor);
  }
}

inline Tensor rows_of(const Tensor& tensor, int64_t first, int64_t count) {
  Ints shape = tensor.shape();
  if (shape.empty() || first + count > shape[0] || count < 1) throw Error("a fused layer has too few outputs to split");
  shape[0] = count;
  const Ints strides = strides_of(shape);
  return strided(tensor, shape, strides, first * strides[0]);
}

/// The layer as diffusers has it, in one or more parts; or nothing if its name is not a native one.
/// `width_of` gives the number of outputs that the model has under a name.
inline List<AdapterLayer> in_diffusers_layers(const AdapterLayer& layer,
                                              const std::function<int64_t(const std::string&)>& width_of) {
  std::string native = layer.name;
  const std::string parameter = drop_suffix(native, ".bias")     ? ".bias"
                                : drop_suffix(native, ".weight") ? ".weight"
                                                                 : "";
  native = unwrapped(native);
  const List<std::string> names = diffusers_names(native);
  List<AdapterLayer> parts;
  for (int64_t first = 0; const std::string& name : names) {
    const int64_t width = width_of(name);
    if (width == 0) return {};
    AdapterLayer& part = parts.push_back(layer);
    part.name = name + parameter;
    // The last part takes all that is left, so that a layer with too many outputs does not fit.
    const bool is_last = parts.size() == names.size();
    if (names.size() > 1)
      change_outputs(
          part, [&](const Tensor& all) { return rows_of(all, first, is_last ? all.shape().at(0) - first : width); });
    first += width;
    if (native != flux_last_modulation) continue;
    change_outputs(part, [](const Tensor& all) {  // diffusers has the scale before the shift
      const int64_t half = all.shape().at(0) / 2;
      return concatenated({rows_of(all, half, all.shape()[0] - half), rows_of(all, 0, half)}, 0);
    });
  }
  return parts;
}

}  // namespace graft::rules::detail::adapters
