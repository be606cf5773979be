#pragma once
// A decoder's inputs and outputs as onnxruntime-genai addresses them: by a pattern of names for each kind of state.

#include <map>

#include <graft/runner/input_roles.hpp>
#include <graft/support/parse_integer.hpp>

namespace graft::detail::genai {

/// A name such as `past_key_values.3.key`.
struct StateName {
  /// `key`, `value`, `conv` or `recurrent`: whichever comes last in the name.
  std::string kind;
  /// With `%d` for the layer.
  std::string pattern;
  int64_t layer = 0;

  static std::optional<StateName> parse(const std::string& name) {
    const size_t first = name.find_first_of("0123456789");
    const size_t end = std::min(name.find_first_not_of("0123456789", first), name.size());
    const auto layer = first == std::string::npos ? std::nullopt : parse_integer(name.substr(first, end - first));
    constexpr int64_t most_layers = 4096;
    if (!layer || *layer >= most_layers || name.find('%') != std::string::npos ||
        std::to_string(*layer).size() != end - first)
      return std::nullopt;
    StateName state{{}, name.substr(0, first) + "%d" + name.substr(end), *layer};
    size_t latest = 0;
    for (const char* kind : {"key", "value", "conv", "recurrent"}) {
      if (const size_t place = name.rfind(kind); place != std::string::npos && place >= latest) {
        latest = place;
        state.kind = kind;
      }
    }
    return state.kind.empty() ? std::nullopt : std::optional(state);
  }
};

/// 0 for an open axis.
inline int64_t fixed_size(Value input, size_t axis) { return input->shape().at(axis).constant().value_or(0); }

struct DecoderInterface {
  struct State {
    std::string past_pattern;
    std::string present_pattern;
    /// By layer. A present is the index of an output.
    std::map<int64_t, Value> pasts;
    std::map<int64_t, size_t> presents;
  };

  /// By the runtime's names: `input_ids`, `attention_mask` and `position_ids`.
  std::map<std::string, Value> step_inputs;
  std::map<std::string, State> states;
  int64_t layers = 0;

  /// Throws if the runtime could not feed the model.
  explicit DecoderInterface(const Graph& graph) {
    const Interface interface(graph);
    require(interface.has_growing_cache, "it has no cache that grows; export it as `text-generation-with-past`");
    for (Value input : graph.inputs()) {
      if (input->tensor) continue;
      const auto is_its = [&](const InputRole& role) { return role.input == input; };
      const InputRole* role = std::find_if(interface.roles.begin(), interface.roles.end(), is_its);
      require(role != interface.roles.end() && (add_step_input(*role) || add_past(input)),
              "onnxruntime-genai cannot feed the input {:?}", input->name);
    }
    require(step_inputs.contains("input_ids"), "no input has token ids");
    require(states.contains("key") && states.contains("value"), "its inputs name no cache of keys and values");
    const auto is_alike = [](const auto& key, const auto& value) {
      return key.first == value.first && fixed_size(key.second, 1) == fixed_size(value.second, 1);
    };
    require(std::ranges::equal(states["key"].pasts, states["value"].pasts, is_alike),
            "onnxruntime-genai needs as many heads of keys as of values in each layer");
    for (auto& [kind, state] : states) find_presents(graph, kind, state);
  }

  bool is_hybrid() const { return states.size() > 2; }
  bool has_only_convolutions() const { return states.contains("conv") && !states.contains("recurrent"); }
  Value first_past(const std::string& kind) const { return states.at(kind).pasts.begin()->second; }

 private:
  bool add_step_input(const InputRole& role) {
    using enum InputRole::Kind;
    if (!is_integer(role.input->type()) || role.input->rank() != 2) return false;
    const char* name = role.kind == Padding ? "attention_mask" : role.kind == Positions ? "position_ids" : "input_ids";
    return step_inputs.emplace(name, role.input).second;
  }

  bool add_past(Value input) {
    const std::optional<StateName> name = StateName::parse(input->name);
    if (!name || !is_float(input->type())) return false;
    const bool is_cache = name->kind == "key" || name->kind == "value";
    if (input->rank() < 3) return false;
    if (is_cache && (input->rank() != 4 || fixed_size(input, 1) <= 0 || fixed_size(input, 3) <= 0)) return false;
    State& state = states[name->kind];
    if (state.pasts.empty()) state.past_pattern = name->pattern;
    state.pasts[name->layer] = input;
    layers = std::max(layers, name->layer + 1);
    return state.past_pattern == name->pattern;
  }

  static void find_presents(const Graph& graph, const std::string& kind, State& state) {
    for (size_t index = 0; index < graph.output_slots.size(); ++index) {
      const std::optional<StateName> name = StateName::parse(graph.output_slots[index].name);
      if (!name || name->kind != kind || !state.pasts.contains(name->layer)) continue;
      if (state.presents.empty()) state.present_pattern = name->pattern;
      if (name->pattern == state.present_pattern) state.presents[name->layer] = index;
    }
    require(state.presents.size() == state.pasts.size(), "not every input {:?} has an output for its next step",
            state.past_pattern);
  }
};

}  // namespace graft::detail::genai
