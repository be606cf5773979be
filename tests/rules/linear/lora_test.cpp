#include <catch2/generators/catch_generators.hpp>

#include "support/optimized.hpp"

using namespace graft;
using namespace graft::test;

namespace {

std::string layer(const std::string& body) {
  return R"((float[B,12] x) => (float[?,?] y) <float[12,12] w = random, float[12,2] a = random, float[2,12] b = random,
      float[2,12] at = random, float[12,2] bt = random, float[12] bias = random, float[2] short = random, float[2,1] column = random,
      float s = {0.75}, float[1] t = {-3}, int64[3] lifted = {1, -1, 12}, int64[2] flat = {-1, 12}> {)" +
         body + "}";
}

constexpr const char* plain = "base = MatMul(x, w) h = MatMul(x, a) u = MatMul(h, b) d = Mul(u, s) y = Add(base, d)";

}  // namespace

TEST_CASE("a constant LoRA branch is merged however it is written") {
  const auto [from, to, left] = GENERATE(table<std::string, std::string, std::string>({
      {"Add(base, d)", "Add(d, base)", "MatMul"},
      {"d = Mul(u, s)", "d = Identity(u)", "MatMul"},
      {"d = Mul(u, s)", "e = Mul(t, u) f = Div(e, s) d = Mul(f, t)", "MatMul"},
      {"h = MatMul(x, a)", "xs = Mul(x, t) g = MatMul(xs, a) h = Div(g, s)", "MatMul"},
      {"base = MatMul(x, w)", "m = MatMul(x, w) base = Add(bias, m)", "Gemm"},
      {"base = MatMul(x, w)", "base = Gemm<transB = 1, alpha = 0.5, beta = 2.0>(x, w, bias)", "Gemm"},
      {"h = MatMul(x, a) u = MatMul(h, b)", "h = Gemm<transB = 1, alpha = 3.0>(x, at) u = Gemm<transB = 1>(h, bt)",
       "MatMul"},
      {"u = MatMul(h, b)", "v = MatMul(h, b) u = Add(v, bias)", "Gemm"},
      {"u = MatMul(h, b)", "u = Gemm<beta = 2.0>(h, b, bias)", "Gemm"},
      {"h = MatMul(x, a) u = MatMul(h, b)",
       "z = Reshape(x, lifted) h = MatMul(z, a) v = MatMul(h, b) u = Reshape(v, flat)", "MatMul"},
      {"y = Add(base, d)", "one = Add(base, d) g = MatMul(x, bt) e = MatMul(g, at) y = Add(one, e)", "MatMul"},
      {"y = Add(base, d)", "g = MatMul(x, bt) e = MatMul(g, at) both = Add(d, e) y = Add(base, both)", "MatMul"},
      {"y = Add(base, d)", "y = Gemm<alpha = 0.5>(h, b, base)", "MatMul"},
      {"y = Add(base, d)", "twice = Add(base, base) y = Add(twice, d)", "MatMul MatMul Add"},
  }));
  const Optimized result = Optimized::from_text(layer(edited(plain, from, to)));
  INFO(to << "\n" << result.reasons());
  CHECK(result.ops() == left);
}

TEST_CASE("a branch is merged when it transposes its input as the base does") {
  const std::string both =
      edited(edited(plain, "MatMul(x, w)", "Gemm<transA = 1>(x, w)"), "MatMul(x, a)", "Gemm<transA = 1>(x, a)");
  CHECK(Optimized::from_text(edited(layer(both), "[B,12]", "[12,B]")).ops() == "Gemm");
}

TEST_CASE("a float32 adapter merges into a float16 layer") {
  const Optimized result = Optimized::from_text(R"((float16[B,12] x) => (float16[B,12] y)
      <float16[12,12] w = random, float[12,2] a = random, float[2,12] b = random> { base = MatMul(x, w) wide = Cast<to = 1>(base)
      z = Cast<to = 1>(x) h = MatMul(z, a) u = MatMul(h, b) sum = Add(wide, u) y = Cast<to = 10>(sum) })",
                                                {.tolerance = float16_tolerance});
  CHECK(result.ops() == "MatMul");
}

TEST_CASE("a shared weight is not changed for its other reader") {
  const std::string other = GENERATE("base = MatMul(x, w)", "wt = Transpose(w) base = MatMul(x, wt)");
  const Optimized result = Optimized::from_text(layer(edited(
      edited(plain, "base = MatMul(x, w)", other), "y = Add(base, d)", "sum = Add(base, d) y = MatMul(sum, w)")));
  CHECK(result.ops() == "MatMul MatMul");
}

TEST_CASE("a merged weight and its layer remember their names") {
  Optimized result = Optimized::from_text(layer(R"(["/attn/to_q/MatMul"] )" + std::string(plain)));
  Node node = first_node(result.model, "MatMul");
  CHECK(node->name == "/attn/to_q/MatMul");
  CHECK(node->input(1)->provenance == Provenance{{"w", "a", "b"}, "attn.to_q", {}});
}

TEST_CASE("a branch that is not constant, or not LoRA, stays") {
  const auto [text, reason] = GENERATE(table<std::string, std::string>({
      {edited(layer(plain), "12] x)", "12] x, float s)"), R"(the scale "s" is not a constant scalar)"},
      {edited(layer(plain), "12] x)", "12] x, float[12,2] a)"), R"("a" is an initializer and also a graph input)"},
      {edited(layer(plain), "12] x)", "12] x, float[12,12] w)"), R"("w" is an initializer and also a graph input)"},
      {edited(layer(plain), "?] y)", "?] y, float[?,?] base)"), "the result without the adapter"},
      {layer(edited(plain, "Mul(u, s)", "Mul(u, bias)")), "not a constant scalar"},
      {layer(edited(plain, "MatMul(h, b)", "MatMul(h, column)")), "do not fit the weight"},
      {layer(edited(plain, "MatMul(x, a)", "Gemm(x, a, short)")), "the down projection has a bias"},
      {layer(edited(plain, "d = Mul(u, s)", "r = Cast<to = 10>(u) d = Cast<to = 1>(r)")), "rounds to float16"},
      {edited(layer(edited(plain, "d = Mul(u, s)", "at1 = Constant<value_ints = [1]>() d = Unsqueeze(u, at1)")),
              "?,?] y", "?,?,?] y"),
       "reshaped differently"},
      {R"((float16[B,4] x) => (y) <float16[4,4] w = random, float[4,2] a = random, float[2,4] b = random> {
        base = MatMul(x, w) wide = Cast<to = 1>(base) z = Cast<to = 1>(x) h = MatMul(z, a) u = MatMul(h, b) y = Add(wide, u) })",
       "could overflow in a float16 layer"},
      {layer(edited(plain, "h = MatMul(x, a)", "g = MatMul(x, a) h = Relu(g)")), ""},
      {layer(edited(plain, "h = MatMul(x, a)", "z = Neg(x) h = MatMul(z, a)")), ""},
      {edited(layer(edited(plain, "MatMul(x, w)", "Gemm<transA = 1>(x, w)")), "[B,12]", "[12,12]"),
       "transposes differently"},
      {layer(edited(plain, "Add(base, d)", "Gemm<beta = 2.0>(h, b, base)")), ""},
  }));
  const Optimized result = Optimized::from_text(text);
  CHECK(result.report.fired.empty());
  CHECK_THAT(result.reasons(), ContainsSubstring(reason));
}
