#pragma once
// One MatMul for the projections of a MultiHeadAttention that share their input.

#include <graft/rules/linear.hpp>

namespace graft::rules {

namespace detail::packing {

/// A layer on `x`, under its bias and any adapters that stay.
template <Name name>
struct Projection : Maybe<FloatCastStep, Repeat<Each<name, Either<ReshapeStep, Op<"Add", Inner, Any>>>,
                                                Each<name, Linear<Var<"x">, Const<>>>, 0, 8>> {};

/// The packed forms are not to be trusted with `unidirectional`.
template <class Query>
struct Attention : Op<"com.microsoft::MultiHeadAttention", Query, Projection<"k">, Projection<"v">, Absent, Absent,
                      Optional<>, Attr<"unidirectional", 0>> {};

struct Part {
  LinearLayer layer;
  std::string scope;
  Value bias = nullptr;
  /// Activations that are added to it, such as LoRA branches with a run-time scale.
  Values addends{};

  Part(const Values& chain, const Builder& b)
      : layer(chain.back()->producer(), b), scope(chain.back()->producer()->provenance.scope) {
    b.require(layer.alpha == 1 && layer.beta == 1 && !layer.transposes_input, "{} is scaled or transposed",
              chain.back()->producer()->describe());
    for (Value step : chain) b.require_unshared(step, "the projection");
    if (layer.bias) add(layer.bias, chain.back(), b);
    for (size_t i = 0; i + 1 < chain.size(); ++i) {
      Node step = chain[i]->producer();
      if (step->is("Add")) add(step->input(1 - index_of(chain[i + 1], step)), chain[i + 1], b);
    }
  }

  Tensor bias_or_zeros() const {
    return bias ? *bias->constant() : strided(Tensor::scalar(layer.stored.type(), 0), {layer.out_features()}, {0});
  }

 private:
  void add(Value addend, Value to, const Builder& b) {
    const Shape row = padded_to({layer.out_features()}, to->rank());
    if (!bias && addend->constant() && to->dim(-1) == row.back() && padded_to(addend->shape(), row.size()) == row) {
      bias = addend;
      return;
    }
    b.require(addend->shape() == to->shape(), "{:?} is neither the bias nor of the projection's shape", addend->name);
    addends.push_back(addend);
  }
};

/// Weights or biases, alternating head by head along the last axis.
inline Value interleave(const List<Part>& parts, int64_t heads, bool biases, Builder& b) {
  const int64_t rows = biases ? 1 : parts[0].layer.in_features();
  const int64_t size = parts[0].layer.out_features() / heads;
  const int64_t period = size * std::ssize(parts);
  List<Tensor> tensors;
  Values sources;
  List<PackedSlice> slices;
  for (const Part& part : parts) {
    Value source = biases ? part.bias : part.layer.weight;
    if (source) {
      const List<std::string>& names = sources.push_back(source)->provenance.sources;
      slices.push_back({names.empty() ? source->name : names[0], part.scope, std::ssize(tensors) * size, size, period});
    }
    tensors.push_back((biases ? part.bias_or_zeros() : part.layer.matrix()).reshaped({rows, heads, size}));
  }
  if (sources.empty()) return nullptr;
  return b.weight(concatenated(tensors, 2).reshaped(biases ? Ints{heads * period} : Ints{rows, heads * period}),
                  sources, slices);
}

/// The addends of all parts side by side, as `[batch, length, heads, parts, size]`; null when there are none.
inline Value stack_addends(const List<Part>& parts, const Shape& one_part, ElementType type, Builder& b) {
  Values sums;
  Value any = nullptr;
  for (const Part& part : parts) {
    Value& sum = sums.push_back(nullptr);
    for (Value addend : part.addends)
      any = sum = sum ? b.op("Add", {sum, b.reshape(addend, one_part)}) : b.reshape(addend, one_part);
  }
  if (!any) return nullptr;
  for (Value& sum : sums) sum = sum ? sum : b.expand(b.scalar(type, 0), one_part);
  return b.op("Concat", sums, {{"axis", 3}});
}

/// Packs the last `chains.size()` of the attention's three inputs into the first of them.
inline Value pack(Node attention, Value x, const List<Values>& chains, std::string_view form, Builder& b) {
  const size_t first = 3 - chains.size();
  Value model = attention->input(first);
  b.require_target(form, model->type());
  b.require(attention->outputs().size() == 1, "the packed forms have no cache");
  const int64_t heads = required_attribute(attention, "num_heads").as_int();
  List<Part> parts;
  for (const Values& chain : chains) {
    const int64_t width = parts.push_back(Part(chain, b)).layer.out_features();
    b.require(model->rank() == 3 && chain[0]->shape() == model->shape() && model->dim(2) == width && heads > 0 &&
                  width % heads == 0,
              "the projections differ in shape");
  }
  Value packed = b.op("MatMul", {x, interleave(parts, heads, false, b)});
  if (Value bias = interleave(parts, heads, true, b)) packed = b.op("Add", {packed, bias});
  const auto shape_of = [&](int64_t count) {
    return Shape{model->dim(0), model->dim(1), heads, count, divide(model->dim(2), heads)};
  };
  packed = b.reshape(packed, shape_of(std::ssize(parts)));
  if (Value addends = stack_addends(parts, shape_of(1), packed->type(), b)) packed = b.op("Add", {packed, addends});

  Values inputs = attention->inputs();
  for (size_t index = first; index < 3; ++index)
    inputs[index] = index == first ? b.cast(packed, model->type()) : nullptr;
  return b.op(attention->op, inputs, attention->attributes);
}

}  // namespace detail::packing

///   x ─┬─ Linear ─┐
///      ├─ Linear ── MultiHeadAttention   =>   x ── MatMul ── Reshape [B,S,N,3,H] ── MultiHeadAttention
///      └─ Linear ─┘
struct PackQkv : Rule<"pack-qkv", detail::packing::Attention<detail::packing::Projection<"q">>> {
  static constexpr std::string_view summary = "Makes the three projections of self attention one MatMul";
  static constexpr std::string_view needs = "MultiHeadAttention/packed-qkv";

  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    return detail::packing::pack(m.root()->producer(), m.value<"x">(),
                                 {m.values<"q">(), m.values<"k">(), m.values<"v">()}, needs, b);
  }
};

///   Q ────────────┐                          Q ──────────────────────────────────┐
///   x ─┬─ Linear ── MultiHeadAttention   =>   x ── MatMul ── Reshape [B,T,N,2,H] ── MultiHeadAttention
///      └─ Linear ─┘
struct PackKv : Rule<"pack-kv", detail::packing::Attention<Any>> {
  static constexpr std::string_view summary = "Makes the key and value projections of cross attention one MatMul";
  static constexpr std::string_view needs = "MultiHeadAttention/packed-kv";

  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    return detail::packing::pack(m.root()->producer(), m.value<"x">(), {m.values<"k">(), m.values<"v">()}, needs, b);
  }
};

}  // namespace graft::rules
