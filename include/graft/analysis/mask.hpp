#pragma once
// What a mask computes, found by evaluating its graph at a symbolic index, whichever operators spell it.

#include <graft/analysis/layout.hpp>

namespace graft {

/// A mask whose element depends only on whether its column lies beyond its row. Equal values make it uniform.
struct Triangle {
  double up_to_diagonal;
  double beyond_diagonal;
};

namespace detail {

/// An element as a function of its index: an integer, or one of two numbers.
struct Element {
  std::optional<Dim> integer{};
  Dim condition = 0;  // `yes` where this is not negative
  double yes = 0;
  double no = 0;

  static Element uniform(double value) { return {.yes = value, .no = value}; }
  static Element of_integer(const Dim& value) {
    const auto number = value.constant();
    return number && std::in_range<int32_t>(*number) ? uniform(static_cast<double>(*number)) : Element{value};
  }
  static Element unknown() { return of_integer(Dim::unknown_integer()); }

  bool is_uniform() const { return !integer && yes == no; }
  Dim as_integer() const {
    if (is_uniform() && std::abs(yes) < 0x1p31 && yes == std::trunc(yes)) return static_cast<int64_t>(yes);
    return integer ? *integer : Dim::unknown_integer();
  }
};

class ElementEvaluator {
 public:
  Element at(Value value, const Shape& index) {
    if (++visits_ > most_visits || !value->has_shape() || value->rank() != index.size()) return Element::unknown();
    if (const Tensor* tensor = value->constant()) return of_constant(*tensor, index);
    if (const auto& elements = value->facts.elements; elements && elements->size() == 1)
      return Element::of_integer((*elements)[0]);
    try {
      return value->producer() ? of_node(value->producer(), index) : Element::unknown();
    } catch (const Error&) {
      return Element::unknown();
    }
  }

 private:
  static constexpr int most_visits = 256;

  static Element of_constant(const Tensor& tensor, const Shape& index) {
    constexpr size_t most_scanned = size_t{1} << 24U;
    if (!tensor.is_readable() || tensor.count() == 0 || tensor.count() > most_scanned) return Element::unknown();
    const List<double> values = tensor.values<double>();
    const size_t rank = tensor.rank();
    const auto columns = static_cast<size_t>(rank > 0 ? tensor.shape()[rank - 1] : 1);
    const auto rows = static_cast<size_t>(rank > 1 ? tensor.shape()[rank - 2] : 1);
    const double beyond = values[columns - 1];
    bool triangular = true;
    bool counts = is_integer(tensor.type()) && std::abs(values[0]) < 0x1p31;
    for (size_t i = 0; i < values.size() && (triangular || counts); ++i) {
      triangular = triangular && values[i] == (i % columns <= i / columns % rows ? values[0] : beyond);
      counts = counts && values[i] == values[0] + static_cast<double>(i);
    }
    if (triangular && values[0] == beyond) return Element::uniform(beyond);
    if (triangular)
      return {.condition = (rank > 1 ? index[rank - 2] : 0) - index[rank - 1], .yes = values[0], .no = beyond};
    if (!counts) return Element::unknown();
    Dim offset = 0;
    for (size_t axis = 0; axis < rank; ++axis) offset = offset * tensor.shape()[axis] + index[axis];
    return Element::of_integer(offset + static_cast<int64_t>(values[0]));
  }

  /// Where an axis may or may not broadcast, its index is unknown.
  Element operand(Node node, size_t input, const Shape& index) {
    const Shape& result = node->output()->shape();
    const Shape& shape = node->input(input)->shape();
    if (shape.size() > index.size()) return Element::unknown();
    Shape own = sub_shape(index, index.size() - shape.size());
    for (size_t axis = 0; axis < own.size(); ++axis) {
      if (shape[axis] != result[axis + index.size() - shape.size()]) own[axis] = shape[axis] == 1 ? 0 : Dim::unknown();
    }
    return at(node->input(input), own);
  }

  /// Axes are paired from the right for as long as only ones come and go.
  Element of_reshape(Node node, const Shape& index) {
    const Shape& result = node->output()->shape();
    Shape own = node->input(0)->shape();
    size_t next = result.size();
    for (size_t axis = own.size(); axis-- > 0;) {
      while (next > 0 && result[next - 1] == 1) --next;
      if (own[axis] == 1) {
        own[axis] = 0;
      } else if (next > 0 && result[next - 1] == own[axis]) {
        own[axis] = index[--next];
      } else {
        own[axis] = Dim::unknown();
        next = 0;
      }
    }
    return at(node->input(0), own);
  }

  Element of_slice(Node node, Shape index) {
    const Ints starts = required_attribute(node, "starts").as_ints();
    const Ints axes = required_attribute(node, "axes").as_ints();
    const Ints steps = slice_steps(node, starts.size());
    if (axes.size() != starts.size() || steps != Ints(starts.size(), 1)) return Element::unknown();
    for (size_t i = 0; i < axes.size(); ++i) {
      Dim& position = index[normal_axis(axes[i], index.size())];
      position = starts[i] >= 0 ? position + starts[i] : Dim::unknown();
    }
    return at(node->input(0), index);
  }

  Element of_node(Node node, const Shape& index) {
    if (is_reshape(node)) return of_reshape(node, index);
    if (node->is("Expand")) return operand(node, 0, index);
    if (node->is("Slice")) return of_slice(node, index);
    if (node->is("Transpose")) {
      Shape own(index.size());
      for (size_t axis = 0; const int64_t from : permutation_of(node))
        own[static_cast<size_t>(from)] = index.at(axis++);
      return at(node->input(0), own);
    }
    if (node->is("ConstantOfShape")) return of_constant(fill_of(node).reshaped({}), {});
    if (node->is("Range") && is_integer(node->output()->type()) && index.size() == 1) {
      return Element::of_integer(at(node->input(0), {}).as_integer() + index[0] * at(node->input(2), {}).as_integer());
    }
    if (node->is("Trilu") && index.size() >= 2) {
      const Dim above =
          index.back() - index[index.size() - 2] - (node->input(1) ? at(node->input(1), {}).as_integer() : 0);
      const Element kept{.condition = int_attribute(node, "upper", 1) != 0 ? above : 0 - above, .yes = 1};
      return combine(node, {kept, at(node->input(0), index), Element::uniform(0)});
    }
    return of_arithmetic(node, index);
  }

  Element of_arithmetic(Node node, const Shape& index) {
    const std::string_view op = node->op;
    const bool comparison = op == "Less" || op == "LessOrEqual" || op == "Greater" || op == "GreaterOrEqual";
    const bool ring = op == "Add" || op == "Sub" || op == "Mul";
    if (!comparison && !ring && op != "Cast" && op != "Not" && op != "And" && op != "Or" && op != "Equal" &&
        op != "Where") {
      return Element::unknown();
    }
    List<Element> operands;
    bool indexed = false;
    for (size_t input = 0; input < node->inputs().size(); ++input) {
      indexed = operands.push_back(operand(node, input, index)).integer.has_value() || indexed;
    }
    if (!indexed) return combine(node, operands);
    const auto wide = [](Value value) {
      return value->type() == ElementType::Int64 || value->type() == ElementType::Int32;
    };
    if (!wide(node->input(0)) || (!comparison && !wide(node->output()))) return Element::unknown();
    if (op == "Cast") return operands[0];
    const Dim a = operands[0].as_integer();
    const Dim b = operands.back().as_integer();
    if (comparison)
      return {.condition = (op.starts_with('L') ? b - a : a - b) - (op.ends_with("Equal") ? 0 : 1), .yes = 1};
    if (op == "Mul") return Element::of_integer(a * b);
    return ring ? Element::of_integer(op == "Add" ? a + b : a - b) : Element::unknown();
  }

  static double apply(std::string_view op, const List<double>& x) {
    if (op == "Where" || op == "Trilu") return x[0] != 0 ? x[1] : x[2];
    if (op == "Cast") return x[0];
    if (op == "Not") return 1 - x[0];
    if (op == "Add" || op == "Or") return x[0] + x[1];
    if (op == "Sub") return x[0] - x[1];
    if (op == "Mul" || op == "And") return x[0] * x[1];
    const bool holds = (op.ends_with("Equal") && x[0] == x[1]) || (op.starts_with("Less") && x[0] < x[1]) ||
                       (op.starts_with("Greater") && x[0] > x[1]);
    return holds ? 1 : 0;
  }

  /// Applies the node on each side of the one condition that its operands share.
  static Element combine(Node node, const List<Element>& operands) {
    std::optional<Dim> condition;
    List<double> yes;
    List<double> no;
    for (const Element& operand : operands) {
      if (operand.integer) return Element::unknown();
      if (!condition && !operand.is_uniform()) condition = operand.condition;
      const bool same = operand.is_uniform() || operand.condition == condition;
      if (!same && -1 - operand.condition != condition) return Element::unknown();
      yes.push_back(same ? operand.yes : operand.no);
      no.push_back(same ? operand.no : operand.yes);
    }
    const ElementType type = node->output()->type();
    const auto result = [&](const List<double>& values) {
      const double value = apply(node->op, values);
      if (is_integer(type) && !(std::abs(value) < 0x1p31)) throw Error("too large to follow");
      return rounded_to(type, value);
    };
    return {.condition = condition.value_or(0), .yes = result(yes), .no = result(no)};
  }

  int visits_ = 0;
};

}  // namespace detail

/// What `mask` holds when it is broadcast over `rows` by `columns` matrices, if it is that simple.
inline std::optional<Triangle> triangle_of(Value mask, const Dim& rows, const Dim& columns) {
  if (!mask->has_shape()) return std::nullopt;
  Shape index;
  for (const Dim& size : mask->shape()) index.push_back(size == 1 ? 0 : Dim::unknown());
  const detail::Element element = detail::ElementEvaluator().at(mask, index);
  if (element.is_uniform()) return Triangle{element.yes, element.yes};
  if (element.integer || index.size() < 2 || mask->dim(-2) != rows || mask->dim(-1) != columns) return std::nullopt;
  const Dim visible = index[index.size() - 2] - index.back();
  if (element.condition == visible) return Triangle{element.yes, element.no};
  if (element.condition == -1 - visible) return Triangle{element.no, element.yes};
  return std::nullopt;
}

}  // namespace graft
