#pragma once
// What the tests of `explain` share.

#include <graft/tool/explain.hpp>

#include "support/models.hpp"
#include "support/shipped_rules.hpp"

namespace graft::test {

/// Two heads of size 4.
inline constexpr const char* plain_attention = R"((float[B,S,8] x, float[B,1,S,S] mask) => (y)
    <float[8,8] wq = random, float[8,8] wk = random, float[8,8] wv = random, float two = {2},
     int64[4] split = {0, 0, 2, 4}, int64[3] merge = {0, 0, 8}> {
    q0 = MatMul(x, wq) q1 = Reshape(q0, split) q = Transpose<perm = [0, 2, 1, 3]>(q1)
    k0 = MatMul(x, wk) k1 = Reshape(k0, split) k = Transpose<perm = [0, 2, 3, 1]>(k1)
    v0 = MatMul(x, wv) v1 = Reshape(v0, split) v = Transpose<perm = [0, 2, 1, 3]>(v1)
    scores = MatMul(q, k) scaled = Div(scores, two) logits = Add(scaled, mask) p = Softmax<axis = -1>(logits)
    o = MatMul(p, v) o1 = Transpose<perm = [0, 2, 1, 3]>(o) y = Reshape(o1, merge) })";

inline constexpr const char* plain_layer_norm = R"((float[4,4] x) => (y)
    <float two = {2}, float eps = {1e-5}, float[4] gamma = random, float[4] beta = random> {
    mean = ReduceMean<axes = [-1], keepdims = 1>(x) d = Sub(x, mean) squares = Pow(d, two)
    variance = ReduceMean<keepdims = 1, axes = [-1]>(squares) e = Add(variance, eps) deviation = Sqrt(e)
    n = Div(d, deviation) g = Mul(n, gamma) y = Add(g, beta) })";

/// Names each node after its first output, as `/attn/p` for `p`.
inline Model named_model(const std::string& text, const std::string& prefix = "", int opset = 17) {
  Model model = model_of(text, opset);
  for (Graph* graph : model.graphs()) {
    for (Node node : graph->nodes()) {
      graph->edit(node).name = prefix + node->output()->name;
      graph->edit(node).provenance = {};
    }
  }
  return from_bytes(to_bytes(model));
}

/// The text, less its first line and the coverage.
inline std::string findings_in(const Model& model, const ExplainOptions& options = {},
                               const RuleSet& rule_list = shipped_rules()) {
  std::string text = summarize(explain(model, rule_list, options));
  text = text.substr(0, text.find("\ncoverage"));
  return text.substr(text.find_first_not_of('\n', text.find('\n')));
}

}  // namespace graft::test
