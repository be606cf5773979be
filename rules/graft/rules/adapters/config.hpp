#pragma once
// PEFT's LoraConfig, from `adapter_config.json` or a diffusers file's header.

#include <regex>

#include <graft/io/json.hpp>

namespace graft::rules::detail::adapters {

class Config {
 public:
  /// In a diffusers header, each key has its component in front.
  Config(const nlohmann::ordered_json& json, const std::string& part) {
    for (const auto& [key, value] : json.items()) {
      const bool is_own = key.starts_with(part + '.');
      if (is_own || key.find('.') == std::string::npos) take(is_own ? key.substr(part.size() + 1) : key, value);
    }
  }

  bool has_alpha() const { return alpha_.has_value(); }

  /// The rank is that of the tensors, so `r` and `rank_pattern` need no reading.
  double scale(const std::string& module, double rank, std::optional<double> own_alpha) const {
    for (const Pattern& pattern : patterns_) {
      if (!own_alpha && pattern.matches(module)) own_alpha = pattern.alpha;
    }
    return own_alpha.value_or(alpha_.value_or(rank)) / (is_stabilized_ ? std::sqrt(rank) : rank);
  }

 private:
  /// A regular expression for a module's name, or for its last components.
  struct Pattern {
    std::string text;
    double alpha = 0;
    std::optional<std::regex> expression{};

    bool matches(const std::string& module) const {
      if (expression) return module.size() <= longest && std::regex_match(module, *expression);
      const size_t start = module.size() - text.size();
      return module.size() >= text.size() && (start == 0 || module[start - 1] == '.') &&
             std::equal(text.begin(), text.end(), module.begin() + static_cast<ptrdiff_t>(start),
                        [](char wanted, char found) { return wanted == found || wanted == '.'; });
    }
  };
  static constexpr size_t longest = 1000;  // std::regex recurses

  static double number(const std::string& key, const nlohmann::ordered_json& value) {
    if (!value.is_number()) throw Error("its {:?} is {}, not a number", key, value.dump(-1, ' ', true));
    return value.get<double>();
  }

  void take_patterns(const nlohmann::ordered_json& patterns) {
    if (!patterns.is_object()) throw Error("its alpha_pattern is not an object");
    for (const auto& [text, alpha] : patterns.items()) {
      Pattern& pattern = patterns_.push_back({text, number(text, alpha)});
      if (text.size() > longest) throw Error("an alpha_pattern is longer than {} characters", longest);
      try {
        if (text.find_first_of("^$\\*+?()[]{}|") != std::string::npos)
          pattern.expression.emplace("(.*\\.)?(" + text + ")");
      } catch (const std::regex_error&) {
        throw Error("its alpha_pattern {:?} is no regular expression that can be read here", text);
      }
    }
  }

  void take(const std::string& key, const nlohmann::ordered_json& value) {
    const bool is_set = !value.empty() && value != false;
    const std::string word = value.is_string() ? value.get<std::string>() : "";
    if (key == "lora_alpha") alpha_ = number(key, value);
    if (key == "alpha_pattern" && is_set) take_patterns(value);
    if (key == "use_rslora" && is_set && !value.is_boolean()) throw Error("its use_rslora is neither true nor false");
    if (key == "use_rslora") is_stabilized_ = is_set;
    if (key == "peft_type" && is_set && word != "LORA")
      throw Error("it is {:?}; only LoRA and DoRA are supported", word);
    for (const char* variant : {"alora_invocation_tokens", "layer_replication", "use_qalora", "target_parameters",
                                "use_bdlora", "arrow_config", "kasa_config", "trainable_token_indices"}) {
      if (key == variant && is_set) throw Error("it uses {}, which is more than a sum of weights", variant);
    }
    for (const char* method : {"pissa", "olora", "corda", "loftq", "lora_ga", "astra"}) {
      if (key == "init_lora_weights" && word.starts_with(method))
        throw Error("it is for a base model that {} has changed; save it with path_initial_model_for_weight_conversion",
                    method);
    }
  }

  std::optional<double> alpha_;
  bool is_stabilized_ = false;
  List<Pattern> patterns_;
};

}  // namespace graft::rules::detail::adapters
