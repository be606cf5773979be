#pragma once
// The Q, K and V projections of attention, and their packing into one layer.

#include <graft/rules/linear/linear.hpp>

namespace graft::rules::detail::packing {

/// A linear layer on `x`, followed by its bias and any unmerged adapters.
template <Name name>
struct Layer
    : Repeat<Each<name, Either<ReshapeStep, Op<"Add", Inner, Any>>>, Each<name, Linear<Var<"x">, Const<>>>, 0, 8> {};

template <Name name>
struct Projection : Maybe<FloatCastStep, Layer<name>> {};

struct Part {
  LinearLayer layer;
  std::string scope;
  Value bias = nullptr;
  /// Activations that are added to it, such as LoRA branches with a run-time scale.
  Values addends{};

  Part(const Values& chain, const Builder& b)
      : layer(chain.back()->producer(), b), scope(chain.back()->producer()->provenance.scope) {
    b.require(layer.alpha == 1 && layer.beta == 1 && !layer.transposes_input, chain.back()->producer(),
              "it is scaled or transposed");
    for (Value step : chain) b.require_unshared(step, "the projection");
    for (const Use& use : layer.weight->uses()) {
      b.require(use.node->graph() == chain.back()->graph(), chain.back()->producer(),
                "another branch reads its weight too, which would be stored twice");
    }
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
    if (!bias && addend->constant() && to->rank() > 0 && to->dim(-1) == row.back() &&
        padded_to(addend->shape(), row.size()) == row) {
      bias = addend;
      return;
    }
    b.require(addend->shape() == to->shape(), "{:?} is neither the bias nor of the projection's shape", addend->name);
    addends.push_back(addend);
  }
};

/// Packs the weights or biases, interleaved head by head along the last axis.
inline Value interleave(const List<Part>& parts, int64_t heads, bool biases, Builder& b) {
  const int64_t rows = biases ? 1 : parts[0].layer.in_features();
  int64_t period = 0;
  for (const Part& part : parts) period += part.layer.out_features() / heads;
  List<Tensor> tensors;
  Values sources;
  List<PackedSlice> slices;
  for (int64_t offset = 0; const Part& part : parts) {
    const int64_t size = part.layer.out_features() / heads;
    Value source = biases ? part.bias : part.layer.weight;
    if (source) {
      const List<std::string>& names = sources.push_back(source)->provenance.sources;
      slices.push_back({names.empty() ? source->name : names[0], part.scope, offset, size, period});
    }
    tensors.push_back((biases ? part.bias_or_zeros() : part.layer.matrix()).reshaped({rows, heads, size}));
    offset += size;
  }
  if (sources.empty()) return nullptr;
  return b.weight(concatenated(tensors, 2).reshaped(biases ? Ints{heads * period} : Ints{rows, heads * period}),
                  sources, slices);
}

/// One layer that computes all parts, concatenated along `axis` of `shape`. Each has that shape except on that axis.
inline Value joint_layer(Value x, const List<Part>& parts, int64_t heads, const Shape& shape, size_t axis, Builder& b) {
  Value packed = b.op("MatMul", {x, interleave(parts, heads, false, b)});
  if (Value bias = interleave(parts, heads, true, b)) packed = b.op("Add", {packed, bias});
  if (std::all_of(parts.begin(), parts.end(), [](const Part& part) { return part.addends.empty(); }))
    return b.reshape(packed, shape);
  Values sums;
  for (const Part& part : parts) {
    Shape own = shape;
    own[axis] = divide(shape[axis] * part.layer.out_features(), packed->dim(-1));
    Value& sum = sums.push_back(nullptr);
    for (Value addend : part.addends) sum = sum ? b.op("Add", {sum, b.reshape(addend, own)}) : b.reshape(addend, own);
    if (!sum) sum = b.expand(b.scalar(packed->type(), 0), own);
  }
  packed = b.reshape(packed, shape);
  return b.op("Add", {packed, b.op("Concat", sums, {{"axis", axis}})});
}

}  // namespace graft::rules::detail::packing
