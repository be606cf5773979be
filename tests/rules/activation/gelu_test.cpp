#include <catch2/generators/catch_generators.hpp>

#include "support/optimized.hpp"

using namespace graft;
using namespace graft::test;

namespace {

std::string model(const std::string& body) {
  return R"((float[B,6] x) => (float[B,6] y) <float[6] bias = random, float half = {0.5}, float one = {1}, float three = {3},
      float root = {1.4142135}, float inverse = {0.70710678}, float slope = {0.7978845608}, float cubic = {0.044715}> {)" +
         body + "}";
}

constexpr const char* by_erf = "u = Div(x, root) e = Erf(u) g = Add(e, one) p = Mul(x, g) y = Mul(p, half)";
constexpr const char* by_tanh =
    "c = Pow(x, three) k = Mul(c, cubic) s = Add(x, k) u = Mul(slope, s) e = Tanh(u) g = Add(one, e) "
    "h = Mul(half, x) y = Mul(h, g)";

std::string ops(const std::string& body, const std::string& target = "ort-cpu") {
  return Optimized::from_text(model(body), {.target = target}).ops();
}

}  // namespace

TEST_CASE("GELU is found however its factors are grouped") {
  const auto [body, op] = GENERATE(table<std::string, std::string>({
      {by_erf, "Gelu"},
      {edited(by_erf, "Div(x, root)", "Mul(inverse, x)"), "Gelu"},
      {edited(by_erf, "p = Mul(x, g) y = Mul(p, half)", "p = Mul(g, half) y = Mul(x, p)"), "Gelu"},
      {"u = Div(x, root) e = Erf(u) h = Mul(e, half) g = Add(half, h) y = Mul(g, x)", "Gelu"},
      {by_tanh, "FastGelu"},
      {edited(by_tanh, "c = Pow(x, three)", "q = Mul(x, x) c = Mul(q, x)"), "FastGelu"},
      {"a = Mul(x, cubic) b = Mul(a, x) s = Add(b, one) t = Mul(x, slope) u = Mul(t, s) e = Tanh(u) g = Add(e, one) h "
       "= Mul(x, half) y = Mul(h, g)",
       "FastGelu"},
  }));
  CHECK(ops(body) == op);
  CHECK(ops(body, "onnx") == "Gelu");
}

TEST_CASE("other constants make another function") {
  const std::string text =
      GENERATE(edited(model(by_erf), "1.4142135", "1.41"), edited(model(by_erf), "Add(e, one)", "Add(e, three)"),
               edited(model(by_erf), "Erf", "Tanh"), edited(model(by_tanh), "0.044715", "0.0447"),
               edited(model(by_tanh), "{3}", "{2}"), edited(model(by_tanh), "Tanh", "Erf"));
  CHECK(Optimized::from_text(text).report.fired.empty());
  CHECK(ops(edited(by_erf, "Mul(p, half)", "Mul(p, three)")) == "Gelu Mul");
}

TEST_CASE("a bias goes into the GELU of its own form") {
  const auto biased = [](const std::string& body) {
    return edited(model("x = Add(bias, z) " + body), "6] x)", "6] z)");
  };
  CHECK(Optimized::from_text(biased(by_erf), {.target = "ort-cuda"}).ops() == "BiasGelu");
  CHECK(Optimized::from_text(biased(by_tanh)).ops() == "FastGelu");
  CHECK(Optimized::from_text(biased(R"(y = Gelu<approximate = "tanh">(x))"), {.opset = 20}).ops() == "FastGelu");
  CHECK(Optimized::from_text(edited(biased(by_erf), "[6] bias", "[1] bias")).ops() == "Add Gelu");
}

TEST_CASE("on the CPU, the bias of an exact GELU becomes a row, which the runtime does not fuse") {
  const std::string gelu = GENERATE(as<std::string>{}, by_erf, "y = Gelu(x)");
  const std::string text = edited(model("x = Add(bias, z) " + gelu), "6] x)", "6] z)");
  Optimized result = Optimized::from_text(text, {.opset = 20});
  CHECK(result.ops() == "Add Gelu");
  CHECK(result.reasons().empty());
  CHECK(first_node(result.model, "Add")->input(1)->shape() == Shape{1, 6});
  Optimized shared = Optimized::from_text(edited(text, "6] y)", "6] y, float[B,6] x)"), {.opset = 20});
  CHECK(first_node(shared.model, "Add")->input(0)->rank() == 1);
}

TEST_CASE("QuickGELU and SiLU keep their factor") {
  CHECK(ops("u = Mul(x, three) s = Sigmoid(u) y = Mul(x, s)") == "QuickGelu");
  CHECK(ops("s = Sigmoid(x) y = Mul(s, x)") == "QuickGelu");
  CHECK(ops("s = Sigmoid(x) y = Mul(s, x)", "onnx") == "Sigmoid Mul");
}
