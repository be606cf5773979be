#pragma once
// Whether a node has the form that its operator's record describes.

#include <graft/schema/operator_schema.hpp>

namespace graft::detail {

/// Empty if the node has the inputs and outputs that the schema asks for.
inline std::string arity_fault(Node node, const OperatorSchema& schema) {
  size_t count = node->inputs().size();
  while (schema.since == 0 && count > 0 && !node->input(count - 1)) --count;  // ONNX Runtime's builders pad the list
  if (count < schema.least_inputs() || (count > 0 && !schema.input(count - 1)))
    return fmt::format("cannot have {}", counted(count, "input"));
  for (size_t index = 0; index < count; ++index) {
    const Parameter& parameter = *schema.input(index);
    if (!node->input(index) && (!parameter.is_optional || parameter.is_variadic))
      return fmt::format("lacks its input {}", index);
  }
  for (Value output : node->outputs()) {
    if (output && !schema.output(output->output_index()))
      return fmt::format("cannot have {}", counted(node->outputs().size(), "output"));
  }
  return schema.least_outputs() > 0 && !node->output() ? "lacks its output" : "";
}

/// Throws when a known operator has the wrong number of inputs or outputs, so that no pass has to check.
inline void check_arity(Node node) {
  const OperatorSchema* schema = schema_of(node);
  if (const std::string fault = schema ? arity_fault(node, *schema) : ""; !fault.empty())
    throw Error("{} {}", node->describe(), fault);
}

/// Whether a node has the name of a known operator but not its form: it has a further attribute or input, or its opset
/// is newer than the record. Released opsets have gained attributes, and new ones have changed meanings.
inline bool has_unknown_form(Node node, int64_t newest_known_opset) {
  const OperatorSchema* schema = schema_of(node);
  if (!schema) return false;
  if (schema->since > 0 && node->graph()->opset() > newest_known_opset) return true;
  if (node->domain() == "com.microsoft" && node->graph()->opset("com.microsoft") > 1) return true;
  for (const Attribute& attribute : node->attributes) {
    const AttributeSchema* known = schema->attribute(attribute.name);
    if (!known || known->input) return true;
  }
  for (size_t index = 0; index < node->inputs().size(); ++index) {
    const Parameter* parameter = schema->input(index);
    if (node->input(index) ? !parameter || parameter->role == Parameter::Role::Unsupported
                           : !parameter && schema->since > 0)
      return true;
  }
  // For an operator of the model's opset, a missing input is an error in the file.
  return !is_standard(node) && !arity_fault(node, *schema).empty();
}

}  // namespace graft::detail
