#pragma once
// Shape rules of products, convolutions and reductions.

#include <graft/schema/shape_context.hpp>

namespace graft::detail {

inline void multiply_shapes(ShapeContext& c, const Shape& a, const Shape& b) {
  if (a.empty() || b.empty()) return;
  c.unify(a.back(), b[b.size() == 1 ? 0 : b.size() - 2]);
  const auto batch = [](const Shape& shape) { return sub_shape(shape, 0, std::max<size_t>(shape.size(), 2) - 2); };
  Shape shape = c.broadcast_shapes(batch(a), batch(b));
  if (a.size() > 1) shape.push_back(a[a.size() - 2]);
  if (b.size() > 1) shape.push_back(b.back());
  c.out().shape = std::move(shape);
}

inline void infer_mat_mul(ShapeContext& c) {
  c.out().type = c.in(0)->type() == ElementType::Unknown ? c.in(1)->type() : c.in(0)->type();
  multiply_shapes(c, c.in(0)->shape(), c.in(1)->shape());
}

inline void infer_fused_mat_mul(ShapeContext& c) {
  c.out().type = c.in(0)->type();
  if (int_attribute(c.node, "transBatchA", 0) != 0 || int_attribute(c.node, "transBatchB", 0) != 0) return;
  const auto operand = [&](size_t index, std::string_view flag) {
    Shape shape = c.in(index)->shape();
    if (int_attribute(c.node, flag, 0) != 0 && shape.size() > 1) std::swap(shape.back(), shape[shape.size() - 2]);
    return shape;
  };
  multiply_shapes(c, operand(0, "transA"), operand(1, "transB"));
}

inline void infer_quantized_mat_mul(ShapeContext& c) { multiply_shapes(c, c.in("a")->shape(), c.in("b")->shape()); }

inline void infer_integer_mat_mul(ShapeContext& c) {
  c.out().type = c.node->is("MatMulInteger") ? ElementType::Int32 : c.in(2)->type();
  multiply_shapes(c, c.in(0)->shape(), c.in(1)->shape());
}

/// From opset 29 on, the first input has any rank.
inline void infer_gemm(ShapeContext& c) {
  c.out().type = c.in(1)->type();
  const int64_t column_axis = int_attribute(c.node, "transB", 0) != 0 ? 0 : 1;
  const bool is_matrix = !c.in(0)->has_shape() && c.node->graph()->opset() < 29;
  Shape shape = is_matrix ? unknown_shape(2) : c.in(0)->shape();
  if (shape.empty()) return;
  if (int_attribute(c.node, "transA", 0) != 0 && shape.size() > 1) std::swap(shape.back(), shape[shape.size() - 2]);
  const Dim summed = std::exchange(shape.back(), Dim::unknown());
  c.out().shape = shape;
  shape.back() = c.in(1)->dim(column_axis);
  c.unify(summed, c.in(1)->dim(1 - column_axis));
  c.out().shape = std::move(shape);
}

inline void infer_recurrence(ShapeContext& c) {
  const Dim directions = required_attribute(c.node, "direction").as_string() == "bidirectional" ? 2 : 1;
  const Dim hidden = c.in(2)->dim(2);
  const Dim& first = c.in(0)->dim(0);
  const Dim& second = c.in(0)->dim(1);
  const bool batch_first = int_attribute(c.node, "layout", 0) != 0;
  for (Facts& state : c.outputs)
    state.shape = batch_first ? Shape{first, directions, hidden} : Shape{directions, second, hidden};
  c.out().shape = batch_first ? Shape{first, second, directions, hidden} : Shape{first, directions, second, hidden};
}

inline void infer_grid_sample(ShapeContext& c) {
  c.out().shape = joined({c.unify(c.in(0)->dim(0), c.in(1)->dim(0)), c.in(0)->dim(1)},
                         sub_shape(c.in(1)->shape(), 1, c.in(1)->rank() - 1));
}

inline void infer_affine_grid(ShapeContext& c) {
  const Shape image = sizes_of(c.in("size"));
  if (image.size() > 2) c.out().shape = joined(joined({image[0]}, sub_shape(image, 2)), {std::ssize(image) - 2});
}

inline void infer_short_time_transform(ShapeContext& c) {
  c.out().shape = Shape{c.in("signal")->dim(0), Dim::unknown(), Dim::unknown(), 2};
}

inline void infer_roi_align(ShapeContext& c) {
  c.out().shape = Shape{c.in(1)->dim(0), c.in(0)->dim(1), int_attribute(c.node, "output_height", 1),
                        int_attribute(c.node, "output_width", 1)};
}

inline void infer_non_max_suppression(ShapeContext& c) { c.out().shape = Shape{Dim::unknown(), 3}; }

/// The letters of each input and then of the output, with `...` spelled out as digits.
inline List<std::string> einsum_terms(Node node) {
  List<std::string> terms(1);
  const std::string equation = required_attribute(node, "equation").as_string();
  for (const char letter : equation) {
    if (letter == ',' || letter == '>') {
      terms.push_back({});
    } else if (letter != ' ' && letter != '-') {
      terms.back() += letter;
    }
  }
  if (equation.find("->") == std::string::npos || terms.size() != node->inputs().size() + 1) {
    throw Error("only an Einsum with an explicit output is understood");
  }
  const std::string digits = "876543210";  // aligned from the right, as broadcasting is
  size_t widest = 0;
  for (size_t index = 0; index < terms.size(); ++index) {
    std::string& term = terms[index];
    const bool output = index == node->inputs().size();
    if (const size_t dots = term.find("..."); dots != std::string::npos) {
      const size_t width = output ? widest : std::min(node->input(index)->rank() + 3 - term.size(), digits.size());
      widest = std::max(widest, width);
      term.replace(dots, 3, digits.substr(digits.size() - width));
    }
    if (!output && term.size() != node->input(index)->rank()) throw Error("the equation does not fit the inputs");
  }
  return terms;
}

inline void infer_einsum(ShapeContext& c) {
  c.out().type = c.in(0)->type();
  const List<std::string> terms = einsum_terms(c.node);
  Shape shape;
  for (const char letter : terms.back()) {
    Shape size{1};
    for (size_t index = 0; index + 1 < terms.size(); ++index) {
      const size_t axis = terms[index].find(letter);
      if (axis != std::string::npos) size = c.broadcast_shapes(size, {c.in(index)->shape()[axis]});
    }
    shape.push_back(size[0]);
  }
  c.out().shape = std::move(shape);
}

/// Fills in the spatial axes of a convolution or pooling.
inline void slide_window(ShapeContext& c, const Shape& input, Shape& shape, const Shape& kernel) {
  const size_t spatial = kernel.size();
  const Ints strides = ints_attribute(c.node, "strides", Ints(spatial, 1));
  const Ints dilations = ints_attribute(c.node, "dilations", Ints(spatial, 1));
  const std::string padding = required_attribute(c.node, "auto_pad").as_string();
  const Ints pads = padding == "VALID" ? Ints(2 * spatial) : ints_attribute(c.node, "pads", Ints(2 * spatial));
  if (shape.size() != spatial + 2 || strides.size() != spatial || dilations.size() != spatial ||
      pads.size() != 2 * spatial || int_attribute(c.node, "ceil_mode", 0) != 0 ||
      c.node->find_attribute("output_shape")) {
    return;
  }
  for (size_t i = 0; i < spatial && strides[i] > 0; ++i) {
    const Dim& size = input[i + 2];
    const Dim window = (kernel[i] - 1) * dilations[i] + 1 - pads[i] - pads[i + spatial];
    const bool same = padding.starts_with("SAME");
    Dim result;
    if (c.node->is("ConvTranspose")) {
      const Ints extra = ints_attribute(c.node, "output_padding", Ints(spatial));
      if (same || extra.size() != spatial) return;
      result = (size - 1) * strides[i] + extra[i] + window;
    } else {
      const Dim room = same ? size + strides[i] - 1 : size - window;
      // A window that is wider than its input is an error in a convolution. In pooling, ONNX Runtime then rounds
      // towards 0, and the standard rounds down.
      const bool may_overhang = c.node->op.ends_with("Pool") && !room.at_least(0);
      if (may_overhang && room.is_constant()) continue;
      const auto exact = may_overhang ? divide_exactly(room, strides[i]) : floor_polynomial(room, strides[i]);
      result = exact.value_or(divide(room, strides[i])) + (same ? 0 : 1);
      // Reshape's shape rule accepts a size only if it is provably non-negative.
      if (!exact && !result.is_constant()) result = larger(result, 0);
      if (!c.node->op.ends_with("Pool")) c.nonzero.push_back({result, NonZero::Always});
    }
    if (result.constant().value_or(0) >= 0) shape[i + 2] = result;
  }
}

inline void infer_conv(ShapeContext& c) {
  Value weight = c.in(c.node->is("QLinearConv") ? 3 : 1);
  if (is_float(weight->type())) c.out().type = weight->type();
  const Dim channels =
      c.node->is("ConvTranspose") ? weight->dim(1) * int_attribute(c.node, "group", 1) : weight->dim(0);
  if (weight->rank() < 3) return;
  Shape& shape = c.out().shape.emplace(unknown_shape(weight->rank()));
  shape[1] = channels;
  shape[0] = c.in(0)->dim(0);
  if (c.in(0)->rank() == shape.size()) slide_window(c, c.in(0)->shape(), shape, sub_shape(weight->shape(), 2));
}

inline void infer_nhwc_conv(ShapeContext& c) {
  c.out().type = c.in(1)->type();
  const Shape& x = c.in(0)->shape();
  const Shape& weight = c.in(1)->shape();
  if (x.size() != 4 || weight.size() != 4) return;
  Shape shape = unknown_shape(4);
  slide_window(c, {x[0], x[3], x[1], x[2]}, shape, {weight[1], weight[2]});
  c.out().shape = Shape{x[0], shape[2], shape[3], weight[0]};
}

inline void infer_pool(ShapeContext& c) {
  c.out().type = c.in(0)->type();
  if (c.in(0)->rank() < 3) return;
  const bool global = c.node->op.starts_with("Global");
  const size_t spatial = c.in(0)->rank() - 2;
  Shape& shape = c.out().shape.emplace(
      joined(sub_shape(c.in(0)->shape(), 0, 2), global ? Shape(spatial, 1) : unknown_shape(spatial)));
  if (!global) slide_window(c, c.in(0)->shape(), shape, to_shape(required_attribute(c.node, "kernel_shape").as_ints()));
  if (c.outputs.size() > 1) c.outputs[1] = {ElementType::Int64, shape};
}

inline void infer_resize(ShapeContext& c) {
  c.out().type = c.in(0)->type();
  const Shape& input = c.in(0)->shape();
  Shape& shape = c.out().shape.emplace(unknown_shape(input.size()));
  if (c.node->find_attribute("axes")) return;
  if (Value sizes = c.node->is("Resize") ? input_named(c.node, "sizes") : nullptr;
      sizes && sizes->dim(0) == std::ssize(input)) {
    const auto policy = attribute(c.node, "keep_aspect_ratio_policy");
    if (!policy || policy->as_string() == "stretch") shape = sizes_of(sizes);
    return;
  }
  const auto mode = attribute(c.node, "coordinate_transformation_mode");
  const Tensor* scales = c.in("scales")->constant();
  if (!scales || !scales->is_readable() || scales->count() != input.size() ||
      (mode && mode->as_string() == "tf_crop_and_resize"))
    return;
  for (size_t axis = 0; const double scale : scales->values<double>()) {
    if (scale >= 1 && scale <= 1024 && scale == std::trunc(scale))
      shape[axis] = input[axis] * static_cast<int64_t>(scale);
    if (scale == 0.5) shape[axis] = divide(input[axis], 2);
    ++axis;
  }
}

inline void infer_depth_to_space(ShapeContext& c) {
  c.out().type = c.in(0)->type();
  const Dim block = required_attribute(c.node, "blocksize").as_int();
  Value x = c.in(0);
  c.out().shape = c.node->is("DepthToSpace")
                      ? Shape{x->dim(0), divide(x->dim(1), block * block), x->dim(2) * block, x->dim(3) * block}
                      : Shape{x->dim(0), x->dim(1) * block * block, divide(x->dim(2), block), divide(x->dim(3), block)};
}

inline void infer_reduce(ShapeContext& c) {
  const bool index = c.node->op.starts_with("Arg");
  c.out().type = index ? ElementType::Int64 : c.in(0)->type();
  const Shape& input = c.in(0)->shape();
  const Ints axes = ints_attribute(c.node, index ? "axis" : "axes", {});
  const bool all = axes.empty() && int_attribute(c.node, "noop_with_empty_axes", 0) == 0;
  const bool keep = int_attribute(c.node, "keepdims", 1) != 0;
  const auto marked = marked_axes(axes, input.size());
  Shape& shape = c.out().shape.emplace();
  for (size_t axis = 0; axis < input.size(); ++axis) {
    const bool reduced = all || marked[axis] != 0;
    if (!reduced || keep) shape.push_back(reduced ? 1 : input[axis]);
  }
  if (const auto& elements = c.in(0)->facts.elements; elements && c.node->is("ReduceProd") && product(shape) == 1) {
    c.out().elements = Shape{product(*elements)};
  }
}

inline void infer_top_k(ShapeContext& c) {
  c.out().type = c.in(0)->type();
  Shape shape = c.in(0)->shape();
  const Shape count = operand_elements(c, 1, "k");
  if (count.size() != 1 || c.outputs.size() != 2) return;
  shape[normal_axis(int_attribute(c.node, "axis", -1), shape.size())] = as_size(count[0]);
  c.out().shape = shape;
  c.outputs[1] = {ElementType::Int64, shape};
}

}  // namespace graft::detail
