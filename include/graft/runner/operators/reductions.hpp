#pragma once

#include <graft/runner/operators/indexing.hpp>

namespace graft::detail::operators {

using Reduction = Array (*)(const Array&, const Ints& axes);

inline Arrays reduce_with(Reduction reduction, Call& call) {
  const Array& x = call[0];
  Ints axes = call.ints("axes", {});
  if (!call.flag("noop_with_empty_axes") && axes.empty()) axes = all_axes(x.shape().size());
  const Array result = cast(reduction(is_float(x.type()) ? widened(x) : x, axes), x.type());
  if (call.flag("keepdims")) return {result};
  Ints shape;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (!axes.contains(axis) && !axes.contains(axis - x.rank())) shape.push_back(x.dim(axis));
  }
  return {result.reshaped(shape)};
}

inline Array total(const Array& x, const Ints& axes) { return reduce(ScalarOp::Add, x, axes); }
inline Array as_real(const Array& x) { return is_float(x.type()) ? x : cast(x, ElementType::Float64); }
inline Array l1_norm(const Array& x, const Ints& axes) { return total(apply(ScalarOp::Abs, x), axes); }
inline Array l2_norm(const Array& x, const Ints& axes) { return apply(ScalarOp::Sqrt, as_real(total(x * x, axes))); }

inline Array log_sum_exp(const Array& given, const Ints& axes) {
  const Array x = as_real(given);
  const Array largest = reduce(ScalarOp::Max, x, axes);
  const Array shift = where(apply(ScalarOp::Abs, largest) < HUGE_VAL, largest, 0);
  return apply(ScalarOp::Log, total(apply(ScalarOp::Exp, x - shift), axes)) + shift;
}

/// The indices of the `count` largest or smallest entries along `axis`, which is kept.
inline Array best_places(const Array& x, int64_t axis, int64_t count, bool largest, bool last_of_equals = false) {
  require(count >= 0 && count <= x.dim(axis), "it cannot choose {} of {} entries", count, x.dim(axis));
  const Array rows = widened(move_axis(x, axis, -1));
  const Array places(x.backend(), ElementType::Int64, with_size(rows.shape(), rows.axis(-1), count));
  launch(rows, kernels::Rank{places.integers(), rows.data(), x.dim(axis), count, largest, last_of_equals},
         count == 0 ? 0 : places.count() / count, x.count());
  return move_axis(places, -1, axis);
}

inline Arrays arg_extreme(Call& call, bool largest) {
  const int64_t axis = call.integer("axis");
  const Array places = best_places(call[0], axis, 1, largest, call.flag("select_last_index"));
  return {call.flag("keepdims") ? places : entry(places, axis, 0)};
}

inline Arrays top_k(Call& call) {
  call.ignore({"sorted"});
  const int64_t axis = call.integer("axis");
  const Array places = best_places(call[0], axis, call.integer("k"), call.flag("largest", true));
  return {take_elements(call[0], places, axis), places};
}

inline Arrays cumulate(Call& call, ScalarOp op) {
  const auto axis = call[1].only<int64_t>();
  const Array rows = widened(move_axis(call[0], axis, -1));
  const Array result(call.backend, rows.type(), rows.shape());
  launch(rows,
         kernels::Cumulate{result.data(), rows.data(), rows.dim(-1), op, call.flag("exclusive"), call.flag("reverse")},
         as_matrix(rows, -1).dim(0), rows.count());
  return {move_axis(cast(result, call[0].type()), -1, axis)};
}

/// A parallel prefix scan: each step adds the sums that lie twice as far back.
inline Arrays log_cumulative_sum_exp(Call& call) {
  const int64_t axis = call.integer("axis");
  Array sums = call[0];
  for (int64_t distance = 1, length = sums.dim(axis); distance < length; distance *= 2) {
    const Array pairs =
        stack({slice(sums, axis, 0, length - distance), slice(sums, axis, distance, length - distance)}, 0);
    sums = concat({slice(sums, axis, 0, distance), entry(log_sum_exp(pairs, {0}), 0, 0)}, axis);
  }
  return {sums};
}

/// Before opset 13, Softmax, LogSoftmax and Hardmax flatten all axes from `axis` on into one.
inline OperatorKernel along_axis(Array (*function)(const Array&, int64_t axis)) {
  return [function](Call& call) {
    const int64_t axis = call.integer("axis");
    if (call.opset() >= 13) return Arrays{function(call[0], axis)};
    return Arrays{function(as_matrix(call[0], axis), 1).reshaped(call[0].shape())};
  };
}

inline Array hardmax(const Array& x, int64_t axis) {
  return cast(equal(best_places(x, axis, 1, true), along(iota(x.backend(), x.dim(axis)), x, axis)), x.type());
}

inline void add_reductions(KernelTable& all) {
  const auto add = [&](const char* op, Reduction reduction) {
    all[op] = [reduction](Call& call) { return reduce_with(reduction, call); };
  };
  add("ReduceSum", total);
  add("ReduceMean", mean);
  add("ReduceL1", l1_norm);
  add("ReduceL2", l2_norm);
  add("ReduceLogSumExp", log_sum_exp);
  add("ReduceProd", [](const Array& x, const Ints& axes) { return reduce(ScalarOp::Mul, x, axes); });
  add("ReduceMax", [](const Array& x, const Ints& axes) { return reduce(ScalarOp::Max, x, axes); });
  add("ReduceMin", [](const Array& x, const Ints& axes) { return reduce(ScalarOp::Min, x, axes); });
  add("ReduceSumSquare", [](const Array& x, const Ints& axes) { return total(x * x, axes); });
  add("ReduceLogSum", [](const Array& x, const Ints& axes) { return apply(ScalarOp::Log, as_real(total(x, axes))); });
  all["ArgMax"] = [](Call& call) { return arg_extreme(call, true); };
  all["ArgMin"] = [](Call& call) { return arg_extreme(call, false); };
  all["TopK"] = top_k;
  all["CumSum"] = [](Call& call) { return cumulate(call, ScalarOp::Add); };
  all["CumProd"] = [](Call& call) { return cumulate(call, ScalarOp::Mul); };
  all["LogCumSumExp"] = widening(log_cumulative_sum_exp);
  all["Softmax"] = along_axis([](const Array& x, int64_t axis) { return softmax(x, axis); });
  all["LogSoftmax"] = along_axis([](const Array& x, int64_t axis) { return softmax(x, axis, true); });
  all["Hardmax"] = along_axis(hardmax);
}

}  // namespace graft::detail::operators
