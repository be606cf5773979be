#include <graft/rules/all.hpp>
#include <graft/testing/check_rule.hpp>

#include "npu_target.hpp"
#include "support/models.hpp"

using namespace graft;
using namespace graft::test;

TEST_CASE("the shipped rules are exact with a target's own lowerings") {
  const testing::CheckOptions options{.graphs = 12, .targets = {example::npu::make_target()}};
  CHECK(testing::check_rule<rules::Attention>(
      {.graphs = options.graphs, .targets = options.targets, .non_finite = false}));
  CHECK(testing::check_rule<rules::RmsNorm>(options));
  CHECK(testing::check_rule<rules::Rotary>(options));
}

TEST_CASE("a target's own lowering comes before the one that its forms select") {
  Target target = find_target("ort-cpu");
  target.lowerings.add<rules::GeluActivation>(
      {"local::Gelu", [](rules::GeluActivation& gelu, Builder& b) { return b.op("local::Gelu", {gelu.x}); }});
  Model model = model_of(R"((float[6] x) => (y) <float half = {0.5}, float one = {1}, float root = {1.4142135}> {
      u = Div(x, root) e = Erf(u) g = Add(e, one) p = Mul(x, g) y = Mul(p, half) })");
  rewrite<rules::Gelu>(model, {target});
  CHECK(model.graph().nodes()[0]->op == "local::Gelu");
}
