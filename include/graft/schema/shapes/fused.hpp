#pragma once
// Shape rules of the fused operators.

#include <graft/schema/shape_context.hpp>

namespace graft::detail {

/// RMS normalisations take the type of their scale.
inline void infer_scaled_norm(ShapeContext& c) { c.out() = {c.in(1)->type(), c.in(0)->facts.shape}; }

inline void infer_skip_norm(ShapeContext& c) {
  c.out() = {c.in(0)->type(), c.in(0)->facts.shape};
  if (c.outputs.size() > 3) c.outputs[3] = c.out();
}

inline void infer_all_like_input(ShapeContext& c) {
  for (Facts& output : c.outputs) output = {c.in(0)->type(), c.in(0)->facts.shape};
}

inline void infer_bias_split_gelu(ShapeContext& c) {
  c.out().type = c.in(0)->type();
  if (c.in(0)->rank() == 3) c.out().shape = Shape{c.in(0)->dim(0), c.in(0)->dim(1), divide(c.in(0)->dim(2), 2)};
}

inline Dim past_length(ShapeContext& c) { return c.unify(c.in("past_key")->dim(2), c.in("past_value")->dim(2)); }

/// Outputs 1 and 2 are the present key and value: the past ones with a new length.
inline void extend_cache(ShapeContext& c, const Dim& length) {
  for (size_t part = 0; part < 2 && part + 1 < c.outputs.size(); ++part) {
    Value old = c.in(part == 0 ? "past_key" : "past_value");
    c.outputs[part + 1] = {old->type(), Shape{old->dim(0), old->dim(1), length, old->dim(3)}};
    c.unify(old->dim(0), c.in(0)->dim(0));
  }
}

inline void infer_multi_head_attention(ShapeContext& c) {
  c.out().type = c.in(0)->type();
  Value values = c.node->input(2);
  if (!values) values = c.node->input(1) ? c.in(1) : c.in(0);  // packed with the keys, or with everything
  const Dim width =
      values->rank() == 3 ? values->dim(-1) : values->dim(-1) * required_attribute(c.node, "num_heads").as_int();
  c.out().shape = Shape{c.in(0)->dim(0), c.in(0)->dim(1), width};
  if (c.has("past_key")) extend_cache(c, past_length(c) + c.in("key")->dim(1));
}

/// Self attention with its projection.
inline void infer_projected_attention(ShapeContext& c) {
  for (Facts& output : c.outputs) output.type = c.in(0)->type();
  const Ints widths = ints_attribute(c.node, "qkv_hidden_sizes", {});
  const Dim width = widths.size() == 3 ? widths[2] : divide(c.in(1)->dim(1), 3);
  c.out().shape = Shape{c.in(0)->dim(0), c.in(0)->dim(1), width};
}

inline void infer_embedding_norm(ShapeContext& c) {
  c.out() = {c.in(2)->type(), joined(c.in(0)->shape(), {c.in(2)->dim(1)})};
  if (c.outputs.size() > 1) c.outputs[1].type = ElementType::Int32;
  if (c.outputs.size() > 2) c.outputs[2] = c.out();
}

inline void infer_group_query_attention(ShapeContext& c) {
  for (Facts& output : c.outputs) output.type = c.in(0)->type();
  const int64_t heads = required_attribute(c.node, "num_heads").as_int();
  const Dim kv_heads = required_attribute(c.node, "kv_num_heads").as_int();
  const Dim width = c.has("key") ? c.in(0)->dim(2) : divide(c.in(0)->dim(2), kv_heads * 2 + heads) * heads;
  c.out().shape = Shape{c.in(0)->dim(0), c.in(0)->dim(1), width};
  const Shape total = sizes_of(c.in("total_sequence_length"));
  if (total.size() != 1) return;
  // A past with spare capacity keeps its length.
  if (c.has("past_key")) return extend_cache(c, larger(c.in("past_key")->dim(2), total[0]));
  for (size_t part = 1; part < 3 && part < c.outputs.size(); ++part)
    c.outputs[part].shape = Shape{c.in(0)->dim(0), kv_heads, total[0], divide(width, heads)};
}

inline void infer_attention(ShapeContext& c) {
  c.out().type = c.in(0)->type();
  Shape shape = c.in(0)->shape();
  Dim width = c.in(2)->dim(-1);
  if (shape.size() == 3) {
    width = divide(width, required_attribute(c.node, "kv_num_heads").as_int()) *
            required_attribute(c.node, "q_num_heads").as_int();
  }
  if (!shape.empty()) shape.back() = width;
  c.out().shape = std::move(shape);
  c.unify(c.in(0)->dim(0), c.unify(c.in(1)->dim(0), c.in(2)->dim(0)));
  const Dim length = c.unify(c.in(1)->dim(-2), c.in(2)->dim(-2));
  // ONNX Runtime rejects an empty batch, and zero queries.
  for (const Dim& size : {c.in(0)->dim(0), c.in(0)->dim(-2)}) c.nonzero.push_back({size, NonZero::Usually});
  if (c.has("past_key")) extend_cache(c, past_length(c) + length);
}

inline void infer_causal_conv(ShapeContext& c) {
  for (Facts& output : c.outputs) output.type = c.in(0)->type();
  infer_like_input(c);
  if (c.outputs.size() > 1 && c.has("past_state")) c.outputs[1].shape = c.in("past_state")->facts.shape;
}

inline void infer_linear_attention(ShapeContext& c) {
  for (Facts& output : c.outputs) output.type = c.in(0)->type();
  if (c.outputs.size() > 1 && c.has("past_state"))
    c.outputs[1] = {c.in("past_state")->type(), c.in("past_state")->facts.shape};
  const int64_t heads = required_attribute(c.node, "kv_num_heads").as_int();
  if (required_attribute(c.node, "q_num_heads").as_int() <= heads) c.out().shape = c.in("value")->facts.shape;
}

/// A uint8 table packs several entries of the last axis into each byte.
inline void infer_gather_block_quantized(ShapeContext& c) {
  c.out().type = c.in(2)->type();
  Shape data = c.in(0)->shape();
  const size_t axis = normal_axis(int_attribute(c.node, "gather_axis", 0), data.size());
  if (c.in(0)->type() == ElementType::UInt8) data.back() = data.back() * divide(8, int_attribute(c.node, "bits", 4));
  c.out().shape = joined(joined(sub_shape(data, 0, axis), c.in(1)->shape()), sub_shape(data, axis + 1));
}

inline void infer_mat_mul_n_bits(ShapeContext& c) {
  c.out().type = c.in(0)->type();
  if (c.in(0)->rank() == 0) return;
  c.out().shape =
      joined(sub_shape(c.in(0)->shape(), 0, c.in(0)->rank() - 1), {required_attribute(c.node, "N").as_int()});
}

inline void infer_rotary(ShapeContext& c) {
  infer_like_input(c);
  Value rows = c.in(c.has("position_ids") ? "position_ids" : "cos_cache");
  c.broadcast_shapes({c.in(0)->dim(0), c.in(0)->dim(-2)}, {rows->dim(0), rows->dim(1)});
}

}  // namespace graft::detail
