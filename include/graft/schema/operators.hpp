#pragma once
// What the standard says about each operator: its inputs, and the defaults of its attributes, by opset.

#include <charconv>

#include <graft/ir/graph.hpp>
#include <graft/schema/contrib_operators.hpp>
#include <graft/support/map.hpp>

namespace graft {

namespace detail {

#include <graft/schema/standard_operators.inc>

struct OperatorRows {
  std::span<const OperatorRow> versions;
  std::span<const AttributeRow> attributes;
  const ContribRow* contrib = nullptr;
};

/// The tables are sorted by operator.
inline OperatorRows rows_of(std::string_view op) {
  static const auto by_operator = [] {
    Map<std::string, OperatorRows> table;
    const auto extend = [](auto& span, const auto& row) {
      span = {span.empty() ? &row : span.data(), span.size() + 1};
    };
    for (const OperatorRow& row : operator_rows) extend(table[row.op].versions, row);
    for (const AttributeRow& row : attribute_rows) extend(table[row.op].attributes, row);
    for (const AttributeRow& row : contrib_attribute_rows) extend(table[row.op].attributes, row);
    for (const ContribRow& row : contrib_rows) table[row.op].contrib = &row;
    return table;
  }();
  const OperatorRows* rows = by_operator.find(op);
  return rows ? *rows : OperatorRows{};
}

/// Null when the standard has no such operator in that opset.
inline const OperatorRow* find_operator(std::string_view op, int64_t opset) {
  const OperatorRow* found = nullptr;
  for (const OperatorRow& row : rows_of(op).versions) {
    if (row.since <= opset) found = &row;
  }
  return found;
}

/// The first opset that has the operator; 0 for one outside the standard.
inline int64_t first_opset(std::string_view op) {
  const auto rows = rows_of(op).versions;
  return rows.empty() ? 0 : rows[0].since;
}

inline const OperatorRow* find_operator(Node node) { return find_operator(node->op, node->graph()->opset()); }

inline const AttributeRow* find_attribute_row(std::string_view op, std::string_view name, int64_t opset) {
  const bool standard = op.find("::") == std::string_view::npos;
  const int64_t version = standard ? std::min<int64_t>(opset, newest_opset) : 1;
  for (const AttributeRow& row : rows_of(op).attributes) {
    if (row.name == name && row.first <= version && version <= row.last) return &row;
  }
  return nullptr;
}

inline Attribute default_attribute(const AttributeRow& row) {
  using Kind = Attribute::Kind;
  Attribute result;
  result.name = row.name;
  result.kind = row.kind;
  for (std::string_view rest = row.text; !rest.empty();) {
    const std::string_view entry = rest.substr(0, rest.find(','));
    rest.remove_prefix(std::min(entry.size() + 1, rest.size()));
    if (row.kind == Kind::Int || row.kind == Kind::IntList) {
      std::from_chars(entry.data(), entry.data() + entry.size(), result.ints.push_back({}));
    } else if (row.kind == Kind::Float || row.kind == Kind::FloatList) {
      std::from_chars(entry.data(), entry.data() + entry.size(), result.floats.push_back({}));
    } else {
      result.strings.push_back(std::string(entry));
    }
  }
  return result;
}

inline Attribute attribute_from_input(std::string_view name, Value input) {
  const Tensor* tensor = input->constant();
  if (tensor && tensor->is_readable()) {
    if (is_float(tensor->type())) return {std::string(name), tensor->values<float>()};
    return {std::string(name), tensor->values<int64_t>()};
  }
  if (const auto ints = input->facts.elements ? to_ints(*input->facts.elements) : std::nullopt) {
    return {std::string(name), *ints};
  }
  Attribute unknown;
  unknown.name = name;
  return unknown;
}

/// The input that stands for an attribute of `op` in later opsets.
inline Tensor attribute_as_input(std::string_view op, const Attribute& attribute, Value first_input) {
  if (attribute.floats.empty())
    return attribute.kind == Attribute::Kind::Int && op == "DFT" ? Tensor::of(attribute.ints).reshaped({})
                                                                 : Tensor::of(attribute.ints);
  if (attribute.kind == Attribute::Kind::FloatList || !first_input) {
    return Tensor::of(ElementType::Float32, {std::ssize(attribute.floats)}, attribute.floats);
  }
  return Tensor::scalar(first_input->type(), attribute.floats[0]);
}

/// The steps of a Slice with `count` ranges. Throws when they are only known at run time.
inline Ints slice_steps(Node slice, size_t count) {
  return slice->input(4) ? attribute_from_input("steps", slice->input(4)).as_ints() : Ints(count, 1);
}

/// The tensor that a Constant node yields, where it is a plain one.
inline std::optional<Tensor> constant_of(const Attribute& value) {
  switch (value.kind) {
    case Attribute::Kind::Tensor: return value.tensors[0];
    case Attribute::Kind::Int: return Tensor::of(ElementType::Int64, {}, value.ints);
    case Attribute::Kind::IntList: return Tensor::of(value.ints);
    case Attribute::Kind::Float: return Tensor::of(ElementType::Float32, {}, value.floats);
    case Attribute::Kind::FloatList: return Tensor::of(ElementType::Float32, {std::ssize(value.floats)}, value.floats);
    default: return std::nullopt;
  }
}

/// The element that a ConstantOfShape repeats.
inline Tensor fill_of(Node node) {
  const Attribute* value = node->find_attribute("value");
  if (!value) return Tensor::scalar(ElementType::Float32, 0);
  if (value->tensors.size() != 1 || value->tensors[0].count() != 1)
    throw Error("{} has no single value", node->describe());
  return value->tensors[0];
}

}  // namespace detail

/// The attribute as written; else the input that replaced it in later opsets; else its default in the model's opset.
/// Its kind is `Opaque` when the value is only known at run time.
inline std::optional<Attribute> attribute(Node node, std::string_view name) {
  if (const Attribute* written = node->find_attribute(name)) return *written;
  const detail::AttributeRow* row = detail::find_attribute_row(node->op, name, node->graph()->opset());
  if (!row) return std::nullopt;
  if (row->input < 0) return detail::default_attribute(*row);
  Value input = node->input(static_cast<size_t>(row->input));
  return input ? std::optional(detail::attribute_from_input(name, input)) : std::nullopt;
}

/// Throws when the attribute has neither a value nor a default.
inline Attribute required_attribute(Node node, std::string_view name) {
  auto found = attribute(node, name);
  if (!found) throw Error("{} has no attribute {:?}", node->describe(), name);
  return *std::move(found);
}

inline int64_t int_attribute(Node node, std::string_view name, int64_t otherwise) {
  if (const Attribute* written = node->find_attribute(name)) return written->as_int();
  const auto found = attribute(node, name);
  return found ? found->as_int() : otherwise;
}

inline double float_attribute(Node node, std::string_view name, double otherwise) {
  const auto found = attribute(node, name);
  return found ? found->as_float() : otherwise;
}

inline Ints ints_attribute(Node node, std::string_view name, const Ints& otherwise) {
  if (const Attribute* written = node->find_attribute(name)) return written->as_ints();
  const auto found = attribute(node, name);
  return found ? found->as_ints() : otherwise;
}

/// Counts a negative axis from the end. Throws when it is out of range.
inline size_t normal_axis(int64_t axis, size_t rank) {
  const auto signed_rank = static_cast<int64_t>(rank);
  if (axis < -signed_rank || axis >= signed_rank) throw Error("axis {} is out of range for rank {}", axis, rank);
  return static_cast<size_t>(axis < 0 ? axis + signed_rank : axis);
}

/// 0, 1, and so on.
inline Ints all_axes(size_t rank) {
  Ints axes;
  while (axes.size() < rank) axes.push_back(std::ssize(axes));
  return axes;
}

/// The permutation of a Transpose whose input has a known rank.
inline Ints permutation_of(Node transpose) {
  const size_t rank = transpose->input(0)->rank();
  const Attribute* written = transpose->find_attribute("perm");
  Ints permutation = written ? written->as_ints() : all_axes(rank);
  if (!written) std::reverse(permutation.begin(), permutation.end());
  bool valid = permutation.size() == rank;
  for (int64_t axis = 0; std::cmp_less(axis, rank); ++axis)
    valid = valid && std::count(permutation.begin(), permutation.end(), axis) == 1;
  if (!valid) throw Error("{} does not permute {} axes", transpose->describe(), rank);
  return permutation;
}

namespace detail {

/// Whether two nodes with this operator and the same inputs may give different results.
inline bool is_random(Node node) {
  return node->op.starts_with("Random") || node->is("Multinomial") || node->is("Bernoulli") || node->is("Dropout");
}

/// The computed float32 input that the node divides by or takes the logarithm of, so that it must not round to 0; or
/// null.
inline Value divisor_of(Node node) {
  const bool inverts = node->is("Pow") && node->input(1)->scalar().value_or(0) < 0;
  if (!node->is("Div") && !node->is("Reciprocal") && !node->is("Log") && !inverts) return nullptr;
  Value value = node->input(node->is("Div") ? 1 : 0);
  return value->type() == ElementType::Float32 && !value->constant() ? value : nullptr;
}

/// Empty if the node has the inputs and outputs that the row asks for.
inline std::string arity_fault(Node node, const OperatorRow& row) {
  const auto count = std::ssize(node->inputs());
  if (count < row.least_inputs || (row.most_inputs >= 0 && count > row.most_inputs))
    return fmt::format("cannot have {}", counted(node->inputs().size(), "input"));
  for (size_t index = 0; index < node->inputs().size(); ++index) {
    const bool optional = ((row.optional_inputs >> std::min<size_t>(index, 31)) & 1U) != 0;
    if (!node->input(index) && !optional) return fmt::format("lacks its input {}", index);
  }
  for (Value output : node->outputs()) {
    if (output && row.most_outputs >= 0 && std::cmp_greater_equal(output->output_index(), row.most_outputs))
      return fmt::format("cannot have {}", counted(node->outputs().size(), "output"));
  }
  return row.least_outputs > 0 && !node->output() ? "lacks its output" : "";
}

inline bool has_word(std::string_view words, std::string_view word) {
  for (size_t start = 0; start < words.size();) {
    const size_t end = std::min(words.find(' ', start), words.size());
    if (words.substr(start, end - start) == word) return true;
    start = end + 1;
  }
  return false;
}

/// Whether a node has the name of an operator that we know, but not its form: it has a further attribute or input, or
/// its opset is newer than the schema. Released opsets have gained attributes, and new ones have changed meanings.
inline bool has_unknown_form(Node node) {
  const auto [versions, defaults, contrib] = rows_of(node->op);
  const auto adds_attribute = [&](std::string_view known) {
    return std::any_of(node->attributes.begin(), node->attributes.end(),
                       [&](const Attribute& attribute) { return !has_word(known, attribute.name); });
  };
  if (contrib) {
    for (size_t index = 0; index < node->inputs().size(); ++index) {
      if (node->input(index) && (index >= contrib->most_inputs || (contrib->unknown_inputs >> index & 1U) != 0))
        return true;
    }
    return adds_attribute(contrib->attributes) || node->graph()->opset("com.microsoft") > 1;
  }
  if (versions.empty()) return false;
  if (node->graph()->opset() > newest_opset) return true;
  const OperatorRow* row = find_operator(node);
  if (!row) return adds_attribute(versions.front().attributes) || !arity_fault(node, versions.front()).empty();
  return adds_attribute(row->attributes) || (row->most_inputs >= 0 && std::ssize(node->inputs()) > row->most_inputs);
}

/// Throws when a standard operator has the wrong number of inputs or outputs, so that no pass has to check.
inline void check_arity(Node node) {
  const OperatorRow* row = find_operator(node);
  if (const std::string fault = row ? arity_fault(node, *row) : ""; !fault.empty())
    throw Error("{} {}", node->describe(), fault);
}

}  // namespace detail

}  // namespace graft
