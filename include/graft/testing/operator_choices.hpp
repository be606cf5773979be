#pragma once

#include <graft/match/node_tests.hpp>
#include <graft/pattern/text.hpp>

namespace graft::detail {

/// Generated graphs keep to the opsets that runtimes have, unless a pattern names a newer operator.
inline constexpr int64_t newest_generated_opset = 23;

inline bool is_in_class(const OperatorSchema& schema, std::string_view name) {
  if (name == elementwise_class) return schema.is(Trait::Elementwise);
  NodeData node;
  node.op = schema.name;
  return is_in_class(&node, name);
}

/// The operators with which an Op or Parent can be generated: those that it names, and those of its classes that the
/// generator and the runner know.
inline List<std::string> operator_choices(const Term& term) {
  const List<const Term*> inputs = input_terms(term);
  const auto fits = [&](const OperatorSchema& schema) {
    if (term.kind == Term::Kind::Parent)
      return schema.input(static_cast<size_t>(std::max<int64_t>(term.low, 0))) != nullptr;
    const bool is_open = !inputs.empty() && inputs.back()->kind == Term::Kind::Rest;
    bool has_all = is_open || inputs.size() >= schema.least_inputs();
    for (size_t index = 0; index < inputs.size(); ++index)
      has_all = has_all && (schema.input(index) || !inputs[index]->matches_value());
    return has_all;
  };
  List<std::string> ops;
  for (const std::string_view name : operators_of(term)) {
    if (term.naming != Term::Naming::Set || !is_class(name)) {
      ops.push_back(std::string(name));
      continue;
    }
    for (const List<OperatorSchema>& versions : operator_registry().entries()) {
      const OperatorSchema& schema = versions.back();
      const bool runs = schema.kernel || (find_name_row(schema.name) && schema.gaps.kernel.empty());
      if (runs && schema.gaps.generator.empty() && versions[0].since <= newest_generated_opset &&
          is_in_class(schema, name) && fits(schema) && !ops.contains(schema.name))
        ops.push_back(schema.name);
    }
  }
  return ops;
}

}  // namespace graft::detail
