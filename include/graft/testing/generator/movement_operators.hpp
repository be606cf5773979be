#pragma once
// Generators for operators that move or select elements.

#include <range/v3/algorithm/find.hpp>

#include <graft/testing/generator/site.hpp>

namespace graft::detail {

/// A random axis, biased towards the last, as in real models.
inline int64_t some_axis(NodeSite& s, size_t rank) {
  if (rank == 0) throw Error("a scalar has no axis for {}", s.op);
  return s.random.chance(0.4) ? -1 : static_cast<int64_t>(s.random.below(rank));
}

/// The requested shape, with its rank raised so that the axes which the pattern fixes exist.
inline Shape shape_for_axes(NodeSite& s) {
  size_t rank = std::max<size_t>(s.wish.shape.size(), 1);
  for (const char* name : {"axis", "axes"}) {
    for (const int64_t axis : s.fixed(name) ? s.fixed(name)->ints : Ints{})
      rank = std::max(rank, static_cast<size_t>(axis < 0 ? -axis : axis + 1));
  }
  return s.draft.with_rank(s.wish.shape, rank);
}

/// Another shape with as many elements. Models mostly merge or split the leading axes.
inline Shape regrouped(Shape shape, Random& random) {
  const size_t rank = shape.size();
  const size_t form = random.below(10);
  const auto merged = [&](size_t count) {
    return joined({product(sub_shape(shape, 0, count))}, sub_shape(shape, count));
  };
  if (form < 3 && rank >= 3) return merged(rank - 1);
  if (form < 6 && rank >= 3) return merged(rank - 2 > 1 ? rank - 2 : 2);
  if (form < 7 && rank >= 1) {
    const size_t axis = random.chance(0.7) ? 0 : rank - 1;
    const int64_t size = shape[axis].constant().value_or(1);
    int64_t factor = 2;
    while (factor < size && size % factor != 0) ++factor;
    factor = std::min(factor, size);
    shape[axis] = divide(shape[axis], factor);
    shape.insert(shape.begin() + axis, factor);
    return shape;
  }
  return form < 9 ? joined({1}, shape) : random.shuffled(shape);
}

inline void make_reshape(NodeSite& s) {
  Value x = s.lead(regrouped(s.wish.shape, s.random));
  const bool as_wished = product(x->shape()) == product(s.wish.shape);
  if (!s.fixed("shape"))
    s.given(1, s.draft.reshape_sizes(x, as_wished ? s.wish.shape : regrouped(x->shape(), s.random)));
}

inline void make_flatten(NodeSite& s) {
  Value x = s.lead(s.fixed("axis") ? shape_for_axes(s) : regrouped(s.wish.shape, s.random), 1);
  s.set({"axis", s.random.chance(0.7) ? x->rank() - 1 : s.random.below(x->rank() + 1)});
}

inline void make_squeeze(NodeSite& s) {
  Shape shape = s.wish.shape;
  const Ints own =
      s.fixed("axes") ? s.fixed("axes")->ints : Ints{s.random.chance(0.6) ? 0 : s.random.between(0, std::ssize(shape))};
  const auto marked = marked_axes(own, shape.size() + own.size());
  for (size_t axis = 0; axis < marked.size(); ++axis) {
    if (marked[axis] != 0) shape.insert(shape.begin() + axis, 1);
  }
  Value x = s.input(0, {shape, s.type}, [](Value value) { return value->shape().contains(1); });
  const auto first_one = ranges::find(x->shape(), Dim(1)) - x->shape().begin();
  for (const int64_t axis : s.set({"axes", x->shape() == shape ? own : Ints{first_one}}).ints) {
    if (x->dim(axis) != 1) throw Error("Squeeze needs an axis of size 1");
  }
}

inline void make_unsqueeze(NodeSite& s) {
  Shape shape = s.wish.shape;
  auto axis = ranges::find(shape, Dim(1)) - shape.begin();
  if (axis < std::ssize(shape)) {
    shape.erase(shape.begin() + axis);
  } else {
    axis = s.random.chance(0.7) ? 0 : s.random.between(0, axis);
  }
  s.set({"axes", Ints{std::min(axis, std::ssize(s.lead(shape)->shape()))}});
}

inline void make_transpose(NodeSite& s) {
  const auto propose = [&](size_t rank) {
    Ints order = all_axes(rank);
    if (rank < 2 || s.random.chance(0.5)) return s.random.shuffled(order);
    std::swap(order[rank - 2], order[rank - 1]);
    return order;
  };
  const Ints order = s.fixed("perm") ? s.fixed("perm")->ints : propose(s.wish.shape.size());
  const Shape result = s.draft.with_rank(s.wish.shape, order.size());
  Shape shape(order.size());
  for (size_t axis = 0; axis < order.size(); ++axis) shape[normal_axis(order[axis], order.size())] = result[axis];
  const size_t rank = s.lead(shape, 1)->rank();
  // Without the attribute, it reverses the axes.
  if (rank != 2 || order != Ints{1, 0} || s.random.chance(0.7))
    s.set({"perm", rank == order.size() ? order : propose(rank)});
}

inline void make_expand(NodeSite& s) {
  Value x = s.lead(s.draft.narrowed({.shape = s.wish.shape, .stretch = s.wish.shape.size()}).shape);
  s.given(1, s.draft.sizes(broadcasts_with(x->shape(), s.wish.shape) ? s.wish.shape : joined({2}, x->shape())));
}

inline void make_tile(NodeSite& s) {
  Ints repeats(s.lead(s.wish.shape, 1)->rank(), 1);
  repeats[s.random.below(repeats.size())] = s.random.between(2, 3);
  s.given(1, s.draft.constant(Tensor::of(repeats)));
}

inline void make_concat(NodeSite& s) {
  Shape shape = shape_for_axes(s);
  const int64_t written = s.set({"axis", some_axis(s, shape.size())}).as_int();
  const size_t count = s.count_inputs();
  Dim left = shape[normal_axis(written, shape.size())];
  for (size_t index = 0; index < count; ++index) {
    const size_t axis = normal_axis(written, shape.size());
    shape[axis] = left.at_least(1)
                      ? std::max<int64_t>(left.constant().value_or(1) / static_cast<int64_t>(count - index), 1)
                      : s.draft.length();
    Value part = index == 0 ? s.lead(shape, 1) : s.input(index, {shape, s.type}, [&](Value x) {
      Shape own = x->shape();
      if (axis < own.size()) own[axis] = shape[axis];
      return x->type() == s.type && own == shape;
    });
    shape = part->shape();
    left = left - part->dim(written);
  }
}

/// Generates the first input, `times` as long as requested along one axis, and returns it with that axis.
inline std::pair<Value, int64_t> lead_longer(NodeSite& s, int64_t times, const char* attribute) {
  Shape shape = shape_for_axes(s);
  const int64_t axis = s.fixed(attribute) ? s.fixed(attribute)->ints.at(0) : some_axis(s, shape.size());
  Dim& size = shape[normal_axis(axis, shape.size())];
  size = size.constant().value_or(s.draft.size()) * times;
  return {s.lead(shape, 1), axis};
}

inline void make_split(NodeSite& s) {
  s.outputs = std::max(s.outputs, static_cast<size_t>(s.random.between(2, 3)));
  const auto parts = static_cast<int64_t>(s.outputs);
  const auto [x, axis] = lead_longer(s, parts, "axis");
  s.set({"axis", axis});
  const int64_t size = number_of(x->dim(axis));
  if (size < parts) throw Error("Split has more outputs than entries");
  Ints sizes(s.outputs, size / parts);
  sizes.back() += size % parts;
  if (s.fixed("split") || s.draft.opset() < 13 || s.has(1, size % parts == 0 ? 0.5 : 1)) {
    s.set({"split", sizes});
  } else if (s.draft.opset() >= 18) {
    s.set({"num_outputs", parts});
  }
}

/// Where an earlier Slice of `x` along this axis has ended; 0 for none.
inline int64_t end_of_slices(Value x, int64_t axis) {
  int64_t end = 0;
  for (const Use& use : x->uses()) {
    if (!use.node->is("Slice") || !use.node->output()->has_shape()) continue;
    const SliceRange range = slice_ranges(use.node)[normal_axis(axis, x->rank())];
    if (range.count != x->dim(axis)) end = (range.start + range.count).constant().value_or(0);
  }
  return end;
}

/// A second Slice of a value often goes on where the first has ended.
inline void make_slice(NodeSite& s) {
  const auto [x, axis] = lead_longer(s, 2, "axes");
  const int64_t size = number_of(x->dim(axis));
  const int64_t half = (size + 1) / 2;
  const bool has_step = s.has(4, 0.3);
  const int64_t step = has_step && s.random.chance(0.7) ? 2 : 1;
  const int64_t anywhere = step > 1 ? std::min(s.random.between(0, 1), half - 1) : s.random.between(0, size - half);
  const int64_t start = step == 1 && s.random.chance(0.7) ? end_of_slices(x, axis) % size : anywhere;
  s.set({"starts", Ints{start}});
  s.set({"ends", Ints{step > 1 ? INT64_MAX : start + half}});
  s.set({"axes", Ints{axis}});
  if (has_step) s.given(4, s.draft.constant(Tensor::of(Ints{step})));
}

inline void make_gather(NodeSite& s) {
  const int64_t times = s.random.between(1, 2);  // of the entries to the indices
  const auto [x, axis] = lead_longer(s, times, "axis");
  s.set({"axis", axis});
  const int64_t size = number_of(x->dim(axis));
  const bool single = s.random.chance(0.25);
  Ints indices(single ? 1 : static_cast<size_t>((size + times - 1) / times));
  for (int64_t& index : indices) index = s.random.between(-1, size - 1);
  Value given = s.draft.constant(single ? Tensor::of(indices).reshaped({}) : Tensor::of(indices));
  s.input(1, Wish::like(given), [](Value index) { return index->type() == ElementType::Int64; });
}

inline void make_pad(NodeSite& s) {
  const size_t rank = s.fixed("pads") ? s.fixed("pads")->ints.size() / 2 : s.wish.shape.size();
  Value x = s.lead(s.draft.with_rank(s.wish.shape, rank));
  Ints pads(2 * x->rank());
  const size_t first = x->rank() > 2 && s.random.chance(0.7) ? 2 : 0;  // mostly the spatial axes
  for (size_t index = 0; index < pads.size(); ++index)
    pads[index] = index % x->rank() < first ? 0 : s.random.between(0, 1);
  s.set({"pads", pads});
  if (!s.fixed("value") && s.has(2))
    s.given(2, s.draft.scalar(s.type, s.random.chance(0.5) ? 0 : s.draft.factor(false)));
}

inline void make_shape(NodeSite& s) {
  s.lead(0, {s.draft.with_rank({}, static_cast<size_t>(s.random.between(2, 4))), s.draft.number_type()});
}

}  // namespace graft::detail
