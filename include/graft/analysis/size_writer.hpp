#pragma once
// Materialises symbolic sizes as nodes, in a canonical form: each size is read from the first value that has it.

#include <span>

#include <graft/ir/size_relations.hpp>

namespace graft::detail {

/// Where new nodes go: a rule's staging area, or straight into a graph.
class NodeSink {
 public:
  NodeSink() = default;
  NodeSink(const NodeSink&) = delete;
  NodeSink& operator=(const NodeSink&) = delete;
  virtual ~NodeSink() = default;

  virtual const Graph& graph() const = 0;
  virtual Value make_node(std::string op, Values inputs, Attributes attributes) = 0;
  virtual Value make_constant(Tensor tensor) = 0;
};

/// A constant shape input for Reshape, if there is one: 0 copies the input's size on that axis, and -1 is inferred. A
/// -1 fails if another axis is empty, so it is used only when the other sizes are never 0.
inline std::optional<Ints> constant_reshape(const std::optional<Shape>& input, const Shape& target,
                                            const SizeRelations& known) {
  Ints entries;
  size_t open = SIZE_MAX;
  bool may_be_empty = false;
  for (size_t axis = 0; axis < target.size(); ++axis) {
    const int64_t size = target[axis].constant().value_or(0);
    if (size > 0) {
      entries.push_back(size);
    } else if (input && axis < input->size() && (*input)[axis] == target[axis]) {
      entries.push_back(0);
      may_be_empty = may_be_empty || !has_stable_text(target[axis]) || known.nonzero(target[axis]) != NonZero::Always;
    } else if (open == SIZE_MAX) {
      entries.push_back(-1);
      open = axis;
    } else {
      return std::nullopt;
    }
  }
  return open != SIZE_MAX && may_be_empty ? std::nullopt : std::optional(entries);
}

/// Whether a Reshape without `allowzero` could misread a size of 0 in `target`, and copy a nonzero size from its input.
inline bool may_copy_for_zero(const std::optional<Shape>& input, const Shape& target, const SizeRelations& known) {
  for (size_t axis = 0; axis < target.size(); ++axis) {
    if (!known.is_zero_with(target[axis], input && axis < input->size() ? (*input)[axis] : 1)) return true;
  }
  return false;
}

/// Bounds the scan of a use list: a KV cache has few uses, but a mask may have one in every layer.
inline std::span<const Use> first_uses(Value value) {
  constexpr size_t most = 64;
  return {value->uses().begin(), std::min(value->uses().size(), most)};
}

/// Whether it is the past of a GroupQueryAttention, and so may be a preallocated buffer with spare capacity.
inline bool may_be_buffer(Value value) {
  for (const auto& [reader, index] : first_uses(value)) {
    if (reader->is("Cast") && may_be_buffer(reader->output())) return true;
    if (reader->is("com.microsoft::GroupQueryAttention") && role_of({reader, index}) == Parameter::Role::Past)
      return true;
  }
  return false;
}

/// The inputs, in order of preference as sources of sizes. KV caches and Concat inputs come last: ONNX Runtime lets an
/// empty Concat input, such as the first step's past, have any shape.
inline Values inputs_by_trust(const Graph& graph) {
  Values inputs = graph.inputs();
  std::stable_partition(inputs.begin(), inputs.end(), [](Value input) {
    const auto uses = first_uses(input);
    return !may_be_buffer(input) &&
           std::none_of(uses.begin(), uses.end(), [](const Use& use) { return use.node->is("Concat"); });
  });
  return inputs;
}

class SizeWriter {
 public:
  explicit SizeWriter(NodeSink& sink) : sink_(&sink) {}

  /// For a subgraph, which can read every source that `outer` has.
  SizeWriter(NodeSink& sink, const SizeWriter& outer) : sink_(&sink), sources_(outer.sources_) {}

  /// Makes `value` the source of those of its sizes that cannot be computed from earlier sources. So the length of a KV
  /// cache is not read from the Concat that a fused operator is about to replace.
  void offer(Value value) {
    constexpr size_t most_sources = 256;
    constexpr size_t most_remembered = 16;
    for (size_t axis = 0; value && value->has_shape() && axis < value->rank(); ++axis) {
      const Dim& size = value->shape()[axis];
      if (size.is_constant() || (!value->is_input() && is_known_readable(size))) continue;
      if (can_read(size) && (!value->is_input() || !is_sum(size) || find(size))) {
        if (readable_.size() == most_remembered) readable_ = {};
        readable_.insert(readable_.begin(), size);
        continue;
      }
      readable_ = {};
      if (sources_.size() == most_sources) sources_.erase(sources_.begin() + most_sources / 2);
      const Source* total = value->is_input() && may_be_buffer(value) ? find_sum_with(size) : nullptr;
      sources_.push_back(total ? Source{size, total->value, total->axis, total->size - size}
                               : Source{size, value, static_cast<int64_t>(axis)});
    }
  }

  bool can_read(const Dim& size) const {
    return size.is_constant() || find(size) || find_factor(size) || !broadcast_parts(size).empty() || is_sum(size) ||
           is_ratio(size);
  }
  bool can_read(const Shape& sizes) const {
    for (const Dim& size : sizes) {
      if (!can_read(size)) return false;
    }
    return true;
  }

  /// Whether the size is a product of sources. Since the first source wins, later offers do not change how it is
  /// written.
  bool is_settled(const Dim& size) const {
    if (size.is_constant() || find(size)) return true;
    const Source* factor = find_factor(size);
    return factor && is_settled(divide(size, factor->size));
  }

  /// Emits the size as an int64 scalar or one-element list. A size without a source is computed from its terms; throws
  /// if that fails too.
  Value write(const Dim& size, bool scalar = false) {
    const auto number = [&](int64_t value) {
      return sink_->make_constant(Tensor::of(ElementType::Int64, scalar ? Ints{} : Ints{1}, Ints{value}));
    };
    if (const auto value = size.constant()) return number(*value);
    if (const Source* source = find(size)) {
      Value read =
          sink_->make_node("Gather", {sink_->make_node("Shape", {source->value}, {}), number(source->axis)}, {});
      return source->excess == 0 ? read : sink_->make_node("Sub", {read, write(source->excess, scalar)}, {});
    }
    if (const Source* factor = find_factor(size)) return apply("Mul", factor->size, divide(size, factor->size), scalar);
    if (is_ratio(size)) {  // the node that rejects a 0 may run later, and division by 0 crashes the process
      const Shape operands = only_atom(size)->operands;
      return apply("Div", operands[0], larger(operands[1], 1), scalar);
    }
    const Shape parts = broadcast_parts(size);
    return parts.empty() ? compute(size, scalar) : combine(Atom::Kind::Broadcast, parts, scalar);
  }

  Value write_list(const Shape& sizes) {
    Values pieces;
    Ints numbers;
    for (const Dim& size : sizes) {
      if (const auto number = size.constant()) {
        numbers.push_back(*number);
        continue;
      }
      if (!numbers.empty()) pieces.push_back(sink_->make_constant(Tensor::of(std::exchange(numbers, {}))));
      pieces.push_back(write(size));
    }
    if (!numbers.empty() || pieces.empty()) pieces.push_back(sink_->make_constant(Tensor::of(numbers)));
    return pieces.size() == 1 ? pieces[0] : sink_->make_node("Concat", pieces, {{"axis", 0}});
  }

  /// Before opset 14 the result may need `allowzero`, which the opset lacks; see `may_copy_for_zero`.
  Value reshape(Value input, const Shape& target) {
    const SizeRelations& known = relations_of(sink_->graph());
    if (const auto entries = constant_reshape(input->facts.shape, target, known))
      return sink_->make_node("Reshape", {input, sink_->make_constant(Tensor::of(*entries))}, {});
    const bool allows_zero = sink_->graph().opset() >= 14 || may_copy_for_zero(input->facts.shape, target, known);
    return sink_->make_node("Reshape", {input, write_list(target)},
                            allows_zero ? Attributes{{"allowzero", 1}} : Attributes{});
  }

 private:
  struct Source {
    Dim size;
    Value value = nullptr;
    int64_t axis = 0;
    /// How much longer that axis is than `size`.
    Dim excess = 0;

    bool is_alive() const { return !value->producer() || !value->producer()->is_erased(); }
  };

  /// Looks in an LRU cache, since most values have the same sizes as those before them.
  bool is_known_readable(const Dim& size) {
    size_t alive = 0;
    for (const Source& source : sources_) alive += source.is_alive() ? 1U : 0U;
    if (std::exchange(alive_, alive) != alive) readable_ = {};
    Dim* found = std::find(readable_.begin(), readable_.end(), size);
    if (found == readable_.end()) return false;
    std::rotate(readable_.begin(), found, found + 1);
    return true;
  }

  const Source* find(const Dim& size) const {
    for (const Source& source : sources_) {
      if (source.size == size && source.is_alive()) return &source;
    }
    return nullptr;
  }

  /// A source that equals `size` plus a readable size, as a mask's length is the past length plus the new tokens.
  const Source* find_sum_with(const Dim& size) const {
    for (const Source& source : sources_) {
      const Dim rest = source.size - size;
      if (source.excess == 0 && rest.at_least(0) && (rest.is_constant() || find(rest))) return &source;
    }
    return nullptr;
  }

  const Source* find_factor(const Dim& size) const {
    if (only_atom(size)) return nullptr;
    for (const Source& source : sources_) {
      if (const auto rest = divide_exactly(size, source.size); rest && source.is_alive()) {
        return can_read(*rest) ? &source : nullptr;
      }
    }
    return nullptr;
  }

  bool is_sum(const Dim& size) const {
    const auto terms = size.terms();
    if (terms.size() < 2) return false;
    for (const Monomial& term : terms) {
      if (term.coefficient < 0 || (!term.atoms.empty() && !find(Dim::from_term(term)))) return false;
    }
    return true;
  }

  /// The quotient that a Reshape infers for -1. Reading it from the Reshape's output would keep that node alive.
  bool is_ratio(const Dim& size) const {
    const AtomPtr atom = only_atom(size);
    return atom && atom->kind == Atom::Kind::Quotient && sink_->graph().opset() >= 12 &&
           relations_of(sink_->graph()).nonzero(atom->operands[1]) == NonZero::Always &&
           !atom->operands[1].is_constant() && can_read(atom->operands);
  }

  /// Readable sizes that broadcast to `size`, or none. This keeps the first value that has the broadcast size, such as
  /// masked logits, from becoming a source that would outlive its fusion.
  Shape broadcast_parts(const Dim& size) const {
    const AtomPtr atom = only_atom(size);
    if (!atom || atom->kind != Atom::Kind::Broadcast) return {};
    Shape parts;
    Dim covered = 1;
    const auto consider = [&](const Dim& part) {
      if (part == size || broadcast(size, part) != size || broadcast(covered, part) == covered) return;
      covered = broadcast(covered, parts.push_back(part));
    };
    for (const Dim& operand : atom->operands) {
      if (can_read(operand)) consider(operand);
    }
    for (const Source& source : sources_) {
      if (covered != size && source.is_alive()) consider(source.size);
    }
    return covered == size ? parts : Shape{};
  }

  Value apply(std::string op, const Dim& a, const Dim& b, bool scalar) {
    return sink_->make_node(std::move(op), {write(a, scalar), write(b, scalar)}, {});
  }

  Value compute(const Dim& size, bool scalar) {
    for (const Source& source : sources_) {
      const auto multiple = divide_exactly(source.size, size);
      if (multiple && multiple->is_constant() && source.is_alive()) return apply("Div", source.size, *multiple, scalar);
    }
    const auto terms = size.terms();
    // A source that is a sum or a product may have terms that no other source provides.
    for (const Source& source : sources_) {
      const size_t count = source.size.terms().size();
      if (only_atom(source.size) || !source.is_alive()) continue;
      if (const auto rest = divide_exactly(size, source.size)) return apply("Mul", source.size, *rest, scalar);
      if ((size - source.size).terms().size() + count == terms.size())
        return apply("Add", source.size, size - source.size, scalar);
      if ((size + source.size).terms().size() + count == terms.size())
        return apply("Sub", size + source.size, source.size, scalar);
    }
    for (const AtomPtr& atom : terms.size() > 1 ? terms[0].atoms : List<AtomPtr>{}) {
      const Dim factor = Dim::from_term({1, {atom}});
      if (const auto rest = divide_exactly(size, factor)) return apply("Mul", factor, *rest, scalar);
    }
    const Dim first = Dim::from_term(terms[0]);
    if (terms.size() > 1) return apply("Add", first, size - first, scalar);
    const AtomPtr& atom = terms[0].atoms[0];
    if (const Dim factor = Dim::from_term({1, {atom}}); factor != size)
      return apply("Mul", factor, divide(size, factor), scalar);
    if (atom->operands.empty()) throw Error("the replacement needs a size that no value at hand has");
    return combine(atom->kind, atom->operands, scalar);
  }

  Value combine(Atom::Kind kind, const Shape& operands, bool scalar) {
    Value result = write(operands[0], scalar);
    for (size_t i = 1; i < operands.size(); ++i) {
      Value other = write(operands[i], scalar);
      if (kind == Atom::Kind::Quotient) return sink_->make_node("Div", {result, other}, {});
      if (kind <= Atom::Kind::Maximum && sink_->graph().opset() >= 12) {  // shape inference follows these
        result = sink_->make_node(kind == Atom::Kind::Minimum ? "Min" : "Max", {result, other}, {});
        continue;
      }
      Value yields = kind == Atom::Kind::Broadcast || kind == Atom::Kind::Fallback
                         ? sink_->make_node("Equal", {result, write(kind == Atom::Kind::Broadcast ? 1 : 0, scalar)}, {})
                         : sink_->make_node(kind == Atom::Kind::Minimum ? "Less" : "Greater", {other, result}, {});
      result = sink_->make_node("Where", {yields, other, result}, {});
    }
    return result;
  }

  NodeSink* sink_;
  List<Source> sources_;
  Shape readable_;  // an LRU cache, cleared when the sources change
  size_t alive_ = 0;
};

}  // namespace graft::detail
