#pragma once
// The dense spelling: every expert runs on every token, and a weight of 0 discards the result.

#include <graft/rules/experts/network.hpp>
#include <graft/rules/experts/routing.hpp>

namespace graft::rules::detail::experts {

/// `[tokens..., experts]`: the chosen experts' weights, scattered among zeros. A Sigmoid may make those from -inf.
struct SparseWeights
    : Maybe<Var<"squashed", Op<"Sigmoid", Inner>>,
            Op<"ScatterElements", Var<"others">, Var<"chosen">, Var<"weights">, Attr<"axis", -1>, As<"scatter">>> {};

inline bool has_sparse_weights(const Place& place) { return match<SparseWeights>(place.value).has_value(); }

inline void route_sparse(Mixture& mixture, Value x, Value sparse, Builder& b) {
  const auto found = match<SparseWeights>(sparse);
  if (!found) Builder::decline();
  Node scatter = found->node<"scatter">();
  const bool is_squashed = found->maybe<"squashed">() != nullptr;
  const bool is_zeroed =
      !is_squashed && match<Op<"Mul", Op<"Softmax|Sigmoid", Any>, Scalar<0>>>(found->value<"others">());
  b.require((is_zeroed || uniform_number(found->value<"others">()) == (is_squashed ? -HUGE_VAL : 0)) &&
                scatter_assigns(scatter),
            scatter, "the experts that are not chosen do not provably get a weight of 0");
  Value chosen = found->value<"chosen">();
  Value weights = found->value<"weights">();
  b.require(scales_rows(b.slice(chosen, -1, 0, 1), sparse), scatter, "it does not choose experts for every token");
  route(mixture, x, chosen, is_squashed ? b.op("Sigmoid", {weights}) : weights, chosen->dim(-1).constant().value_or(0),
        b);
  require_selection(mixture, b);
}

inline Projection read_dense_layer(Value result, const Builder& b) {
  const auto [product, bias] = without_bias(result);
  const auto found = match<Shaped<Op<"MatMul", Var<"x">, Shaped<Var<"stack">, "E _ O">>, "E _ O">>(product);
  if (!found) b.refuse(product->producer(), "it does not apply a stack of matrices to the tokens");
  Node node = product->producer();
  Projection layer{found->value<"x">(), {unstacked(weight_of(found->value<"stack">(), node, b), false), {}}};
  if (!bias) return layer;
  b.require(bias->shape() == Shape{found->dim<"E">(), 1, found->dim<"O">()}, node, "its bias is not each expert's own");
  layer.layers.biases = rows_of(weight_of(bias, node, b), layer.layers.outputs());
  return layer;
}

/// The sparse weights that `factors` has in the order of experts and then tokens; or null.
inline Value sparse_by_expert(Value factors, int64_t experts, const Dim& tokens, Builder& b) {
  Value source = without_reshapes(factors);
  if (count_of(source) != tokens * experts) return nullptr;
  Value view = source->rank() > 1 && source->dim(0) == experts ? source : b.reshape(source, {experts, tokens});
  return in_all_cases([&](Elements& elements) -> Value {
    const Place start{view, elements.index_within(view->shape())};
    const Dim token = start.offset() - start.index[0] * tokens;
    const auto found = trace(elements, start, has_sparse_weights);
    const bool fits = found && count_of(found->value) == tokens * experts && found->value->dim(-1) == experts &&
                      elements.proves_equal(found->offset(), token * experts + start.index[0]);
    return fits ? found->value : nullptr;
  });
}

/// `terms` is summed over its first axis.
inline Mixture read_dense(Value terms, Builder& b) {
  const ElementType type = terms->type();
  std::optional<Weighted> weighted = as_weighted(without_casts(terms, type));
  Value results = without_casts(weighted ? weighted->rows : terms, type);
  const Network network(results, [&](Value result) { return read_dense_layer(result, b); }, b);
  Mixture mixture = network.mixture();
  const int64_t experts = mixture.experts();
  const int64_t width = network.width();
  const Dim tokens = network.input->dim(-2);
  b.require(terms->dim(0) == experts && count_of(terms) == tokens * experts * width &&
                (!weighted || weighted->rows->dim(-1) == width),
            "the sum is not over the experts");

  Value rows = b.expand(network.input, {experts, tokens, width});
  if (!weighted) {
    weighted = as_weighted(without_reshapes(rows));
    if (!weighted || weighted->rows->dim(-1) != width) Builder::decline();  // an ensemble, without a router
    const auto has_bias = [](const ExpertLayers& layers) { return !layers.biases.empty(); };
    b.require(mixture.activation.kind != ExpertActivation::Kind::Other && !has_bias(mixture.down) &&
                  std::none_of(mixture.inner.begin(), mixture.inner.end(), has_bias),
              "an expert does not provably give 0 for a token that has not chosen it");
    mixture.scales_input = true;
    rows = b.reshape(without_reshapes(weighted->rows), {experts, tokens, width});
  }
  Value x = in_all_cases([&](Elements& elements) {
    const Shape index = elements.index_within(rows->shape());
    return holder_of(elements, {rows, index}, index[1] * width + index[2], tokens * width);
  });
  b.require(x != nullptr, network.input->producer(), "it does not provably give each expert the same tokens");
  Value sparse = sparse_by_expert(weighted->factors, experts, tokens, b);
  b.require(sparse != nullptr, without_reshapes(weighted->factors)->producer(),
            "the weights are not provably 0 for all but the chosen experts");
  route_sparse(mixture, x, sparse, b);
  return mixture;
}

}  // namespace graft::rules::detail::experts
