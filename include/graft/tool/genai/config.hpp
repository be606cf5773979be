#pragma once
// Derives genai_config.json from a rewritten decoder and the files beside it.

#include <graft/io/json.hpp>
#include <graft/tool/genai/interface.hpp>
#include <graft/tool/report_json.hpp>

namespace graft::detail::genai {

/// What transformers saves beside a model.
class FolderSettings {
 public:
  explicit FolderSettings(const std::filesystem::path& folder) {
    for (const char* name : {"generation_config.json", "config.json"}) {
      if (!std::filesystem::exists(folder / name)) continue;
      const Json file = load(folder / name);
      if (file.contains("text_config")) sources_.push_back(file["text_config"]);
      sources_.push_back(file);
    }
    const Json end = find({"eos_token_id"});
    require(is_count(end) || (end.is_array() && !end.empty() && std::all_of(end.begin(), end.end(), is_count)),
            "neither generation_config.json nor config.json beside the model gives whole numbers as eos_token_id");
    require(context_length() > 0, "config.json beside the model gives no max_position_embeddings");
  }

  /// Null if no file has any of these keys.
  Json find(const List<const char*>& keys) const {
    for (const Json& source : sources_) {
      for (const char* key : keys) {
        if (source.contains(key) && !source[key].is_null()) return source[key];
      }
    }
    return {};
  }

  int64_t count(const List<const char*>& keys, int64_t otherwise) const {
    const Json found = find(keys);
    require(found.is_null() || found.is_number_integer(), "{} in the folder's configuration is no whole number",
            keys[0]);
    return is_count(found) ? found.get<int64_t>() : otherwise;
  }

  int64_t context_length() const {
    return count({"max_position_embeddings", "n_positions", "max_seq_len", "seq_length"}, 0);
  }

 private:
  /// Python writes floats that JSON lacks, as in Mamba's `time_step_limit`. No text is read here, so strings may
  /// change.
  static Json load(const std::filesystem::path& path) {
    std::string text(map_file(path).bytes.text());
    for (const std::string_view word : {"-Infinity", "Infinity", "NaN"}) {
      for (size_t at = text.find(word); at != std::string::npos; at = text.find(word, at))
        text.replace(at, word.size(), "null");
    }
    return parse_json_object(text, fmt::format("{:?}", path.string()));
  }

  static bool is_count(const Json& json) { return json.is_number_unsigned() && json <= INT32_MAX; }

  List<Json> sources_;
};

inline bool is_gqa(Node node) { return node && node->is("com.microsoft::GroupQueryAttention"); }

/// Each past must go straight into a GroupQueryAttention and nowhere else, and each present straight out.
inline bool can_share_buffers(const DecoderInterface& decoder) {
  const auto is_extended_in_place = [](const auto& entry) {
    const List<Use>& uses = entry.second->uses();
    if (uses.size() != 1 || !is_gqa(uses[0].node) || input_named(uses[0].node, "attention_bias")) return false;
    const Values& outputs = uses[0].node->outputs();
    return outputs.size() == 3 && std::all_of(outputs.begin() + 1, outputs.end(), [](Value present) {
             return present && present->is_output() && present->uses().size() == 1;
           });
  };
  return std::ranges::all_of(decoder.states.at("key").pasts, is_extended_in_place) &&
         std::ranges::all_of(decoder.states.at("value").pasts, is_extended_in_place);
}

inline Json decoder_json(const Graph& graph, const DecoderInterface& decoder, const FolderSettings& settings) {
  Json inputs = Json::object();
  Json outputs{{"logits", graph.output_slots[0].name}};
  for (const auto& [name, input] : decoder.step_inputs) inputs[name] = input->name;
  for (const auto& [kind, state] : decoder.states) {
    inputs[fmt::format("past_{}_names", kind)] = state.past_pattern;
    outputs[fmt::format("present_{}_names", kind)] = state.present_pattern;
  }
  const auto size = [&](const char* kind, size_t axis) { return fixed_size(decoder.first_past(kind), axis); };
  const int64_t heads = settings.count({"num_attention_heads", "n_head"}, size("key", 1));
  Json json{{"head_size", size("key", 3)},
            {"hidden_size", settings.count({"hidden_size", "n_embd"}, heads * size("key", 3))},
            {"inputs", inputs},
            {"outputs", outputs},
            {"num_attention_heads", heads},
            {"num_hidden_layers", decoder.layers},
            {"num_key_value_heads", size("key", 1)}};
  if (!decoder.has_only_convolutions()) return json;
  json["conv_cache_size"] = size("conv", 2);
  for (int64_t layer = 0; layer < decoder.layers; ++layer)
    json["layer_types"].push_back(decoder.states.at("conv").pasts.contains(layer) ? "conv" : "full_attention");
  return json;
}

inline Json search_json(const DecoderInterface& decoder, const FolderSettings& settings) {
  Json search{{"max_length", settings.context_length()}, {"past_present_share_buffer", can_share_buffers(decoder)}};
  for (const char* key : {"temperature", "top_k", "top_p", "repetition_penalty"}) {
    if (const Json value = settings.find({key}); value.is_number()) search[key] = value;
  }
  search["do_sample"] = settings.find({"do_sample"}) == true;
  return search;
}

/// `provider` is empty for the CPU.
inline Json config_json(const Graph& graph, const DecoderInterface& decoder, const std::string& file,
                        const std::string& provider, const FolderSettings& settings) {
  Value logits = graph.outputs()[0];
  require(logits->has_shape() && logits->rank() == 3 && logits->dim(2).is_constant(),
          "the first output is not logits of shape [batch, tokens, vocabulary]");
  Json providers = Json::array();
  if (!provider.empty()) providers.push_back({{provider, Json::object()}});
  Json inner{{"session_options", {{"provider_options", providers}}}, {"filename", file}};
  inner.update(decoder_json(graph, decoder, settings));
  const Json end = settings.find({"eos_token_id"});
  const auto first_end = (end.is_array() ? end[0] : end).get<int64_t>();
  return {{"model",
           {{"type", decoder.has_only_convolutions() ? "lfm2" : "decoder"},
            {"bos_token_id", settings.count({"bos_token_id"}, first_end)},
            {"eos_token_id", end},
            {"pad_token_id", settings.count({"pad_token_id"}, first_end)},
            {"context_length", settings.context_length()},
            {"vocab_size", logits->dim(2).constant().value_or(0)},
            {"decoder", inner}}},
          {"search", search_json(decoder, settings)}};
}

}  // namespace graft::detail::genai
