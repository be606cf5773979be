#include "support/optimized.hpp"

using namespace graft;
using namespace graft::test;

namespace {

std::string ops_after(const std::string& body) {
  return Optimized::from_text(
             R"((float[B,4,3,5] x) => (y) <float eps = {0.01}, float zero = {0}, float[4,1,1] channels = random,
      float[3,5] plane = random, float[5] lanes = random, int64[1] last = {-1}> {)" +
             body + "}")
      .ops();
}

std::string layer_norm(const std::string& axes, const std::string& gamma) {
  return fmt::format(
      R"(m = ReduceMean<axes = {0}>(x) c = Sub(x, m) s = Mul(c, c) v = ReduceMean<axes = {0}>(s) e = Add(v, eps)
      d = Sqrt(e) n = Div(c, d) g = Mul(n, {1}) y = Add(g, {1}))",
      axes, gamma);
}

}  // namespace

TEST_CASE("a norm over the channels or several axes is fused") {
  CHECK(ops_after(layer_norm("[1]", "channels")) == "Transpose LayerNormalization Transpose");
  CHECK(ops_after(layer_norm("[-1, 2]", "plane")) == "Reshape LayerNormalization Reshape");
  CHECK(ops_after(layer_norm("[2, 3]", "channels")) == "Reshape LayerNormalization Reshape Mul Add");
}

TEST_CASE("statistics over different axes are no LayerNorm") {
  CHECK_THAT(ops_after(edited(layer_norm("[1]", "channels"), "[1]>(s)", "[2]>(s)")),
             !ContainsSubstring(" LayerNormalization"));
}

TEST_CASE("LayerNorm is fused as Keras and Flax spell it") {
  CHECK(ops_after(
            R"(m = ReduceMean<axes = [-1]>(x) c = Sub(x, m) s = Mul(c, c) v = ReduceMean<axes = [-1]>(s) e = Add(v, eps)
      d = Sqrt(e) i = Reciprocal(d) g = Mul(i, lanes) n = Neg(m) p = Mul(n, g) o = Add(p, lanes) q = Mul(x, g) y = Add(q, o))") ==
        "LayerNormalization");
  CHECK(ops_after(
            R"(m = ReduceMean<axes = [-1], keepdims = 0>(x) s = Mul(x, x) m2 = ReduceMean<axes = [-1], keepdims = 0>(s)
      mm = Mul(m, m) excess = Sub(m2, mm) v = Max(zero, excess) mu = Unsqueeze(m, last) vu = Unsqueeze(v, last) c = Sub(x, mu)
      e = Add(vu, eps) d = Sqrt(e) i = Reciprocal(d) g = Mul(i, lanes) p = Mul(c, g) y = Add(p, lanes))") ==
        "LayerNormalization");
}

TEST_CASE("an L2 norm is an RMSNorm, and one of each head needs no Reshapes") {
  const std::string text = R"((float[B,S,8] x) => (y) <int64[4] split = {0, 0, 2, 4}, int64[3] merge = {0, 0, 8},
      int64[1] last = {-1}, float epsilon = {0.3}> { h = Reshape(x, split) s = Mul(h, h) t = ReduceSum(s, last)
      e = Add(t, epsilon) r = Sqrt(e) n = Div(h, r) y = Reshape(n, merge) })";
  CHECK(Optimized::from_text(text).ops() == "Reshape SimplifiedLayerNormalization Reshape");
  const Setting newest{.target = "ort-cpu@1.32", .feeds = {{.runtimes = {Runtime::Newest}}}};
  CHECK(Optimized::from_text(text, newest).ops() == "BranchwiseRMSNorm");
}
