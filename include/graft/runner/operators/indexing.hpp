#pragma once
// Indexing operators. The indices are read on the host for bounds checks; the data stays on the device.

#include <graft/runner/operators/widening.hpp>

namespace graft::detail::operators {

inline Array flat(const Array& x) { return x.reshaped({x.count()}); }

inline Arrays gather(Call& call) {
  const Array& x = call[0];
  const int64_t axis = call.integer("axis");
  const Ints shape = part_of(x.shape(), 0, x.axis(axis)) + call[1].shape() + part_of(x.shape(), x.axis(axis) + 1);
  return {take(x, axis, call[1].values<int64_t>()).reshaped(shape)};
}

/// The flat offset in `x` for each element of `indices`: its own coordinates, with its value along `axis`.
inline Ints element_offsets(const Array& x, const Array& indices, int64_t axis) {
  require_rank(indices, x.rank(), "the indices");
  const Ints strides = strides_of(x.shape());
  const size_t chosen = x.axis(axis);
  Ints offsets = indices.values<int64_t>();
  for (size_t i = 0; i < offsets.size(); ++i) {
    const int64_t index = std::exchange(offsets[i], 0);
    auto rest = static_cast<int64_t>(i);
    for (size_t k = strides.size(); k-- > 0; rest /= indices.shape()[k])
      offsets[i] += checked_index(k == chosen ? index : rest % indices.shape()[k], x.shape()[k]) * strides[k];
  }
  return offsets;
}

inline Array take_elements(const Array& x, const Array& indices, int64_t axis) {
  return take(flat(x), 0, element_offsets(x, indices, axis)).reshaped(indices.shape());
}

/// The rows of `x`, viewed as a matrix, that index tuples select.
struct Tuples {
  Array matrix;
  Ints rows;
  /// The shape of the selection.
  Ints shape;

  Tuples(const Array& x, const Array& indices, int64_t batch_axes) {
    const int64_t length = indices.dim(-1);
    require(batch_axes >= 0 && batch_axes < indices.rank() && batch_axes + length <= x.rank(),
            "the indices name more axes than there are");
    const auto batch = static_cast<size_t>(batch_axes);
    require(part_of(x.shape(), 0, batch) == part_of(indices.shape(), 0, batch), "the batch axes differ");
    matrix = as_matrix(x, batch_axes + length);
    shape = part_of(indices.shape(), 0, indices.axis(-1)) + part_of(x.shape(), batch + static_cast<size_t>(length));
    const Ints values = indices.values<int64_t>();
    const int64_t in_batch = count_of(part_of(indices.shape(), batch, indices.axis(-1)));
    const int64_t* next = values.data();
    for (int64_t tuple = 0, count = as_matrix(indices, -1).dim(0); tuple < count; ++tuple) {
      int64_t& row = rows.push_back(tuple / in_batch);
      for (int64_t axis = batch_axes; axis < batch_axes + length; ++axis)
        row = row * x.dim(axis) + checked_index(*next++, x.dim(axis));
    }
  }
};

/// Turns the sum of each row and its updates into their mean. Integers round down.
inline Array scattered_means(const Array& sums, const Ints& rows) {
  Ints terms(static_cast<size_t>(sums.dim(0)), 1);
  for (const int64_t row : rows) ++terms.at(static_cast<size_t>(row));
  const Array counts = Array::of(sums.backend(), sums.type(), {sums.dim(0), 1}, terms);
  return (is_float(sums.type()) ? sums : sums - map(ScalarOp::Mod, {sums, counts})) / counts;
}

/// A copy of `matrix`, with `updates` written to `rows` or combined with them.
inline Array scatter_rows(const Array& matrix, const Ints& rows, const Array& updates, Call& call) {
  require_type(updates, matrix.type());
  const std::string reduction = call.choice("reduction", {"none", "add", "mul", "min", "max", "mean"});
  using enum ScalarOp;
  const ScalarOp op = reduction == "max" ? Max : reduction == "mul" ? Mul : reduction == "min" ? Min : Add;
  const Array result = concat({widened(matrix)}, 0);
  const Array source = widened(updates);
  const Array places = Array::of(call.backend, rows);
  launch(result,
         kernels::Scatter{result.data(), source.data(), places.integers(), places.count(), matrix.dim(1),
                          reduction == "none", op},
         matrix.dim(1), updates.count());
  return cast(reduction == "mean" ? scattered_means(result, rows) : result, matrix.type());
}

inline Arrays scatter_elements(Call& call) {
  require_shape(call[2], call[1].shape(), "updates");
  const Ints offsets = element_offsets(call[0], call[1], call.integer("axis"));
  return {scatter_rows(unsqueeze(flat(call[0]), 1), offsets, call[2], call).reshaped(call[0].shape())};
}

inline Arrays scatter_nd(Call& call) {
  const Tuples tuples(call[0], call[1], 0);
  require_shape(call[2], tuples.shape, "updates");
  return {scatter_rows(tuples.matrix, tuples.rows, call[2], call).reshaped(call[0].shape())};
}

/// Writes new entries into a KV cache, at an offset for each batch row.
inline Arrays tensor_scatter(Call& call) {
  const Array& cache = call[0];
  const int64_t axis = call.integer("axis");
  const int64_t capacity = cache.dim(axis);
  const int64_t fresh = call[1].dim(axis);
  require(cache.axis(axis) > 0 && fresh <= capacity, "the update does not fit the cache");
  require_shape(call[1], with_size(cache.shape(), cache.axis(axis), fresh), "the update");
  const Array starts = call.optional(2) ? call[2] : filled(call.backend, ElementType::Int64, {cache.dim(0)}, 0);
  Array places = along(starts, cache, 0) + along(iota(call.backend, fresh), call[1], axis);
  if (call.choice("mode", {"linear", "circular"}) == "circular")
    places = map(ScalarOp::Mod, {places, static_cast<double>(capacity)});
  const Ints offsets = element_offsets(cache, expand(places, call[1].shape()), axis);
  return {scatter_rows(unsqueeze(flat(cache), 1), offsets, call[1], call).reshaped(cache.shape())};
}

inline Ints places_of_true(const Array& x) {
  Ints places;
  for (int64_t place = 0; const int64_t value : cast(x, ElementType::Bool).values<int64_t>()) {
    if (value != 0) places.push_back(place);
    ++place;
  }
  return places;
}

inline Arrays non_zero(Call& call) {
  const Ints places = places_of_true(call[0]);
  Ints indices;
  for (size_t axis = 0; const int64_t stride : strides_of(call[0].shape())) {
    const int64_t size = call[0].shape()[axis++];
    for (const int64_t place : places) indices.push_back(place / stride % size);
  }
  return {Array::of(call.backend, indices).reshaped({call[0].rank(), std::ssize(places)})};
}

inline Arrays one_hot(Call& call) {
  const auto depth = cast(call[1], ElementType::Int64).only<int64_t>();
  const Array given = unsqueeze(cast(call[0], ElementType::Int64), call.integer("axis"));
  const Array indices = where(given < 0, given + static_cast<double>(depth), given);
  const Array classes =
      iota(call.backend, depth)
          .reshaped(with_size(Ints(given.shape().size(), 1), given.axis(call.integer("axis")), depth));
  return {where(equal(indices, classes), entry(call[2], 0, 1), entry(call[2], 0, 0))};
}

/// Reverses the first `lengths` entries of each batch row along `time`.
inline Array reverse_rows(const Array& x, const Array& lengths, int64_t batch, int64_t time) {
  const Array places = along(iota(x.backend(), x.dim(time)), x, time);
  const Array ends = along(cast(lengths, ElementType::Int64), x, batch);
  return take_elements(x, expand(where(places < ends, ends - places - 1, places), x.shape()), time);
}

inline void add_indexing(KernelTable& all) {
  all["Gather"] = gather;
  all["GatherElements"] = [](Call& call) { return Arrays{take_elements(call[0], call[1], call.integer("axis"))}; };
  all["GatherND"] = [](Call& call) {
    const Tuples tuples(call[0], call[1], call.integer("batch_dims", 0));
    return Arrays{take(tuples.matrix, 0, tuples.rows).reshaped(tuples.shape)};
  };
  for (const char* op : {"Scatter", "ScatterElements"}) all[op] = scatter_elements;
  all["ScatterND"] = scatter_nd;
  all["TensorScatter"] = tensor_scatter;
  all["NonZero"] = non_zero;
  all["Compress"] = [](Call& call) {
    return Arrays{take(call.find("axis") ? call[0] : flat(call[0]), call.integer("axis", 0), places_of_true(call[1]))};
  };
  all["OneHot"] = one_hot;
  all["ReverseSequence"] = [](Call& call) {
    return Arrays{reverse_rows(call[0], call[1], call.integer("batch_axis"), call.integer("time_axis"))};
  };
}

}  // namespace graft::detail::operators
