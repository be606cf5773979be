#pragma once

#include <graft/tool/genai/interface.hpp>

namespace graft::detail::genai {

/// Gives a past and its present `size` lanes: the model drops the new ones on reading, and fills them with zeros.
inline void widen_cache(Graph& graph, Value past, size_t present, int64_t size) {
  constexpr size_t lanes = 3;
  const auto ints = [&](const Ints& numbers) { return graph.add_constant(Tensor::of(numbers)); };
  const auto widen = [&](Facts& facts) {
    if (facts.shape && facts.shape->size() > lanes) (*facts.shape)[lanes] = size;
  };
  const int64_t own_size = fixed_size(past, lanes);
  widen(graph.edit(past).declared);
  widen(graph.edit(past).facts);
  Value narrow = graph.add_node("Slice", {past, ints({0}), ints({own_size}), ints({lanes})})->output();
  graph.replace_uses(past, narrow);
  graph.set_input(narrow->producer(), 0, past);
  Value wide =
      graph.add_node("Pad", {graph.outputs()[present], ints({0, 0, 0, 0, 0, 0, 0, size - own_size})})->output();
  graph.set_input(graph.exit(), present, wide);
  widen(graph.output_slots[present].declared);
}

/// The runtime gives a layer's keys and values one size, and in latent attention they differ. Returns whether any did.
inline bool make_caches_even(Graph& graph, const DecoderInterface& decoder) {
  bool has_changed = false;
  for (const auto& [layer, key] : decoder.states.at("key").pasts) {
    const int64_t size = std::max(fixed_size(key, 3), fixed_size(decoder.states.at("value").pasts.at(layer), 3));
    for (const char* kind : {"key", "value"}) {
      const DecoderInterface::State& state = decoder.states.at(kind);
      if (fixed_size(state.pasts.at(layer), 3) == size) continue;
      widen_cache(graph, state.pasts.at(layer), state.presents.at(layer), size);
      has_changed = true;
    }
  }
  return has_changed;
}

}  // namespace graft::detail::genai
