// How many wrong rules get past check_rule and the driver.
#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include <graft/testing/check_rule.hpp>

#include "support/models.hpp"
#include "testing/rule_mutations.hpp"

using namespace graft;
using namespace graft::test;
using namespace graft::testing;

namespace {

using X = Var<"x">;
using Y = Var<"y">;
using Z = Var<"z">;
using Axis = AttrVar<"axis">;

bool is_real(Value value) { return is_float(value->type()); }

template <class P>
using Real = Where<P, is_real>;
template <Name op, class P>
using Reduce = Op<op, P, AttrVar<"axes">, AttrVar<"keepdims">>;
template <class P>
using Flipped = Op<"Transpose", P, Attr<"perm", 1, 0>>;

List<RuleTables> right_rules() {
  return {
      tables_of<Op<"Neg", Op<"Neg", X>>, X>("double-neg"),
      tables_of<Op<"Add", X, Op<"Neg", Y>>, Op<"Sub", X, Y>>("subtract"),
      tables_of<Op<"Sub", Op<"Sub", X, Y>, Op<"Neg", Z>>, Op<"Add", Op<"Sub", X, Y>, Z>>("add"),
      tables_of<Op<"Abs", Op<"Neg", X>>, Op<"Abs", X>>("abs"),
      tables_of<Op<"Neg", Op<"Floor", Op<"Neg", X>>>, Op<"Ceil", X>>("ceil"),
      tables_of<Op<"Max", X, Scalar<0>>, Op<"Relu", X>>("relu"),
      tables_of<Op<"Min", Op<"Max", X, Scalar<0>>, Scalar<6>>, Op<"Clip", X, Scalar<0>, Scalar<6>>>("relu6"),
      tables_of<Op<"Div", Scalar<1>, X>, Op<"Reciprocal", X>>("reciprocal"),
      tables_of<Real<Op<"Pow", X, Scalar<2>>>, Op<"Mul", X, X>>("square"),
      tables_of<Op<"Div", Op<"Add", X, Y>, Scalar<2>>, Op<"Mean", X, Y>>("mean"),
      tables_of<Op<"Div", Op<"Sin", X>, Op<"Cos", X>>, Op<"Tan", X>>("tan"),
      tables_of<Op<"Div", Scalar<1>, Op<"Add", Scalar<1>, Op<"Exp", Op<"Neg", X>>>>, Op<"Sigmoid", X>>("sigmoid"),
      tables_of<Op<"Sub", Op<"Mul", Scalar<2>, Op<"Sigmoid", Op<"Mul", Scalar<2>, X>>>, Scalar<1>>, Op<"Tanh", X>>(
          "tanh"),
      tables_of<Op<"Div", X, Op<"Add", Scalar<1>, Op<"Abs", X>>>, Op<"Softsign", X>>("softsign"),
      tables_of<Op<"Mul", X, Op<"Tanh", Op<"Softplus", X>>>, Op<"Mish", X>>("mish"),
      tables_of<Op<"Mul", X, Op<"Sigmoid", X>>, Op<"com.microsoft::QuickGelu", X, Attr<"alpha", 1.0>>>("silu"),
      tables_of<Op<"Mul", Op<"Mul", X, Scalar<0.5>>, Op<"Add", Scalar<1>, Op<"Erf", Op<"Mul", X, Scalar<0.70710678>>>>>,
                Op<"Gelu", X>>("gelu"),
      tables_of<Op<"Clip", Op<"Add", Op<"Mul", X, Scalar<0.25>>, Scalar<0.75>>, Scalar<0>, Scalar<1>>,
                Op<"HardSigmoid", X, Attr<"alpha", 0.25>, Attr<"beta", 0.75>>>("hard-sigmoid"),
      tables_of<Op<"Mul", X, Op<"HardSigmoid", X, Attr<"alpha", 1.0 / 6>, Attr<"beta", 0.5>>>, Op<"HardSwish", X>>(
          "hard-swish"),
      tables_of<Op<"Where", Op<"Less", X, Scalar<0>>, Op<"Mul", X, Scalar<0.125>>, X>,
                Op<"LeakyRelu", X, Attr<"alpha", 0.125>>>("leaky-relu"),
      tables_of<Op<"Where", Op<"Greater", X, Scalar<0>>, X, Op<"Sub", Op<"Exp", X>, Scalar<1>>>, Op<"Elu", X>>("elu"),
      tables_of<Op<"Where", Op<"Not", Z>, X, Y>, Op<"Where", Z, Y, X>>("where-not"),
      tables_of<Op<"Not", Op<"And", X, Y>>, Op<"Or", Op<"Not", X>, Op<"Not", Y>>>("de-morgan"),
      tables_of<Op<"Xor", X, Y>, Op<"Not", Op<"Equal", X, Y>>>("xor"),
      tables_of<Op<"Less", X, Y>, Op<"Greater", Y, X>>("greater"),
      tables_of<Op<"Or", Op<"Less", X, Y>, Op<"Equal", X, Y>>, Op<"LessOrEqual", X, Y>>("at-most"),
      tables_of<Op<"Log", Op<"Softmax", X, Axis>>, Op<"LogSoftmax", X, Axis>>("log-softmax"),
      tables_of<Op<"Sqrt", Reduce<"ReduceSumSquare", X>>, Reduce<"ReduceL2", X>>("l2"),
      tables_of<Reduce<"ReduceSum", Op<"Abs", X>>, Reduce<"ReduceL1", X>>("l1"),
      tables_of<Op<"Neg", Reduce<"ReduceMax", Op<"Neg", Real<X>>>>, Reduce<"ReduceMin", X>>("minimum"),
      tables_of<Op<"ArgMax", Op<"Neg", Real<X>>, Axis, Attr<"keepdims", 0>>,
                Op<"ArgMin", X, Axis, Attr<"keepdims", 0>>>("arg-min"),
      tables_of<Op<"Add", Op<"MatMul", Shaped<Real<X>, "M K">, Shaped<Y, "K N">>, Shaped<Z, "N">>, Op<"Gemm", X, Y, Z>>(
          "gemm"),
      tables_of<Op<"Gemm", X, Flipped<Y>, Z, Attr<"transB", 0>, AttrVar<"alpha">>,
                Op<"Gemm", X, Y, Z, Attr<"transB", 1>, AttrVar<"alpha">>>("gemm-transposed"),
      tables_of<Op<"MatMul", Flipped<X>, Flipped<Y>>, Flipped<Op<"MatMul", Y, X>>>("transposed-product"),
      tables_of<Op<"Transpose", Op<"Transpose", X, Attr<"perm", 1, 0, 2>>, Attr<"perm", 0, 2, 1>>,
                Op<"Transpose", X, Attr<"perm", 1, 2, 0>>>("transposes"),
      tables_of<Op<"Concat", Op<"Concat", X, Y, Axis>, Z, Axis>, Op<"Concat", X, Y, Z, Axis>>("concats"),
  };
}

CheckOptions quickly() { return {.targets = {find_target("ort-cpu")}, .shrinks = false}; }

/// Mutants that are right rules too.
bool keeps_answers(const std::string& mutant) {
  constexpr auto harmless = std::to_array<std::string_view>({
      R"(square, pattern: Where<)",
      R"(leaky-relu, pattern: Op<"Less", Var<"x">, Scalar<0>> as Op<"LessOrEqual")",
      R"(at-most, pattern: Op<"Or", Op<"Less", ...>, Op<"Equal", ...>> as Op<"Xor")",
      R"(at-most, pattern: Op<"Less", Var<"x">, Var<"y">> as Op<"LessOrEqual")",
      R"(transposed-product, result: Transpose without perm)",
  });
  return std::ranges::any_of(harmless, [&](std::string_view start) { return mutant.starts_with(start); });
}

/// Whether the driver has refused a node for an attribute that the mutant no longer mentions.
bool is_guarded(const RuleTables& mutant, const RuleCheck& check) {
  const auto is_about_attribute = [](const std::string& line) { return line.ends_with("carries over nor ignores"); };
  return mutant.name.find(" without ") != std::string::npos && std::ranges::any_of(check.obstacles, is_about_attribute);
}

template <class From, class To>
RuleCheck check_of(uint64_t seed) {
  return check_rule<Rewrite<"wrong", From, To>>({.seed = seed});
}

}  // namespace

TEST_CASE("rules that are wrong only on some numbers, types or shapes are caught, whatever the seed") {
  using Relu6 = Op<"Clip", Real<X>, Scalar<0>, Scalar<6>>;
  using Exp = Op<"Exp", X>;
  using Softmax = Op<"Div", Exp, Op<"ReduceSum", Exp, Attr<"axes", -1>>>;
  const uint64_t seed = GENERATE(1U, 2U, 3U);
  const List<RuleCheck> checks{
      check_of<Relu6, Op<"Relu", X>>(seed),
      check_of<Op<"Cast", Op<"Cast", X>, As<"outer">>, Like<"outer", X>>(seed),
      check_of<Op<"Not", Op<"Less", X, Y>>, Op<"Greater", X, Y>>(seed),
      check_of<Op<"Not", Op<"Less", X, Y>>, Op<"GreaterOrEqual", X, Y>>(seed),  // on NaN
      check_of<Op<"Softplus", X>, Op<"Log", Op<"Add", Exp, Scalar<1>>>>(seed),
      check_of<Op<"Softmax", X, Attr<"axis", -1>, Opset<13>>, Softmax>(seed),
      check_of<Op<"Where", Any, X, X>, X>(seed),
      check_of<Op<"Add", Op<"MatMul", Shaped<Real<X>, "M K">, Shaped<Y, "K N">>, Z>, Op<"Gemm", X, Y, Z>>(seed),
      check_of<Op<"Round", X>, Op<"Floor", Op<"Add", X, Scalar<0.5>>>>(seed),
      check_of<Op<"Div", X, X>, Op<"Pow", X, Scalar<0>>>(seed),
  };
  for (size_t index = 0; index < checks.size(); ++index) {
    INFO("rule " << index << ": " << checks[index]);
    CHECK(checks[index].failures.size() == 1);
  }
}

TEST_CASE("a failure is shrunk to a small graph and input") {
  using Wrapped = Op<"Clip", Var<"x", Op<"Add", Any, Op<"Neg", Any>>>, Scalar<0>, Scalar<6>>;
  const RuleCheck check = check_of<Wrapped, Op<"Relu", X>>(GENERATE(1U, 2U, 3U));
  INFO(check);
  REQUIRE(check.failures.size() == 1);
  CHECK_THAT(check.failures[0].problem, ContainsSubstring("instead of 6"));
  CHECK_THAT(check.failures[0].numbers, ContainsSubstring("[] = {") && !ContainsSubstring(","));
}

TEST_CASE("the rules that are mutated are right") {
  for (const RuleTables& right : right_rules()) CHECK(check_rule(right.rule(), quickly()));
}

TEST_CASE("of rules with one thing changed, 98 in 100 that change an answer are caught") {
  RuleMutator mutator(1);
  size_t by_check = 0;
  size_t by_driver = 0;
  size_t misses = 0;
  std::string missed;
  for (const RuleTables& right : right_rules()) {
    for (const RuleTables& mutant : mutator.mutants_of(right)) {
      const RuleCheck check = check_rule(mutant.rule(), quickly());
      INFO(check);
      if (keeps_answers(mutant.name)) {
        CHECK(check.failures.empty());
      } else if (!check.failures.empty()) {
        ++by_check;
      } else if (is_guarded(mutant, check) || (check.generated.refused > 0 && check.generated.fired == 0)) {
        ++by_driver;
      } else if (check.passed()) {
        ++misses;
        missed += mutant.name + '\n';
      }  // else no valid model has its pattern
    }
  }
  const size_t wrong = by_check + by_driver + misses;
  WARN(fmt::format("{} wrong rules: {} fail check_rule, the driver stops {}, and {} get through\n{}", wrong, by_check,
                   by_driver, misses, missed));
  CHECK(wrong >= 200);
  CHECK(100 * misses <= 2 * wrong);
}
