#pragma once
// The gathered spelling: each token gets a copy of its experts' weights, and one batched MatMul applies those.

#include <graft/rules/experts/network.hpp>
#include <graft/rules/experts/routing.hpp>

namespace graft::rules::detail::experts {

struct PickedMatrices : Var<"matrices", Maybe<Var<"flipped", Op<"Transpose", Inner, Ignore<>>>, Picked<"stack">>> {};

struct GatheredProduct : Either<Op<"MatMul", PickedMatrices, Shaped<Var<"column">, "... _ 1">>,
                                Op<"MatMul", Shaped<Var<"row">, "... 1 _">, PickedMatrices>> {};

/// `chosen` has the picks of the layers that were read before, or is null.
inline Projection read_gathered_layer(Value result, Value& chosen, Builder& b) {
  const auto [unbiased, bias] = without_bias(result);
  Node node = without_reshapes(unbiased)->producer();
  const auto found = match<GatheredProduct>(without_reshapes(unbiased));
  if (!found) b.refuse(node, "it does not apply each token's own matrix");
  const auto take_picks = [&](Value picks) {
    b.require(!chosen || chosen == without_reshapes(picks), node, "it takes other experts than the last layer does");
    chosen = without_reshapes(picks);
  };
  take_picks(found->value<"picks">());
  Value matrices = found->value<"matrices">();
  Value column = found->maybe<"column">();
  const Tensor& stack = weight_of(found->value<"stack">(), node, b);
  b.require(stack.rank() == 3 && stack.count() > 0, node, "its weights are not a stack of matrices");
  const Shape leading = sub_shape(matrices->shape(), 0, matrices->rank() - 2);
  Ints swapped = all_axes(matrices->rank());
  std::swap(swapped[leading.size()], swapped.back());
  Value flipped = found->maybe<"flipped">();
  b.require(sub_shape(found->root()->shape(), 0, found->root()->rank() - 2) == leading &&
                (!flipped || permutation_of(flipped->producer()) == swapped),
            node, "it does not apply one matrix to each row");

  Projection layer{nullptr, {unstacked(stack, (column != nullptr) != (flipped != nullptr)), {}}};
  const int64_t inputs = layer.layers.inputs();
  const int64_t outputs = layer.layers.outputs();
  layer.input = column ? b.expand(column, joined(leading, {inputs, 1}))
                       : b.expand(found->maybe<"row">(), joined(leading, {1, inputs}));
  if (!bias) return layer;
  const auto picked = match<Picked<"biases">>(without_reshapes(bias));
  if (!picked || bias->shape() != result->shape() ||
      picked->tensor<"biases">().shape() != Ints{stack.shape()[0], outputs})
    b.refuse(node, "its bias is not each expert's own");
  take_picks(picked->value<"picks">());
  layer.layers.biases = rows_of(weight_of(picked->value<"biases">(), node, b), outputs);
  return layer;
}

/// `weighted` has a row for each of the `choices` of each token.
inline Mixture read_gathered(const Weighted& weighted, int64_t choices, Builder& b) {
  Value chosen = nullptr;
  const Network network(
      without_casts(weighted.rows, weighted.rows->type()),
      [&](Value result) { return read_gathered_layer(result, chosen, b); }, b);
  const int64_t width = network.width();
  const Dim tokens = divide(count_of(chosen), choices);
  b.require(weighted.rows->dim(-1) == width && count_of(network.input) == tokens * choices * width,
            "the sum is not over each token's experts");
  Value rows = b.reshape(without_reshapes(network.input), {tokens, choices, width});
  Value x = in_all_cases([&](Elements& elements) {
    const Shape index = elements.index_within(rows->shape());
    return holder_of(elements, {rows, index}, index[0] * width + index[2], tokens * width);
  });
  b.require(x != nullptr, network.input->producer(), "it does not provably give a token's experts the same row");
  Mixture mixture = network.mixture();
  route(mixture, x, chosen, weighted.factors, choices, b);
  if (mixture.may_repeat) {  // Gather counts a negative index from the end
    Value experts = b.scalar(ElementType::Int64, static_cast<double>(mixture.experts()));
    mixture.chosen = b.op("Mod", {mixture.chosen, experts});
  }
  return mixture;
}

}  // namespace graft::rules::detail::experts
