#pragma once
// A connected set of nodes that can work in any order of axes, and what another order would save.

#include <map>

#include <graft/ir/recipes.hpp>
#include <graft/rules/algebra/reductions.hpp>

namespace graft::rules::detail::layout {

template <class T>
List<T> permuted(const List<T>& entries, const Ints& order) {
  List<T> result;
  for (const int64_t axis : order) result.push_back(entries[static_cast<size_t>(axis)]);
  return result;
}

inline bool is_transpose(Node node, const Graph* graph) {
  return node && node->graph() == graph && node->is("Transpose");
}

/// The new values are the old ones transposed by `order`.
class Region {
 public:
  Region(Node seed, Ints order) : graph_(seed->graph()), order_(std::move(order)) {
    constexpr size_t most_nodes = 512;
    add(seed);
    for (size_t next = 0; next < nodes_.size() && nodes_.size() <= most_nodes; ++next) add_neighbours(nodes_[next]);
    if (nodes_.size() > most_nodes) nodes_ = {};
  }

  /// Whether the other order takes no more Transposes, and moves less data. A Pad also joins the Conv after it.
  bool gains() const {
    Balance balance;
    for (Value input : inputs_) {
      if (!add_input(input, balance)) return false;
    }
    for (Node node : nodes_) {
      for (Value output : node->outputs()) add_output(output, balance);
    }
    return !nodes_.empty() && balance.nodes <= 0 && (balance.work < 0 || (balance.work == 0 && pads_a_convolution()));
  }

  void rebuild(Builder& b) {
    for (Node node : nodes_) {
      for (Value output : node->outputs()) {
        for (const Use& use : output ? output->uses() : List<Use>{}) {
          if (is_transpose(use.node, graph_))
            b.replace(use.node->output(),
                      b.transpose(moved(output, b), permuted(way_back(output), permutation_of(use.node))));
        }
        if (output && has_outside_reader(output)) b.replace(output, b.transpose(moved(output, b), way_back(output)));
      }
    }
  }

 private:
  struct Balance {
    int64_t nodes = 0;
    int64_t work = 0;

    /// Sizes may be open, so the number of axes that are not 1 stands for the work.
    void add(Value transposed, int64_t count) {
      const Shape& shape = transposed->shape();
      nodes += count;
      work += count *
              (int64_t{1} << 2 * std::min<int64_t>(std::ssize(shape) - std::count(shape.begin(), shape.end(), 1), 8));
    }
  };

  static bool reduces(Node node) { return node->op.starts_with("Reduce"); }
  static bool is_elementwise(Node node) {
    return has_trait(node, Trait::Elementwise) && (node->domain().empty() || node->inputs().size() == 1);
  }
  static size_t count_operands(Node node) {
    return is_elementwise(node) || node->is("Concat") ? node->inputs().size() : 1;
  }

  bool can_move(Node node) const {
    if (!node || node->graph() != graph_ || !schema_of(node) || graph_->opset() < 7) return false;
    const auto lacks_shape = [](Value value) { return value && !value->has_shape(); };
    if (!node->output() || std::any_of(node->inputs().begin(), node->inputs().end(), lacks_shape) ||
        std::any_of(node->outputs().begin(), node->outputs().end(), lacks_shape) || node->output()->facts.elements)
      return false;
    if (reduces(node)) return node->input(0)->rank() == order_.size() && !algebra::reduced_axes(node).empty();
    if (node->output()->rank() != order_.size()) return false;
    if (node->is("Pad")) return !node->input(3) && required_attribute(node, "pads").ints.size() == 2 * order_.size();
    return is_elementwise(node) || node->is("Concat") || node->is("Split");
  }

  void add(Node node) {
    if (can_move(node) && !contains(node)) nodes_.push_back(node);
  }
  bool contains(Node node) const { return nodes_.contains(node); }
  bool is_inside(Value value) const { return value->rank() == order_.size() && contains(value->producer()); }
  bool is_inside(const Use& use) const { return contains(use.node) && use.index < count_operands(use.node); }

  void add_neighbours(Node node) {
    for (size_t index = 0; index < count_operands(node); ++index) {
      Value operand = node->input(index);
      if (operand && operand->rank() == order_.size()) add(operand->producer());
      if (operand && !is_inside(operand) && !inputs_.contains(operand)) inputs_.push_back(operand);
    }
    for (Value output : node->outputs()) {
      for (const Use& use : output && output->rank() == order_.size() ? output->uses() : List<Use>{}) {
        if (!use.node->is_exit() && use.index < count_operands(use.node)) add(use.node);
      }
    }
  }

  bool has_outside_reader(Value output) const {
    return std::any_of(output->uses().begin(), output->uses().end(), [&](const Use& use) {
      return !is_transpose(use.node, graph_) && !(is_inside(use) && is_inside(output));
    });
  }

  /// The permutation from a new result to the old one. A reduction may have dropped axes.
  Ints way_back(Value output) const {
    const Ints dropped = output->rank() == order_.size() ? Ints{} : algebra::reduced_axes(output->producer());
    Ints kept;
    for (const int64_t axis : order_) {
      if (!dropped.contains(axis))
        kept.push_back(axis -
                       std::count_if(dropped.begin(), dropped.end(), [&](int64_t other) { return other < axis; }));
    }
    return inverse_permutation(kept);
  }

  bool is_only_read_inside(Value value) const {
    return std::all_of(value->uses().begin(), value->uses().end(), [&](const Use& use) { return is_inside(use); });
  }

  /// False if the region reads one of its own results through a Transpose.
  bool add_input(Value input, Balance& balance) const {
    constexpr size_t small_constant = 1 << 12;
    if (product(input->shape()) == 1) return true;
    if (const Tensor* constant = input->constant())
      return constant->is_readable() && (constant->count() <= small_constant || is_only_read_inside(input));
    Node source = input->producer();
    const bool is_moved = is_transpose(source, graph_) && input->rank() == order_.size();
    if (is_transpose(source, graph_) && contains(source->input(0)->producer())) return false;
    if (is_moved && is_only_read_inside(input)) balance.add(input, -1);
    if (!is_moved || permuted(permutation_of(source), order_) != all_axes(order_.size()))
      balance.add(input, input->rank() == order_.size() ? 1 : 2);  // a Reshape too
    return true;
  }

  void add_output(Value output, Balance& balance) const {
    if (!output) return;
    const Ints back = way_back(output);
    for (const Use& use : output->uses()) {
      if (is_transpose(use.node, graph_) && permuted(back, permutation_of(use.node)) == all_axes(back.size()))
        balance.add(output, -1);
    }
    if (has_outside_reader(output) && back != all_axes(back.size())) balance.add(output, 1);
  }

  bool pads_a_convolution() const {
    const auto has_pad = [&](const Use& use) { return use.node->is("Conv") && use.index == 0; };
    for (Node node : nodes_) {
      for (const Use& use : node->is("Pad") ? node->output()->uses() : List<Use>{}) {
        if (!is_transpose(use.node, graph_) || permutation_of(use.node) != order_) continue;
        if (std::any_of(use.node->output()->uses().begin(), use.node->output()->uses().end(), has_pad)) return true;
      }
    }
    return false;
  }

  Value moved_input(Value input, Builder& b) {
    if (!input || product(input->shape()) == 1) return input;
    if (is_inside(input)) return moved(input, b);
    const Shape shape = padded_to(input->shape(), order_.size());
    if (const Tensor* constant = input->constant())
      return b.weight(transposed(constant->reshaped(to_ints(shape).value_or(Ints{})), order_), {input});
    Node source = input->producer();
    if (is_transpose(source, graph_) && input->rank() == order_.size())
      return b.transpose(source->input(0), permuted(permutation_of(source), order_));
    return b.transpose(b.reshape(input, shape), order_);
  }

  Value moved(Value output, Builder& b) {
    Node node = output->producer();
    if (!twins_.contains(node)) {
      Values inputs = node->inputs();
      for (size_t index = 0; index < count_operands(node); ++index) inputs[index] = moved_input(inputs[index], b);
      twins_[node] = b.copy(node, inputs, moved_attributes(node))->producer();
    }
    return twins_[node]->output(output->output_index());
  }

  Attributes moved_attributes(Node node) const {
    const Ints places = inverse_permutation(order_);
    if (reduces(node)) {
      Ints axes = permuted(places, algebra::reduced_axes(node));
      std::sort(axes.begin(), axes.end());
      return {{"axes", axes}};
    }
    if (node->is("Concat") || node->is("Split"))
      return {{"axis", places[normal_axis(int_attribute(node, "axis", 0), places.size())]}};
    if (!node->is("Pad")) return {};
    const Ints pads = required_attribute(node, "pads").as_ints();
    Ints moved_pads = permuted(pads, order_);
    moved_pads.append(permuted(Ints(pads.begin() + order_.size(), pads.end()), order_));
    return {{"pads", moved_pads}};
  }

  const Graph* graph_;
  Ints order_;
  List<Node> nodes_;
  Values inputs_;
  std::map<Node, Node> twins_;
};

}  // namespace graft::rules::detail::layout
