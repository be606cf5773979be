#pragma once
// Measures what a lossy change, such as quantisation, does to the answers.

#include <graft/rewrite/report.hpp>
#include <graft/runner/verify.hpp>

namespace graft {

namespace detail {

/// Whether the last axis has an entry for each row of a table that an input looks up.
inline bool scores_tokens(const Interface& interface, const Tensor& output) {
  return output.rank() > 1 && std::any_of(interface.roles.begin(), interface.roles.end(), [&](const InputRole& role) {
           return role.kind == InputRole::Kind::Indices && role.size == output.shape().back();
         });
}

inline void count_top_tokens(const Tensor& expected, const Tensor& actual, const List<uint8_t>& skip, Agreement& sum) {
  const auto width = static_cast<size_t>(expected.shape().back());
  for (size_t first = 0; first < expected.count(); first += width) {
    if (!skip.empty() && skip[first] != 0) continue;
    const auto top = [&](const Tensor& logits) {
      const List<float> row = logits.values<float>(first, width);
      return std::max_element(row.begin(), row.end()) - row.begin();
    };
    ++sum.tokens;
    sum.same_top_tokens += top(expected) == top(actual) ? 1U : 0U;
  }
}

/// Many short prompts, so that there are tokens to count even if only the last of each has logits.
inline NamedTensors many_prompts(const Interface& interface, uint64_t seed) {
  constexpr int64_t rows = 64;
  constexpr int64_t tokens = 8;
  return FeedMaker(interface, {}, {}, SizeChoice{rows, tokens, 0, tokens}, seed).make();
}

}  // namespace detail

/// Runs both on the given inputs, or on typical ones. Throws if `changed` fails on one, or gives a NaN or another
/// shape.
inline Agreement measure_agreement(const Model& original, const Model& changed, const Device& device,
                                   VerifyOptions options = {}) {
  const detail::Interface interface(original.graph());
  Agreement sum{.has_given_inputs = !options.inputs.empty()};
  const Session first = detail::open_original(original, device, options);
  if (interface.has_growing_cache && options.inputs.empty() && options.sizes.empty()) {
    NamedTensors prompts;
    if (!detail::failure_of([&] { first(prompts = detail::many_prompts(interface, options.seed)); }))
      options.inputs = {prompts};
  }
  const Session second = detail::open_session(changed, device, {options.seed});
  const auto add = [&](const detail::Sample& sample) {
    const Tensor& expected = sample.expected.at(0);
    const Tensor actual = second(sample.feed).at(0);
    if (!is_float(expected.type())) return;
    const List<uint8_t> skip = sample.padded.flags(original.graph().outputs()[0], expected.shape());
    const Difference difference = compare(expected, actual, skip);
    if (!difference.fault.empty()) throw Error("on {}, the changed model gives {}", sample.name, difference.fault);
    sum.error = std::max(sum.error, difference.error);
    if (detail::scores_tokens(interface, expected)) detail::count_top_tokens(expected, actual, skip, sum);
  };
  detail::Reference(original.graph(), first, options, detail::exclusions_for(original, changed), add).visit_ordinary();
  return sum;
}

}  // namespace graft
