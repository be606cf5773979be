#pragma once

#include <graft/passes/evaluate.hpp>
#include <graft/rewrite/builder.hpp>

namespace graft {

namespace detail {

class WeightFolder {
 public:
  /// The constants that were read, the largest first.
  Values sources;

  Tensor tensor_of(Value value) {
    if (const Tensor* known = tensors_.find(value)) return *known;
    Node node = value->producer();
    if (const Tensor* constant = value->constant()) {
      const bool is_largest = sources.empty() || constant->byte_size() > sources[0]->constant()->byte_size();
      if (is_largest || constant->count() > 1) sources.insert(is_largest ? sources.begin() : sources.end(), value);
      return tensors_[value] = *constant;
    }
    if (!node) throw Refusal("{:?} is not a constant", value->name);
    const List<Tensor> inferred = inferred_results(node);
    if (const auto elements = value->facts.elements ? to_ints(*value->facts.elements) : std::nullopt;
        elements && !inferred.empty())
      return Tensor::of(value->type(), inferred[value->output_index()].shape(), *elements);
    List<Tensor> inputs;
    for (Value input : node->inputs()) inputs.push_back(input ? tensor_of(input) : Tensor());
    const OperatorSchema* schema = schema_of(node);
    if (!schema || schema->is(Trait::Random) || !node->subgraphs().empty() ||
        (schema->can_fold && !schema->can_fold(node, inputs)))
      throw NodeError(node, "it cannot be computed before the model runs");
    List<Tensor> results = inferred.empty() ? List<Tensor>{} : as_recipes(node, inputs, inferred);
    if (results.empty()) results = schema->kernel ? schema->kernel(node, inputs) : DetachedNode(node).run(inputs);
    for (size_t index = 0; index < std::min(results.size(), node->outputs().size()); ++index)
      tensors_.add(node->output(index), results[index]);
    return results.at(value->output_index());
  }

 private:
  Map<Value, Tensor> tensors_;
};

}  // namespace detail

/// For a rule: `value` as a constant, which it must be computed from alone. Unlike `fold_constants`, this stores a
/// result of any size, and computes quantisation too. Refuses if it cannot.
inline Value folded(Value value, Builder& b) {
  if (value->constant()) return value;
  detail::WeightFolder folder;
  Tensor tensor = folder.tensor_of(value);
  return folder.sources.empty() ? b.constant(std::move(tensor)) : b.weight(std::move(tensor), folder.sources);
}

}  // namespace graft
