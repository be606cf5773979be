#pragma once

#include <graft/runner/comparison.hpp>

namespace graft {

namespace detail {

/// Adds the sizes that are dynamic in the original and fixed in the other model.
inline VerifyOptions with_fixed_sizes(VerifyOptions options, const Graph& original, const Graph& rewritten) {
  for (Value open : options.inputs.empty() ? original.inputs() : Values{}) {
    for (Value fixed : rewritten.inputs()) {
      if (open->name != fixed->name) continue;
      const Shape names = open->declared.shape.value_or(Shape{});
      const Shape sizes = fixed->declared.shape.value_or(Shape{});
      for (size_t axis = 0; axis < std::min(names.size(), sizes.size()); ++axis) {
        const std::string name = name_of_size(names[axis]);
        if (const auto size = sizes[axis].constant(); size && !name.empty()) options.sizes.push_back({name, *size});
      }
    }
  }
  return options;
}

}  // namespace detail

/// Runs both models on the same inputs and compares the original's outputs. Generated inputs honour the assumptions and
/// fixed sizes of either model. Throws when there can be no comparison: an operator is not supported, the original runs
/// on none of the inputs, no output has an element to compare, or memory runs out.
inline Verification verify(const Model& original, const Model& rewritten, const Device& device,
                           const VerifyOptions& options = {}) {
  const VerifyOptions sized = detail::with_fixed_sizes(options, original.graph(), rewritten.graph());
  detail::check_options(original.graph(), sized);
  Session session = detail::open_original(original, device, sized);
  detail::Comparison comparison(original, rewritten, device, sized);
  return comparison.finish(detail::visit_samples(original, rewritten, std::move(session), sized,
                                                 [&](const detail::Sample& sample) { comparison.add(sample); }));
}

}  // namespace graft
