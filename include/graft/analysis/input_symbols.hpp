#pragma once

#include <graft/ir/model.hpp>
#include <graft/ir/size_relations.hpp>

namespace graft::detail {

/// The facts of the model's inputs, with a distinct symbol for each dynamic axis. Equal names prove nothing: exporters
/// give one name to unrelated axes, and callers broadcast one row over a batch. The model's assumptions are added to
/// `relations`.
inline List<Facts> input_facts(const Model& model, SizeRelations& relations) {
  const bool trusts_names = model.assumptions.contains(std::string(equal_names));
  Map<std::string, size_t> uses_of_name;
  List<Facts> inputs;
  for (Value input : model.graph().inputs()) {
    Facts& facts = inputs.push_back(input->declared);
    for (size_t axis = 0; facts.shape && axis < facts.shape->size(); ++axis) {
      Dim& size = (*facts.shape)[axis];
      if (size.is_constant()) continue;
      const std::string name = name_of_size(size);
      const size_t ordinal = ++uses_of_name[name];
      if (name.empty() || ordinal > 1) size = Dim::namesake(name, ordinal);
      if (trusts_names && !name.empty()) relations.learn_equal(size, Dim::named(name));
    }
  }
  for (const auto& [a, b] : model.promised_sizes.equal) relations.learn_equal(a, b);
  for (const Dim& size : model.promised_sizes.nonzero) relations.learn_nonzero(size);
  return inputs;
}

}  // namespace graft::detail
