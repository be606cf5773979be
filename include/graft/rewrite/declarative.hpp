#pragma once

#include <graft/pattern/operators.hpp>
#include <graft/rewrite/rule.hpp>

namespace graft {

namespace detail {

constexpr bool is_buildable(const Term& term) {
  using enum Term::Kind;
  if (term.kind == Var || term.kind == Each) return term.parts[0]->kind == Any;
  if (term.kind == Const) return !term.name.empty();
  if (term.kind == Scalar) return !term.literals.empty();
  bool buildable = term.kind == Like || term.names_attribute() || term.kind == Absent || term.kind == Optional ||
                   term.kind == Rest || (term.kind == Op && term.naming != Term::Naming::Set);
  for (const Term* part : term.parts) {
    const bool is_placed = (part->kind == Each) == (term.kind == Rest) &&
                           (term.kind != Optional || part->kind == Var || part->kind == Const);
    buildable = buildable && is_placed && is_buildable(*part);
  }
  return buildable;
}

/// Within an Optional, a name may be one that the pattern does not always bind.
constexpr bool reads_only_captures(const Term& replacement, const Term& pattern, Presence least = Presence::Always) {
  using enum Term::Kind;
  const auto has = [&](Sort sort, std::string_view name) { return presence(pattern, sort, name) >= least; };
  if (replacement.kind == Var || replacement.kind == Const) return has(Sort::Value, replacement.name);
  if (replacement.kind == AttrVar) return has(Sort::Attribute, replacement.variable);
  if (replacement.kind == Each) return presence(pattern, Sort::List, replacement.name) != Presence::Never;
  bool bound = replacement.kind != Like || has(Sort::Node, replacement.name) || has(Sort::Value, replacement.name);
  for (const Term* part : replacement.parts)
    bound = bound && reads_only_captures(*part, pattern, replacement.kind == Optional ? Presence::Sometimes : least);
  return bound;
}

constexpr bool has_wrong_kind(const Term& term) {
  return term.kind == Term::Kind::Op && name_faults(term, true).has_wrong_kind;
}

/// An Attr for a node of `op`, which decides whether one literal is a list, and an integer a float.
inline Attribute build_attribute(const Term& term, std::string_view op) {
  using Kind = Attribute::Kind;
  const NameRow* row = find_name_row(op);
  const AttributeSchema* known = row ? nullptr : find_attribute_schema(op, term.name, INT64_MAX);
  const std::string_view kind = row ? row->kind_of(term.name) : known ? name_of_kind(known->kind) : "";
  bool real = kind.starts_with("float");
  for (const Literal& literal : term.literals) real = real || literal.kind == Literal::Kind::Real;
  constexpr std::string_view usual_lists = "axes perm pads strides dilations kernel_shape starts ends split shape";
  const bool list = term.literals.size() > 1 || (kind.empty() ? has_word(usual_lists, term.name) : kind.ends_with('s'));
  Attribute attribute;
  attribute.name = term.name;
  for (const Literal& literal : term.literals) {
    if (literal.kind == Literal::Kind::Text) {
      attribute.kind = list ? Kind::StringList : Kind::String;
      attribute.strings.push_back(literal.text.data());
    } else if (real) {
      attribute.kind = list ? Kind::FloatList : Kind::Float;
      attribute.floats.push_back(static_cast<float>(literal.real));
    } else {
      attribute.kind = list ? Kind::IntList : Kind::Int;
      attribute.ints.push_back(literal.integer);
    }
  }
  return attribute;
}

/// Builds the table of a replacement.
class Replacement {
 public:
  Replacement(const Captures& captures, Builder& builder) : captures_(&captures), builder_(&builder) {}

  /// A Scalar that nothing else gives a type takes `type`.
  Value value(const Term& term, ElementType type) const {
    switch (term.kind) {
      case Term::Kind::Scalar: return builder_->scalar(type, term.literals[0].real);
      case Term::Kind::Absent: return nullptr;
      case Term::Kind::Optional: return value(*term.parts[0], type);
      case Term::Kind::Op:
      case Term::Kind::Like: return node(term, type, 1)[0];
      default: return captures_->value(term.name);
    }
  }

  /// For an Outputs: the output of the new node for each root.
  Values whole_node(const Term& term) const {
    Value first = captures_->root();
    const Values outputs = node(term, first->type(), first->producer()->outputs().size());
    Values results;
    for (Value root : captures_->roots()) results.push_back(outputs.at(root->output_index()));
    return results;
  }

 private:
  /// An Op gets so many outputs, and a Like those of its model.
  Values node(const Term& term, ElementType type, size_t outputs) const {
    Node model = term.kind == Term::Kind::Like ? captures_->node(term.name) : nullptr;
    if (term.kind == Term::Kind::Like && !model) builder_->refuse("{} is not the result of a node", term.name);
    const std::string op(model ? model->op : term.name);
    Values inputs = inputs_of(term, op, type);
    if (model && inputs.empty()) inputs = model->inputs();
    Attributes attributes;
    for (const Term* part : term.parts) {
      if (part->kind == Term::Kind::Attr) attributes.push_back(build_attribute(*part, op));
      if (part->kind == Term::Kind::AttrVar) carry_over(*part, op, inputs, attributes);
    }
    if (model) return builder_->copy(model, inputs, attributes)->producer()->outputs();
    return builder_->op_with_outputs(term.naming == Term::Naming::Verbatim ? verbatim_mark + op : op, inputs, outputs,
                                     attributes);
  }

  Values inputs_of(const Term& term, std::string_view op, ElementType type) const {
    Values inputs;
    List<std::pair<size_t, const Term*>> scalars;
    for (const Term* part : term.parts) {
      if (part->constrains_node()) continue;
      if (part->kind == Term::Kind::Scalar) scalars.push_back({inputs.size(), part});
      if (part->kind == Term::Kind::Rest) {
        inputs.append(captures_->values(part->parts[0]->name));
      } else {
        inputs.push_back(part->kind == Term::Kind::Scalar ? nullptr : value(*part, type));
      }
    }
    const Values others = inputs;
    for (const auto& [index, scalar] : scalars) inputs[index] = value(*scalar, scalar_type(op, index, others, type));
    return inputs;
  }

  /// The type that the record ties this input to; else that of the last other input that is no condition.
  ElementType scalar_type(std::string_view op, size_t index, const Values& others, ElementType type) const {
    const OperatorSchema* schema = find_schema(op, builder_->opset());
    const Parameter* own = schema ? schema->input(index) : nullptr;
    if (own && own->type != ElementType::Unknown) return own->type;
    for (size_t other = 0; other < others.size(); ++other) {
      if (!others[other] || others[other]->type() == ElementType::Bool) continue;
      type = others[other]->type();
      if (own && schema->input(other) && schema->input(other)->type_variable == own->type_variable) return type;
    }
    return !own || own->takes(type) ? type : ElementType::Int64;
  }

  /// An input stays an input, so it keeps its precision and may be known only at run time.
  void carry_over(const Term& variable, std::string_view op, Values& inputs, Attributes& attributes) const {
    const Binding& binding = *captures_->find(Sort::Attribute, variable.variable);
    const auto index = input_for_attribute(op, variable.name, builder_->opset());
    if (Value input = input_in_place_of(binding.node, binding.attribute); input && index) {
      inputs.resize(std::max(inputs.size(), *index + 1));
      inputs[*index] = input;
      return;
    }
    std::optional<Attribute> found = captures_->attribute(variable.variable);
    if (!found) return;
    if (found->kind == Attribute::Kind::Opaque)
      builder_->refuse(binding.node, "its {} is known only at run time", binding.attribute);
    found->name = variable.name;
    found->passthrough = {};
    const NameRow* row = find_name_row(op);
    if (const std::string_view kind = row ? row->kind_of(variable.name) : ""; !kind.empty()) {  // `axis` to `axes`
      using enum Attribute::Kind;
      const bool is_list = kind.ends_with('s') || found->ints.size() + found->floats.size() != 1;
      if (!found->ints.empty()) found->kind = is_list ? IntList : Int;
      if (!found->floats.empty()) found->kind = is_list ? FloatList : Float;
    }
    attributes.push_back(*std::move(found));
  }

  const Captures* captures_;
  Builder* builder_;
};

}  // namespace detail

/// A rule without a body. `To` is made of Op, Like, Attr, AttrVar, Absent, Scalar and the captures of `From`: a Var or
/// Const, one in an Optional if it may be missing, or an Each in a Rest. For Outputs, its node replaces the whole node.
template <Name rule_name, class From, class To>
struct Rewrite : Rule<rule_name, From> {
  static_assert(detail::is_buildable(To::term) && To::term.matches_value() && To::term.kind != detail::Term::Kind::Each,
                "graft: a replacement is made of Op, Like, Attr, AttrVar, Absent, Scalar<value> and captures");
  static_assert(detail::reads_only_captures(To::term, From::term),
                "graft: the replacement uses a name that the pattern does not always capture");
  static_assert(!detail::contains(To::term, detail::has_wrong_kind),
                "graft: the attribute has another kind; in a replacement, write a float as 1.0");

  static constexpr const detail::Term* replacement = &To::term;

  static auto rewrite(const Match<From>& match, Builder& builder) {
    const detail::Replacement made(match.captures(), builder);
    if constexpr (From::term.kind == detail::Term::Kind::Outputs) {
      static_assert(To::term.is_node() || To::term.kind == detail::Term::Kind::Like,
                    "graft: a whole node is replaced by an Op or Like");
      return made.whole_node(To::term);
    } else {
      return made.value(To::term, match.root()->type());
    }
  }
};

}  // namespace graft
