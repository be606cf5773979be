#pragma once
// The inputs on which `bench` times a model.

#include <graft/ir/recipes.hpp>
#include <graft/runner/sample_inputs.hpp>

namespace graft::detail::bench {

struct Workload {
  std::string name;
  /// They are tried in turn, until the first model runs on one.
  List<std::function<NamedTensors()>> feeds;
};

struct WorkloadSizes {
  List<NamedSize> fixed{};
  int64_t prompt = 128;
  /// For each timing of one new token, the keys that it sees.
  Ints keys{};
};

/// One row, unless `sizes` fixes more. A decoder gets a prefill and decoding steps. `graph` must outlive the result.
inline List<Workload> workloads_for(const Graph& graph, const WorkloadSizes& sizes) {
  const auto workload = [&](std::string name, int64_t tokens, int64_t past) {
    Workload result{std::move(name), {}};
    // The sizes of other lengths and of pictures; the last length is that of audio.
    for (const auto& [length, side] : {std::pair{sizes.prompt, 256}, {sizes.prompt, 224}, {3000, 512}}) {
      for (const bool follows_names : {true, false}) {
        const SizeChoice choice{1, tokens, past, length, side, side};
        result.feeds.push_back([&graph, sizes, choice, follows_names] {
          const Scenario scenario{.name = {}, .switches = choice.past > 0 ? ~0U : 0U};
          return FeedMaker(Interface(graph, follows_names), sizes.fixed, scenario, choice, 0).make();
        });
      }
    }
    return result;
  };
  if (!Interface(graph).has_growing_cache) return {workload("one run", sizes.prompt, 0)};
  List<Workload> steps{workload("prefill", sizes.prompt, 0)};
  for (const int64_t keys : sizes.keys)
    steps.push_back(workload(fmt::format("decode over {} keys", keys), 1, keys - 1));
  return steps;
}

/// The part of the first model's feed that another model takes, in its types.
inline NamedTensors feed_for(const Graph& graph, const NamedTensors& first) {
  NamedTensors feed;
  for (Value input : graph.inputs()) {
    const Tensor* tensor = find_tensor(first, input->name);
    require(tensor || input->tensor, "it has the input {:?}, which the first model lacks", input->name);
    if (tensor) feed.push_back({input->name, converted(*tensor, input->type())});
  }
  return feed;
}

/// The shapes of the first few inputs.
inline std::string describe(const NamedTensors& feed) {
  constexpr size_t shown = 3;
  List<std::string> parts;
  for (const auto& [name, tensor] : feed) {
    if (parts.size() < shown) parts.push_back(escaped(name) + ' ' + shape_text(tensor.shape()));
  }
  if (feed.size() > shown) parts.push_back(fmt::format("and {} more", feed.size() - shown));
  return comma_separated(parts);
}

}  // namespace graft::detail::bench
