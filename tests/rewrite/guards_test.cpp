// The mistakes in a rule that the builder and the driver stop.
#include <catch2/generators/catch_generators.hpp>

#include <graft/graft.hpp>

#include "rewrite/rewriting.hpp"

using namespace graft;
using namespace graft::test;

namespace {

using X = Var<"x">;

/// The bug that is reported for a rule with this body.
std::string bug_in(const std::function<Value(Value, Builder&)>& body) {
  AnyRule rule = rule_set<DropDoubleNeg>()[0];
  rule.rewrite = [&](const Captures& found, Builder& b) { return Values{body(found.value("x"), b)}; };
  Model model = model_of(negations);
  const Report report = rewrite(model, {rule}, {.continues_after_bugs = true});
  CHECK(ops_of(model.graph()) == "Neg Neg Exp");
  return report.bugs.empty() ? "" : report.bugs[0].reason;
}

struct LogOfSoftmax : Op<"Log", Var<"p", Op<"Softmax", X>>> {};

struct ForgetsAxis : Rule<"forgets", LogOfSoftmax> {
  static Value rewrite(const Match<Pattern>& m, Builder& b) { return b.op("LogSoftmax", {m.value<"x">()}); }
};

struct ReadsAxis : Rule<"reads", LogOfSoftmax> {
  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    return b.op("LogSoftmax", {m.value<"x">()}, {{"axis", int_attribute(m.node<"p">(), "axis", -1)}});
  }
};

using BiasedProduct = Op<"Add", Op<"MatMul", X, Var<"w">>, Var<"bias">>;
using AsGemm = Rewrite<"gemm", BiasedProduct, Op<"Gemm", X, Var<"w">, Var<"bias">>>;

struct AsSecondGemm : AsGemm {
  static constexpr bool may_recompute = true;
};

}  // namespace

TEST_CASE("a node that the builder cannot write validly is a bug, with the nearest name") {
  CHECK_THAT(bug_in([](Value x, Builder& b) { return b.op("Sigmiod", {x}); }),
             ContainsSubstring("did you mean Sigmoid?"));
  CHECK_THAT(bug_in([](Value x, Builder& b) { return b.op("QuickGelu", {x}); }),
             ContainsSubstring("did you mean com.microsoft::QuickGelu?"));
  CHECK_THAT(bug_in([](Value x, Builder& b) { return b.op("com.microsoft::QuikGelu", {x}); }),
             ContainsSubstring("did you mean com.microsoft::QuickGelu?"));
  CHECK_THAT(bug_in([](Value x, Builder& b) { return b.op("Softmax", {x}, {{"axsi", 1}}); }),
             ContainsSubstring("did you mean axis?"));
  CHECK_THAT(bug_in([](Value x, Builder& b) { return b.op("LeakyRelu", {x}, {{"alpha", 1}}); }),
             ContainsSubstring("takes float, and is given int"));
  CHECK_THAT(bug_in([](Value x, Builder& b) { return b.op("Concat", {x}); }),
             ContainsSubstring("needs its attribute axis"));
  CHECK_THAT(bug_in([](Value x, Builder& b) { return b.op("Mul", {x, b.scalar(ElementType::Float16, 1)}); }),
             ContainsSubstring("must have one type"));
}

TEST_CASE("an operator of the user's own needs no record") {
  using Own = Rewrite<"own", DoubleNeg, Op<"=Twice", Op<"npu::Negate", X>>>;
  Model model = model_of(negations);
  rewrite<Own>(model);
  CHECK(ops_of(model.graph()) == "Negate Twice Exp");
}

TEST_CASE("a type or number that the operator cannot take is refused") {
  const std::string integers = "(int32[2] x) => (y) { a = Neg(x) y = Neg(a) }";
  CHECK_THAT((refusal<Rewrite<"exp", DoubleNeg, Op<"Exp", X>>>(integers)), ContainsSubstring("is int32"));
  CHECK_THAT((refusal<Rewrite<"half", DoubleNeg, Op<"Mul", X, Scalar<0.5>>>>(integers)),
             ContainsSubstring("cannot hold 0.5"));
}

TEST_CASE("an attribute is tested, read, carried over or ignored, or else the rule refuses") {
  const std::string text = "(float[2,3] x) => (float[2,3] y) { p = Softmax<axis = 0>(x) y = Log(p) }";
  using Drops = Rewrite<"drops", LogOfSoftmax, Op<"LogSoftmax", X>>;
  CHECK_THAT(refusal<Drops>(text), ContainsSubstring("its axis is 0"));
  CHECK_THAT(refusal<ForgetsAxis>(text), ContainsSubstring("its axis is 0"));
  rewritten<Drops, ForgetsAxis>(edited(text, "axis = 0", "axis = 1"));  // the default, counted from the front
  rewritten<ReadsAxis>(text);
  rewritten<Rewrite<"carries", Op<"Log", Op<"Softmax", X, AttrVar<"axis">>>, Op<"LogSoftmax", X, AttrVar<"axis">>>>(
      text);

  using OfRelu = Rewrite<"leaky", Op<"LeakyRelu", Var<"x", Op<"Relu", Any>>, Ignore<"alpha">>, X>;
  rewritten<OfRelu>("(float[4] x) => (float[4] y) { r = Relu(x) y = LeakyRelu<alpha = 0.5>(r) }");

  using Unfolds = Rewrite<"unfold", Op<"Gemm", X, Var<"w">>, Op<"MatMul", X, Var<"w">>>;
  CHECK_THAT(refusal<Unfolds>("(float[2,2] x, float[2,2] w) => (y) { y = Gemm<transB = 1>(x, w) }"),
             ContainsSubstring("its transB is 1"));
}

TEST_CASE("a product with another reader is computed twice only by a rule that says so") {
  const std::string text =
      "(float[2,2] x, float[2,2] w, float[2] c) => (float[2,2] y, float[2,2] e) { p = MatMul(x, w) y = Add(p, c) e = "
      "Exp(p) }";
  Model model = model_of(text);
  CHECK_THAT(rewrite<AsGemm>(model).refused.at(0).reason, ContainsSubstring("would be computed twice"));
  CHECK_THAT(rewrite<AsSecondGemm>(model).notes.at(0).reason, ContainsSubstring("is now computed twice"));
  rewritten<AsGemm>(edited(text, "Exp(p)", "Exp(y)"));
}
