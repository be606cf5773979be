#pragma once
// Nodes that do nothing, and nodes that have a plainer spelling.

#include <graft/passes/graph_sink.hpp>

namespace graft {

namespace detail {

/// `operand`, if the node combines it with a neutral constant that does not change its shape. Adding a float zero is
/// not among these: it turns -0 into 0.
inline Value beside_neutral(Node node, size_t operand) {
  Value value = node->input(operand);
  Value constant = node->input(1 - operand);
  const bool additive = node->is("Add") || node->is("Sub");
  if (constant->scalar() != (additive ? 0.0 : 1.0) || (additive && !is_integer(constant->type()))) return nullptr;
  return is_scalar_for(value, constant) ? value : nullptr;
}

inline bool slices_nothing_off(Node node) {
  const Shape& shape = node->input(0)->shape();
  for (size_t axis = 0; node->output()->has_shape() && axis < std::min(shape.size(), node->output()->rank()); ++axis) {
    if (are_unequal(shape[axis], node->output()->shape()[axis])) return false;
  }
  for (size_t axis = 0; const SliceRange& range : slice_ranges({node, {}})) {
    if (range.start != 0 || range.step != 1 || range.count != shape[axis++]) return false;
  }
  return true;
}

inline bool drops_nothing(Node dropout) {
  const bool training = dropout->input(2) && dropout->input(2)->scalar() != 0.0;
  return dropout->graph()->opset() >= 7 && !training && (!dropout->output(1) || dropout->output(1)->uses().empty());
}

/// The input that the node passes on unchanged, if any. May throw Error.
inline Value passed_on(Node node) {
  Value input = node->input(0);
  if (node->is("Mul") || node->is("Add")) return beside_neutral(node, 0) ? input : beside_neutral(node, 1);
  if (node->is("Div") || node->is("Sub")) return beside_neutral(node, 0);
  bool idle = node->is("Identity") || (node->is("Concat") && node->inputs().size() == 1);
  if (node->is("Cast") || node->is("CastLike"))
    idle = input->type() != ElementType::Unknown && input->type() == node->output()->type();
  if (node->is("Slice")) idle = input->has_shape() && slices_nothing_off(node);
  if (node->is("Dropout")) idle = drops_nothing(node);
  if (node->is("Pad")) {
    const Ints pads = required_attribute(node, "pads").as_ints();
    idle = pads == Ints(pads.size());
  }
  return idle ? input : nullptr;
}

/// A product of two operands with one row, one column and one summed letter, and any batch letters, as a MatMul.
inline Value einsum_as_mat_mul(Node node, GraphSink& sink) {
  const List<std::string> terms = einsum_terms(node);
  if (terms.size() != 3 || !is_float(node->output()->type())) return nullptr;
  std::array<std::string, 8> letters;  // by the terms that have them: bit 0 left, bit 1 right, bit 2 result
  for (const char letter : terms[2] + terms[0] + terms[1]) {
    size_t where = 0;
    for (size_t term = 0; term < terms.size(); ++term) {
      const auto count = static_cast<size_t>(std::count(terms[term].begin(), terms[term].end(), letter));
      if (count > 1) return nullptr;
      where |= count << term;
    }
    if (letters[where].find(letter) == std::string::npos) letters[where] += letter;
  }
  const auto& [none, left_only, right_only, summed, result_only, rows, columns, batch] = letters;
  if (!(left_only + right_only + result_only).empty() || summed.size() != 1 || rows.size() != 1 || columns.size() != 1)
    return nullptr;
  // Einsum would broadcast a summed axis of one; MatMul does not.
  const Dim& left_size = node->input(0)->shape()[terms[0].find(summed)];
  const Dim& right_size = node->input(1)->shape()[terms[1].find(summed)];
  if (left_size != right_size && !(never_one(left_size) && never_one(right_size))) return nullptr;

  const auto arrange = [&](Value value, const std::string& from, const std::string& to) {
    Ints permutation;
    for (const char letter : to) permutation.push_back(static_cast<int64_t>(from.find(letter)));
    return from == to ? value : sink.derived(sink.make_node("Transpose", {value}, {{"perm", permutation}}), node);
  };
  const Values operands{arrange(node->input(0), terms[0], batch + rows + summed),
                        arrange(node->input(1), terms[1], batch + summed + columns)};
  return arrange(sink.derived(sink.make_node("MatMul", operands, {}), node), batch + rows + columns, terms[2]);
}

/// A new value that equals the node's output and is spelled more plainly, if there is one. May throw Error.
inline Value respelled(Node node, GraphSink& sink) {
  if (node->is("Einsum")) return einsum_as_mat_mul(node, sink);
  if ((!node->is("Cast") && !node->is("CastLike")) || !is_arithmetic(node->output()->type())) return nullptr;
  Value input = node->input(0);
  Node before = input->producer();
  const bool widened = before && before->is("Cast") && can_represent(input->type(), before->input(0)->type());
  if (!widened && node->is("Cast")) return nullptr;
  return sink.derived(sink.make_node("Cast", {widened ? before->input(0) : input}, {{"to", node->output()->type()}}),
                      node);
}

inline bool inline_constant_if(Graph& graph, Node node) {
  const auto condition = node->is("If") ? node->input(0)->scalar() : std::nullopt;
  const Attribute* taken = condition ? node->find_attribute(*condition != 0 ? "then_branch" : "else_branch") : nullptr;
  if (!taken || taken->graphs.size() != 1) return false;
  Graph& branch = *taken->graphs[0];
  if (!branch.inputs().empty() || branch.outputs().size() != node->outputs().size()) return false;
  graph.absorb(branch);
  for (size_t index = 0; index < node->outputs().size(); ++index) {
    if (node->output(index)) graph.replace_uses(node->output(index), branch.outputs()[index]);
  }
  graph.erase(node);
  return true;
}

inline bool may_simplify(Node node) {
  if (node->is("Mul") || node->is("Add") || node->is("Div") || node->is("Sub"))
    return (node->input(0) && node->input(0)->constant()) || (node->input(1) && node->input(1)->constant());
  return node->is("Identity") || node->is("Concat") || node->is("Cast") || node->is("CastLike") || node->is("Slice") ||
         node->is("Dropout") || node->is("Pad") || node->is("Einsum") || node->is("If");
}

inline void simplify_node(Graph& graph, Node node) {
  Value output = node->output();
  if (node->is_erased() || !may_simplify(node) || !find_operator(node) || !output || inline_constant_if(graph, node))
    return;
  GraphSink sink(graph);
  try {
    if (Value input = passed_on(node)) {
      // TorchScript stores equal weights once, and keeps the other names on Identity nodes.
      if (node->is("Identity") && input->constant() && !output->is_output()) {
        graph.edit(input).provenance.add_sources({{output->name}, {}, {}});
      }
      graph.replace_uses(output, input);
      graph.erase(node);
    } else if (Value plainer = respelled(node, sink)) {
      sink.succeed(output, plainer);
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): an attribute or shape is not known, so the node stays
  }
}

}  // namespace detail

/// Removes nodes that pass their input on, and the untaken branch of an If with a constant condition. Writes CastLike
/// as Cast, and an Einsum that is a matrix product as MatMul.
inline void simplify(Model& model) {
  for (Graph* graph : model.graphs()) {
    for (Node node : detail::Walk(*graph)) detail::simplify_node(*graph, node);
    sort_nodes(*graph);
  }
}

}  // namespace graft
