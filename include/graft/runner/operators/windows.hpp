#pragma once
// Convolutions and pools, over one to three axes.

#include <graft/runner/operators/widening.hpp>

namespace graft::detail::operators {

/// The window's attributes, for each spatial axis.
class Geometry {
 public:
  Geometry(Call& call, const Ints& sizes, const Ints& taps)
      : padding_(call.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"})) {
    const size_t axes = sizes.size();
    require(axes >= 1 && axes <= 3, "{} spatial axes are not supported", axes);
    const Ints strides = call.ints("strides", Ints(axes, 1));
    const Ints dilations = call.ints("dilations", Ints(axes, 1));
    const Ints pads = call.ints("pads", Ints(2 * axes, 0));
    require(taps.size() == axes && strides.size() == axes && dilations.size() == axes && pads.size() == 2 * axes &&
                call.ints("kernel_shape", taps) == taps,
            "its attributes do not fit {} spatial axes and its kernel", axes);
    for (const int64_t number : taps + strides + dilations)
      require(number > 0 && number < INT32_MAX, "a size or step is {}", number);
    for (const int64_t number : pads) require(number >= 0 && number < INT32_MAX, "a pad is {}", number);
    for (size_t i = 0; i < axes; ++i)
      slides_.push_back({sizes[i], 0, taps[i], strides[i], dilations[i], pads[i], pads[i + axes]});
  }

  /// Computes the output sizes from the input sizes. ONNX Runtime lets a pool's window exceed its input, and then
  /// rounds towards 0.
  Geometry& forward(bool rounds_up = false, bool may_overhang = false) {
    for (kernels::Slide& s : slides_) {
      if (padding_.starts_with("SAME"))
        spread(s, ((s.size + s.stride - 1) / s.stride - 1) * s.stride + reach(s) - s.size);
      const int64_t room = s.size + s.pad_before + s.pad_after - reach(s);
      s.steps = (room + (rounds_up && room > 0 ? s.stride - 1 : 0)) / s.stride + 1;
      require((room >= 0 || may_overhang) && s.steps > 0 && (s.size > 0 || !may_overhang),
              "the window is larger than an axis of {}", s.size);
      if (rounds_up && s.at(s.steps - 1, 0) >= s.size) --s.steps;  // no window starts in the padding
    }
    return *this;
  }

  /// For a transposed convolution: treats the given sizes as `steps`, and computes the image size that has that many.
  Geometry& backward(const Ints& extra, const Ints& wanted) {
    for (size_t axis = 0; kernels::Slide& s : slides_) {
      s.steps = s.size;
      const int64_t full = (s.steps - 1) * s.stride + reach(s) + (extra.empty() ? 0 : count_of({extra.at(axis)}));
      const bool is_fixed = !wanted.empty() || padding_.starts_with("SAME");
      s.size = !is_fixed        ? full - s.pad_before - s.pad_after
               : wanted.empty() ? s.steps * s.stride
                                : count_of({wanted.at(axis)});
      if (is_fixed) spread(s, full - s.size);
      ++axis;
    }
    return *this;
  }

  kernels::Window window() const {
    const auto last = [&](size_t back) {
      return back <= slides_.size() ? slides_[slides_.size() - back] : kernels::Slide{};
    };
    return {last(3), last(2), last(1)};
  }
  Ints shape(int64_t batch, int64_t channels, int64_t kernels::Slide::* size) const {
    Ints shape{batch, channels};
    for (const kernels::Slide& slide : slides_) shape.push_back(slide.*size);
    return shape;
  }
  /// Whether im2col would be the identity.
  bool is_pointwise() const {
    bool same = true;
    for (const kernels::Slide& s : slides_) same = same && s.taps == 1 && s.stride == 1 && s.steps == s.size;
    return same;
  }

 private:
  static int64_t reach(const kernels::Slide& s) { return (s.taps - 1) * s.dilation + 1; }
  void spread(kernels::Slide& s, int64_t total) const {
    total = std::max<int64_t>(total, 0);
    s.pad_before = padding_ == "SAME_UPPER" ? total / 2 : total - total / 2;
    s.pad_after = total - s.pad_before;
  }

  std::string padding_;
  List<kernels::Slide> slides_;
};

inline int64_t groups_of(Call& call, const Array& x, const Array& w) {
  const int64_t groups = call.integer("group", 1);
  require_type(w, x.type());
  require(groups > 0 && x.dim(1) % groups == 0 && w.dim(0) % groups == 0, "the channels are not {} groups", groups);
  return groups;
}

/// im2col and a matrix product for each group, a few output lines at a time.
inline Array convolve(Call& call, const Array& x, const Array& w) {
  constexpr int64_t most_unfolded = int64_t{1} << 23;
  const int64_t groups = groups_of(call, x, w);
  require(w.dim(1) > 0 && w.dim(1) * groups == x.dim(1), "the weight is for {} channels, not {}", w.dim(1) * groups,
          x.dim(1));
  const Geometry geometry = Geometry(call, part_of(x.shape(), 2), part_of(w.shape(), 2)).forward();
  const kernels::Window window = geometry.window();
  const Array y(call.backend, x.type(), geometry.shape(x.dim(0), w.dim(0), &kernels::Slide::steps));
  if (y.count() == 0) return y;
  const int64_t filters = w.dim(0) / groups;
  const int64_t depth = w.dim(1) * window.taps();
  const int64_t width = window.width.steps;
  const int64_t lines = window.steps() / width;
  const bool direct = geometry.is_pointwise();
  const int64_t at_once = direct ? lines : std::clamp<int64_t>(most_unfolded / (depth * groups) / width, 1, lines);
  const Array unfolded(call.backend, x.type(), {direct ? 0 : groups, depth, at_once, width});
  for (int64_t sample = 0; sample < x.dim(0); ++sample) {
    void* image = x.data(sample * x.dim(1) * window.pixels());
    for (int64_t first = 0; first < lines; first += at_once) {
      const int64_t count = std::min(at_once, lines - first);
      const int64_t columns = count * width;
      if (!direct)
        launch(x, kernels::Unfold{unfolded.data(), image, window, first, count}, groups * depth,
               groups * depth * columns);
      void* result = y.data(sample * w.dim(0) * window.steps() + first * width);
      multiply(call.backend, {x.type(),
                              filters,
                              columns,
                              depth,
                              {w.data(), depth, filters * depth},
                              {direct ? image : unfolded.data(), columns, depth * columns},
                              {result, window.steps(), filters * window.steps()},
                              groups});
    }
  }
  return y;
}

inline Array fold(const Array& columns, const Geometry& geometry, int64_t channels) {
  const kernels::Window window = geometry.window();
  const Array y(columns.backend(), columns.type(), geometry.shape(columns.dim(0), channels, &kernels::Slide::size));
  const Array checked = columns.reshaped({columns.dim(0), channels, window.taps(), window.steps()});
  launch(y, kernels::Fold{y.data(), checked.data(), window}, y.count(), y.count() * window.taps());
  return y;
}

inline Arrays conv_transpose(Call& call) {
  const Array& x = call[0];
  const Array& w = call[1];
  const int64_t groups = groups_of(call, x, w);
  Ints wanted = call.ints("output_shape", {});
  if (wanted.size() == x.shape().size()) wanted = part_of(wanted, 2);
  const Geometry geometry =
      Geometry(call, part_of(x.shape(), 2), part_of(w.shape(), 2)).backward(call.ints("output_padding", {}), wanted);
  const Array columns = matmul(w.reshaped({groups, w.dim(0) / groups, as_matrix(w, 1).dim(1)}),
                               x.reshaped({x.dim(0), groups, x.dim(1) / groups, as_matrix(x, 2).dim(1)}), true);
  return {biased(fold(columns, geometry, w.dim(1) * groups), call.optional(2), 1)};
}

inline Arrays col_to_image(Call& call) {
  const Geometry geometry = Geometry(call, call[1].values<int64_t>(), call[2].values<int64_t>()).forward();
  return {fold(call[0], geometry, call[0].dim(1) / count_of(call[2].values<int64_t>()))};
}

/// The result, and the indices of the maxima if the node has that output.
inline Arrays pool(Call& call, const Array& x, kernels::Pool::Kind kind) {
  const Geometry geometry =
      Geometry(call, part_of(x.shape(), 2), call.ints("kernel_shape")).forward(call.flag("ceil_mode"), true);
  const Array y(call.backend, x.type(), geometry.shape(x.dim(0), x.dim(1), &kernels::Slide::steps));
  const Array places = call.wants(1) ? Array(call.backend, ElementType::Int64, y.shape()) : Array();
  launch(x, kernels::Pool{y.data(), places ? places.integers() : nullptr, x.data(), geometry.window(), kind}, y.count(),
         y.count() * count_of(call.ints("kernel_shape")));
  return {y, places};
}

inline Arrays max_pool(Call& call) {
  const Array& x = call[0];
  Arrays outputs =
      pool(call, is_float(x.type()) ? widened(x) : cast(x, ElementType::Float64), kernels::Pool::Kind::Max);
  outputs[0] = cast(outputs[0], x.type());
  if (!call.flag("storage_order") || !outputs[1]) return outputs;
  Ints sizes = x.shape();
  Ints order = all_axes(sizes.size());
  for (Ints* list : {&sizes, &order}) std::reverse(list->begin() + 2, list->end());
  const Array by_columns = transpose(iota(call.backend, x.count()).reshaped(sizes), order).reshaped({x.count()});
  return {outputs[0], take(by_columns, 0, outputs[1].values<int64_t>()).reshaped(outputs[1].shape())};
}

inline Ints spatial_axes(const Array& x) { return part_of(all_axes(x.shape().size()), 2); }

inline Arrays lp_pool(Call& call, bool global) {
  const auto order = static_cast<double>(call.integer("p"));
  const Array powers = map(ScalarOp::Pow, {apply(ScalarOp::Abs, call[0]), order});
  const Array sums =
      global ? reduce(ScalarOp::Add, powers, spatial_axes(powers)) : pool(call, powers, kernels::Pool::Kind::Sum)[0];
  return {map(ScalarOp::Pow, {sums, 1 / order})};
}

inline void add_windows(KernelTable& all) {
  using Kind = kernels::Pool::Kind;
  all["Conv"] =
      widening([](Call& call) { return Arrays{biased(convolve(call, call[0], call[1]), call.optional(2), 1)}; });
  all["com.microsoft::NhwcConv"] = widening([](Call& call) {
    const Array y = convolve(call, move_axis(call[0], -1, 1), move_axis(call[1], -1, 1));
    return Arrays{biased(move_axis(y, 1, -1), call.optional(2))};
  });
  all["ConvTranspose"] = widening(conv_transpose);
  all["Col2Im"] = widening(col_to_image);
  all["MaxPool"] = max_pool;
  all["AveragePool"] = widening([](Call& call) {
    return pool(call, call[0], call.flag("count_include_pad") ? Kind::MeanWithPadding : Kind::Mean);
  });
  all["LpPool"] = widening([](Call& call) { return lp_pool(call, false); });
  all["GlobalLpPool"] = widening([](Call& call) { return lp_pool(call, true); });
  all["GlobalAveragePool"] = [](Call& call) { return Arrays{mean(call[0], spatial_axes(call[0]))}; };
  all["GlobalMaxPool"] = [](Call& call) { return Arrays{reduce(ScalarOp::Max, call[0], spatial_axes(call[0]))}; };
}

}  // namespace graft::detail::operators
