#pragma once

#include <graft/runner/operators/reductions.hpp>

namespace graft::detail::operators {

inline Array negative_log_likelihood(const Array& log_probabilities, Call& call) {
  const Array labels = cast(call[1], ElementType::Int64);
  const Ints& shape = log_probabilities.shape();
  require_shape(labels, part_of(shape, 0, 1) + part_of(shape, log_probabilities.axis(1) + 1), "the labels");
  const Array ignored = call.find("ignore_index") ? equal(labels, static_cast<double>(call.integer("ignore_index")))
                                                  : filled(call.backend, ElementType::Bool, labels.shape(), 0);
  const Array classes = where(ignored, 0, labels);
  const Ints indices = classes.values<int64_t>();
  for (const int64_t index : indices) require(index >= 0, "the label {} is negative", index);
  const Array weights = where(ignored, 0,
                              call.optional(2) ? take(call[2], 0, indices).reshaped(labels.shape())
                                               : filled(call.backend, log_probabilities.type(), labels.shape(), 1));
  const Array losses =
      where(ignored, 0, entry(take_elements(log_probabilities, unsqueeze(classes, 1), 1), 1, 0) * weights * -1);
  const std::string reduction = call.choice("reduction", {"mean", "sum", "none"});
  const auto sum = [](const Array& x) { return total(flat(x), {0}).reshaped({}); };
  return reduction == "none" ? losses : reduction == "sum" ? sum(losses) : sum(losses) / sum(weights);
}

inline void add_losses(KernelTable& all) {
  all["NegativeLogLikelihoodLoss"] =
      widening([](Call& call) { return Arrays{negative_log_likelihood(call[0], call)}; });
  all["SoftmaxCrossEntropyLoss"] = widening([](Call& call) {
    const Array log_probabilities = softmax(call[0], 1, true);
    return Arrays{negative_log_likelihood(log_probabilities, call), log_probabilities};
  });
}

}  // namespace graft::detail::operators
