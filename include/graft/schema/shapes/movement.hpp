#pragma once
// Shape rules of operators that move, select or create elements.

#include <graft/schema/shape_context.hpp>

namespace graft::detail {

/// For an operator that keeps its input's elements in their order.
inline void regroup(ShapeContext& c, Shape shape) {
  c.out().shape = std::move(shape);
  c.out().elements = c.in(0)->facts.elements;
}

/// Whether both sizes can be 0 for the same reason, such as a shared factor.
inline bool vanish_together(const ShapeContext& c, const Dim& size, const Dim& other) {
  const Terms terms = size.terms();
  for (const AtomPtr& atom : terms.size() == 1 ? terms[0].atoms : List<AtomPtr>{}) {
    const Dim factor = Dim::from_term({1, {atom}});
    if (c.known->nonzero(factor) != NonZero::Always && c.known->is_zero_with(factor, other)) return true;
  }
  return c.known->is_zero_with(size, other);
}

/// Without `allowzero`, a 0 copies the input's size in its place, and so does a computed size that turns out to be 0.
inline Dim copying_zero(ShapeContext& c, const Shape& target, size_t axis) {
  Value input = c.in(0);
  const Dim& size = target[axis];
  if (c.known->nonzero(size) == NonZero::Always) return size;
  if (!input->has_shape()) return Dim::unknown();
  if (axis >= input->rank()) {
    if (size == 0) throw Error("it copies an axis that its input lacks");
    c.nonzero.push_back({size, NonZero::Always});
    return size;
  }
  const Dim& copied = input->shape()[axis];
  if (size == 0) return copied;
  if (c.known->is_zero_with(size, copied)) return size;
  // If the 0 empties the input, the copied size makes the node fail, unless a -1 or a second empty axis compensates.
  bool fails = c.known->is_zero_with(size, product(input->shape()));
  for (size_t other = 0; other < target.size(); ++other) {
    const Dim& beside = target[other] == 0 && other < input->rank() ? input->shape()[other] : target[other];
    fails = fails && (other == axis || (beside.at_least(0) && !vanish_together(c, size, beside)));
  }
  return fails ? size : nonzero_or(size, copied);
}

/// `count / size`, if the factors of `count` show that it divides exactly: one of them is `size`, or a broadcast of it.
inline std::optional<Dim> divide_count(ShapeContext& c, const Dim& count, const Dim& size) {
  if (auto rest = divide_exactly(count, size)) return rest;
  for (const Dim& whole : size.is_constant() ? Shape{} : c.in(0)->shape()) {
    const auto rest = divide_exactly(count, whole);
    if (!rest || whole.is_constant() || broadcast(whole, size) != whole) continue;
    c.equalities.push_back({divide(whole, size) * size, whole});
    return *rest * divide(whole, size);
  }
  return std::nullopt;
}

/// The size that a -1 resolves to, given the sizes `others`, none of which is 0.
inline Dim remaining_size(ShapeContext& c, const Shape& others) {
  Dim count = product(c.in(0)->shape());
  Dim divisor = 1;
  for (const Dim& size : others) {
    const auto rest = divide_count(c, count, size);
    count = rest.value_or(count);
    if (!rest) divisor = divisor * size;
  }
  Dim size = as_size(divide(count, divisor));
  if (divisor != 1) c.equalities.push_back({size * divisor, count});
  return size;
}

inline void infer_reshape(ShapeContext& c) {
  Value input = c.in(0);
  c.out().type = input->type();
  const Shape target = operand_elements(c, 1, "shape");
  const bool zero_copies = int_attribute(c.node, "allowzero", 0) == 0;
  Shape shape = target;
  List<size_t> open;  // -1, or only known at run time
  Shape others;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!shape[axis].at_least(0)) {
      open.push_back(axis);
      continue;
    }
    if (zero_copies) shape[axis] = copying_zero(c, target, axis);
    others.push_back(shape[axis]);
  }
  const bool takes_the_rest = open.size() == 1 && shape[open[0]] == -1;
  for (const Dim& size : takes_the_rest ? others : Shape{})
    c.nonzero.push_back({size, zero_copies ? NonZero::Always : NonZero::Usually});
  // An entry that is only known at run time cannot be solved for if another size may be 0.
  const bool solvable = open.size() == 1 && input->has_shape() && !others.contains(0) &&
                        (takes_the_rest || c.known->nonzero(product(others)) == NonZero::Always);
  for (const size_t axis : open) shape[axis] = solvable ? remaining_size(c, others) : Dim::unknown();
  if (open.empty() && input->has_shape()) c.unify(product(input->shape()), product(others));
  regroup(c, std::move(shape));
}

inline void infer_flatten(ShapeContext& c) {
  c.out().type = c.in(0)->type();
  c.out().shape = unknown_shape(2);
  const Shape& shape = c.in(0)->shape();
  const int64_t written = int_attribute(c.node, "axis", 1);
  const size_t axis = written == std::ssize(shape) ? shape.size() : normal_axis(written, shape.size());
  regroup(c, {product(sub_shape(shape, 0, axis)), product(sub_shape(shape, axis))});
}

inline void infer_squeeze(ShapeContext& c) {
  c.out().type = c.in(0)->type();
  const Shape& input = c.in(0)->shape();
  const auto axes = attribute(c.node, "axes");
  if (axes && axes->as_ints().empty()) throw Error("runtimes disagree on an empty list of axes");
  const auto marked = marked_axes(axes ? axes->as_ints() : Ints{}, input.size());
  Shape shape;
  for (size_t axis = 0; axis < input.size(); ++axis) {
    if (!axes && input[axis] != 1 && !never_one(input[axis])) throw Error("the rank depends on a size");
    if (axes ? marked[axis] == 0 : input[axis] != 1) shape.push_back(input[axis]);
  }
  regroup(c, std::move(shape));
}

inline void infer_unsqueeze(ShapeContext& c) {
  c.out().type = c.in(0)->type();
  const Ints axes = required_attribute(c.node, "axes").as_ints();
  Shape shape;
  size_t next = 0;
  for (const uint8_t added : marked_axes(axes, c.in(0)->rank() + axes.size())) {
    shape.push_back(added != 0 ? 1 : c.in(0)->shape()[next++]);
  }
  regroup(c, std::move(shape));
}

/// Sets the output's known contents to a strided view of those of input 0, from `start` on.
inline void pick_elements(ShapeContext& c, const Ints& strides, int64_t start = 0) {
  const std::optional<Shape>& input = c.in(0)->facts.elements;
  const auto shape = to_ints(c.out().shape.value_or(Shape{}));
  if (!input || !shape) return;
  Shape elements;
  for (int64_t index = 0; std::cmp_less(index, count_elements(*shape).value_or(0)); ++index) {
    int64_t offset = start;
    int64_t rest = index;
    for (size_t axis = shape->size(); axis-- > 0; rest /= (*shape)[axis])
      offset += rest % (*shape)[axis] * strides[axis];
    elements.push_back(input->at(static_cast<size_t>(offset)));
  }
  c.out().elements = std::move(elements);
}

inline void infer_transpose(ShapeContext& c) {
  c.out().type = c.in(0)->type();
  if (const Attribute* permutation = c.node->find_attribute("perm"); permutation && !c.in(0)->has_shape()) {
    c.out().shape = unknown_shape(permutation->as_ints().size());
    return;
  }
  Shape shape;
  const Ints permutation = permutation_of(c.node);
  for (const int64_t axis : permutation) shape.push_back(c.in(0)->dim(axis));
  c.out().shape = std::move(shape);
  if (!c.in(0)->facts.elements) return;
  const Ints strides = strides_of(to_ints(c.in(0)->shape()).value_or(Ints{}));
  Ints permuted;
  for (const int64_t axis : permutation) permuted.push_back(strides.at(static_cast<size_t>(axis)));
  pick_elements(c, permuted);
}

inline void infer_expand(ShapeContext& c) {
  c.out().type = c.in(0)->type();
  Shape shape = c.broadcast_shapes(c.in(0)->shape(), sizes_of(c.in(1)));
  if (product(shape) == product(c.in(0)->shape())) c.out().elements = c.in(0)->facts.elements;
  c.out().shape = std::move(shape);
}

inline void infer_tile(ShapeContext& c) {
  c.out().type = c.in(0)->type();
  Shape shape = sizes_of(c.in(1));
  if (shape.size() != c.in(0)->rank()) return;
  for (size_t axis = 0; axis < shape.size(); ++axis) shape[axis] = shape[axis] * c.in(0)->shape()[axis];
  c.out().shape = std::move(shape);
}

/// `a + b`, where the two parts of a rolled axis, `max(0, n-k)` and `k`, simplify to `n`.
inline Dim joined_length(const Dim& a, const Dim& b) {
  for (const auto& [part, other] : {DimPair{a, b}, DimPair{b, a}}) {
    if (!has_operand(part, Atom::Kind::Maximum, 0) || only_atom(part)->operands.size() != 2) continue;
    const Dim whole = only_atom(part)->operands[0] + only_atom(part)->operands[1] + other;
    if (is_at_most(other, whole)) return whole;
  }
  return a + b;
}

inline void infer_concat(ShapeContext& c) {
  c.out().type = c.in(0)->type();
  Shape shape = c.in(0)->shape();
  const size_t along = normal_axis(int_attribute(c.node, "axis", 1), shape.size());
  for (size_t index = 1; index < c.node->inputs().size(); ++index) {
    const Shape other = c.in(index)->has_shape() ? c.in(index)->shape() : unknown_shape(shape.size());
    if (other.size() != shape.size()) return;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      // ONNX Runtime lets an empty input have any shape, and then takes the shape of the others.
      if (axis != along && are_unequal(shape[axis], other[axis])) {
        c.equalities = {};
        return;
      }
      shape[axis] = axis == along ? joined_length(shape[axis], other[axis]) : c.unify(shape[axis], other[axis]);
    }
  }
  c.out().shape = shape;
  if (shape.size() != 1 || !is_integer(c.out().type)) return;
  Shape elements;
  for (Value input : c.node->inputs()) {
    if (elements.size() > Facts::most_elements) return;
    elements = joined(std::move(elements), elements_of(input));
  }
  c.out().elements = std::move(elements);
}

inline void infer_split(ShapeContext& c) {
  for (Facts& output : c.outputs) output.type = c.in(0)->type();
  const size_t axis = normal_axis(int_attribute(c.node, "axis", 0), c.in(0)->rank());
  const Dim& whole = c.in(0)->shape()[axis];
  const auto parts = std::ssize(c.outputs);
  Shape sizes;
  if (c.node->input(1) || c.node->find_attribute("split")) {
    sizes = operand_elements(c, 1, "split");
  } else {
    sizes = Shape(c.outputs.size(), divide(whole + parts - 1, parts));
    sizes.back() = whole - sizes[0] * (parts - 1);
  }
  if (sizes.size() != c.outputs.size()) return;
  for (size_t index = 0; index < sizes.size(); ++index) {
    // A difference such as `N-P` must be non-negative here, or the node would fail.
    const Dim size = sizes[index].terms().size() > 1 ? sizes[index] : as_size(sizes[index]);
    c.outputs[index].shape.emplace(c.in(0)->shape())[axis] = size;
  }
}

inline void infer_scatter(ShapeContext& c) {
  infer_like_input(c);
  Shape updates = c.in(1)->shape();
  if (c.node->is("ScatterND")) {
    const auto depth = updates.empty() ? std::nullopt : updates.pop_back().constant();
    if (!depth || std::cmp_greater(*depth, c.in(0)->rank())) return;
    updates.append(sub_shape(c.in(0)->shape(), static_cast<size_t>(*depth)));
  }
  for (size_t axis = 0; c.in(2)->rank() == updates.size() && axis < updates.size(); ++axis) {
    const Dim& given = c.in(2)->shape()[axis];
    const Dim simpler = c.unify(updates[axis], given);
    // A sum of sizes that depend on the data cannot be solved for, as when sorted groups are put back in order.
    std::optional<Shape>& result = c.out().shape;
    if (result && axis < c.in(0)->rank() && c.in(0)->shape()[axis] == given) (*result)[axis] = simpler;
  }
}

/// What a Slice takes from one axis.
struct SliceRange {
  Dim start;
  Dim count;
  int64_t step = 1;
};

/// A slice bound as an index in [low, size + high_offset].
inline Dim clamp_bound(const Dim& bound, const Dim& size, int64_t low, int64_t high_offset,
                       const SizeRelations& known) {
  Dim high = size + high_offset;
  if (bound.at_least(INT32_MAX) && !size.is_constant()) return high;
  if (bound.constant().value_or(0) <= INT32_MIN && !size.is_constant()) return low;
  if (bound.at_least(0)) return smaller(bound, high);
  if (size + bound == 0 && low == 0) return 0;  // as in x[-len(x):]
  if (bound == -1 && known.nonzero(size) == NonZero::Always) return size - 1;
  if (bound.constant()) return larger(size + bound, low);
  const Dim count = 0 - bound;  // as in x[-n:], which for an n of 0 would start at the front
  const bool is_from_the_end = count.at_least(0) && known.nonzero(count) != NonZero::Unproven;
  return is_from_the_end && high_offset == 0 ? size - smaller(count, size) : Dim::unknown_integer();
}

inline List<SliceRange> slice_ranges(Node slice) {
  const ShapeContext c{slice, {}};
  const Shape& shape = c.in(0)->shape();
  const Shape starts = operand_elements(c, 1, "starts");
  const Shape ends = operand_elements(c, 2, "ends");
  const Ints axes = ints_attribute(c.node, "axes", all_axes(starts.size()));
  const Ints steps = slice_steps(c.node, starts.size());
  if (ends.size() != starts.size() || axes.size() != starts.size() || steps.size() != starts.size()) {
    throw Error("the lists of a Slice differ in length");
  }
  marked_axes(axes, shape.size());
  List<SliceRange> ranges;
  for (const Dim& size : shape) ranges.push_back({0, size});
  for (size_t i = 0; i < axes.size(); ++i) {
    const size_t axis = normal_axis(axes[i], shape.size());
    const int64_t step = steps[i];
    const bool backwards = step < 0;
    // ONNX Runtime reads the largest integers as "to the far end" backwards too; the standard does not.
    if (step == 0 || !std::in_range<int32_t>(step) ||
        (backwards && (ends[i].at_least(INT32_MAX) || shape[axis] == 0))) {
      throw Error("an unusual Slice");
    }
    const Dim start = clamp_bound(starts[i], shape[axis], 0, backwards ? -1 : 0, *c.known);
    const Dim end = clamp_bound(ends[i], shape[axis], backwards ? -1 : 0, backwards ? -1 : 0, *c.known);
    const Dim length = larger(backwards ? start - end : end - start, 0);
    ranges[axis] = {start, as_size(divide(length + std::abs(step) - 1, std::abs(step))), step};
  }
  return ranges;
}

inline void infer_slice(ShapeContext& c) {
  c.out().type = c.in(0)->type();
  Shape& shape = c.out().shape.emplace(c.in(0)->rank());
  List<SliceRange> ranges;
  try {
    ranges = slice_ranges(c.node);
  } catch (const Error&) {
    shape = unknown_shape(shape.size());
    return;
  }
  for (size_t axis = 0; axis < shape.size(); ++axis) shape[axis] = ranges[axis].count;
  if (!c.in(0)->facts.elements) return;
  Ints strides = strides_of(to_ints(c.in(0)->shape()).value_or(Ints{}));
  Dim start = 0;
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    start = start + ranges[axis].start * strides[axis];
    strides[axis] *= ranges[axis].step;
  }
  if (const auto first = start.constant()) pick_elements(c, strides, *first);
}

/// No index fits an empty axis, so it is not empty if the result is not.
inline void note_indexed_axis(ShapeContext& c, const Dim& size) {
  if (!size.is_constant()) c.nonzero.push_back({size, c.known->nonzero(product(c.out().shape.value_or(Shape{0})))});
}

inline void infer_gather(ShapeContext& c) {
  c.out().type = c.in(0)->type();
  const Shape& data = c.in(0)->shape();
  const size_t axis = normal_axis(int_attribute(c.node, "axis", 0), data.size());
  c.out().shape = joined(joined(sub_shape(data, 0, axis), c.in(1)->shape()), sub_shape(data, axis + 1));
  note_indexed_axis(c, data[axis]);
  const std::optional<Shape>& input = c.in(0)->facts.elements;
  if (data.size() != 1 || !input) return;
  const Attribute indices = attribute_from_input("indices", c.in(1));
  Shape elements;
  for (const int64_t index : indices.as_ints()) elements.push_back((*input)[normal_axis(index, input->size())]);
  c.out().elements = std::move(elements);
}

inline void infer_gather_elements(ShapeContext& c) { c.out() = {c.in(0)->type(), c.in(1)->facts.shape}; }

inline void infer_gather_nd(ShapeContext& c) {
  c.out().type = c.in(0)->type();
  const auto taken = (c.in(1)->dim(-1) + int_attribute(c.node, "batch_dims", 0)).constant();
  if (!taken) return;
  c.out().shape = joined(sub_shape(c.in(1)->shape(), 0, c.in(1)->rank() - 1),
                         sub_shape(c.in(0)->shape(), static_cast<size_t>(*taken)));
  for (const Dim& size : sub_shape(c.in(0)->shape(), 0, static_cast<size_t>(*taken))) note_indexed_axis(c, size);
}

inline void infer_pad(ShapeContext& c) {
  c.out().type = c.in(0)->type();
  Shape shape = c.in(0)->shape();
  c.out().shape = unknown_shape(shape.size());
  const Shape pads = operand_elements(c, 1, "pads");
  const Ints axes = c.has("axes") ? attribute_from_input("axes", c.in("axes")).as_ints() : all_axes(shape.size());
  if (pads.size() != 2 * axes.size()) return;
  for (size_t i = 0; i < axes.size(); ++i) {
    Dim& size = shape[normal_axis(axes[i], shape.size())];
    size = as_size(size + pads[i] + pads[i + axes.size()]);
  }
  c.out().shape = std::move(shape);
}

inline void infer_shape(ShapeContext& c) {
  c.out() = {ElementType::Int64, unknown_shape(1)};
  const auto rank = std::ssize(c.in(0)->shape());
  const auto bound = [&](std::string_view name, int64_t otherwise) {
    const int64_t axis = int_attribute(c.node, name, otherwise);
    return static_cast<size_t>(std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank));
  };
  const Shape elements = sub_shape(c.in(0)->shape(), bound("start", 0), bound("end", rank));
  c.out() = {ElementType::Int64, Shape{std::ssize(elements)}, elements};
}

inline void infer_size(ShapeContext& c) {
  c.out() = {ElementType::Int64, Shape{}};
  c.out().elements = Shape{product(c.in(0)->shape())};
}

inline void infer_constant_of_shape(ShapeContext& c) {
  const Facts fill = Facts::of(fill_of(c.node));
  c.out().type = fill.type;
  const int64_t count = product(c.out().shape.emplace(sizes_of(c.in(0)))).constant().value_or(INT64_MAX);
  if (fill.elements && std::cmp_less_equal(count, Facts::most_elements)) {
    c.out().elements = Shape(static_cast<size_t>(count), (*fill.elements)[0]);
  }
}

inline void infer_range(ShapeContext& c) {
  c.out() = {c.in(0)->type(), unknown_shape(1)};
  const auto operand = [&](size_t index) {
    const double number = c.in(index)->scalar().value_or(0.5);
    if (std::abs(number) < 0x1p24 && number == std::trunc(number)) return Dim(static_cast<int64_t>(number));
    const std::optional<Shape>& elements = c.in(index)->facts.elements;
    if (!elements || elements->size() != 1) throw Error("the range is not known");
    return (*elements)[0];
  };
  const int64_t step = operand(2).constant().value_or(0);
  if (step == 0 || !std::in_range<int32_t>(step)) return;
  const Dim length = larger((operand(1) - operand(0)) * (step < 0 ? -1 : 1), 0);
  c.out().shape = Shape{as_size(divide(length + std::abs(step) - 1, std::abs(step)))};
}

inline void infer_non_zero(ShapeContext& c) {
  constexpr size_t most_searched = 1024;
  c.out().type = ElementType::Int64;
  if (c.in(0)->rank() == 0) return;
  Shape& shape = c.out().shape.emplace(Shape{std::ssize(c.in(0)->shape()), Dim::unknown()});
  if (const Tensor* input = c.in(0)->constant(); input && input->is_readable() && input->count() <= most_searched) {
    const List<double> values = input->values<double>();
    shape[1] = std::ssize(values) - std::count(values.begin(), values.end(), 0.0);
  }
}

inline void infer_one_hot(ShapeContext& c) {
  Shape shape = c.in(0)->shape();
  const size_t axis = normal_axis(int_attribute(c.node, "axis", -1), shape.size() + 1);
  shape.insert(shape.begin() + axis, is_integer(c.in(1)->type()) ? product(sizes_of(c.in(1))) : Dim::unknown());
  c.out().shape = std::move(shape);
}

inline void infer_compress(ShapeContext& c) {
  const auto axis = attribute(c.node, "axis");
  Shape shape = axis ? c.in(0)->shape() : Shape(1);
  shape[axis ? normal_axis(axis->as_int(), shape.size()) : 0] = Dim::unknown();
  c.out().shape = std::move(shape);
}

inline void infer_window(ShapeContext& c) {
  c.out().type = static_cast<ElementType>(required_attribute(c.node, "output_datatype").as_int());
  c.out().shape = Shape{product(sizes_of(c.in("size")))};
}

/// The attributes `shape` and `dtype` override those of the input.
inline void infer_typed_like_input(ShapeContext& c) {
  if (c.node->input(0)) c.out() = {c.in(0)->type(), c.in(0)->facts.shape};
  if (const auto shape = attribute(c.node, "shape")) c.out().shape = to_shape(shape->as_ints());
  if (const auto type = attribute(c.node, "dtype")) c.out().type = static_cast<ElementType>(type->as_int());
}

}  // namespace graft::detail
