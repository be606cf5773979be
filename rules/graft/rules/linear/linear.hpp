#pragma once
// A linear layer, whether it was written as MatMul or as Gemm.

#include <graft/core.hpp>
#include <graft/ir/recipes.hpp>

namespace graft::rules {

template <class Input, class Weight = Any>
struct Linear
    : Either<Op<"MatMul", Input, Shaped<Weight, "_ _">>, Op<"Gemm", Input, Shaped<Weight, "_ _">, Optional<>>> {};

/// `alpha · input × matrix + beta · bias`, read from a node that Linear matched.
struct LinearLayer {
  /// The constant in the file, and its contents after the Casts and Transposes that lead to the node.
  Value weight = nullptr;
  Tensor stored;
  bool is_transposed = false;
  bool transposes_input = false;
  double alpha = 1;
  double beta = 1;
  Value bias = nullptr;

  /// Refuses unless the weight is a float constant, behind any Casts and Transposes that constant folding had to leave.
  LinearLayer(Node node, const Builder& b) : bias(node->input(2)) {
    struct Step : Each<"steps", Either<FloatCastStep, Op<"Transpose", Inner>>> {};
    const auto found = match<Repeat<Step, Var<"weight">>>(node->input(1));
    if (!found) b.refuse(node, "it has no weight");
    weight = found->value<"weight">();
    b.require(!weight->is_input(), node, "{:?} is {}a graph input, so the caller can change it", weight->name,
              weight->tensor ? "an initializer and also " : "");
    b.require(weight->constant() && weight->constant()->is_readable() && is_float(weight->type()), node,
              "{:?} is not a float constant", weight->name);
    stored = *weight->constant();
    for (Values steps = found->values<"steps">(); !steps.empty();) {
      Node step = steps.pop_back()->producer();
      stored = step->is("Cast") ? converted(stored, step->output()->type()) : transposed(stored, permutation_of(step));
    }
    if (!node->is("Gemm")) return;
    is_transposed = required_attribute(node, "transB").as_int() != 0;
    transposes_input = required_attribute(node, "transA").as_int() != 0;
    alpha = required_attribute(node, "alpha").as_float();
    beta = required_attribute(node, "beta").as_float();
  }

  /// `[in, out]`, or `[out, in]` when `transpose` is set.
  Tensor matrix(bool transpose = false) const { return is_transposed == transpose ? stored : transposed(stored); }
  int64_t in_features() const { return stored.shape()[is_transposed ? 1 : 0]; }
  int64_t out_features() const { return stored.shape()[is_transposed ? 0 : 1]; }
};

/// The input index at which `step` reads `inner`.
inline size_t index_of(Value inner, Node step) {
  size_t index = 0;
  while (step->inputs().at(index) != inner) ++index;
  return index;
}

}  // namespace graft::rules
