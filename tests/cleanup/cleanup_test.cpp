#include <graft/cleanup/all.hpp>
#include <graft/testing/check_rule.hpp>
#include <graft/tool/explain.hpp>

#include "support/models.hpp"

using namespace graft;
using namespace graft::test;

namespace {

constexpr const char* idle_nodes =
    "(float[2,3] x) => (y) { a = Identity(x) b = Identity(a) c = Cast<to = 1>(b) y = Exp(c) }";

template <class R>
void check_exact(const std::string& example = {}) {
  testing::CheckOptions options{.graphs = example.empty() ? 8U : 0U};
  if (!example.empty()) options.examples.push_back(model_of(example));
  CHECK(testing::check_rule<R>(options));
}

}  // namespace

TEST_CASE("the clean-up's rules pass check_rule") {
  using namespace cleanup;
  check_exact<DropIdentity>();
  check_exact<DropConcat>();
  check_exact<DropTimesOne>();
  check_exact<DropCast>();
  check_exact<CastLikeAsCast>();
  check_exact<SkipUpcast>();
  check_exact<DropPlusZero>("(int32[2,3] x) => (y) <int32 zero = {0}> { a = Sub(x, zero) y = Neg(a) }");
  check_exact<DropSlice>(
      "(float[2,3] x) => (y) <int64[1] s = {0}, int64[1] e = {2}> { a = Slice(x, s, e) y = Neg(a) }");
  check_exact<DropPad>("(float[2,3] x) => (y) <int64[4] p = {0, 0, 0, 0}> { a = Pad(x, p) y = Neg(a) }");
  check_exact<DropDropout>("(float[2,3] x) => (y) { a = Dropout(x) y = Neg(a) }");
  check_exact<EinsumAsMatMul>(
      R"((float[2,3,4] a, float[2,5,4] b) => (y) { y = Einsum<equation = "bik,bjk->bji">(a, b) })");
}

TEST_CASE("the clean-up is counted, and a rule of it can be skipped") {
  Model model = model_of(idle_nodes);
  const Report report = optimize(model, {});
  CHECK(report.fired.empty());
  REQUIRE(report.cleaned.size() == 2);
  CHECK((report.cleaned[0].rule == "drop-identity" && report.cleaned[0].count == 2));

  Model partly = model_of(idle_nodes);
  optimize(partly, {}, {.cleanup = select_rules(cleanup::all(), {}, {"drop-identity"})});
  CHECK(ops_of(partly.graph()) == "Identity Identity Exp");
}

TEST_CASE("a rule of the clean-up can be explained") {
  const Model model = model_of(idle_nodes);
  const Explanation explanation = explain(model, {}, {.rule = "drop-cast"});
  REQUIRE(explanation.fired.size() == 1);
  CHECK(explanation.fired[0].node->is("Cast"));
}

TEST_CASE("a clean-up that does not end is a Bug") {
  using Flip = CleanRewrite<"flip", "", Op<"Add", Var<"a">, Var<"b">>, Op<"Add", Var<"b">, Var<"a">>>;
  Model model = model_of("(float[2] a, float[2] b) => (y) { y = Add(a, b) }");
  CHECK_THROWS_AS(optimize(model, {}, {.cleanup = rule_set<Flip>()}), Bug);
}
