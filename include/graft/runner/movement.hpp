#pragma once
// Data movement on arrays. Each function checks its arguments, so no operator reads out of bounds.

#include <graft/runner/array.hpp>

namespace graft::detail {

inline Ints part_of(const Ints& shape, size_t first, size_t last = SIZE_MAX) {
  last = std::min(last, shape.size());
  return {shape.begin() + std::min(first, last), shape.begin() + last};
}

inline Ints operator+(Ints first, const Ints& second) {
  first.append(second);
  return first;
}

inline Ints with_size(Ints shape, size_t axis, int64_t size) {
  shape.at(axis) = size;
  return shape;
}

inline void require_shape(const Array& x, const Ints& shape, std::string_view what) {
  if (x.shape() != shape) throw Error("{} has the shape {}, not {}", what, shape_text(x.shape()), shape_text(shape));
}

inline void require_rank(const Array& x, int64_t rank, std::string_view what) {
  require(x.rank() == rank, "{} has {} axes, not {}", what, x.rank(), rank);
}

inline void require_type(const Array& x, ElementType type) {
  require(x.type() == type, "{} stands where {} must", name_of(x.type()), name_of(type));
}

inline Ints broadcast_shape(const Ints& a, const Ints& b) {
  Ints shape = a.size() > b.size() ? a : b;
  const Ints& other = a.size() > b.size() ? b : a;
  for (size_t axis = 0, place = shape.size() - other.size(); axis < other.size(); ++axis, ++place) {
    if (shape[place] == 1) shape[place] = other[axis];
    if (other[axis] != 1 && other[axis] != shape[place])
      throw Error("{} and {} do not broadcast", shape_text(a), shape_text(b));
  }
  return shape;
}

/// A strided view of an array: the element at `index` has the offset `start + index · strides`.
struct Region {
  const Array& array;
  Ints strides;
  int64_t start = 0;
};

inline void copy_region(const Region& to, const Region& from, const Ints& shape) {
  require_type(from.array, to.array.type());
  if (count_of(shape) == 0) return;
  kernels::Copy kernel{to.array.data(to.start), from.array.data(from.start), {}};
  for (size_t axis = 0; axis < shape.size(); ++axis)
    kernel.walk.add_axis(shape[axis], {to.strides[axis], from.strides[axis]});
  launch(to.array, kernel, kernel.walk.runs(), count_of(shape));
}

inline Array dense(const Region& from, const Ints& shape) {
  Array result(from.array.backend(), from.array.type(), shape);
  copy_region({result, strides_of(shape)}, from, shape);
  return result;
}

inline Array expand(const Array& x, const Ints& shape) {
  const Ints strides = broadcast_strides(x.shape(), shape);
  return count_of(shape) == x.count() ? x.reshaped(shape) : dense({x, strides}, shape);
}

/// In new memory, which the caller may write.
inline Array filled(Backend& backend, ElementType type, const Ints& shape, double value) {
  return expand(Array::of(backend, type, {}, List{value}), shape);
}

inline Array transpose(const Array& x, const Ints& permutation) {
  const Ints own = strides_of(x.shape());
  Ints shape;
  Ints strides;
  bool moves = false;
  for (int64_t axis = 0, last = -1; axis < x.rank(); ++axis) {
    if (permutation.size() != own.size() || !permutation.contains(axis))
      throw Error("{} does not permute {} axes", shape_text(permutation), x.rank());
    const int64_t source = permutation[static_cast<size_t>(axis)];
    strides.push_back(own[x.axis(source)]);
    if (shape.push_back(x.dim(source)) != 1) moves = std::exchange(last, source) > source || moves;
  }
  return moves ? dense({x, strides}, shape) : x.reshaped(shape);
}

inline Array move_axis(const Array& x, int64_t from, int64_t to) {
  Ints order = all_axes(x.shape().size());
  order.erase(order.begin() + x.axis(from));
  order.insert(order.begin() + x.axis(to), static_cast<int64_t>(x.axis(from)));
  return transpose(x, order);
}

inline Array unsqueeze(const Array& x, int64_t axis) {
  const size_t place = normal_axis(axis, x.shape().size() + 1);
  return x.reshaped(part_of(x.shape(), 0, place) + Ints{1} + part_of(x.shape(), place));
}

/// `[all axes before axis, the others]`; `axis` may be the rank.
inline Array as_matrix(const Array& x, int64_t axis) {
  const size_t place = axis == x.rank() ? x.shape().size() : x.axis(axis);
  return x.reshaped({count_of(part_of(x.shape(), 0, place)), count_of(part_of(x.shape(), place))});
}

/// `count` entries of one axis, `step` apart.
inline Array slice(const Array& x, int64_t axis, int64_t start, int64_t count, int64_t step = 1) {
  const int64_t size = x.dim(axis);
  if (count <= 1) step = 1;
  const auto is_inside = [&](int64_t place) { return place >= 0 && place < size; };
  require(count == 0 || (count > 0 && count <= size && is_inside(start) && is_inside(start + (count - 1) * step)),
          "{} entries from {} on are not within an axis of {}", count, start, size);
  if (count == size && step == 1) return x;
  Ints strides = strides_of(x.shape());
  const int64_t first = count == 0 ? 0 : start * strides[x.axis(axis)];
  strides[x.axis(axis)] *= step;
  return dense({x, strides, first}, with_size(x.shape(), x.axis(axis), count));
}

/// One entry of an axis, without that axis.
inline Array entry(const Array& x, int64_t axis, int64_t index) {
  return slice(x, axis, index, 1).reshaped(part_of(x.shape(), 0, x.axis(axis)) + part_of(x.shape(), x.axis(axis) + 1));
}

/// Writes `part` into an array that the caller allocated, with its first element at `corner`.
inline void paste(const Array& whole, const Array& part, const Ints& corner) {
  require_rank(part, whole.rank(), "a part");
  Region to{whole, strides_of(whole.shape())};
  for (size_t axis = 0; axis < part.shape().size(); ++axis) {
    if (corner.at(axis) < 0 || corner[axis] > whole.shape()[axis] - part.shape()[axis])
      throw Error("{} at {} is not within {}", shape_text(part.shape()), shape_text(corner), shape_text(whole.shape()));
    to.start += corner[axis] * to.strides[axis];
  }
  copy_region(to, {part, strides_of(part.shape())}, part.shape());
}

inline Array concat(const Arrays& parts, int64_t axis) {
  require(!parts.empty(), "there is nothing to concatenate");
  const size_t place = parts[0].axis(axis);
  Ints shape = with_size(parts[0].shape(), place, 0);
  for (const Array& part : parts) {
    require_shape(part, with_size(shape, place, part.dim(axis)), "a part");
    shape[place] += part.dim(axis);
  }
  Array whole(parts[0].backend(), parts[0].type(), shape);
  Ints corner(shape.size());
  for (const Array& part : parts) {
    paste(whole, part, corner);
    corner[place] += part.dim(axis);
  }
  return whole;
}

inline Array stack(Arrays parts, int64_t axis) {
  for (Array& part : parts) part = unsqueeze(part, axis);
  return concat(parts, axis);
}

/// Counts a negative index from the end.
inline int64_t checked_index(int64_t index, int64_t size) {
  require(index >= -size && index < size, "the index {} is out of range for an axis of {}", index, size);
  return index < 0 ? index + size : index;
}

/// The entries `indices` of one axis.
inline Array take(const Array& x, int64_t axis, Ints indices) {
  for (int64_t& index : indices) index = checked_index(index, x.dim(axis));
  Array result(x.backend(), x.type(), with_size(x.shape(), x.axis(axis), std::ssize(indices)));
  const Array places = Array::of(x.backend(), indices);
  const int64_t inner = count_of(part_of(x.shape(), x.axis(axis) + 1));
  launch(x, kernels::Gather{result.data(), x.data(), places.integers(), x.dim(axis), places.count(), inner},
         result.count() / std::max<int64_t>(inner, 1), result.count());
  return result;
}

/// 0, 1, and so on, as an int64 list.
inline Array iota(Backend& backend, int64_t count) {
  return Array::of(backend, all_axes(static_cast<size_t>(count_of({count}))));
}

/// Reshapes a 1-D array to broadcast along one axis of `x`.
inline Array along(const Array& list, const Array& x, int64_t axis) {
  require_shape(list, {x.dim(axis)}, "a list for each entry of an axis");
  return list.reshaped(with_size(Ints(x.shape().size(), 1), x.axis(axis), list.count()));
}

}  // namespace graft::detail
