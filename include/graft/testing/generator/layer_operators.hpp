#pragma once
// Generators for matrix products, convolutions, reductions and normalisations.

#include <graft/testing/generator/movement_operators.hpp>

namespace graft::detail {

/// The weight magnitude that keeps a sum of `terms` products about as large as its inputs.
inline double spread_for(const Dim& terms) {
  return std::sqrt(3.0 / static_cast<double>(terms.constant().value_or(4)));
}

inline void make_mat_mul(NodeSite& s) {
  const Shape result = s.draft.with_rank(s.wish.shape, std::max<size_t>(s.wish.shape.size(), 2));
  const bool batched = result.size() > 2 && s.random.chance(s.freedom(1) == Grower::Freedom::Computed ? 0.8 : 0.6);
  const Dim inner = batched && s.random.chance(0.5) ? s.draft.length() : s.draft.size();
  Value left = s.lead(joined(sub_shape(result, 0, result.size() - 1), {inner}), 1);
  const Shape batch = sub_shape(left->shape(), 0, std::max<size_t>(left->rank(), 2) - 2);
  Wish right{.shape = joined(batched ? batch : Shape{}, {left->dim(-1), result.back()}),
             .type = s.type,
             .constant = batched ? 0.2 : 0.9,
             .spread = spread_for(left->dim(-1))};
  if (batched && s.random.chance(0.2)) right.stretch = batch.size();
  s.input(1, right, [&](Value x) {
    return x->type() == s.type && x->dim(x->rank() == 1 ? 0 : -2) == left->dim(-1) &&
           broadcasts_with(batch, sub_shape(x->shape(), 0, std::max<size_t>(x->rank(), 2) - 2));
  });
}

inline void make_gemm(NodeSite& s) {
  const Shape result = s.draft.with_rank(s.wish.shape, std::max<size_t>(s.wish.shape.size(), 2));
  const bool flip_a = s.set_flag("transA", 0.15) != 0;
  const bool flip_b = s.set_flag("transB", 0.5) != 0;
  const auto matrix = [](const Dim& rows, const Dim& columns, bool flip) {
    return flip ? Shape{columns, rows} : Shape{rows, columns};
  };
  Value a = s.lead(matrix(product(sub_shape(result, 0, result.size() - 1)), s.draft.size(), flip_a), 2, 2);
  const Dim inner = a->dim(flip_a ? 0 : 1);
  const Wish weight{
      .shape = matrix(inner, result.back(), flip_b), .type = s.type, .constant = 0.9, .spread = spread_for(inner)};
  Value b = s.input(1, weight,
                    [&](Value x) { return x->type() == s.type && x->rank() == 2 && x->dim(flip_b ? 1 : 0) == inner; });
  const Shape shape{a->dim(flip_a ? 1 : 0), b->dim(flip_b ? 0 : 1)};
  if (s.has(2)) s.within(2, {.shape = shape, .type = s.type, .stretch = 2, .constant = 0.8});
}

/// The pattern must give the equation.
inline void make_einsum(NodeSite& s) {
  if (!s.fixed("equation")) throw Error("an Einsum needs its equation as an Attr");
  const std::string equation = s.fixed("equation")->as_string();
  Map<std::string, Dim> sizes;
  List<Shape> shapes(1);
  for (const char letter : equation.substr(0, equation.find("->"))) {
    if (letter == ',') shapes.push_back({});
    if (letter == ',' || letter == ' ' || letter == '.') continue;
    sizes.add(std::string{letter}, s.draft.size());
    shapes.back().push_back(sizes[std::string{letter}]);
  }
  for (size_t index = 0; index < shapes.size(); ++index) s.exact(index, {shapes[index], s.type});
}

/// The input of a convolution or pooling, `[batch, channels, spatial axes]`.
inline Value lead_image(NodeSite& s, const Dim& channels) {
  size_t rank = std::clamp<size_t>(s.wish.shape.size(), 3, 4);
  for (const char* name : {"kernel_shape", "strides", "dilations", "pads"}) {
    if (const Attribute* own = s.fixed(name)) rank = 2 + own->ints.size() / (own->name == "pads" ? 2 : 1);
  }
  Shape shape = s.draft.with_rank(s.wish.shape, rank);
  shape[1] = channels;
  return s.lead(shape, 3, 5);
}

/// Sets the window attributes, and returns the kernel's shape. The padding is usually "same" padding.
inline Ints set_window(NodeSite& s, Value image) {
  const size_t spatial = image->rank() - 2;
  Ints kernel(spatial);
  for (int64_t& size : kernel) size = s.random.between(1, 3);
  kernel = s.set({"kernel_shape", kernel}).ints;
  const int64_t dilation = s.op == "Conv" && s.random.chance(0.2) ? 2 : 1;
  if (dilation > 1) s.set({"dilations", Ints(spatial, dilation)});
  if (s.op == "AveragePool") s.set_flag("count_include_pad", 0.3);
  Ints pads;
  for (const int64_t size : kernel) pads.push_back((size - 1) * dilation / 2);
  for (const int64_t size : kernel) pads.push_back(((size - 1) * dilation + 1) / 2);
  bool needs_pads = false;
  for (size_t axis = 0; axis < std::min(spatial, kernel.size()); ++axis)
    needs_pads = needs_pads || image->shape()[axis + 2].constant().value_or(2) <= (kernel[axis] - 1) * dilation;
  if (!s.fixed("auto_pad") && (s.random.chance(0.6) || needs_pads)) s.set({"pads", pads});
  if (s.random.chance(0.3)) s.set({"strides", Ints(spatial, s.random.between(1, 2))});
  return kernel;
}

inline void make_conv(NodeSite& s) {
  const int64_t groups = s.set({"group", s.random.chance(0.25) ? 2 : 1}).as_int();
  const int64_t wished = s.wish.shape.size() > 2 ? s.wish.shape[1].constant().value_or(0) : 0;
  const int64_t maps = wished > 0 && wished % groups == 0 ? wished : groups * s.draft.size();
  Value x = lead_image(s, groups * s.draft.size());
  const int64_t channels = number_of(x->dim(1));
  if (channels % groups != 0) throw Error("the groups of {} do not divide its channels", s.op);
  const Shape kernel = to_shape(set_window(s, x));
  const Shape shape = joined(s.op == "Conv" ? Shape{maps, channels / groups} : Shape{channels, maps / groups}, kernel);
  s.exact(
      1,
      {.shape = shape, .type = s.type, .constant = 0.9, .spread = spread_for(product(kernel) * (channels / groups))});
  if (s.has(2)) s.weight(2, {maps});
}

inline void make_pool(NodeSite& s) {
  Value x = lead_image(s, s.wish.shape.size() > 2 ? s.wish.shape[1] : s.draft.size());
  if (!s.op.starts_with("Global")) set_window(s, x);
}

/// Softmax, CumSum and other operators that work along one axis.
inline void make_along_axis(NodeSite& s) {
  const int64_t axis = some_axis(s, s.lead(shape_for_axes(s), 1)->rank());
  if (s.op == "CumSum") {
    s.given(1, s.draft.scalar(ElementType::Int64, static_cast<double>(axis)));
  } else {
    s.set({"axis", axis});
  }
}

inline void make_reduce(NodeSite& s) {
  const bool index = s.op.starts_with("Arg");
  const char* name = index ? "axis" : "axes";
  Shape shape = shape_for_axes(s);
  if (s.set_flag("keepdims", 0.7) == 0) shape.push_back(s.draft.size());
  const int64_t axis = s.fixed(name) ? s.fixed(name)->ints.at(0) : some_axis(s, shape.size());
  if (Dim& size = shape[normal_axis(axis, shape.size())]; size == 1) size = s.draft.size();
  s.lead(0, {shape, index ? s.draft.number_type() : s.type}, 1);
  s.set(index ? Attribute(name, axis) : Attribute(name, Ints{axis}));
}

inline void make_channel_norm(NodeSite& s) {
  const size_t least_rank = s.op == "BatchNormalization" ? 2 : 3;
  Shape shape = s.draft.with_rank(s.wish.shape, std::max(s.wish.shape.size(), least_rank));
  if (s.op == "GroupNormalization" && s.random.chance(0.7)) shape[1] = 4 * s.random.between(1, 2);
  Value x = s.lead(shape, least_rank);
  const int64_t channels = number_of(x->dim(1));
  const size_t inputs = s.op == "BatchNormalization" ? 5 : 3;
  for (size_t index = 1; index < inputs; ++index) s.weight(index, {channels}, index == 4);
  if (s.op != "GroupNormalization") return;
  if (s.draft.opset() < 21) throw NeedsOpset{21};  // the earlier one is deprecated
  s.set({"num_groups", channels % 2 == 0 ? 2 : 1});
}

inline void make_channels_last_norm(NodeSite& s) {
  Shape shape = s.draft.with_rank(s.wish.shape, 4);
  shape[3] = 4 * s.random.between(1, 2);
  const Dim channels = s.lead(shape, 4, 4)->dim(3);
  for (size_t index = 1; index < 3; ++index) s.exact(index, {.shape = {channels}, .constant = 0.9});
  s.set({"groups", number_of(channels) % 4 == 0 ? 2 : 1});
  s.set_flag("activation", 0.5);
}

inline void make_layer_norm(NodeSite& s) {
  Value x = s.lead(shape_for_axes(s), 1);
  const int64_t axis = s.set({"axis", s.random.chance(0.8) ? -1 : some_axis(s, x->rank())}).as_int();
  const Shape lanes = sub_shape(x->shape(), normal_axis(axis, x->rank()));
  s.weight(1, lanes);
  if (s.op == "LayerNormalization" && s.has(2)) s.weight(2, lanes);
  // The schema does not list this attribute, so it must be set for mutants to vary it.
  if (s.op == "SimplifiedLayerNormalization") s.set({"epsilon", 1e-5});
}

inline void make_skip_norm(NodeSite& s) {
  Value x = s.lead(s.draft.with_rank(s.wish.shape, 3), 2, 3);
  s.exact(1, {x->shape(), s.type});
  const size_t inputs = s.op.ends_with("SkipLayerNormalization") ? 5 : 4;
  for (size_t index = 2; index < inputs; ++index) {
    if (index == 2 || s.has(index)) s.weight(index, {x->dim(-1)});
  }
  s.set({"epsilon", 1e-5});
}

}  // namespace graft::detail
