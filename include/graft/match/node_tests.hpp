#pragma once
// The conditions that look at one node or value and bind nothing.

#include <graft/analysis/layout.hpp>
#include <graft/pattern/operators.hpp>

namespace graft::detail {

inline bool is_commutative(Node node) { return node->inputs().size() == 2 && has_trait(node, Trait::Commutative); }

inline bool scalar_matches(const Term& term, Value value) {
  const auto number = value->scalar();
  if (!number || term.literals.empty()) return number.has_value();
  const Literal& wanted = term.literals[0];
  const Tensor& tensor = *value->constant();
  if (is_float(tensor.type())) {
    // A number that the type flushes to zero or infinity is not that zero or infinity.
    return *number == wanted.real || (*number == rounded_to(tensor.type(), wanted.real) && std::isnormal(*number));
  }
  return wanted.kind == Literal::Kind::Integer ? tensor.values<int64_t>()[0] == wanted.integer : *number == wanted.real;
}

/// Whether broadcasting the one-element `operand` provably leaves the rank of its reader's result as it is.
inline bool keeps_rank(Value operand, Node reader) {
  if (operand->rank() == 0 || !reader || reader->inputs().size() < 2 || !has_trait(reader, Trait::Elementwise))
    return true;
  size_t as_high = 0;
  for (Value input : reader->inputs())
    as_high += input && input->has_shape() && input->rank() >= operand->rank() ? 1U : 0U;
  return as_high > 1;
}

inline bool is_in_class(Node node, std::string_view name) {
  if (name == elementwise_class) return has_trait(node, Trait::Elementwise);
  return name == view_class ? is_view(node) : name == reshape_class ? is_reshape(node) : name == any_operator;
}

/// Whether the node has an operator that the Op or Parent names.
inline bool has_operator(Node node, const Term& term) {
  if (term.naming != Term::Naming::Set) return node->is(term.name);
  for (std::string_view rest = term.name; !rest.empty();) {
    if (const std::string_view name = take_word(rest, '|'); is_class(name) ? is_in_class(node, name) : node->is(name))
      return true;
  }
  return false;
}

/// For messages.
inline List<std::string> operator_texts(const Term& term) {
  List<std::string> texts;
  for (const std::string_view name : operators_of(term)) {
    const bool is_named = term.naming != Term::Naming::Set || !is_class(name);
    texts.push_back(is_named ? std::string(name)
                             : fmt::format("any {}{}operator", name.substr(1), name.size() > 1 ? " " : ""));
  }
  return texts;
}

/// Whether an attribute of one node is that of another. One that is only known at run time must be the same value.
inline bool have_same_attribute(Node a, std::string_view of_a, Node b, std::string_view of_b) {
  const auto first = effective_attribute(a, of_a);
  const auto second = effective_attribute(b, of_b);
  if (!first || !second) return !first && !second;
  Value input = input_in_place_of(a, of_a);
  return (input && input == input_in_place_of(b, of_b)) ||
         have_same_value(with_normal_axes(*first, a), with_normal_axes(*second, b));
}

inline bool attribute_matches(const Term& term, Node node) {
  const auto found = effective_attribute(node, term.name);
  if (!found || found->ints.size() + found->floats.size() + found->strings.size() != term.literals.size()) return false;
  const int64_t rank = rank_for_axes(node, term.name);
  const auto normal = [rank](int64_t axis) { return axis < 0 ? axis + rank : axis; };
  for (size_t i = 0; i < term.literals.size(); ++i) {
    const Literal& wanted = term.literals[i];
    bool equal = false;
    if (wanted.kind == Literal::Kind::Text) {
      equal = !found->strings.empty() && found->strings[i] == wanted.text.data();
    } else if (!found->floats.empty()) {
      equal = found->floats[i] == static_cast<float>(wanted.real);
    } else if (!found->ints.empty()) {
      equal = wanted.kind == Literal::Kind::Integer && normal(found->ints[i]) == normal(wanted.integer);
    }
    if (!equal) return false;
  }
  return true;
}

/// Whether one of the Op's Attr, AttrVar and Ignore parts stands for this input.
inline bool read_as_attribute(const Term& op, Node node, size_t input) {
  for (const Term* part : op.parts) {
    if (!part->names_attribute() && part->kind != Term::Kind::Ignore) continue;
    for (std::string_view names = part->name; !names.empty();) {
      if (input_for_attribute(node->op, take_word(names), node->graph()->opset()) == input) return true;
    }
  }
  return false;
}

/// Tests everything about an Op except its inputs and captures.
inline bool node_matches(const Term& op, Value value, bool is_any_output) {
  Node node = value->producer();
  int64_t output = 0;
  for (const Term* part : op.parts) {
    if (part->kind == Term::Kind::Output) output = part->low;
    if (part->kind == Term::Kind::Attr && !attribute_matches(*part, node)) return false;
    if (part->kind != Term::Kind::Opset) continue;
    const int64_t version = node->graph()->opset(node->domain());
    if (version < part->low || version > part->high) return false;
  }
  return is_any_output || std::cmp_equal(value->output_index(), output);
}

/// A cheap pre-filter: false if the term's first test is sure to fail at this value.
inline bool may_start_at(const Term& term, Value value) {
  using enum Term::Kind;
  if (!value) return term.kind == Absent || term.kind == Optional || term.kind == Rest;
  switch (term.kind) {
    case Op:
    case Parent: return value->producer() && has_operator(value->producer(), term);
    case Const:
    case Scalar:
    case Factor: return value->constant() != nullptr;
    case Var:
    case Each:
    case Shaped:
    case Local:
    case Where: return may_start_at(*term.parts[0], value);
    case Either:
    case Repeat:
      for (const Term* part : term.parts) {
        if (may_start_at(*part, value)) return true;
      }
      return false;
    default: return true;
  }
}

/// False if every match of the term needs an operator that is not among `ops`.
inline bool may_occur(const Term& term, const Set<std::string>& ops) {
  using enum Term::Kind;
  if (term.kind == Optional || term.kind == Rest) return true;
  if (term.kind == Repeat) return may_occur(*term.parts[1], ops);
  bool has_one = !term.is_node();
  for (const std::string_view name : has_one ? List<std::string_view>{} : operators_of(term))
    has_one = has_one || is_class(name) || ops.contains(name);
  if (!has_one) return false;
  for (const Term* part : term.parts) {
    if (may_occur(*part, ops) == (term.kind == Either)) return term.kind == Either;
  }
  return term.kind != Either;
}

/// The operators that a term can match at its root, so that other nodes are skipped without running the matcher.
class RootIndex {
 public:
  explicit RootIndex(const Term& term) { add(term); }

  bool admits(Node node) const {
    return any_ || std::any_of(ops_.begin(), ops_.end(), [&](std::string_view op) { return node->is(op); });
  }

  bool admits_any() const { return any_; }
  const List<std::string_view>& ops() const { return ops_; }

 private:
  void add(const Term& term) {
    using enum Term::Kind;
    if (term.is_node()) {
      for (const std::string_view name : operators_of(term)) {
        any_ = any_ || is_class(name);
        if (!ops_.contains(name)) ops_.push_back(name);
      }
    } else if (term.kind == Either || term.kind == Repeat) {
      for (const Term* part : term.parts) add(*part);
    } else if (!term.parts.empty()) {
      add(*term.parts[0]);
      if (term.kind == View) ops_.append({view_ops.begin(), view_ops.end()});
    } else if (term.kind != Inner) {
      any_ = true;
    }
  }

  List<std::string_view> ops_;
  bool any_ = false;
};

}  // namespace graft::detail
