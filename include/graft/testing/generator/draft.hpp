#pragma once
// A graph that is being generated: its sizes, its leaves and its nodes. Failed attempts leave dead nodes behind.

#include <cmath>

#include <graft/passes/graph_sink.hpp>
#include <graft/schema/valid_nodes.hpp>
#include <graft/testing/operator_choices.hpp>
#include <graft/testing/random.hpp>

namespace graft::detail {

/// What a node requests of a generated input. A value that is shared, or that has a shape of its own, may differ.
struct Wish {
  Shape shape;
  ElementType type = ElementType::Float32;

  // The remaining fields apply to a leaf of the pattern.

  /// This many leading axes may be broadcast.
  size_t stretch = 0;
  /// The probability that it is a constant, where the pattern accepts any value.
  double constant = 0.1;
  /// The largest magnitude of a constant's elements.
  double spread = 1.5;
  /// For a divisor or a variance.
  bool positive = false;
  /// The value to use where the contents matter, as for a shape or an index.
  Value ready = nullptr;

  static Wish like(Value value) { return {.shape = value->shape(), .type = value->type(), .ready = value}; }
};

/// Whether both can be operands of one elementwise operator, whatever the symbols are.
inline bool broadcasts_with(const Shape& first, const Shape& second) {
  const Shape a = padded_to(first, second.size());
  const Shape b = padded_to(second, first.size());
  bool fits = true;
  for (size_t axis = 0; axis < a.size(); ++axis) fits = fits && (a[axis] == b[axis] || a[axis] == 1 || b[axis] == 1);
  return fits;
}

inline Shape broadcast_of(const Shape& first, const Shape& second) {
  Shape result = padded_to(first, second.size());
  const Shape other = padded_to(second, result.size());
  for (size_t axis = 0; axis < result.size(); ++axis) result[axis] = result[axis] == 1 ? other[axis] : result[axis];
  return result;
}

inline int64_t number_of(const Dim& size) {
  if (const auto number = size.constant()) return *number;
  throw Error("the size {} would have to be a number", size.text());
}

/// Thrown to restart the draft in this opset or a later one.
struct NeedsOpset {
  int64_t version;
};

/// The types that the runner computes in.
inline List<ElementType> generated_types() {
  using enum ElementType;
  return {Float32, Float16, BFloat16, Float64, Int8, UInt8, Int16, UInt16, Int32, UInt32, Int64, Bool};
}

/// What is asked of one generated graph.
struct GraphSpec {
  ElementType type = ElementType::Float32;
  /// The sizes that a target's kernel is built for, if it takes no others.
  Ints widths{};
  /// A number of the rule's condition, which sizes and factors often take.
  std::optional<double> notable{};
  int64_t least_opset = 0;
};

/// For an axis with a name of its own, the size that it has unless it is broadcast.
using UsualSizes = Map<std::string, Dim>;

class Draft {
 public:
  const GraphSpec spec;
  UsualSizes usual_sizes;

  /// Distinct sizes expose a rule that uses the wrong one; equal sizes let a wrong axis get past the shape checks.
  Draft(GraphSpec wanted, Random& random, int64_t opset)
      : spec(std::move(wanted)),
        random_(&random),
        square_(random.chance(0.25) ? random.between(3, 4) : 0),
        dynamic_(random.chance(0.3)) {
    graph_.opsets = {{"", opset}};
  }

  Random& random() { return *random_; }
  int64_t opset() const { return graph_.opset(); }
  /// For the operands of a node whose result is of another type, such as a comparison.
  ElementType number_type() const { return spec.type == ElementType::Bool ? ElementType::Float32 : spec.type; }
  Graph& graph() { return graph_; }

  int64_t size() {
    if (!spec.widths.empty()) return random_->between(1, 2);  // the width alone makes the tensors large
    if (const auto notable = notable_size()) return *notable;
    if (square_ > 0) return square_;
    if (random_->chance(0.06)) return 1;
    if (sizes_.empty()) sizes_ = random_->shuffled(Ints{2, 3, 4, 5, 6});
    return sizes_.pop_back();
  }
  /// A size that may be dynamic, such as a batch or a length.
  Dim length() {
    if (!dynamic_ || random_->chance(0.25)) return size();
    return symbol();
  }
  Dim symbol() {
    const size_t index = symbols_++;
    return Dim::named(std::string(1 + index / 26, static_cast<char>('A' + index % 26)));
  }
  /// The last axes of `shape`, with new ones in front if it has too few.
  Shape with_rank(Shape shape, size_t rank) {
    while (shape.size() < rank)
      shape.insert(shape.begin(), shape.empty() || shape.size() == 2 ? Dim(size()) : length());
    return sub_shape(shape, shape.size() - rank);
  }

  /// Finite, and far enough from 0 and 1 that dropping it changes the result visibly.
  double factor(bool positive) {
    if (spec.notable && random_->chance(0.7)) return *spec.notable;
    const double magnitude = random_->chance(0.5) ? random_->real(0.25, 0.75) : random_->real(1.3, 2);
    return !positive && random_->chance(0.1) ? -magnitude : magnitude;
  }

  Value constant(Tensor tensor) { return graph_.add_constant(std::move(tensor)); }
  Value scalar(ElementType type, double number) { return constant(Tensor::scalar(type, number)); }

  Value random_constant(const Wish& wish) {
    Ints shape;
    for (size_t axis = 0; const Dim& size : wish.shape)
      shape.push_back(axis++ < wish.stretch ? size.constant().value_or(1) : number_of(size));
    List<double> numbers(count_elements(shape).value_or(0));
    const bool counts = wish.type == ElementType::Int64 && random_->chance(0.5);  // as positions do
    for (double& number : numbers) {
      if (counts) {
        number = static_cast<double>(&number - numbers.data());
      } else if (!is_float(wish.type)) {
        number = wish.type == ElementType::Bool ? static_cast<double>(random_->below(2))
                                                : static_cast<double>(random_->between(1, 4));
      } else if (numbers.size() == 1) {
        number = factor(wish.positive);
      } else {
        number = wish.positive ? random_->real(0.5, 2) : random_->real(-wish.spread, wish.spread);
      }
    }
    return constant(Tensor::of(wish.type, shape, numbers));
  }

  /// A graph input. Sometimes it reuses an existing one, since two captures of a pattern may be the same value.
  Value random_input(const Wish& wish) {
    for (const Dim& size : wish.shape) {
      if (!size.is_constant() && !only_atom(size)) throw Error("an input cannot declare the size {}", size.text());
    }
    Value input = nullptr;
    for (Value other : graph_.inputs()) {
      if (other->type() == wish.type && other->shape() == wish.shape && random_->chance(0.03)) input = other;
    }
    if (!input) {
      input = graph_.add_input("", {wish.type, wish.shape});
      graph_.edit(input).facts = input->declared;
    }
    return wish.positive && is_float(wish.type) ? add("Exp", {add("Tanh", {input})}) : input;
  }

  /// The wish with some of its broadcastable axes set to 1 or dropped.
  Wish narrowed(Wish wish) {
    const size_t form = random_->below(10);
    if (wish.stretch == 0 || form < 3) return wish;
    // A scalar, a vector along the last axis, or a random mix.
    const size_t ones = form < 5 ? wish.stretch : std::min(wish.stretch, wish.shape.size() - 1);
    for (size_t axis = 0; axis < wish.stretch; ++axis) {
      if (form < 8 ? axis < ones : random_->chance(0.5)) wish.shape[axis] = 1;
    }
    for (const bool drop = random_->chance(0.8); drop && wish.stretch > 0 && wish.shape[0] == 1; --wish.stretch)
      wish.shape.erase(wish.shape.begin());
    return wish;
  }

  /// Throws unless the inputs provably fit each other. An operator without a shape rule is assumed to give `otherwise`.
  Node add_node(std::string op, Values inputs, Attributes attributes, size_t outputs, const Facts& otherwise = {}) {
    while (!inputs.empty() && !inputs.back()) inputs.pop_back();
    if (first_opset(op) > opset()) throw NeedsOpset{first_opset(op)};
    Node node = graph_.add_node(std::move(op), inputs, std::move(attributes), outputs);
    check_arity(node);
    check_types(node);
    const ShapeContext context = apply_shape_rule(node);
    if (!context.equalities.empty() || (has_shape_rule(node) && !context.outputs[0].shape))
      throw Error("the inputs of {} do not fit", node->op);
    if (context.outputs[0].shape.value_or(Shape{}).contains(0)) throw Error("the result of {} is empty", node->op);
    for (size_t index = 0; index < outputs; ++index)
      graph_.edit(node->output(index)).facts = context.outputs[index].shape ? context.outputs[index] : otherwise;
    return node;
  }
  Value add(std::string op, Values inputs, Attributes attributes = {}) {
    return add_node(std::move(op), std::move(inputs), std::move(attributes), 1)->output();
  }

  /// The sizes as an int64 list.
  Value sizes(const Shape& shape) {
    GraphSink sink(graph_);
    SizeWriter writer(sink);
    for (Value input : graph_.inputs()) writer.offer(input);
    return writer.write_list(shape);
  }
  /// The second input of a Reshape.
  Value reshape_sizes(Value input, const Shape& shape) {
    SizeRelations known;  // a generated model is never given an empty input
    for (const Dim& size : input->shape()) known.learn_nonzero(size);
    const auto entries = constant_reshape(input->shape(), shape, known);
    return entries ? constant(Tensor::of(*entries)) : sizes(shape);
  }
  Value reshape(Value input, const Shape& shape) {
    return input->shape() == shape ? input : add("Reshape", {input, reshape_sizes(input, shape)});
  }

 private:
  /// The notable number or a neighbour, for one axis at most: it may be large.
  std::optional<int64_t> notable_size() {
    constexpr double largest = 8192;
    if (!spec.notable || *spec.notable < 2 || *spec.notable > largest || has_notable_size_ || random_->chance(0.5))
      return std::nullopt;
    has_notable_size_ = true;
    return static_cast<int64_t>(*spec.notable) + random_->pick<int64_t>({0, 0, 0, -1, 1});
  }

  static void check_types(Node node) try {
    if (const std::string fault = mixed_types(node); !fault.empty()) throw Error("{}", fault);
    check_allowed_types(node);
  } catch (const OpsetTooOld& old) {
    if (old.version <= newest_generated_opset) throw NeedsOpset{old.version};
    throw;
  }

  Random* random_;
  Graph graph_;
  int64_t square_;
  bool dynamic_;
  bool has_notable_size_ = false;
  Ints sizes_;
  size_t symbols_ = 0;
};

}  // namespace graft::detail
