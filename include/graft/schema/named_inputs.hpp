#pragma once
// A node's inputs by their names in its operator's record.

#include <graft/schema/operator_schema.hpp>

namespace graft {

namespace detail {

inline size_t input_index(const OperatorSchema* schema, std::string_view op, std::string_view name) {
  if (!schema) throw Bug("the inputs of {:?} have no names, since it is not registered", op);
  for (const Parameter& parameter : schema->inputs) {
    if (parameter.name == name) return static_cast<size_t>(&parameter - schema->inputs.begin());
  }
  List<std::string> names;
  for (const Parameter& parameter : schema->inputs) names.push_back(parameter.name);
  throw Bug("{} has no input {:?}; it has {}", op, name, listed(names, "and"));
}

}  // namespace detail

/// Throws a Bug for a name that the operator has in no opset. An input that is newer than the model's opset has the
/// index that it would have.
inline size_t input_index(Node node, std::string_view name) {
  const OperatorSchema* schema = schema_of(node);
  for (size_t index = 0; schema && index < schema->inputs.size(); ++index) {
    if (schema->inputs[index].name == name) return index;
  }
  return detail::input_index(find_schema(node->op), node->op, name);
}

/// Null when it is left out.
inline Value input_named(Node node, std::string_view name) { return node->input(input_index(node, name)); }

/// `Other` for an unknown operator.
inline Parameter::Role role_of(const Use& use) {
  const OperatorSchema* schema = schema_of(use.node);
  const Parameter* parameter = schema ? schema->input(use.index) : nullptr;
  return parameter ? parameter->role : Parameter::Role::Other;
}

/// The inputs of a new node, as in `{{"query", q}, {"past_key", past}}`. A null value leaves its input out.
class NamedInputs {
 public:
  struct Entry {
    std::string_view name;
    Value value;
  };

  NamedInputs(std::initializer_list<Entry> entries) : entries_(entries) {}

  Value& operator[](std::string_view name) {
    for (Entry& entry : entries_) {
      if (entry.name == name) return entry.value;
    }
    return entries_.push_back({name, nullptr}).value;
  }

  /// Puts each at its index among `inputs`.
  Values positional(std::string_view op, int64_t opset, Values inputs = {}) const {
    for (const Entry& entry : entries_) {
      const size_t index = detail::input_index(find_schema(op, opset), op, entry.name);
      inputs.resize(std::max(inputs.size(), index + 1));
      inputs[index] = entry.value;
    }
    return inputs;
  }

 private:
  List<Entry> entries_;
};

}  // namespace graft
