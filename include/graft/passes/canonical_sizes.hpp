#pragma once

#include <graft/passes/graph_sink.hpp>

namespace graft {

namespace detail {

/// The contents of a computed int64 scalar or list, if they can all be read from earlier values.
inline const Shape* rewritable_sizes(Value value, const Graph& graph, const SizeWriter& sizes) {
  if (!value || !value->producer() || value->constant() || value->graph() != &graph) return nullptr;
  const std::optional<Shape>& elements = value->facts.elements;
  return elements && value->type() == ElementType::Int64 && value->rank() <= 1 && sizes.can_read(*elements) ? &*elements
                                                                                                            : nullptr;
}

inline void give_constant_shape(Graph& graph, Node reshape, GraphSink& sink) {
  if (!reshape->input(1) || reshape->input(1)->constant() || !reshape->output()->has_shape()) return;
  const auto entries = constant_reshape(reshape->input(0)->facts.shape, reshape->output()->shape(), open_axis(reshape));
  if (!entries) return;
  graph.set_input(reshape, 1, sink.make_constant(Tensor::of(*entries)));
  if (const Attribute* allowzero = reshape->find_attribute("allowzero"))
    graph.edit(reshape).attributes.erase(allowzero);
}

}  // namespace detail

/// Gives the shape plumbing one form, whichever exporter wrote it. A Reshape gets a constant shape where 0 and -1 can
/// say it. Any other list of sizes is a Concat of numbers and of sizes read from the first value that has them.
/// It makes each of those anew, so `remove_duplicates` and `remove_dead_code` must follow.
inline void canonicalize_sizes(Model& model) {
  detail::visit_with_sizes(model, [](Graph& graph, Node node, detail::GraphSink& sink, detail::SizeWriter& sizes) {
    if (graph.opset() < 9) return node->outputs();  // older ones lack the operators for it
    // A node that only computes sizes goes with the last of its readers.
    if (detail::rewritable_sizes(node->output(), graph, sizes)) return node->outputs();
    if (node->is("Reshape")) detail::give_constant_shape(graph, node, sink);
    for (size_t index = 0; index < node->inputs().size(); ++index) {
      Value input = node->input(index);
      if (const Shape* elements = detail::rewritable_sizes(input, graph, sizes)) {
        graph.set_input(node, index,
                        input->rank() == 0 ? sizes.write((*elements)[0], true) : sizes.write_list(*elements));
      }
    }
    return node->outputs();
  });
}

}  // namespace graft
