#pragma once
// One MatMul for the projections of a MultiHeadAttention that share their input.

#include <graft/rules/attention/projections.hpp>

namespace graft::rules {

namespace detail::packing {

/// The packed forms are unreliable with `unidirectional`.
template <class... Operands>
struct Attention
    : Op<"com.microsoft::MultiHeadAttention", Operands..., Absent, Absent, Optional<>, Attr<"unidirectional", 0>> {};

/// One context may be broadcast over the whole batch.
template <Name name>
struct Context : Maybe<FloatCastStep, Maybe<Op<"Expand", Inner, Any>, Layer<name>>> {};

struct SelfAttention : Attention<Projection<"q">, Projection<"k">, Projection<"v">> {};
struct CrossAttention : Attention<Any, Context<"k">, Context<"v">> {};

/// Packs the last `chains.size()` of the attention's three inputs into the first of them.
inline Value pack(Node attention, Value x, const List<Values>& chains, std::string_view form, Builder& b) {
  const size_t first = 3 - chains.size();
  Value model = attention->input(first);
  b.require_target(form, model->type());
  b.require(attention->outputs().size() == 1, "the packed forms have no cache");
  const int64_t heads = required_attribute(attention, "num_heads").as_int();
  const Shape own = chains[0][0]->shape();
  List<Part> parts;
  for (const Values& chain : chains) {
    const int64_t width = parts.push_back(Part(chain, b)).layer.out_features();
    b.require(model->rank() == 3 && own.size() == 3 && chain[0]->shape() == own && own[2] == width &&
                  model->dim(2) == width && model->dim(1) == own[1] && heads > 0 && width % heads == 0,
              "the projections differ in shape");
  }
  const Shape split{heads, std::ssize(parts), divide(own[2], heads)};
  Value packed = joint_layer(x, parts, heads, joined({own[0], own[1]}, split), 3, b);
  packed = b.expand(packed, joined({attention->input(0)->dim(0), own[1]}, split));
  Values inputs = attention->inputs();
  for (size_t index = first; index < 3; ++index)
    inputs[index] = index == first ? b.cast(packed, model->type()) : nullptr;
  return b.redo_root(inputs);
}

}  // namespace detail::packing

///   x ─┬─ Linear ─┐
///      ├─ Linear ── MultiHeadAttention   =>   x ── MatMul ── Reshape [B,S,N,3,H] ── MultiHeadAttention
///      └─ Linear ─┘
struct PackQkv : Rule<"pack-qkv", detail::packing::SelfAttention> {
  static constexpr std::string_view summary = "Makes the three projections of self attention one MatMul";
  static constexpr Stage stage = Stage::Pack;
  static constexpr std::string_view needs = "MultiHeadAttention/packed-qkv";

  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    return detail::packing::pack(m.root()->producer(), m.value<"x">(),
                                 {m.values<"q">(), m.values<"k">(), m.values<"v">()}, needs, b);
  }
};

///   Q ────────────┐                          Q ──────────────────────────────────┐
///   x ─┬─ Linear ── MultiHeadAttention   =>   x ── MatMul ── Reshape [B,T,N,2,H] ── MultiHeadAttention
///      └─ Linear ─┘
struct PackKv : Rule<"pack-kv", detail::packing::CrossAttention> {
  static constexpr std::string_view summary = "Makes the key and value projections of cross attention one MatMul";
  static constexpr Stage stage = Stage::Pack;
  static constexpr std::string_view follows = "pack-qkv";
  static constexpr std::string_view needs = "MultiHeadAttention/packed-kv";

  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    return detail::packing::pack(m.root()->producer(), m.value<"x">(), {m.values<"k">(), m.values<"v">()}, needs, b);
  }
};

}  // namespace graft::rules
