#pragma once

#include <graft/runner/operators/elementwise.hpp>
#include <graft/runner/operators/reductions.hpp>

namespace graft::detail::operators {

/// Returns `x` normalised over all axes from `axis` on, then the mean and the inverse standard deviation, which keep
/// those axes with size 1.
inline Arrays normalize(const Array& x, int64_t axis, double epsilon, bool centered = true) {
  const Array rows = as_matrix(x, axis);
  const Ints statistics = part_of(x.shape(), 0, x.axis(axis)) + Ints(x.shape().size() - x.axis(axis), 1);
  const Array result(x.backend(), x.type(), x.shape());
  const Array means = filled(x.backend(), x.type(), statistics, NAN);
  const Array inverses = filled(x.backend(), x.type(), statistics, NAN);
  launch(x, kernels::Normalize{result.data(), means.data(), inverses.data(), x.data(), rows.dim(1), epsilon, centered},
         rows.dim(0), x.count());
  return {result, means, inverses};
}

/// ONNX Runtime's layer norms refuse rows without elements.
inline Arrays normalize_rows(const Array& x, int64_t axis, double epsilon, bool centered) {
  require(as_matrix(x, axis).dim(1) > 0, "the axes that it normalises are empty");
  return normalize(widened(x), axis, epsilon, centered);
}

inline Arrays layer_norm(Call& call) {
  const ElementType stash = call.type("stash_type", ElementType::Float32);
  const Arrays parts = normalize_rows(call[0], call.integer("axis"), call.real("epsilon"), true);
  for (const Array& parameter : call.from(1)) {
    if (parameter) require_type(parameter, call[0].type());
  }
  const Array result = affine(parts[0], widened(call[1]), widened(call.optional(2)));
  return {cast(result, call[0].type()), cast(parts[1], stash), cast(parts[2], stash)};
}

/// The result has the type of the scale.
inline Arrays rms_norm(Call& call) {
  call.ignore({"stash_type"});
  require(call.node->is("RMSNormalization") || !call.node->graph()->root().is_function,
          "ONNX Runtime cannot load it inside a function");
  const Arrays parts = normalize_rows(call[0], call.integer("axis", -1), call.real("epsilon", 1e-5F), false);
  const Array result = affine(parts[0], cast(call[1], parts[0].type()), {});
  return {cast(result, call[1].type()), cast(parts[2], ElementType::Float32)};
}

inline Arrays skip_norm(Call& call, bool centered) {
  const Array& x = call[0];
  require(x.rank() == 2 || x.rank() == 3, "the input has {} axes, not 2 or 3", x.rank());
  const Ints& skip = call[1].shape();
  const Ints tokens = part_of(x.shape(), x.axis(-2));
  if (skip != tokens && skip != Ints{1} + tokens) require_shape(call[1], x.shape(), "skip");
  const Array sum = biased(x + call[1], call.optional(centered ? 4 : 3)).reshaped(x.shape());
  const Array normal = normalize_rows(sum, -1, call.real("epsilon", 1e-12F), centered)[0];
  return {biased(normal * along(call[2], x, -1), centered ? call.optional(3) : Array()), {}, {}, sum};
}

/// Channels first. The parameters have an entry for each channel, or for each group.
inline Array group_norm(const Array& x, int64_t groups, const Array& scale, const Array& bias, double epsilon) {
  require(groups > 0 && x.dim(1) % groups == 0, "{} channels are not {} groups", x.dim(1), groups);
  const auto grouped = [&](const Array& image, int64_t count) {
    return image.reshaped({x.dim(0), count, as_matrix(x, 1).dim(1) / std::max<int64_t>(count, 1)});
  };
  const Array normal =
      grouped(normalize(grouped(x, groups), 2, epsilon)[0], scale.count() == groups ? groups : x.dim(1));
  return affine(normal, along(scale, normal, 1), along(bias, normal, 1)).reshaped(x.shape());
}

inline Array fused_group_norm(const Array& x, Call& call) {
  const bool channels_last = call.flag("channels_last", true);
  const Array image = channels_last ? move_axis(x, -1, 1) : x;
  require_shape(call[1], {image.dim(1)}, "gamma");
  Array result = group_norm(image, call.integer("groups"), call[1], call[2], call.real("epsilon", 1e-5F));
  if (call.integer("activation") != 0) result = swish(result, 1);
  return channels_last ? move_axis(result, 1, -1) : result;
}

inline Arrays skip_group_norm(Call& call) {
  const Array& x = call[0];
  require(x.rank() == 4 && call.flag("channels_last", true), "it needs an image with its channels last");
  const Array skip = call[3].shape() == x.shape() ? call[3] : call[3].reshaped({x.dim(0), 1, 1, x.dim(3)});
  const Array sum = biased(x + skip, call.optional(4));
  return {fused_group_norm(sum, call), sum};
}

inline Arrays batch_norm(Call& call) {
  const Array& x = call[0];
  require(call.flag("spatial", true), "spatial = 0 is not supported");
  const double momentum = call.real("momentum");
  Array center = call[3];
  Array variance = call[4];
  Arrays outputs(1);
  if (call.flag("training_mode")) {
    const Array channels = as_matrix(move_axis(x, 1, 0), 1);
    const Array deviations = channels - mean(channels, {1});
    center = flat(mean(channels, {1}));
    variance = flat(mean(deviations * deviations, {1}));
    outputs.append({call[3] * momentum + center * (1 - momentum), call[4] * momentum + variance * (1 - momentum)});
  }
  const Array gain = call[1] / apply(ScalarOp::Sqrt, variance + call.real("epsilon"));
  outputs[0] = affine(x - along(center, x, 1), along(gain, x, 1), along(call[2], x, 1));
  return outputs;
}

inline Arrays lp_norm(Call& call) {
  const int64_t order = call.integer("p");
  require(order == 1 || order == 2, "p = {} is not supported", order);
  const Array norm = (order == 1 ? l1_norm : l2_norm)(call[0], {call.integer("axis")});
  return {where(equal(norm, 0), 0, call[0] / norm)};
}

inline Arrays mean_variance_norm(Call& call) {
  const Ints axes = call.ints("axes").empty() ? all_axes(call[0].shape().size()) : call.ints("axes");
  const Array centered = call[0] - mean(call[0], axes);
  return {centered / (apply(ScalarOp::Sqrt, mean(centered * centered, axes)) + call.real("epsilon", 1e-9))};
}

inline Arrays local_response_norm(Call& call) {
  const Array& x = call[0];
  const int64_t size = call.integer("size");
  require(size > 0 && size < INT32_MAX, "size = {} is not supported", size);
  const int64_t pixels = as_matrix(x, 2).dim(1);
  const kernels::Window window{
      {}, {.size = x.dim(1), .steps = x.dim(1), .taps = size, .pad_before = (size - 1) / 2}, {pixels, pixels}};
  const Array squares = x * x;
  const Array sums(call.backend, x.type(), x.shape());
  launch(x, kernels::Pool{sums.data(), nullptr, squares.data(), window, kernels::Pool::Kind::Sum}, x.count(),
         x.count());
  const Array base = sums * (call.real("alpha") / static_cast<double>(size)) + call.real("bias");
  return {x / map(ScalarOp::Pow, {base, call.real("beta")})};
}

inline void add_norms(KernelTable& all) {
  all["LayerNormalization"] = layer_norm;
  for (const char* op : {"RMSNormalization", "SimplifiedLayerNormalization"}) all[op] = rms_norm;
  all["BatchNormalization"] = widening_mixed(batch_norm);
  all["InstanceNormalization"] = widening(
      [](Call& call) { return Arrays{group_norm(call[0], call[0].dim(1), call[1], call[2], call.real("epsilon"))}; });
  all["GroupNormalization"] = widening([](Call& call) {
    call.ignore({"stash_type"});
    require_shape(call[1], {call.opset() < 21 ? call.integer("num_groups") : call[0].dim(1)}, "scale");
    return Arrays{group_norm(call[0], call.integer("num_groups"), call[1], call[2], call.real("epsilon"))};
  });
  all["LpNormalization"] = widening(lp_norm);
  all["MeanVarianceNormalization"] = widening(mean_variance_norm);
  all["LRN"] = widening(local_response_norm);
  all["com.microsoft::SkipLayerNormalization"] = widening([](Call& call) { return skip_norm(call, true); });
  all["com.microsoft::SkipSimplifiedLayerNormalization"] = widening([](Call& call) { return skip_norm(call, false); });
  all["com.microsoft::GroupNorm"] = widening_mixed([](Call& call) { return Arrays{fused_group_norm(call[0], call)}; });
  all["com.microsoft::SkipGroupNorm"] = widening_mixed(skip_group_norm);
}

}  // namespace graft::detail::operators
