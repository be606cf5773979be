#pragma once
// Operators that create arrays, or move elements in a regular pattern.

#include <graft/runner/operators/widening.hpp>

namespace graft::detail::operators {

inline Arrays constant(Call& call) {
  for (const char* name : {"value", "value_float", "value_floats", "value_int", "value_ints"}) {
    const auto value = call.find(name);
    if (const auto tensor = value ? constant_of(*value) : std::nullopt) return {Array::of(call.backend, *tensor)};
  }
  throw Error("strings and sparse tensors are not supported");
}

inline Arrays constant_of_shape(Call& call) {
  const auto value = call.find("value");
  const Tensor fill = value ? value->tensors.at(0) : Tensor::scalar(ElementType::Float32, 0);
  return {expand(Array::of(call.backend, fill).reshaped({}), call[0].values<int64_t>())};
}

inline Arrays range(Call& call) {
  call.ignore({"stash_type"});
  const auto step = call[2].only<double>();
  const Array span = cast(call[1], working_type(call[1].type())) - widened(call[0]);
  // In the operands' own precision, as the standard specifies: 0.3f / 0.1f is 3.
  const double steps = step == 0 || !is_float(span.type()) ? span.only<double>() / step : (span / step).only<double>();
  require(std::abs(steps) < 0x1p40, "the range does not end");
  const Array counted = iota(call.backend, std::max<int64_t>(static_cast<int64_t>(std::ceil(steps)), 0));
  const Array values = affine(cast(counted, span.type()), widened(call[2]).reshaped({}), widened(call[0]).reshaped({}));
  return {cast(values, call[0].type())};
}

/// `[rows, columns]`: how far each entry lies to the right of the diagonal.
inline Array diagonal_offsets(const Array& matrices) {
  return iota(matrices.backend(), matrices.dim(-1)) - unsqueeze(iota(matrices.backend(), matrices.dim(-2)), 1);
}

inline Arrays trilu(Call& call) {
  const Operand k = call.optional(1) ? Operand(call[1].reshaped({})) : Operand(0);
  const Array offsets = diagonal_offsets(call[0]);
  return {where(call.flag("upper") ? offsets < k : offsets > k, 0, call[0])};
}

inline Arrays shape_of(Call& call) {
  const int64_t rank = call[0].rank();
  const auto bound = [&](const char* name, int64_t otherwise) {
    const int64_t axis = call.integer(name, otherwise);
    return static_cast<size_t>(std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank));
  };
  return {Array::of(call.backend, part_of(call[0].shape(), bound("start", 0), bound("end", rank)))};
}

inline Arrays reshape(Call& call) {
  const Array& x = call[0];
  Ints shape = call.ints("shape");
  const bool copies = !call.flag("allowzero");
  int64_t* open = nullptr;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 0 && copies) shape[axis] = x.dim(static_cast<int64_t>(axis));
    if (shape[axis] == -1 && !open) open = &(shape[axis] = 1);
  }
  if (open) {
    require(copies ? count_of(shape) > 0 : x.count() == 0 || count_of(shape) > 0,
            "a size of -1 stands beside a size of 0");
    // With allowzero the standard forbids that too, but ONNX Runtime then leaves the zeros out of the count.
    const auto count = [&](Ints sizes) {
      for (int64_t& size : sizes) size = size == 0 && shape.contains(0) ? 1 : size;
      return count_of(sizes);
    };
    require(count(x.shape()) % count(shape) == 0, "{} does not divide into the given sizes", shape_text(x.shape()));
    *open = count(x.shape()) / count(shape);
  }
  return {x.reshaped(shape)};
}

inline Arrays squeeze(Call& call) {
  const Array& x = call[0];
  Ints shape = x.shape();
  const Ints axes = call.ints("axes", {});
  for (const int64_t axis : axes) {
    require(x.dim(axis) == 1, "axis {} has the size {}, not 1", axis, x.dim(axis));
    shape[x.axis(axis)] = -1;
  }
  Ints kept;
  for (const int64_t size : shape) {
    if (size != (axes.empty() ? 1 : -1)) kept.push_back(size);
  }
  return {x.reshaped(kept)};
}

inline Arrays unsqueeze_axes(Call& call) {
  const Ints axes = call.ints("axes");
  Ints shape(call[0].shape().size() + axes.size(), -1);
  for (const int64_t axis : axes) shape[normal_axis(axis, shape.size())] = 1;
  for (int64_t next = 0; int64_t& size : shape) size = size < 0 ? call[0].dim(next++) : size;
  return {call[0].reshaped(shape)};
}

inline Arrays slice_axes(Call& call) {
  Array x = call[0];
  const Ints starts = call.ints("starts");
  const Ints ends = call.ints("ends");
  const Ints axes = call.ints("axes", all_axes(starts.size()));
  const Ints steps = call.optional(4) ? call[4].values<int64_t>() : Ints(starts.size(), 1);
  require(ends.size() == starts.size() && axes.size() == starts.size() && steps.size() == starts.size() &&
              !steps.contains(0),
          "its lists differ in length, or a step is 0");
  for (size_t i = 0; i < starts.size(); ++i) {
    const int64_t size = x.dim(axes[i]);
    if (size == 0) continue;
    const int64_t step = std::clamp(steps[i], -size, size);
    const auto bound = [&](int64_t place, int64_t lowest) {
      return std::clamp(place < 0 ? place + size : place, lowest, step > 0 ? size : size - 1);
    };
    const int64_t start = bound(starts[i], 0);
    const int64_t span = step > 0 ? bound(ends[i], 0) - start : start - bound(ends[i], -1);
    x = slice(x, axes[i], start, span > 0 ? (span - 1) / std::abs(step) + 1 : 0, step);
  }
  return {x};
}

inline Arrays split_into(const Array& x, int64_t axis, const Ints& sizes) {
  Arrays parts;
  int64_t start = 0;
  for (const int64_t size : sizes) {
    parts.push_back(slice(x, axis, start, size));
    start += size;
  }
  require(start == x.dim(axis), "the parts have {} entries, and the axis {}", start, x.dim(axis));
  return parts;
}

inline Arrays split(Call& call) {
  const int64_t axis = call.integer("axis", 0);
  const int64_t count = std::ssize(call.node->outputs());
  const int64_t size = call[0].dim(axis);
  require(call.integer("num_outputs", count) == count, "num_outputs is not the number of its outputs");
  Ints even(call.node->outputs().size(), (size + count - 1) / count);
  if (call.opset() >= 18) even.back() = size - even[0] * (count - 1);
  const Ints sizes = call.ints("split", even);
  require(sizes.size() == even.size(), "it has {} sizes for {} outputs", sizes.size(), count);
  return split_into(call[0], axis, sizes);
}

inline Arrays tile(Call& call) {
  Array x = call[0];
  require_shape(call[1], {x.rank()}, "repeats");
  for (size_t axis = 0; const int64_t repeats : call[1].values<int64_t>()) {
    const Array spread = unsqueeze(x, static_cast<int64_t>(axis));
    const Array copies = expand(spread, with_size(spread.shape(), axis, repeats));
    x = copies.reshaped(with_size(x.shape(), axis, x.shape()[axis] * repeats));
    ++axis;
  }
  return {x};
}

inline Arrays depth_to_space(Call& call) {
  const Array& x = call[0];
  const int64_t n = call.integer("blocksize");
  require(x.rank() == 4 && n > 0 && n <= x.dim(1), "it needs an image with a block of channels");
  const int64_t channels = x.dim(1) / n / n;
  const bool blocks_first = call.choice("mode", {"DCR", "CRD"}) == "DCR";
  const Ints split = blocks_first ? Ints{n, n, channels} : Ints{channels, n, n};
  const Array moved = transpose(x.reshaped(Ints{x.dim(0)} + split + part_of(x.shape(), 2)),
                                blocks_first ? Ints{0, 3, 4, 1, 5, 2} : Ints{0, 1, 4, 2, 5, 3});
  return {moved.reshaped({x.dim(0), channels, x.dim(2) * n, x.dim(3) * n})};
}

inline Arrays space_to_depth(Call& call) {
  const Array& x = call[0];
  const int64_t n = call.integer("blocksize");
  require(x.rank() == 4 && n > 0 && n <= x.dim(2), "it needs an image of whole blocks");
  const bool blocks_first = call.choice("mode", {"DCR", "CRD"}) == "DCR";
  const Array moved = transpose(x.reshaped({x.dim(0), x.dim(1), x.dim(2) / n, n, x.dim(3) / n, n}),
                                blocks_first ? Ints{0, 3, 5, 1, 2, 4} : Ints{0, 1, 3, 5, 2, 4});
  return {moved.reshaped({x.dim(0), x.dim(1) * n * n, x.dim(2) / n, x.dim(3) / n})};
}

/// Negative amounts crop.
inline Array pad_axis(Array x, int64_t axis, int64_t before, int64_t after, std::string_view mode, const Array& fill) {
  require(std::min(before, after) > INT32_MIN && std::max(before, after) < INT32_MAX, "the padding is too large");
  x = slice(x, axis, std::max<int64_t>(-before, 0),
            x.dim(axis) + std::min<int64_t>(before, 0) + std::min<int64_t>(after, 0));
  before = std::max<int64_t>(before, 0);
  after = std::max<int64_t>(after, 0);
  if (before + after == 0) return x;
  const auto border = [&](int64_t size) { return expand(fill, with_size(x.shape(), x.axis(axis), size)); };
  if (mode == "constant") return concat({border(before), x, border(after)}, axis);
  const int64_t size = x.dim(axis);
  require(size > 0, "an empty axis has nothing to repeat");
  const int64_t period = mode == "wrap" ? size : std::max<int64_t>(2 * size - 2, 1);
  Ints sources;
  for (int64_t place = -before; place < size + after; ++place) {
    const int64_t phase = (place % period + period) % period;
    sources.push_back(mode == "edge" ? std::clamp<int64_t>(place, 0, size - 1) : phase < size ? phase : period - phase);
  }
  return take(x, axis, sources);
}

inline Arrays pad(Call& call) {
  Array x = call[0];
  const Ints pads = call.ints("pads");
  const Ints axes = call.optional(3) ? call[3].values<int64_t>() : all_axes(x.shape().size());
  require(pads.size() == 2 * axes.size(), "it has {} pads for {} axes", pads.size(), axes.size());
  const std::string mode = call.choice("mode", {"constant", "reflect", "edge", "wrap"});
  const Array fill =
      call.optional(2) ? call[2].reshaped({}) : filled(call.backend, x.type(), {}, call.real("value", 0));
  for (size_t i = 0; i < axes.size(); ++i) x = pad_axis(x, axes[i], pads[i], pads[i + axes.size()], mode, fill);
  return {x};
}

inline Arrays center_crop_pad(Call& call) {
  Array x = call[0];
  const Ints axes = call.ints("axes", all_axes(x.shape().size()));
  require_shape(call[1], {std::ssize(axes)}, "shape");
  for (size_t i = 0; const int64_t size : call[1].values<int64_t>()) {
    const int64_t added = count_of({size}) - x.dim(axes[i]);
    x = pad_axis(x, axes[i++], added / 2, added - added / 2, "constant", filled(call.backend, x.type(), {}, 0));
  }
  return {x};
}

inline void add_shapes(KernelTable& all) {
  all["Constant"] = constant;
  all["ConstantOfShape"] = constant_of_shape;
  all["Range"] = range;
  all["Trilu"] = trilu;
  all["EyeLike"] = [](Call& call) {
    const Array ones = equal(diagonal_offsets(call[0]), static_cast<double>(call.integer("k")));
    return Arrays{cast(ones, call.type("dtype", call[0].type()))};
  };
  all["Identity"] = [](Call& call) { return call.from(0); };
  all["Shape"] = shape_of;
  all["Size"] = [](Call& call) { return Arrays{Array::of(call.backend, Ints{call[0].count()}).reshaped({})}; };
  all["Reshape"] = reshape;
  all["Flatten"] = [](Call& call) { return Arrays{as_matrix(call[0], call.integer("axis"))}; };
  all["Squeeze"] = squeeze;
  all["Unsqueeze"] = unsqueeze_axes;
  all["Transpose"] = [](Call& call) {
    Ints reversed = all_axes(call[0].shape().size());
    std::reverse(reversed.begin(), reversed.end());
    return Arrays{transpose(call[0], call.ints("perm", reversed))};
  };
  all["Expand"] = [](Call& call) {
    return Arrays{expand(call[0], broadcast_shape(call[0].shape(), call[1].values<int64_t>()))};
  };
  all["Concat"] = [](Call& call) { return Arrays{concat(call.from(0), call.integer("axis", 1))}; };
  all["Slice"] = slice_axes;
  all["Split"] = split;
  all["Tile"] = tile;
  all["DepthToSpace"] = depth_to_space;
  all["SpaceToDepth"] = space_to_depth;
  all["Pad"] = pad;
  all["CenterCropPad"] = center_crop_pad;
}

}  // namespace graft::detail::operators
