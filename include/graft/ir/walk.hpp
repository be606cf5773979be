#pragma once

#include <graft/ir/graph.hpp>

namespace graft::detail {

/// `graph.nodes()` for a range-for, prefetching the next nodes. Once the graph is larger than the CPU cache, a pass
/// that does little at each node would otherwise stall on every one.
class Walk {
 public:
  struct Iterator {
    const Node* place;
    const Node* end;

    Node operator*() const {
      if (end - place > lead) prefetch(place[lead], place[lead / 2]);
      return *place;
    }
    void operator++() { ++place; }
    bool operator==(const Iterator& other) const { return place == other.place; }
  };

  explicit Walk(const Graph& graph) : nodes_(graph.nodes()) {}

  Iterator begin() const { return {nodes_.begin(), nodes_.end()}; }
  Iterator end() const { return {nodes_.end(), nodes_.end()}; }

  /// `nodes.pop_back()` with prefetching, for a reverse walk.
  static Node take_last(List<Node>& nodes) {
    const Node* last = &nodes.back();
    if (last - nodes.begin() >= lead) prefetch(last[-lead], last[-lead / 2]);
    return nodes.pop_back();
  }

 private:
  static constexpr ptrdiff_t lead = 16;
  static constexpr size_t most_inputs = 4;
  static constexpr ptrdiff_t line_bytes = 64;

  /// The nearer node is cached by now, so its inputs can be prefetched too.
  static void prefetch(Node farther, Node nearer) {
    prefetch_bytes(&farther->attributes, &farther->use_slots_);
    prefetch_value(&farther->first_output_);
    for (size_t index = 0; index < most_inputs && nearer->input(index); ++index) prefetch_value(nearer->input(index));
  }
  [[gnu::always_inline]] static void prefetch_value(Value value) { prefetch_bytes(&value->facts, value + 1); }
  [[gnu::always_inline]] static void prefetch_bytes(const void* begin, const void* end) {
    const char* bytes = static_cast<const char*>(begin);
    const ptrdiff_t size = static_cast<const char*>(end) - bytes;
    for (ptrdiff_t offset = 0; offset < size; offset += line_bytes) prefetch_line(bytes + offset);
    prefetch_line(bytes + size - 1);
  }

  List<Node> nodes_;
};

}  // namespace graft::detail
