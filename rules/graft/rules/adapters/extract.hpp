#pragma once
// Extracts an adapter from the unmerged LoRA branches of an exported model.

#include <range/v3/range/conversion.hpp>
#include <range/v3/view/map.hpp>

#include <graft/io/output_folder.hpp>
#include <graft/io/safetensors.hpp>
#include <graft/passes/canonicalize.hpp>
#include <graft/rules/adapters/layers.hpp>
#include <graft/rules/adapters/placement.hpp>
#include <graft/rules/linear/merge_conv_lora.hpp>

namespace graft::rules {

struct Extraction {
  /// Each branch's scale is folded into its up factor, so alpha equals the rank.
  Adapter adapter;
  /// The branches that stay in the model, with the reason.
  List<AdapterReport::Omission> left;
};

namespace detail::adapters {

inline std::string module_of_branch(const Values& base, const Builder& b) {
  Node layer = base.back()->producer();
  b.require(!layer->provenance.scope.empty(), layer, "the exporter left no name for its module");
  return module_of(layer->provenance.scope);
}

struct Branch {
  std::string module;
  lora::Change change;
};

inline Value drop_linear_branch(const Match<lora::Pattern>& m, Builder& b, Branch& found) {
  const lora::Layers layers = lora::read_branch(m, b);
  b.require(!m.maybe<"bias">() && (!layers.up.bias || m.value<"up">() == m.root()), m.node<"up">(),
            "the up projection has a bias");
  found = {module_of_branch(m.values<"base">(), b),
           {layers.down.matrix(true), layers.up.matrix(true), layers.scale * layers.base.alpha}};
  return lora::with_other_terms(m.values<"base">()[0], layers.up, m, b);
}

inline Value drop_conv_branch(const Match<lora::ConvSum>& m, Builder& b, Branch& found) {
  found = {module_of_branch(m.values<"base">(), b), lora::read_conv_branch(m, b)};
  return m.values<"base">()[0];
}

/// Several branches on one layer are concatenated along the rank axis.
inline void add_branch(const lora::Change& change, AdapterLayer& layer) {
  List<double> scaled = change.up.values<double>();
  for (double& number : scaled) number *= change.scale;
  const Tensor up = Tensor::of(ElementType::Float32, change.up.shape(), scaled);
  const Tensor down = converted(change.down, ElementType::Float32);
  layer.up = layer.up.has_bytes() ? concatenated({layer.up, up}, 1) : up;
  layer.down = layer.down.has_bytes() ? concatenated({layer.down, down}, 0) : down;
}

}  // namespace detail::adapters

/// Removes the LoRA branches of linear and convolution layers from the model, and canonicalises it.
inline Extraction extract_adapter(Model& model) {
  using namespace detail::adapters;
  Branch found;
  RuleSet takers = rule_set<MergeLora, MergeConvLora>();
  takers[0].rewrite = [&](const Captures& all, Builder& b) {
    return Values{drop_linear_branch(Match<MergeLora::Pattern>(all), b, found)};
  };
  takers[1].rewrite = [&](const Captures& all, Builder& b) {
    return Values{drop_conv_branch(Match<MergeConvLora::Pattern>(all), b, found)};
  };
  std::map<std::string, AdapterLayer> layers;
  // A module that appears in several subgraphs goes into the adapter only once.
  std::map<std::string, const Graph*> homes;
  const auto keep = [&](const Proposal& proposal) {
    const Graph* graph = proposal.old_values[0]->graph();
    if (homes.try_emplace(found.module, graph).first->second == graph)
      add_branch(found.change, layers.try_emplace(found.module, "", found.module).first->second);
  };
  const Report report = rewrite(model, takers, {.clean_up = canonicalize, .check = keep});

  Extraction result;
  result.adapter.layers = layers | ranges::views::values | ranges::to<List>();
  std::map<std::string, std::string> left;
  for (const Layer& layer : layers_of(model)) {
    const bool is_bias = layer.weight.rank() == 1;
    if (!is_bias && layer.node->provenance.scope.ends_with(".base_layer") && !layers.contains(layer.names[0]))
      left.try_emplace(layer.names[0], "its branch is no plain LoRA");
  }
  for (const Report::Event& refusal : report.refused) {
    // Where layers share a node, the refusal's scope may be a parent of the layer's module.
    bool is_listed = false;
    for (auto& [module, reason] : left) {
      if (!(module + '.').starts_with(module_of(refusal.scope) + '.')) continue;
      reason = refusal.reason;
      is_listed = true;
    }
    if (!is_listed) left.try_emplace(refusal.scope.empty() ? refusal.node : module_of(refusal.scope), refusal.reason);
  }
  for (const auto& [module, reason] : left) result.left.push_back({"", module, reason});
  return result;
}

/// Saves in PEFT's format: a folder with `adapter_config.json` or, if the path ends in `.safetensors`, one file with
/// that configuration in its header. Only plain LoRA layers with a scale of 1 are accepted.
inline void save_adapter(const Adapter& adapter, const std::filesystem::path& path, const OutputOptions& options = {}) {
  using Json = nlohmann::ordered_json;
  const int64_t rank = adapter.layers.at(0).rank();
  Json config{{"peft_type", "LORA"},
              {"r", rank},
              {"lora_alpha", rank},
              {"rank_pattern", Json::object()},
              {"alpha_pattern", Json::object()}};
  Safetensors contents{{}, {{"format", "pt"}}};
  for (const AdapterLayer& layer : adapter.layers) {
    if (layer.scale * adapter.scale != 1 || layer.rank() == 0 || layer.magnitude.has_bytes() ||
        layer.weight.has_bytes())
      throw Error("the layer {:?} is no plain LoRA with a scale of 1", layer.name);
    config["target_modules"].push_back(layer.name);
    if (layer.rank() != rank) config["rank_pattern"][layer.name] = config["alpha_pattern"][layer.name] = layer.rank();
    contents.tensors.push_back({fmt::format("base_model.model.{}.lora_A.weight", layer.name), layer.down});
    contents.tensors.push_back({fmt::format("base_model.model.{}.lora_B.weight", layer.name), layer.up});
  }
  const std::string text = config.dump(2, ' ', true, Json::error_handler_t::replace) + '\n';
  if (path.extension() == ".safetensors") {
    contents.metadata.push_back({"lora_adapter_metadata", text});
    return save_safetensors(contents, path, options);
  }
  const OutputFolder folder(path);
  save_safetensors(contents, folder / "adapter_model.safetensors", options);
  OutputFile file(folder / "adapter_config.json", options);
  file.write(text);
  file.commit();
  folder.commit();
}

}  // namespace graft::rules
