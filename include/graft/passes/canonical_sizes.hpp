#pragma once

#include <graft/passes/graph_sink.hpp>

namespace graft {

namespace detail {

/// The contents of a computed int64 scalar or list, if they can all be read from earlier values.
inline const Shape* rewritable_sizes(Value value, const Graph& graph, SizesSoFar& sizes) {
  if (!value || !value->facts.elements || !value->producer() || value->constant() || value->graph() != &graph)
    return nullptr;
  const Shape& elements = *value->facts.elements;
  return value->type() == ElementType::Int64 && value->rank() <= 1 && sizes.can_read(elements) ? &elements : nullptr;
}

inline void give_constant_shape(Graph& graph, Node reshape, GraphSink& sink) {
  if (!reshape->input(1) || reshape->input(1)->constant() || !reshape->output()->has_shape()) return;
  const auto entries =
      constant_reshape(reshape->input(0)->facts.shape, reshape->output()->shape(), relations_of(graph));
  if (!entries) return;
  graph.set_input(reshape, 1, sink.make_constant(Tensor::of(*entries)));
  if (const Attribute* allowzero = reshape->find_attribute("allowzero"))
    graph.edit(reshape).attributes.erase(allowzero);
}

/// Whether `old` is structurally equal to `made`. That comes from the size writer, so all its attributes are integers.
inline bool is_written_alike(Value made, Value old) {
  if (made == old || !old) return made == old;
  if (!made->producer() || !old->producer()) {
    const auto is_stored = [](Value value) { return value->constant() && !value->producer(); };
    return is_stored(made) && is_stored(old) && made->facts.elements && made->facts == old->facts;
  }
  Node a = made->producer();
  Node b = old->producer();
  bool alike = made->facts.elements && a->op == b->op && made->graph() == old->graph() && b->outputs().size() == 1 &&
               a->inputs().size() == b->inputs().size() && a->attributes.size() == b->attributes.size();
  for (size_t i = 0; alike && i < a->attributes.size(); ++i)
    alike = a->attributes[i].name == b->attributes[i].name && a->attributes[i].ints == b->attributes[i].ints;
  if (alike && a->is("Shape")) return a->input(0) == b->input(0);
  for (size_t i = 0; alike && i < a->inputs().size(); ++i) alike = is_written_alike(a->input(i), b->input(i));
  return alike;
}

/// Emits each list of sizes once per graph, and keeps an existing one that is already canonical.
class SizeLists {
 public:
  Value canonical(Value old, const Shape& elements, Graph& graph, SizeWriter& writer) {
    Value& kept = lists_[&graph][old->rank() == 0 ? elements[0].text() : to_string(elements)];
    if (kept) return kept;
    kept = old->rank() == 0 ? writer.write(elements[0], true) : writer.write_list(elements);
    if (is_written_alike(kept, old)) erase_unread(graph, {std::exchange(kept, old)});
    return kept;
  }

 private:
  Map<const Graph*, Map<std::string, Value>> lists_;
};

}  // namespace detail

/// Puts shape computations in a canonical form, whichever exporter wrote them. A Reshape gets a constant shape where 0
/// and -1 can express it. Any other list of sizes becomes a Concat of constants and of sizes read from the first value
/// that has them. `remove_duplicates` and `remove_dead_code` must follow.
inline void canonicalize_sizes(Model& model) {
  detail::SizeLists lists;
  detail::visit_with_sizes(
      model, [&](Graph& graph, Node node, detail::GraphSink& sink, detail::SizesSoFar& sizes) -> Value {
        if (graph.opset() < 9) return nullptr;  // older ones lack the operators for it
        // A node that only computes sizes becomes dead once its users are rewritten.
        if (detail::rewritable_sizes(node->output(), graph, sizes)) return nullptr;
        if (node->is("Reshape")) detail::give_constant_shape(graph, node, sink);
        for (size_t index = 0; index < node->inputs().size(); ++index) {
          Value input = node->input(index);
          const Shape* elements = detail::rewritable_sizes(input, graph, sizes);
          Value canonical = elements ? lists.canonical(input, *elements, graph, sizes.writer_for(*elements)) : input;
          if (canonical != input) graph.set_input(node, index, canonical);
        }
        return nullptr;
      });
}

}  // namespace graft
