#pragma once
// A Rotation as the standard's RotaryEmbedding, or ONNX Runtime's.

#include <graft/rules/position/rotation.hpp>

namespace graft::rules::detail::rotary {

/// Both operators take `[batch, length, heads · size]`, so the views around them cancel against those of attention.
/// `tokens` stands for the first two axes.
inline Value write(const char* op, const Rotation& r, const Shape& tokens, const char* input, NamedInputs tables,
                   Builder& b) {
  const Shape split = r.x->shape();
  const int64_t heads = split[2].constant().value_or(0);
  const Ints layout = heads > 0 ? all_axes(3) : Ints{0, 2, 1, 3};
  const Shape lanes = heads > 0 ? Shape{split[2] * split[3]} : sub_shape(split, 2);
  tables[input] = b.transpose(b.reshape(r.x, joined(tokens, lanes)), layout);
  Attributes attributes{{"interleaved", r.interleaved}};
  if (heads > 0)
    attributes.append({{"num_heads", heads}, {"rotary_embedding_dim", (r.cos->dim(3) * 2).constant().value_or(0)}});
  return b.reshape(b.transpose(b.op(op, tables, attributes), layout), split);
}

/// The table with an entry for each token of `rows` sequences, reshaped to these leading axes.
inline Value table_of(Value table, const Rotation& r, const Dim& rows, const Shape& leading, Builder& b) {
  return b.reshape(b.expand(table, {rows, r.x->dim(1), 1, table->dim(3)}), joined(leading, {table->dim(3)}));
}

inline Value as_standard_rotary(const Rotation& r, Builder& b) {
  b.require_target("RotaryEmbedding-23", r.x->type());
  const Shape tokens{r.x->dim(0), r.x->dim(1)};
  Value cos = table_of(r.cos, r, tokens[0], tokens, b);
  Value sin = table_of(r.sin, r, tokens[0], tokens, b);
  return write("RotaryEmbedding", r, tokens, "X", {{"cos_cache", cos}, {"sin_cache", sin}}, b);
}

inline Value as_onnx_runtime_rotary(const Rotation& r, Builder& b) {
  for (Node reader : b.target().runs("GroupQueryAttention/outer-rotary") ? List<Node>{} : readers_of(r.result)) {
    b.require(!reader->op.ends_with("com.microsoft::GroupQueryAttention"), reader,
              "ONNX Runtime's optimizer would move the rotation into it, and drop its positions");
  }
  b.require_target("RotaryEmbedding", r.x->type());
  const Dim& length = r.x->dim(1);
  const Dim rows = r.cos->dim(0) == 1 && r.sin->dim(0) == 1 ? 1 : r.x->dim(0);
  // The operator needs a table row for each token of one sequence, even in an empty batch.
  const bool is_one_sequence = rows != 1 && b.may_be_zero(rows);
  // Each token gets its own table row, so the result is exact for any position, even one beyond a stored table.
  Value positions = rows == 1 || is_one_sequence ? b.sizes({0}) : b.range(0, rows * length, {rows, length});
  Value cos = table_of(r.cos, r, rows, {rows * length}, b);
  Value sin = table_of(r.sin, r, rows, {rows * length}, b);
  return write("com.microsoft::RotaryEmbedding", r,
               is_one_sequence ? Shape{1, rows * length} : Shape{r.x->dim(0), length}, "input",
               {{"position_ids", positions}, {"cos_cache", cos}, {"sin_cache", sin}}, b);
}

}  // namespace graft::rules::detail::rotary
