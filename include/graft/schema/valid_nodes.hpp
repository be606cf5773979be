#pragma once
// Whether a node that a rule writes is one that its operator's record allows. A mistake of the rule is a Bug; what
// depends on the model's opset or types is a Refusal.

#include <graft/schema/attributes.hpp>
#include <graft/schema/operator_names.hpp>

namespace graft::detail {

/// A refusal that the driver may lift by raising the opset.
class OpsetTooOld : public Refusal {
 public:
  OpsetTooOld(int64_t needed, int64_t actual, std::string_view why)
      : Refusal("{}, which needs opset {} and not {}", why, needed, actual), version(needed) {}

  int64_t version;
};

/// An operator with a domain may be one that nobody has registered, unless it is one typo away from a known one.
inline void check_operator_name(std::string_view op) {
  if (find_schema(op) || find_name_row(op) || op.starts_with("::")) return;
  NearestName nearest{op};
  for (const List<OperatorSchema>& versions : operator_registry().entries()) {
    const std::string_view name = versions[0].name;
    if (has_domain(name)) nearest.offer(name, has_domain(op) ? name : name.substr(name.rfind(':') + 1));
  }
  const std::string_view listed = correction_of_operator(op);
  if (listed.empty() && !nearest.is_typo()) return;
  const bool is_registered = nearest.is_typo() && (listed.empty() || nearest.distance < typing_distance(op, listed));
  throw Bug("there is no operator {:?}; did you mean {}? For one of your own, write \"{}{}\"", op,
            is_registered ? nearest.name : listed, verbatim_mark, op);
}

inline void check_attribute_name(std::string_view op, std::string_view name) {
  const NameRow* row = find_name_row(op);
  const OperatorSchema* schema = find_schema(op);
  if (schema && schema->attribute(name)) return;
  NearestName nearest{name, row ? correction_of_attribute(*row, name) : schema ? "(none)" : ""};
  for (size_t index = 0; !row && schema && index < schema->attributes.size(); ++index)
    nearest.offer(schema->attributes[index].name, schema->attributes[index].name);
  if (nearest.name == "(none)") throw Bug("{} has no attribute {:?}, nor any other", op, name);
  if (!nearest.name.empty()) throw Bug("{} has no attribute {:?}; did you mean {}?", op, name, nearest.name);
}

/// The first later version of the operator that passes the test; null for none.
inline const OperatorSchema* later_version(const OperatorSchema& schema,
                                           const std::function<bool(const OperatorSchema&)>& test) {
  for (const OperatorSchema& version : *operator_registry().find(schema.name)) {
    if (version.since > schema.since && test(version)) return &version;
  }
  return nullptr;
}

/// False if the attribute is to be left out: it is newer than the model's opset, and at its default.
inline bool check_attribute(std::string_view op, const Attribute& attribute, int64_t opset) {
  check_attribute_name(op, attribute.name);
  const OperatorSchema* schema = find_schema(op, opset);
  const AttributeSchema* known = schema ? schema->attribute(attribute.name) : nullptr;
  const NameRow* row = find_name_row(op);
  const std::string_view given = name_of_kind(attribute.kind);
  const std::string_view kind = known && !known->input ? name_of_kind(known->kind)
                                : row                  ? row->kind_of(attribute.name)
                                                       : "";
  // An input may have one number where the attribute had a list, and the type of the data where it had a float.
  const bool is_input = known && known->input && (!attribute.ints.empty() || kind.starts_with(given.substr(0, 3)));
  if (!kind.empty() && given != kind && attribute.kind != Attribute::Kind::Opaque && !is_input)
    throw Bug("the attribute {} of {} takes {}, and is given {}: {}", attribute.name, op, kind, given,
              attribute_text(attribute));
  if (known || !schema || schema->since == 0) return true;
  const OperatorSchema* newer =
      later_version(*schema, [&](const auto& other) { return other.attribute(attribute.name); });
  if (!newer) throw Refusal("{} has no attribute {} in opset {}", op, attribute.name, opset);
  const std::optional<Attribute>& usual = newer->attribute(attribute.name)->default_value;
  if (usual && have_same_value(*usual, attribute)) return false;
  throw OpsetTooOld(newer->since, opset, fmt::format("{} has the attribute {}", op, attribute.name));
}

/// Empty unless two inputs that must have one type have two.
inline std::string mixed_types(Node node) {
  const OperatorSchema* schema = schema_of(node);
  for (size_t index = 1; schema && index < node->inputs().size(); ++index) {
    const Parameter* parameter = schema->input(index);
    Value input = node->input(index);
    if (!input || !parameter || parameter->type_variable.empty() || input->type() == ElementType::Unknown) continue;
    size_t first = 0;
    while (!node->input(first) || schema->input(first)->type_variable != parameter->type_variable ||
           node->input(first)->type() == ElementType::Unknown)
      ++first;
    if (const ElementType type = node->input(first)->type(); type != input->type())
      return fmt::format("input {} of {} is {} and input {} is {}, but they must have one type", first, node->op, type,
                         index, input->type());
  }
  return {};
}

/// Refuses a type that the operator does not take in the model's opset.
inline void check_allowed_types(Node node) {
  const OperatorSchema* schema = schema_of(node);
  for (size_t index = 0; schema && index < node->inputs().size(); ++index) {
    const auto takes_it = [&](const OperatorSchema& version) {
      return !node->input(index) || (version.input(index) && version.input(index)->takes(node->input(index)->type()));
    };
    if (!schema->input(index) || takes_it(*schema)) continue;
    const std::string why = fmt::format("input {} of {} is {}", index, node->op, node->input(index)->type());
    if (const OperatorSchema* newer = later_version(*schema, takes_it))
      throw OpsetTooOld(newer->since, node->graph()->opset(), why);
    throw Refusal("{}, which it does not take", why);
  }
}

/// The checks that need the whole node. Mixed types are the model's fault only if it has such a node itself.
inline void check_new_node(Node node) {
  for (const Attribute& attribute : node->attributes) {
    for (const Attribute* other = node->attributes.begin(); other != &attribute; ++other) {
      if (other->name == attribute.name) throw Bug("{} is given its attribute {} twice", node->op, attribute.name);
    }
  }
  if (const OperatorSchema* schema = schema_of(node)) {
    for (const AttributeSchema& known : schema->attributes) {
      if (known.is_required && !node->find_attribute(known.name))
        throw Bug("{} needs its attribute {}", node->op, known.name);
    }
  }
  if (const std::string fault = mixed_types(node); !fault.empty()) {
    for (const Graph* graph = node->graph(); graph; graph = graph->parent()) {
      for (Node other : graph->nodes()) {
        if (!mixed_types(other).empty()) throw NodeError(other, "{}", mixed_types(other));
      }
    }
    throw Bug("{}", fault);
  }
  check_allowed_types(node);
}

}  // namespace graft::detail
