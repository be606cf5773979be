#pragma once
// PEFT's LoraConfig, from `adapter_config.json` or a diffusers file's header.

#include <regex>

#include <graft/io/json.hpp>
#include <graft/rules/adapters/keys.hpp>

namespace graft::rules::detail::adapters {

class Config {
 public:
  /// In a diffusers header, each key is prefixed with its component. A config without an alpha means PEFT's default.
  Config(const nlohmann::ordered_json& json, const std::string& part) {
    if (json.contains("peft_type")) take("peft_type", json["peft_type"]);  // first: other kinds have unknown keys
    for (const auto& [key, value] : json.items()) {
      const bool is_own = key.starts_with(part + '.');
      if (!is_own && key.find('.') != std::string::npos) continue;
      if (!alpha_) alpha_ = default_alpha;
      take(is_own ? key.substr(part.size() + 1) : key, value);
    }
  }

  bool has_alpha() const { return alpha_.has_value(); }

  /// For a LoKr whose tensors do not show it; 0 without a configuration.
  double rank(const std::string& module) const {
    for (const Pattern& pattern : rank_patterns_) {
      if (pattern.matches(module)) return pattern.number;
    }
    return rank_;
  }

  double scale(const std::string& module, double rank, std::optional<double> own_alpha) const {
    for (const Pattern& pattern : patterns_) {
      if (!own_alpha && pattern.matches(module)) own_alpha = pattern.number;
    }
    return own_alpha.value_or(alpha_.value_or(rank)) / (is_stabilized_ ? std::sqrt(rank) : rank);
  }

 private:
  /// An entry of `alpha_pattern` or `rank_pattern`: a regular expression for a module path, or for its last components.
  struct Pattern {
    std::string text;
    double number = 0;
    std::optional<std::regex> expression{};

    bool matches(const std::string& module) const {
      if (expression) return module.size() <= longest && std::regex_match(module, *expression);
      const size_t start = module.size() - text.size();
      return module.size() >= text.size() && (start == 0 || module[start - 1] == '.') &&
             std::equal(text.begin(), text.end(), module.begin() + static_cast<ptrdiff_t>(start),
                        [](char wanted, char found) { return wanted == found || wanted == '.'; });
    }
  };
  static constexpr double default_alpha = 8;
  static constexpr size_t longest = 1000;  // std::regex recurses, and could overflow the stack

  static double number(const std::string& key, const nlohmann::ordered_json& value) {
    if (!value.is_number()) throw Error("its {:?} is {}, not a number", key, value.dump(-1, ' ', true));
    return value.get<double>();
  }

  static void take_patterns(const std::string& key, const nlohmann::ordered_json& patterns, List<Pattern>& list) {
    if (!patterns.is_object()) throw Error("its {} is not an object", key);
    for (const auto& [text, alpha] : patterns.items()) {
      Pattern& pattern = list.push_back({text, number(text, alpha)});
      if (text.size() > longest) throw Error("an entry of its {} is longer than {} characters", key, longest);
      try {
        if (text.find_first_of("^$\\*+?()[]{}|") != std::string::npos)
          pattern.expression.emplace("(.*\\.)?(" + text + ")");
      } catch (const std::regex_error&) {
        throw Error("its {} {:?} is no regular expression that can be read here", key, text);
      }
    }
  }

  /// Throws unless this `init_lora_weights` leaves the base model unchanged. PEFT ignores the case of some names.
  static void require_unchanged_base(std::string method) {
    for (char& letter : method) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    if (List<std::string_view>{"true", "false", "gaussian", "eva", "orthogonal", "mica", "nora"}.contains(method))
      return;
    for (const char* known : {"pissa", "olora", "corda", "loftq", "lora_ga", "astra"}) {
      if (method.starts_with(known))
        throw Error("it is for a base model that {} has changed; save it with path_initial_model_for_weight_conversion",
                    known);
    }
    throw Error("its init_lora_weights is {:?}, which is unknown and may have changed the base model", method);
  }

  /// The keys of PEFT 0.22 that describe the adapter or its training, or whose effect shows in the tensors.
  static bool is_harmless(std::string_view key) {
    static const List<std::string_view> keys{"auto_mapping",
                                             "base_model_name_or_path",
                                             "peft_version",
                                             "revision",
                                             "task_type",
                                             "inference_mode",
                                             "r",
                                             "rank_pattern",
                                             "target_modules",
                                             "exclude_modules",
                                             "layers_pattern",
                                             "layers_to_transform",
                                             "modules_to_save",
                                             "bias",
                                             "lora_bias",
                                             "use_dora",
                                             "fan_in_fan_out",
                                             "lora_dropout",
                                             "megatron_config",
                                             "megatron_core",
                                             "runtime_config",
                                             "qalora_group_size",
                                             "loftq_config",
                                             "eva_config",
                                             "corda_config",
                                             "astra_config",
                                             "lora_ga_config",
                                             "velora_config",
                                             "monteclora_config",
                                             "merge_weights",
                                             "rank_dropout",
                                             "rank_dropout_scale",
                                             "module_dropout",
                                             "use_effective_conv2d",
                                             "decompose_both",
                                             "decompose_factor",
                                             "init_weights"};
    return keys.contains(key);
  }

  void take(const std::string& key, const nlohmann::ordered_json& value) {
    const std::string word = value.is_string() ? value.get<std::string>() : value.dump(-1, ' ', true);
    if (key == "lora_alpha" || (is_lycoris_ && key == "alpha")) {
      alpha_ = number(key, value);
    } else if (is_lycoris_ && key == "r") {
      rank_ = number(key, value);
    } else if (is_lycoris_ && key == "rank_pattern" && !value.empty()) {
      take_patterns(key, value, rank_patterns_);
    } else if (value.empty() || value == false || value == 0 || word.empty() || is_harmless(key)) {
      return;
    } else if (key == "alpha_pattern") {
      take_patterns(key, value, patterns_);
    } else if (key == "use_rslora") {
      if (!value.is_boolean()) throw Error("its use_rslora is neither true nor false");
      is_stabilized_ = true;
    } else if (key == "peft_type") {
      is_lycoris_ = word == "LOHA" || word == "LOKR";
      if (word != "LORA" && !is_lycoris_) throw Error("it is {:?}; {}", word, supported_kinds);
    } else if (key == "init_lora_weights") {
      require_unchanged_base(word);
    } else {
      throw Error("it uses {:?}, which may make it more than a sum of weights", key);
    }
  }

  std::optional<double> alpha_;
  bool is_stabilized_ = false;
  bool is_lycoris_ = false;
  double rank_ = 0;
  List<Pattern> patterns_;
  List<Pattern> rank_patterns_;
};

}  // namespace graft::rules::detail::adapters
