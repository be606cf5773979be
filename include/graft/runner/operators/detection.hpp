#pragma once
// Object detection operators. The boxes are read on the host.

#include <graft/runner/operators/resampling.hpp>

namespace graft::detail::operators {

/// Averages `samples` linear interpolations in each of `bins` equal parts of a span.
inline Filter bin_filter(double start, double length, int64_t bins, int64_t samples, int64_t size) {
  require(std::abs(length) < 1e6 && std::isfinite(start) && count_of({bins, samples}) < INT32_MAX,
          "a region is too large");
  if (samples == 0) samples = std::max<int64_t>(static_cast<int64_t>(std::ceil(length / static_cast<double>(bins))), 1);
  Filter filter{2 * samples};
  for (int64_t i = 0; i < bins * samples; ++i) {
    const double place = start + (static_cast<double>(i) + 0.5) * length / static_cast<double>(bins * samples);
    const double share = place < -1 || place > static_cast<double>(size) ? 0 : 1 / static_cast<double>(samples);
    const double inside = std::max(std::min(place, static_cast<double>(size - 1)), 0.0);
    const auto low = static_cast<int64_t>(inside);
    const double fraction = inside - std::floor(inside);
    filter.indices.append({low, std::min(low + 1, size - 1)});
    filter.weights.append({share * (1 - fraction), share * fraction});
  }
  return filter;
}

inline Arrays roi_align(Call& call) {
  const Array& x = call[0];
  call.choice("mode", {"avg"});
  const bool shifted =
      call.choice("coordinate_transformation_mode", {"output_half_pixel", "half_pixel"}) == "half_pixel";
  const Ints bins{call.integer("output_height"), call.integer("output_width")};
  const double scale = call.real("spatial_scale");
  const int64_t samples = call.integer("sampling_ratio");
  require(x.rank() == 4 && count_of(bins) > 0, "it needs images, and at least one bin");
  require_shape(call[1], {call[2].count(), 4}, "rois");
  const List<double> boxes = call[1].values<double>();
  Arrays crops{Array(call.backend, x.type(), Ints{0, x.dim(1)} + bins)};
  for (const double* box = boxes.data(); const int64_t sample : call[2].values<int64_t>()) {
    Array crop = slice(x, 0, sample, 1);
    for (const int64_t axis : {2, 3}) {
      const double* ends = box + 3 - axis;  // x comes first
      const double length = (ends[2] - ends[0]) * scale;
      crop = bin_filter(ends[0] * scale - (shifted ? 0.5 : 0), shifted ? length : std::max(length, 1.0),
                        bins[static_cast<size_t>(axis - 2)], samples, x.dim(axis))
                 .apply_to(crop, axis);
    }
    crops.push_back(crop);
    box += 4;
  }
  return {concat(crops, 0)};
}

inline float intersection_over_union(const float* a, const float* b, bool by_center) {
  std::array<float, 3> areas{1, 1, 1};
  for (size_t axis = 0; axis < 2; ++axis) {
    const auto span = [&](const float* box) -> std::pair<float, float> {
      if (by_center) return {box[axis] - box[axis + 2] / 2, box[axis] + box[axis + 2] / 2};
      return std::minmax(box[axis], box[axis + 2]);
    };
    const auto [a_low, a_high] = span(a);
    const auto [b_low, b_high] = span(b);
    areas = {areas[0] * (a_high - a_low), areas[1] * (b_high - b_low),
             areas[2] * std::max(std::min(a_high, b_high) - std::max(a_low, b_low), 0.0F)};
  }
  return areas[2] > 0 ? areas[2] / (areas[0] + areas[1] - areas[2]) : 0;
}

inline Arrays non_max_suppression(Call& call) {
  require_rank(call[1], 3, "scores");
  const int64_t classes = call[1].dim(1);
  const int64_t count = call[1].dim(2);
  require_shape(call[0], {call[1].dim(0), count, 4}, "boxes");
  const int64_t most = call.optional(2) ? call[2].only<int64_t>() : 0;
  const float overlap = call.optional(3) ? call[3].only<float>() : 0;
  const float lowest = call.optional(4) ? call[4].only<float>() : -HUGE_VALF;
  const bool by_center = call.flag("center_point_box");
  const List<float> boxes = call[0].values<float>();
  const List<float> all_scores = call[1].values<float>();
  Ints selected;
  for (int64_t row = 0; row < call[1].dim(0) * classes; ++row) {
    const float* scores = all_scores.data() + row * count;
    const auto box = [&](int64_t index) { return boxes.data() + (row / classes * count + index) * 4; };
    Ints order;
    for (int64_t index = 0; index < count; ++index) {
      if (scores[index] > lowest) order.push_back(index);
    }
    std::sort(order.begin(), order.end(),
              [&](int64_t a, int64_t b) { return std::pair(scores[b], a) < std::pair(scores[a], b); });
    Ints kept;
    for (const int64_t index : order) {
      const auto covers = [&](int64_t other) {
        return intersection_over_union(box(index), box(other), by_center) > overlap;
      };
      if (std::ssize(kept) < most && std::none_of(kept.begin(), kept.end(), covers))
        selected.append({row / classes, row % classes, kept.push_back(index)});
    }
  }
  return {Array::of(call.backend, selected).reshaped({std::ssize(selected) / 3, 3})};
}

inline void add_detection(KernelTable& all) {
  all["RoiAlign"] = widening(roi_align);
  all["NonMaxSuppression"] = non_max_suppression;
}

}  // namespace graft::detail::operators
