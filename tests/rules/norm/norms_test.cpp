#include <catch2/generators/catch_generators.hpp>

#include "support/optimized.hpp"

using namespace graft;
using namespace graft::test;

namespace {

std::string model(const std::string& body) {
  return R"((float[B,6,6] x, float[B,6,6] other) => (float[B,6,6] y)
      <float[6] gamma = random, float[6] beta = random, float two = {2}, float one = {1}, float root = {-0.5}, float epsilon = {0.3}> {)" +
         body + "}";
}

constexpr const char* rms =
    "q = Pow(x, two) v = ReduceMean<axes = [-1]>(q) e = Add(v, epsilon) d = Sqrt(e) n = Div(x, d) y = Mul(n, gamma)";
constexpr const char* layer =
    R"(m = ReduceMean<axes = [2]>(x) c = Sub(x, m) q = Mul(c, c) v = ReduceMean<axes = [-1]>(q)
    e = Add(epsilon, v) d = Sqrt(e) n = Div(c, d) g = Mul(gamma, n) y = Add(g, beta))";

std::string ops(const std::string& text, const Setting& setting = {}) {
  return Optimized::from_text(text, with_plain_sizes(setting)).ops();
}

}  // namespace

TEST_CASE("each spelling of RMSNorm becomes the target's operator") {
  const auto [from, to] = GENERATE(table<std::string, std::string>({
      {"Pow(x, two)", "Mul(x, x)"},
      {"n = Div(x, d)", "r = Reciprocal(d) n = Mul(r, x)"},
      {"n = Div(x, d)", "r = Div(one, d) n = Mul(x, r)"},
      {"n = Div(x, d)", "r = Pow(e, root) n = Mul(x, r)"},
      {"n = Div(x, d) y = Mul(n, gamma)", "r = Reciprocal(d) g = Mul(r, gamma) y = Mul(x, g)"},
      {"y = Mul(n, gamma)", "g = Add(gamma, one) y = Mul(n, g)"},
      {"y = Mul(n, gamma)", "y = Identity(n)"},
      {"Add(v, epsilon)", "Identity(v)"},
  }));
  CHECK(ops(model(edited(rms, from, to))) == "SimplifiedLayerNormalization");
  CHECK(ops(model(edited(rms, from, to)), {.target = "onnx"}) == "RMSNormalization");
}

TEST_CASE("LayerNorm raises the opset as far as it needs") {
  const std::string body = GENERATE(
      std::string(layer), edited(layer, "y = Add(g, beta)", "y = Identity(g)"),
      edited(layer, "n = Div(c, d) g = Mul(gamma, n) y = Add(g, beta)",
             "r = Reciprocal(d) g = Mul(r, gamma) a = Mul(x, g) b = Mul(m, g) s = Sub(beta, b) y = Add(a, s)"));
  const Optimized result = Optimized::from_text(model(body), {.target = GENERATE("ort-cpu", "onnx"), .opset = 11});
  CHECK(result.ops() == "LayerNormalization");
  CHECK(result.model.graph().opset() == 17);
}

TEST_CASE("float16 norms lose the Casts that guard their statistics") {
  const std::string half =
      R"((float16[B,6] h) => (float16[B,6] y) <float16[6] gamma = random, float two = {2}, float epsilon = {0.3}> {
      x = Cast<to = 1>(h) )" +
      edited(rms, "y = Mul(n, gamma)", "back = Cast<to = 10>(n) y = Mul(back, gamma) }");
  const Setting large{.tolerance = float16_tolerance, .feeds = {{.values = {{"h", {900, -2000, 3, 40000, 1}}}}}};
  CHECK(ops(half, large) == "SimplifiedLayerNormalization");
  CHECK(ops(edited(half, "float16[B,6] h", "float[B,6] h"), large) == "SimplifiedLayerNormalization Cast");
}

TEST_CASE("what only looks like a norm stays, and a gain that varies by row stays outside") {
  const auto [from, to] = GENERATE(table<std::string, std::string>({
      {"axes = [-1]", "axes = [-1], keepdims = 0"},
      {"Pow(x, two)", "Pow(other, two)"},
      {"Pow(x, two)", "Abs(x)"},
      {"e = Add(v, epsilon) d = Sqrt(e)", "e = Sqrt(v) d = Add(e, epsilon)"},
  }));
  CHECK(Optimized::from_text(model(edited(rms, from, to)), {.feeds = {{{{"B", 6}}}}}).report.fired.empty());
  CHECK(ops(edited(model(layer), "float[6] gamma", "float[6,1] gamma")) == "LayerNormalization Mul Add");
}

TEST_CASE("a residual sum goes into its norm, and is still there for its other readers") {
  const std::string norm =
      GENERATE("y = LayerNormalization(x, gamma, beta)", "y = LayerNormalization<epsilon = 0.2>(x, gamma)", rms);
  const std::string text = edited(model("x = Add(other, z) " + norm), "[B,6,6] x", "[B,6,6] z");
  const Setting gpu{.target = "ort-cuda"};
  CHECK_THAT(ops(text, gpu), Catch::Matchers::Matches("Skip\\w+"));
  CHECK_THAT(ops(edited(text, "6] y)", "6] y, float[B,6,6] x)"), gpu), Catch::Matchers::Matches("Skip\\w+"));
  CHECK_THAT(ops(edited(text, "x = Add(other, z)", "biased = Add(z, gamma) x = Add(other, biased)"), gpu),
             Catch::Matchers::Matches("Skip\\w+"));
  CHECK(ops(edited(text, "[B,6,6] z", "[B,1,6] z"), gpu).starts_with("Add "));
  CHECK(ops(text, {.target = "onnx"}).starts_with("Add "));
}

TEST_CASE("on the CPU a residual stays out of LayerNormalization, in a form that the runtime does not fuse either") {
  const std::string text =
      edited(model("x = Add(other, z) y = LayerNormalization(x, gamma, beta)"), "[B,6,6] x", "[B,6,6] z");
  CHECK(Optimized::from_text(text).ops() == "Add LayerNormalization");  // a term may broadcast
  CHECK(ops(text) == "Sum LayerNormalization");
  CHECK(ops(edited(text, "6] y)", "6] y, float[B,6,6] x)")) == "Add LayerNormalization");
  CHECK(ops(edited(text, "Add", "Sum"), {.target = "ort-cuda"}) == "SkipLayerNormalization");
  CHECK(ops(edited(text, "y = LayerNormalization(x, gamma, beta)", rms)) == "SkipSimplifiedLayerNormalization");
}

TEST_CASE("a skip form that a target gets wrong is left out") {
  const std::string biased =
      edited(model(std::string("b = Add(z, beta) x = Add(other, b) ") + rms), "[B,6,6] x", "[B,6,6] z");
  CHECK(ops(biased, {.target = "ort-webgpu"}) == "Add SkipSimplifiedLayerNormalization");
  CHECK(ops("(float16[B,6] a, float16[B,6] b) => (float16[B,6] y) <float16[6] g = random> { s = Add(a, b) y = "
            "LayerNormalization(s, g) }",
            {.target = "ort-cuda"}) == "Add LayerNormalization");
}

TEST_CASE("a sum that may broadcast stays out of its norm") {
  const std::string text =
      R"((float[B,S,6] x, int64[B,S] ids) => (float[B,S,6] y) <float[40,6] table = random, float[6] g = random> {
      places = Gather(table, ids) sum = Add(places, x) y = LayerNormalization(sum, g) })";
  CHECK(Optimized::from_text(text, {.target = "ort-cuda", .feeds = {{.shapes = {{"ids", {1, 3}}}}}}).ops() ==
        "Gather Add LayerNormalization");
  CHECK(ops(text, {.target = "ort-cuda"}) == "Gather SkipLayerNormalization");
}

TEST_CASE("a norm over an axis that may be empty stays") {
  const std::string text = R"((float[B,T] x) => (float[B,T] y) <float epsilon = {1e-5}> { m = ReduceMean<axes = [-1]>(x)
      c = Sub(x, m) q = Mul(c, c) v = ReduceMean<axes = [-1]>(q) e = Add(v, epsilon) d = Sqrt(e) y = Div(c, d) })";
  CHECK(Optimized::from_text(text, {.feeds = {{}, {{{"T", 0}}}}}).report.fired.empty());
}

TEST_CASE("an RMSNorm in a function gives a model that ONNX Runtime loads") {
  Optimized result =
      Optimized::from_text(R"((float[B,6] x) => (float[B,6] y) <float[6] g = random, float[6] h = random> {
      a = local.Norm(x, g) y = local.Norm(a, h) }
      <domain: "local", opset_import: ["": 17]> Norm(x, gamma) => (y) {
      two = Constant<value_float = 2.0>() epsilon = Constant<value_float = 0.3>() )" +
                           std::string(rms) + "}");
  for (const Function& function : result.model.functions)
    CHECK_THAT(ops_of(*function.body), !ContainsSubstring("SimplifiedLayerNormalization"));
  CHECK(result.ops() == "SimplifiedLayerNormalization SimplifiedLayerNormalization");
}
