#pragma once
// Where a chain of Reshape, Transpose, Squeeze, Unsqueeze, Flatten and Expand moves each element.

#include <graft/ir/dim_math.hpp>
#include <graft/schema/attributes.hpp>

namespace graft {

namespace detail {
inline constexpr std::array<std::string_view, 7> view_ops{"Reshape",  "Unsqueeze", "Squeeze", "Flatten",
                                                          "Identity", "Transpose", "Expand"};
}  // namespace detail

inline bool is_view(Node node) {
  for (const std::string_view op : detail::view_ops) {
    if (node->is(op)) return true;
  }
  return false;
}

/// The views that keep the elements of their first input in order.
inline bool is_reshape(Node node) { return is_view(node) && !node->is("Transpose") && !node->is("Expand"); }

/// The earliest value that `value` is a reshape of, which may be itself.
inline Value without_reshapes(Value value) {
  while (value->producer() && is_reshape(value->producer())) value = value->producer()->input(0);
  return value;
}

/// The nodes that read the elements of `value`, directly or through views.
inline List<Node> readers_of(Value value) {
  List<Node> readers;
  for (Values pending{value}; !pending.empty();) {
    for (const Use& use : pending.pop_back()->uses()) {
      if (!is_view(use.node) || use.index != 0) {
        readers.push_back(use.node);
      } else if (use.node->output()) {
        pending.push_back(use.node->output());
      }
    }
  }
  return readers;
}

namespace detail {

/// The most view nodes that a chain is followed through.
inline constexpr size_t longest_view = 12;

/// `size` indices with a stride of `step` elements in the source. A stride of 0 is a broadcast.
struct Run {
  Dim size;
  Dim step;

  bool operator==(const Run&) const = default;
};

/// Runs are listed outermost first. Those of size 1 are dropped and contiguous ones merged, so the list is canonical.
inline void append_run(List<Run>& runs, const Run& run) {
  if (run.size == 1) return;
  if (!runs.empty() && runs.back().step == run.size * run.step) {
    runs.back() = {runs.back().size * run.size, run.step};
  } else {
    runs.push_back(run);
  }
}

/// A value as a strided view of a source. An axis that merges several source axes may have several runs.
struct Layout {
  Shape shape;
  List<List<Run>> axes;

  static Layout contiguous(const Shape& shape) {
    Layout layout{shape, List<List<Run>>(shape.size())};
    Dim step = 1;
    for (size_t axis = shape.size(); axis-- > 0; step = step * shape[axis])
      append_run(layout.axes[axis], {shape[axis], step});
    return layout;
  }

  List<Run> runs() const {
    List<Run> all;
    for (const List<Run>& axis : axes) {
      for (const Run& run : axis) append_run(all, run);
    }
    return all;
  }

  /// Whether the elements are those of the source, in their order.
  bool is_contiguous() const {
    const Run* outer = nullptr;
    for (const List<Run>& axis : axes) {
      for (const Run& run : axis) {
        if (run.size == 1) continue;
        if (outer && outer->step != run.size * run.step) return false;
        outer = &run;
      }
    }
    return !outer || outer->step == 1;
  }

  bool reshape(const Shape& target) {
    if (is_contiguous()) {
      *this = contiguous(target);
      return true;
    }
    List<Run> rest = runs();
    size_t next = 0;
    *this = {target, List<List<Run>>(target.size())};
    for (size_t axis = 0; axis < target.size(); ++axis) {
      for (Dim needed = target[axis]; needed != 1;) {
        if (next == rest.size()) return false;
        Run& run = rest[next];
        if (const auto remaining = divide_exactly(needed, run.size)) {
          axes[axis].push_back(rest[next++]);
          needed = *remaining;
        } else if (const auto inner = divide_exactly(run.size, needed)) {
          axes[axis].push_back({std::exchange(needed, 1), run.step * *inner});
          run.size = *inner;
        } else {
          return false;
        }
      }
    }
    return next == rest.size();
  }

  void transpose(const Ints& permutation) {
    Layout before = std::exchange(*this, {Shape(shape.size()), List<List<Run>>(shape.size())});
    for (size_t axis = 0; axis < permutation.size(); ++axis) {
      shape[axis] = std::move(before.shape[static_cast<size_t>(permutation[axis])]);
      axes[axis] = std::move(before.axes[static_cast<size_t>(permutation[axis])]);
    }
  }

  bool expand(const Shape& target) {
    while (axes.size() < target.size()) axes.insert(axes.begin(), {});
    const Shape before = padded_to(std::exchange(shape, target), target.size());
    for (size_t axis = 0; axis < target.size(); ++axis) {
      if (before[axis] == target[axis]) continue;
      if (before[axis] != 1) return false;  // it may or may not broadcast
      axes[axis] = {{target[axis], 0}};
    }
    return true;
  }

  /// Applies one view node, whose shapes must be known.
  bool follow(Node node) {
    if (!node->is("Transpose"))
      return node->is("Expand") ? expand(node->output()->shape()) : reshape(node->output()->shape());
    try {
      transpose(permutation_of(node));
    } catch (const Error&) {
      return false;
    }
    return true;
  }
};

/// `value`, then the value that it is a view of, and so on, as long as the shapes are known. Stays within `graph`.
inline Values view_chain(Value value, const Graph* graph) {
  Values chain;
  while (value->has_shape()) {
    Node producer = chain.push_back(value)->producer();
    if (!producer || producer->graph() != graph || !is_view(producer) || chain.size() > longest_view) break;
    value = producer->input(0);
  }
  return chain;
}

/// `chain[0]` as a view of `chain[source]`; nothing where the sizes do not prove how the elements move.
inline std::optional<Layout> layout_of(const Values& chain, size_t source) {
  Layout layout = Layout::contiguous(chain[source]->shape());
  for (size_t index = source; index-- > 0;) {
    if (!layout.follow(chain[index]->producer())) return std::nullopt;
  }
  return layout;
}

/// Skips views that cancel out: the earliest value in the view chain of `value` that is identical to it.
inline Value without_idle_views(Value value, const Graph* graph) {
  const Values chain = view_chain(value, graph);
  for (size_t source = chain.size(); source-- > 1;) {
    if (chain[source]->shape() != value->shape()) continue;
    if (const auto layout = layout_of(chain, source); layout && layout->is_contiguous()) return chain[source];
  }
  return value;
}

}  // namespace detail

}  // namespace graft
