#include <graft/graft.hpp>

#include "support/models.hpp"
#include "support/runtime.hpp"
#include "support/shipped_rules.hpp"

using namespace graft;
using namespace graft::test;

namespace {

constexpr const char* calls = R"((float[B,4] x) => (float[B,4] y) <float[4,4] w = random, float[4] b = random> {
    d = local.Dense(x, w, b) l = local.Leaky<slope = 0.5>(d) y = local.Outer(l) }
    <domain: "local", opset_import: ["": 17]> Dense(p, weight, bias) => (q) { m = MatMul(p, weight) q = Add(m, bias) }
    <domain: "local", opset_import: ["": 17]> Leaky<slope>(p, top) => (q) { r = LeakyRelu<alpha: float = @slope>(p) e = Exp(r) q = Clip(e, , top) }
    <domain: "local", opset_import: ["": 17, "local": 1]> Outer(p) => (q) { n = Neg(p) q = local.Leaky(n) })";

}  // namespace

TEST_CASE("all functions are inlined on request, with their attributes and omitted inputs") {
  Model model = model_of(calls);
  inline_functions(model);
  CHECK(model.functions.empty());
  CHECK(ops_of(model.graph()) == "MatMul Add LeakyRelu Exp Clip Neg LeakyRelu Exp Clip");
  CHECK(difference(bytes_of(calls), to_bytes(model)) <= float32_tolerance);
}

TEST_CASE("a function is inlined by default only if a rule then fires in it") {
  Model model = model_of(calls);
  const Report report = optimize(model, shipped_rules());
  CHECK(ops_of(model.graph()) == "Gemm Leaky Outer");
  CHECK_THAT(report.notes.at(0).reason, ContainsSubstring("\"local::Dense\" is inlined"));
  CHECK(difference(bytes_of(calls), to_bytes(model)) <= float32_tolerance);

  Model kept = model_of(calls);
  optimize(kept, shipped_rules(), {.inlining = Inlining::None});
  CHECK(kept.functions.size() == 3);
}

TEST_CASE("a body of another opset is not inlined where it would mean something else") {
  Model model = model_of(
      R"((float[2,3,4] x) => (y) { y = local.F(x) } <domain: "local", opset_import: ["": 11]> F(p) => (q) { q = Softmax(p) })");
  CHECK_THROWS_WITH(inline_functions(model), ContainsSubstring("in opset 11, and the caller imports 17"));
}
