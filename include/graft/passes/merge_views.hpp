#pragma once

#include <graft/analysis/layout.hpp>
#include <graft/passes/graph_sink.hpp>

namespace graft {

namespace detail {

/// A layout as Reshape, Transpose, Reshape. A step that would change nothing is left out.
struct ViewPlan {
  Shape split;
  Ints permutation;  // empty for none

  Shape transposed() const {
    Shape shape;
    for (const int64_t axis : permutation) shape.push_back(split[static_cast<size_t>(axis)]);
    return permutation.empty() ? split : shape;
  }
  size_t steps(const Shape& source, const Shape& result) const {
    return (split != source ? 1U : 0U) + (permutation.empty() ? 0U : 1U) + (transposed() != result ? 1U : 0U);
  }
};

/// The permutation that turns the axes of `shape` into `axes`, if there is one.
inline Ints permutation_onto(const Shape& shape, const List<List<Run>>& axes) {
  const Layout source = Layout::contiguous(shape);
  Ints permutation;
  for (const List<Run>& wanted : axes) {
    for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
      if (source.axes[static_cast<size_t>(axis)] != wanted || permutation.contains(axis)) continue;
      permutation.push_back(axis);
      break;
    }
  }
  return permutation.size() == shape.size() && axes.size() == shape.size() ? permutation : Ints{};
}

/// Splits the source into exactly these runs, in their memory order.
inline std::optional<ViewPlan> plan_from_runs(const List<Run>& runs) {
  ViewPlan plan{Shape(runs.size()), Ints(runs.size(), -1)};
  Dim step = 1;
  for (size_t axis = runs.size(); axis-- > 0;) {
    size_t found = 0;
    while (found < runs.size() && (runs[found].step != step || plan.permutation[found] >= 0)) ++found;
    if (found == runs.size()) return std::nullopt;
    plan.permutation[found] = static_cast<int64_t>(axis);
    plan.split[axis] = runs[found].size;
    step = step * runs[found].size;
  }
  return plan;
}

inline std::optional<ViewPlan> plan_view(const Shape& source, const Layout& layout) {
  if (layout.is_contiguous()) return ViewPlan{source, {}};
  if (Ints permutation = permutation_onto(source, layout.axes); !permutation.empty())
    return ViewPlan{source, permutation};
  List<Run> runs;
  for (const List<Run>& axis : layout.axes) runs.append(axis);
  return plan_from_runs(runs);
}

/// Before opset 14's `allowzero`, a computed size of 0 would copy the input's size.
inline bool can_reshape(const Graph& graph, const Shape& from, const Shape& to, SizesSoFar& sizes) {
  if (from == to) return true;
  if (graph.opset() < 5) return false;
  return constant_reshape(from, to, relations_of(graph)) || (graph.opset() >= 14 && sizes.can_read(to));
}

inline Value write_view(const Values& chain, size_t source, const ViewPlan& plan, Graph& graph, GraphSink& sink,
                        SizeWriter& sizes) {
  const auto made = [&](Value value, const Shape& shape) {
    graph.edit(value).facts.shape = shape;
    Node alike = nullptr;  // the node that messages name: the first with this operator, or the last for the final shape
    for (size_t index = source; index-- > 0;) {
      Node original = chain[index]->producer();
      name_after(graph.edit(value->producer()), original);
      if (original->op == value->producer()->op && (!alike || shape == chain[0]->shape())) alike = original;
    }
    if (alike) graph.edit(value->producer()).written_as = alike->describe();
    return value;
  };
  Value value = chain[source];
  if (plan.split != value->shape()) value = made(sizes.reshape(value, plan.split), plan.split);
  if (!plan.permutation.empty())
    value = made(sink.make_node("Transpose", {value}, {{"perm", plan.permutation}}), plan.transposed());
  return value->shape() == chain[0]->shape() ? value : made(sizes.reshape(value, chain[0]->shape()), chain[0]->shape());
}

/// Whether the chain is a non-trivial Transpose and a change of rank, in either order. No single node does both.
inline bool is_shortest_pair(const Values& chain) {
  Node outer = chain[0]->producer();
  Node transpose = outer->is("Transpose") ? outer : chain[1]->producer();
  const Attribute* permutation = transpose->is("Transpose") ? transpose->find_attribute("perm") : nullptr;
  if (!permutation || permutation->ints.size() != transpose->output()->rank() || chain[0]->rank() == chain[2]->rank())
    return false;
  int64_t last = -1;
  for (size_t axis = 0; axis < permutation->ints.size(); ++axis) {
    if (transpose->output()->shape()[axis] == 1) continue;
    if (permutation->ints[axis] < last) return true;
    last = permutation->ints[axis];
  }
  return false;
}

/// Returns the replacement for the node's output, or the output itself.
inline Value merge_view(Graph& graph, Node node, GraphSink& sink, SizesSoFar& sizes) {
  Value output = node->output();
  Value input = node->input(0);
  if (!(input->producer() && is_view(input->producer())) && input->facts.shape != output->facts.shape) return output;
  if (Value same = without_idle_views(output, &graph); same != output) {
    graph.replace_uses(output, same);
    erase_unread(graph, {output});
    return same;
  }
  Values chain = view_chain(output, &graph);
  for (size_t index = 0; index + 1 < chain.size(); ++index) {
    if (chain[index]->producer()->is("Expand")) chain.truncate(index + 1);
  }
  size_t unshared = 1;  // the nodes that die with this one
  while (unshared < chain.size() && chain[unshared]->uses().size() == 1) ++unshared;
  for (size_t source = chain.size(); source-- > 2;) {
    if (source == 2 && is_shortest_pair(chain)) break;
    const Shape& from = chain[source]->shape();
    const auto layout = layout_of(chain, source);
    const auto plan = layout ? plan_view(from, *layout) : std::nullopt;
    if (!plan || (!plan->permutation.empty() && plan->steps(from, output->shape()) >= std::min(source, unshared)))
      continue;
    if (!can_reshape(graph, from, plan->split, sizes) ||
        !can_reshape(graph, plan->transposed(), output->shape(), sizes))
      continue;
    Value merged =
        write_view(chain, source, *plan, graph, sink, sizes.writer_for(joined(plan->split, output->shape())));
    sink.succeed(output, merged);
    return merged;
  }
  return output;
}

}  // namespace detail

/// Shortens each chain of Reshape, Transpose, Squeeze, Unsqueeze and Flatten to the fewest nodes that move the elements
/// the same way, which may be none.
inline void merge_views(Model& model) {
  detail::visit_with_sizes(model, [](Graph& graph, Node node, detail::GraphSink& sink, detail::SizesSoFar& sizes) {
    const bool applies =
        is_view(node) && !node->is("Identity") && detail::is_standard(node) && !node->output()->uses().empty();
    return applies ? detail::merge_view(graph, node, sink, sizes) : nullptr;
  });
}

}  // namespace graft
