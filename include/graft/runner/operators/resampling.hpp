#pragma once
// Operators that interpolate images.

#include <graft/runner/operators/widening.hpp>

namespace graft::detail::operators {

/// A resampling filter: for each output position, `taps` input indices and their weights.
struct Filter {
  int64_t taps;
  Ints indices{};
  List<double> weights{};

  Array apply_to(const Array& x, int64_t axis) const {
    const int64_t count = std::ssize(indices) / taps;
    for (const int64_t index : indices) checked_index(index, x.dim(axis));
    const Array y(x.backend(), x.type(), with_size(x.shape(), x.axis(axis), count));
    const Array places = Array::of(x.backend(), indices);
    const Array factors = Array::of(x.backend(), ElementType::Float64, places.shape(), weights);
    launch(x,
           kernels::Resample{y.data(), x.data(), places.integers(), static_cast<const double*>(factors.data()),
                             x.dim(axis), count, count_of(part_of(x.shape(), x.axis(axis) + 1)), taps},
           y.count(), y.count() * taps);
    return y;
  }
};

class Resize {
 public:
  explicit Resize(Call& call)
      : is_old_(call.opset() < 11),
        mode_(call.choice("mode", {"nearest", "linear", "cubic"})),
        mapping_(call.choice("coordinate_transformation_mode",
                             {"asymmetric", "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                              "tf_half_pixel_for_nn", "tf_crop_and_resize"})),
        rounding_(call.choice("nearest_mode", {"floor", "ceil", "round_prefer_floor", "round_prefer_ceil"})),
        cubic_(call.real("cubic_coeff_a", -0.75)),
        outside_(call.real("extrapolation_value", 0)),
        antialias_(call.flag("antialias")),
        excludes_outside_(call.flag("exclude_outside")) {}

  Array run(Call& call) const {
    Array x = mode_ == "nearest"
                  ? call[0]
                  : cast(call[0], is_float(call[0].type()) ? working_type(call[0].type()) : ElementType::Float64);
    const List<Axis> axes = read_axes(call);
    for (const Axis& axis : axes) x = resized(x, axis);
    for (const Axis& axis : mapping_ == "tf_crop_and_resize" ? axes : List<Axis>{}) {
      Ints inside;
      for (int64_t i = 0; i < axis.count; ++i)
        inside.push_back(source(axis, i) >= 0 && source(axis, i) <= axis.size - 1 ? 1 : 0);
      x = where(along(cast(Array::of(call.backend, inside), ElementType::Bool), x, axis.index), x, outside_);
    }
    return cast(x, call[0].type());
  }

 private:
  struct Axis {
    int64_t index;
    double size;
    /// `size · scale`, which may be fractional, and the output size.
    double extent;
    int64_t count;
    double start = 0;
    double end = 1;
  };

  List<Axis> read_axes(Call& call) const {
    const Array& x = call[0];
    const auto list = [&](size_t index) {
      return call.optional(index) ? call[index].values<double>() : List<double>{};
    };
    List<double> scales = list(is_old_ ? 1 : 2);
    if (const auto written = call.find("scales")) scales = {written->floats.begin(), written->floats.end()};
    const List<double> sizes = list(3);
    const List<double> region = is_old_ ? List<double>{} : list(1);
    const Ints indices = call.ints("axes", all_axes(x.shape().size()));
    require(scales.size() + sizes.size() == indices.size() && (scales.empty() || sizes.empty()),
            "it needs a scale or a size for each axis");
    const std::string policy = call.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
    double common = policy == "not_larger" ? HUGE_VAL : 0;
    for (size_t i = 0; i < sizes.size(); ++i) {
      const double scale = sizes[i] / static_cast<double>(x.dim(indices[i]));
      common = policy == "not_larger" ? std::min(common, scale) : std::max(common, scale);
    }
    List<Axis> axes;
    for (size_t i = 0; i < indices.size(); ++i) {
      const auto size = static_cast<double>(x.dim(indices[i]));
      const double extent = sizes.empty()         ? static_cast<float>(size * scales[i])
                            : policy == "stretch" ? sizes[i]
                                                  : size * common;
      require(extent >= 0 && extent < INT32_MAX, "an axis cannot have {} entries", extent);
      Axis& axis =
          axes.push_back({indices[i], size, extent, static_cast<int64_t>(sizes.empty() ? extent : extent + 0.5)});
      if (mapping_ == "tf_crop_and_resize")
        std::tie(axis.start, axis.end) = std::tuple(region.at(i), region.at(i + indices.size()));
      require(std::abs(axis.start) + std::abs(axis.end) < 1e6, "the region is not finite");
    }
    return axes;
  }

  /// The input coordinate of output entry `index`.
  double source(const Axis& a, int64_t index) const {
    const auto i = static_cast<double>(index);
    const double centered = (i + 0.5) * a.size / a.extent;
    if (mapping_ == "asymmetric") return i * a.size / a.extent;
    if (mapping_ == "tf_half_pixel_for_nn") return centered;
    if (mapping_ == "half_pixel" || (mapping_ == "pytorch_half_pixel" && a.count > 1)) return centered - 0.5;
    if (mapping_ == "half_pixel_symmetric")
      return centered - 0.5 + a.size / 2 * (1 - static_cast<double>(a.count) / a.extent);
    if (a.count <= 1) return mapping_ == "tf_crop_and_resize" ? (a.start + a.end) / 2 * (a.size - 1) : 0;
    return a.start * (a.size - 1) + i * (a.end - a.start) * (a.size - 1) / (a.extent - 1);
  }

  double nearest(double place, const Axis& axis) const {
    if (rounding_ == "ceil" || (is_old_ && axis.extent < axis.size)) return std::ceil(place);
    return rounding_ == "round_prefer_floor" ? std::ceil(place - 0.5)
                                             : std::floor(rounding_ == "floor" ? place : place + 0.5);
  }

  Array resized(const Array& x, const Axis& axis) const {
    if (axis.extent == axis.size && axis.start == 0 && axis.end == 1) return x;
    const auto clamped = [&](double place) {
      return static_cast<int64_t>(std::max(std::min(place, axis.size - 1), 0.0));
    };
    const double stretch = antialias_ && axis.count > 0 ? std::max(axis.size / axis.extent, 1.0) : 1;
    const auto reach = static_cast<int64_t>(std::ceil((mode_ == "cubic" ? 2 : 1) * stretch));
    Filter filter{2 * reach};
    for (int64_t i = 0; i < axis.count; ++i) {
      const double center = source(axis, i);
      if (mode_ == "nearest") {
        filter.indices.push_back(clamped(nearest(center, axis)));
        continue;
      }
      double total = 0;
      for (int64_t tap = 1 - reach; tap <= reach; ++tap) {
        const double place = std::floor(center) + static_cast<double>(tap);
        const double distance = std::abs(place - center) / stretch;
        const double weight = mode_ == "cubic" ? kernels::cubic_weight(distance, cubic_) : std::max(1 - distance, 0.0);
        total += filter.weights.push_back(excludes_outside_ && (place < 0 || place >= axis.size) ? 0 : weight);
        filter.indices.push_back(clamped(place));
      }
      for (double& weight : std::span(filter.weights.end() - filter.taps, filter.weights.end())) weight /= total;
    }
    return mode_ == "nearest" ? take(x, axis.index, filter.indices) : filter.apply_to(x, axis.index);
  }

  bool is_old_;
  std::string mode_;
  std::string mapping_;
  std::string rounding_;
  double cubic_;
  double outside_;
  bool antialias_;
  bool excludes_outside_;
};

inline Arrays grid_sample(Call& call) {
  using Padding = kernels::GridSample::Padding;
  const Array& x = call[0];
  const Array& grid = call[1];
  const int64_t axes = x.rank() - 2;
  require(axes >= 1 && axes <= 3 && grid.rank() == x.rank() && grid.dim(0) == x.dim(0) && grid.dim(-1) == axes,
          "the grid does not fit the image");
  const std::string mode = call.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  const std::string padding = call.choice("padding_mode", {"zeros", "border", "reflection"});
  const Ints points = part_of(grid.shape(), 1, grid.axis(-1));
  const Array y(call.backend, x.type(), part_of(x.shape(), 0, 2) + points);
  kernels::GridSample kernel{y.data(),
                             x.data(),
                             grid.data(),
                             x.dim(1),
                             count_of(points),
                             axes,
                             {},
                             mode == "nearest"          ? 1
                             : mode.ends_with("linear") ? 2
                                                        : 4,
                             padding == "zeros"    ? Padding::Zeros
                             : padding == "border" ? Padding::Border
                                                   : Padding::Reflection,
                             call.flag("align_corners")};
  for (int64_t axis = 0; axis < axes; ++axis) kernel.sizes[static_cast<size_t>(axis)] = x.dim(-1 - axis);
  launch(x, kernel, y.count(), y.count() * kernel.taps * axes);
  return {y};
}

inline Arrays affine_grid(Call& call) {
  const Ints size = call[1].values<int64_t>();
  const Ints points = part_of(size, 2);
  const bool corners = call.flag("align_corners");
  require_shape(call[0], {size.at(0), std::ssize(points), std::ssize(points) + 1}, "theta");
  const Array ones = filled(call.backend, call[0].type(), points, 1);
  Arrays coordinates;
  for (int64_t axis = ones.rank(); axis-- > 0;) {
    const auto length = static_cast<double>(ones.dim(axis));
    const Array steps = cast(iota(call.backend, ones.dim(axis)), ones.type()) * 2;
    coordinates.push_back(ones *
                          along((corners ? steps / std::max(length - 1, 1.0) : (steps + 1) / length) - 1, ones, axis));
  }
  coordinates.push_back(ones);
  const Array grid = matmul(as_matrix(stack(coordinates, -1), -1), call[0], false, true);
  return {grid.reshaped(Ints{size[0]} + points + Ints{ones.rank()})};
}

inline void add_resampling(KernelTable& all) {
  for (const char* op : {"Resize", "Upsample"}) all[op] = [](Call& call) { return Arrays{Resize(call).run(call)}; };
  all["GridSample"] = widening_mixed(grid_sample);
  all["AffineGrid"] = widening(affine_grid);
}

}  // namespace graft::detail::operators
