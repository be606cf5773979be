// What a replacement can be, on the cookbook's rules. ONNX Runtime judges the results.
#include <catch2/generators/catch_generators.hpp>

#include <graft/graft.hpp>
#include <graft/runner/open_device.hpp>
#include <graft/tool/verified_optimize.hpp>

#include "cookbook.hpp"
#include "rewrite/rewriting.hpp"
#include "support/shipped_rules.hpp"

using namespace graft;
using namespace graft::test;

namespace {

using GatedSilu = Op<"Mul", Op<"Mul", Var<"gate">, Op<"Sigmoid", Var<"gate">>>, Var<"up">>;
using UnknownSwiGlu = Rewrite<"swiglu", GatedSilu, Op<"opaque::SwiGlu", Var<"gate">, Var<"up">>>;

constexpr const char* swishes = R"((float[B,4] x) => (float[B,4] y) <float p = {0.5}, float q = {2}> {
    a = Mul(x, p) s = Sigmoid(a) h = Mul(x, s) b = Mul(q, h) t = Sigmoid(b) y = Mul(h, t) })";
constexpr const char* skippable = "(float[B,4] x, bool c) => (float[B,4] y) { e = Exp(x) y = Where(c, e, x) }";

}  // namespace

TEST_CASE("an operator without a record keeps the facts of what it replaces") {
  const auto nodes_with = [](RuleSet rules) {
    rules.append(shipped_rules());
    Model model = load(fixture("llama"));
    optimize(model, rules);
    return model.count_nodes();
  };
  CHECK(nodes_with(rule_set<UnknownSwiGlu>()) == nodes_with({}) - 2);
}

TEST_CASE("kept and declared shapes outlast saving and fixed sizes") {
  Model model = model_of("(float[B,S,4] x) => (y) <float[4,6] w = random> { p = MatMul(x, w) r = Relu(p) y = Neg(r) }");
  optimize(model, rule_set<cookbook::DenseOnNpu>());
  Model saved = from_bytes(to_bytes(model));
  CHECK(to_string(first_node(saved, "DenseRelu")->output()->shape()) == "[B*S,6]");
  fix_dimensions(saved, {{"B", 2}, {"S", 5}});
  CHECK(first_node(saved, "DenseRelu")->output()->shape() == Shape{10, 6});
  CHECK(saved.graph().outputs()[0]->shape() == Shape{2, 5, 6});
}

TEST_CASE("a node whose first output is unread is visited") {
  const std::string text = "(float[2,6] x) => (float[2,3] y) { unread, b = Split<axis = 1>(x) y = Exp(b) }";
  CHECK(ops_of(rewritten<cookbook::SplitAsSlices>(text).graph()) == "Slice Exp");
}

TEST_CASE("all readers of a value are replaced together") {
  const Model model =
      rewritten<cookbook::JoinProjections>(R"((float[B,4] x) => (float[B,2] p, float[B,3] q, float[B,5] r, float[B,4] n)
      <float[4,2] a = random, float[4,3] b = random, float[4,5] c = random> {
      p = MatMul(x, a) n = Neg(x) q = MatMul(x, b) r = MatMul(x, c) })");
  CHECK(ops_of(model.graph()) == "Neg Concat MatMul Split");
}

TEST_CASE("a Transpose sinks through nodes that keep their attributes") {
  const Model model =
      rewritten<cookbook::SinkPastUnary, cookbook::SinkPastBinary>(R"((float[2,3] x, float[2,3] z) => (float[3,2] y) {
      a = Transpose(x) b = Transpose<perm = [1, 0]>(z) l = LeakyRelu<alpha = 0.5>(a) y = Sub(l, b) })");
  CHECK(ops_of(model.graph()) == "LeakyRelu Sub Transpose");
}

TEST_CASE("equal matches are outlined into one function") {
  Model model = rewritten<cookbook::OutlineSwish>(swishes);
  CHECK(ops_of(model.graph()) == "Swish Swish");
  REQUIRE(model.functions.size() == 1);
  Model saved = from_bytes(to_bytes(model));
  CHECK(rewrite<cookbook::OutlineSwish>(saved).fired.empty());
}

TEST_CASE("a replacement may hold graphs that read outer values") {
  Model model = rewritten<cookbook::WhereAsIf>(skippable);
  CHECK(ops_of(model.graph()) == "If");
  CHECK(count_ops(model, "Exp") == 1);
}

TEST_CASE("a refusal takes back the graphs that a rule has made") {
  constexpr Body abandons = [](const Match<DoubleNeg>& m, Builder& b) -> Value {
    b.graph([&] { return Values{b.op("Exp", {m.value<"x">()})}; });
    b.refuse("no");
  };
  CHECK(refusal<With<abandons>>() == "no");
}

TEST_CASE("a rule can force a weight to be computed") {
  const std::string text = R"((float[B,2] x) => (float[B,2] y) <int8[2,2] q = {1, -2, 3, 4}, float s = {0.5}> {
      w = DequantizeLinear(q, s) y = MatMul(x, w) })";
  CHECK(ops_of(rewritten<cookbook::DequantizeWeight>(text).graph()) == "MatMul");
}

TEST_CASE("functions and nested graphs that rules make are verified") {
  Model model = model_of(GENERATE(swishes, skippable));
  const VerifiedReport result =
      verified_optimize(model, rule_set<cookbook::OutlineSwish, cookbook::WhereAsIf>(), open_device());
  CHECK_FALSE(result.report.fired.empty());
  CHECK(result.verification.passed());
}
