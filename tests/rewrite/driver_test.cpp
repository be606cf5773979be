#include <catch2/matchers/catch_matchers_exception.hpp>

#include <graft/core.hpp>
#include <graft/tool/summary.hpp>

#include "rewrite/rewriting.hpp"

using namespace graft;
using namespace graft::test;

namespace {

Value build_then_refuse(const Match<DoubleNeg>& m, Builder& b) {
  b.op("com.microsoft::Gelu", {b.op("Add", {m.value<"x">(), b.scalar(ElementType::Float32, 1)})});
  b.refuse("not {}", "today");
}
Value build_then_throw(const Match<DoubleNeg>& m, Builder& b) {
  b.op("Relu", {m.value<"x">()});
  throw std::logic_error("a bug");
}
Value read_a_missing_axis(const Match<DoubleNeg>& m, Builder& b) {
  return b.reshape(m.value<"x">(), {m.root()->dim(2)});
}
Value index_past_the_end(const Match<DoubleNeg>& m, Builder&) { return m.root()->producer()->inputs().at(1); }
Value misspell_an_input(const Match<DoubleNeg>& m, Builder& b) { return b.op("Clip", {{"inptu", m.value<"x">()}}); }
Value clip_by_name(const Match<DoubleNeg>& m, Builder& b) {
  return b.op("Clip", {{"max", b.scalar(ElementType::Float32, 1e30)}, {"input", m.value<"x">()}});
}
Value read_the_root(const Match<DoubleNeg>& m, Builder& b) { return b.op("Relu", {m.root()}); }
Value read_downstream(const Match<DoubleNeg>& m, Builder& b) {
  return b.op("Relu", {m.root()->uses()[0].node->output()});
}
Value keep_the_root(const Match<DoubleNeg>& m, Builder&) { return m.root(); }
Value give_nothing(const Match<DoubleNeg>&, Builder&) { return nullptr; }
Value change_type(const Match<DoubleNeg>& m, Builder& b) { return b.cast(m.value<"x">(), ElementType::Float16); }
Value change_shape(const Match<DoubleNeg>& m, Builder& b) { return b.transpose(m.value<"x">(), {1, 0}); }
Value use_a_newer_operator(const Match<DoubleNeg>& m, Builder& b) { return b.op("Gelu", {m.value<"x">()}); }
Value omit_an_input(const Match<DoubleNeg>& m, Builder& b) { return b.op("Add", {m.value<"x">()}); }
Value read_the_owner(const Match<DoubleNeg>& m, Builder&) { return m.root()->graph()->owner()->output(); }
Value squeeze_and_unsqueeze(const Match<DoubleNeg>& m, Builder& b) {
  b.op("Abs", {m.value<"x">()});  // never used
  return b.op("Squeeze", {b.op("Unsqueeze", {m.value<"x">()}, {{"axes", Ints{0}}})}, {{"axes", Ints{0}}});
}

Value flatten_and_restore(const Match<DoubleNeg>& m, Builder& b) {
  Value x = m.value<"x">();
  return b.op("Reshape", {b.reshape(x, {product(x->shape())}), b.sizes(x->shape())});
}

struct Siblings : Roots<Op<"MatMul", Var<"x">, Var<"a">>, Op<"MatMul", Var<"x">, Var<"b">>> {};
struct JoinSiblings : Rule<"join", Siblings> {
  static Values rewrite(const Match<Siblings>& m, Builder& b) {
    Value both = b.op("MatMul", {m.value<"x">(), b.op("Concat", {m.value<"a">(), m.value<"b">()}, {{"axis", 1}})});
    return b.op_with_outputs("Split", {both}, 2, {{"axis", 1}});
  }
};

struct Product : Op<"Mul", Var<"kept">, Var<"other">> {};
struct DropOnes : Rule<"ones", Product> {
  static Value rewrite(const Match<Product>& m, Builder& b) {
    b.require(m.scalar<"other">() == 1, "the factor is not 1");
    return m.value<"kept">();
  }
};

}  // namespace

TEST_CASE("a declarative rule runs to its fixed point and reports what fired") {
  Model model =
      model_of(R"((float[2] x) => (y) { a = Neg(x) b = Neg(a) c = Neg(b) ["/block/act/Neg"] d = Neg(c) y = Exp(d) })");
  const Report report = rewrite<DropDoubleNeg>(model);
  CHECK(ops_of(model.graph()) == "Exp");
  CHECK(report.count("double-neg") == 2);
  CHECK(report.fired[0].node == R"(Neg "/block/act/Neg")");
  CHECK(report.fired[0].scope == "block.act");
  CHECK(report.nodes_before == 5);
  CHECK(report.nodes_after == 1);
}

TEST_CASE("a declarative replacement has operators, attributes and scalars") {
  using Doubling = Rewrite<"double", Op<"Add", Var<"x">, Var<"x">>, Op<"Mul", Scalar<2>, Var<"x">>>;
  using Leaky = Rewrite<"leaky", Op<"Relu", Var<"x">>, Op<"LeakyRelu", Var<"x">, Attr<"alpha", 0.0>>>;
  CHECK(ops_of(rewritten<Doubling, Leaky>("(float[2] x) => (float[2] y) { a = Add(x, x) y = Relu(a) }").graph()) ==
        "Mul LeakyRelu");
}

TEST_CASE("values that something else reads survive") {
  CHECK(ops_of(rewritten<DropDoubleNeg>(edited(negations, "Exp(b)", "Add(a, b)")).graph()) == "Neg Add");
  CHECK(ops_of(rewritten<DropDoubleNeg>(edited(negations, "y)", "y, float[2,3] a)")).graph()) == "Neg Exp");
  CHECK(ops_of(rewritten<DropDoubleNeg>(R"((float[2] x, bool c) => (float[2] y) { a = Neg(x) b = Neg(a)
      y = If(c) <then_branch = t() => (float[2] p) { p = Exp(a) }, else_branch = f() => (float[2] q) { q = Exp(b) }> })")
                   .graph()) == "Neg If");
}

TEST_CASE("an output keeps its name when an input or an outer value takes its place") {
  Model model = rewritten<DropDoubleNeg>(R"((float[2] x, bool c) => (float[2] y, float[2] z) { a = Neg(x) y = Neg(a)
      z = If(c) <then_branch = t() => (float[2] p) { n = Neg(x) p = Neg(n) }, else_branch = f() => (float[2] q) { q = Exp(x) }> })");
  CHECK(count_ops(model, "Neg") == 0);
}

TEST_CASE("a rule that refuses leaves no trace") { CHECK(refusal<With<build_then_refuse>>() == "not today"); }

TEST_CASE("a mistake in a rule is a Bug, and never a refusal") {
  const RuleSet faulty = rule_set<With<build_then_throw>, With<give_nothing>, With<read_a_missing_axis>,
                                  With<index_past_the_end>, With<misspell_an_input>>();
  for (const AnyRule& rule : faulty) {
    Model model = model_of(negations);
    const std::string before = to_bytes(model);
    CHECK_THROWS_MATCHES(rewrite(model, {rule}), Bug,
                         Catch::Matchers::MessageMatches(ContainsSubstring(R"(bug in the rule test at Neg of "b": )")));
    const Report report = rewrite(model, {rule}, {.continues_after_bugs = true});
    CHECK(report.refused.empty());
    CHECK(report.bugs.size() == 1);
    CHECK_THAT(summarize(report), ContainsSubstring("bug in the rule test at 1 place"));
    CHECK((to_bytes(model) == before));
  }
}

TEST_CASE("errors have kinds") {
  Model model = model_of("(float[2] x, int64[1] a) => (y) { u = local.Unknown(x) y = Unsqueeze(u, a) }");
  Node node = first_node(model, "Unsqueeze");
  CHECK_THROWS_AS(node->input(0)->shape(), NotKnown);
  CHECK_THROWS_AS(required_attribute(node, "axes").as_ints(), NotKnown);
  CHECK_THROWS_AS(node->input(1)->dim(1), OutOfRange);
  CHECK_THROWS_AS(input_named(node, "axis"), Bug);
}

TEST_CASE("inputs may be given by name") {
  const Model model = rewritten<With<clip_by_name>>(negations);
  CHECK(model.graph().nodes()[0]->inputs().size() == 3);
  CHECK(model.graph().nodes()[0]->input(1) == nullptr);
}

TEST_CASE("the driver refuses a replacement that cannot be right") {
  CHECK_THAT(refusal<With<read_the_root>>(), ContainsSubstring("cycle"));
  CHECK_THAT(refusal<With<read_downstream>>(), ContainsSubstring("cycle"));
  CHECK_THAT(refusal<With<keep_the_root>>(), ContainsSubstring("changed nothing"));
  CHECK_THAT(refusal<With<change_type>>(), ContainsSubstring("is float16, not float32"));
  CHECK_THAT(refusal<With<change_shape>>(), ContainsSubstring("has shape [3,2], not [2,3]"));
  CHECK_THAT(refusal<With<use_a_newer_operator>>(), ContainsSubstring("Gelu does not exist in the model's opset, 17"));
  CHECK_THAT(refusal<With<omit_an_input>>(), ContainsSubstring("cannot have 1 input"));
  CHECK_THAT(refusal<With<read_the_owner>>(R"((float[2] x, bool c) => (z) {
      z = If(c) <then_branch = t() => (p) { n = Neg(x) p = Neg(n) }, else_branch = f() => (q) { q = Exp(x) }> })"),
             ContainsSubstring("cycle"));
}

namespace {

struct Twice : Op<"Exp", Var<"inner", Op<"Neg", Var<"x">>>> {};

struct Choosy : Rule<"choosy", Twice> {
  static Value rewrite(const Match<Twice>& m, Builder& b) {
    if (m.root()->rank() == 1) Builder::decline();
    b.require(b.assume("small"), "the input may be large");
    b.note("done");
    Value negated = b.scale(m.value<"x">(), -1);
    b.replace(m.value<"inner">(), negated);
    return b.op("Exp", {negated});
  }
};

using Fallback = Rewrite<"fallback", Twice, Op<"Reciprocal", Op<"Exp", Var<"x">>>>;

}  // namespace

TEST_CASE("a rule may decline, assume, replace further values and leave notes") {
  const std::string text = "(float[2,3] x) => (float[2,3] y, float[2,3] n) { n = Neg(x) y = Exp(n) }";
  Model assumed = model_of(text);
  CHECK(rewrite<Choosy>(assumed, {.assumptions = {"small"}}).notes.at(0).reason == "done");
  CHECK(ops_of(assumed.graph()) == "Mul Exp");
  CHECK(from_bytes(to_bytes(assumed)).assumptions == List<std::string>{"small"});

  Model plain = model_of(text);
  const Report report = rewrite<Choosy, Fallback>(plain);
  CHECK(report.notes.at(0).reason == "not used: the input may be large");
  CHECK(report.refused.empty());
  CHECK(plain.assumptions.empty());

  Model list = model_of(edited(text, "2,3", "2"));
  CHECK(rewrite<Choosy>(list).refused.empty());
}

TEST_CASE("the builder writes attributes as the opset wants them, and drops what is not used") {
  for (const int opset : {11, 17}) {
    Model model = rewritten<With<squeeze_and_unsqueeze>>(negations, opset);
    CHECK(ops_of(model.graph()) == "Unsqueeze Squeeze Exp");
    CHECK(first_node(model, "Squeeze")->inputs().size() == (opset < 13 ? 1U : 2U));
  }
}

TEST_CASE("the builder computes symbolic sizes from the values at hand") {
  Model model = rewritten<With<flatten_and_restore>>(R"((float[S,4] u, float[P,4] past) => (float[?,4] y) {
      x = Concat<axis = 0>(past, u) a = Neg(x) y = Neg(a) })");
  CHECK(to_string(first_node(model, "Reshape")->output()->shape()) == "[4*P+4*S]");
}

TEST_CASE("after a refusal, the other ways to match are tried") {
  const std::string text = "(float[2] x) => (float[2] y) <float one = {1}> { a = Mul(one, x) y = Exp(a) }";
  CHECK(ops_of(rewritten<DropOnes>(text).graph()) == "Exp");
  CHECK(refusal<DropOnes>(edited(edited(text, "{1}", "{2}"), "one, x", "x, one")) == "the factor is not 1");
}

TEST_CASE("several roots are replaced together, unless one feeds the other") {
  const std::string text = R"((float[2,2] x, float[2,2] w) => (float[2,2] e, float[2,2] q) {
      p = MatMul(x, w) e = Exp(p) late = Relu(w) q = MatMul(x, late) })";
  CHECK(ops_of(rewritten<JoinSiblings>(text).graph()) == "Relu Concat MatMul Split Exp");

  Model chained = model_of(edited(text, "Relu(w)", "Relu(e)"));
  const Report report = rewrite<JoinSiblings>(chained);
  CHECK(report.fired.empty());
  CHECK_THAT(report.refused.at(0).reason, ContainsSubstring("cycle"));
}

TEST_CASE("rules that undo each other are stopped and named") {
  using There = Rewrite<"there", Op<"Add", Var<"a">, Var<"b">>, Op<"Sum", Var<"a">, Var<"b">>>;
  using Back = Rewrite<"back", Op<"Sum", Var<"a">, Var<"b">>, Op<"Add", Var<"a">, Var<"b">>>;
  const std::string text = "(float[2] x) => (float[2] y) { y = Add(x, x) }";
  Model model = model_of(text);
  CHECK_THROWS_WITH((rewrite<There, Back>(model)), ContainsSubstring("there") && ContainsSubstring("back"));
  CHECK(difference(bytes_of(text), to_bytes(model)) == 0);

  SECTION("after a few rounds, however large the graph, and without the rules that came to rest") {
    std::string body = "r = Relu(x) a = Abs(r) v0 = Add(a, a)";
    for (int index = 1; index <= 500; ++index) body += fmt::format(" v{} = Exp(v{})", index, index - 1);
    Model large = model_of("(float[2] x) => (v500) { " + body + " }");
    using Once = Rewrite<"once", Op<"Abs", Var<"r", Op<"Relu", Any>>>, Var<"r">>;
    size_t rewrites = 0;
    CHECK_THROWS_WITH((rewrite<Once, There, Back>(large, {.check = [&](const Proposal&) { ++rewrites; }})),
                      "rewriting does not end: these rules undo each other: there, back");
    CHECK(rewrites < 50);
  }
}

TEST_CASE("rules fire in loop bodies and functions, and import their domain there") {
  using Silu = Rewrite<"silu", Op<"Mul", Var<"x">, Op<"Sigmoid", Var<"x">>>,
                       Op<"com.microsoft::QuickGelu", Var<"x">, Attr<"alpha", 1.0>>>;
  Model model = rewritten<Silu>(R"((float[2] x) => (float[2] y) <int64 n = {3}, float[2] f> { f = local.F(x)
      y = Loop(n, , f) <body = g(int64 i, bool go, float[2] v) => (bool on, float[2] w) { on = Identity(go) s = Sigmoid(v) w = Mul(v, s) }> }
      <domain: "local", opset_import: ["": 17]> F(p) => (q) { t = Sigmoid(p) q = Mul(t, p) })");
  CHECK(count_ops(model, "QuickGelu") == 2);
  CHECK(model.functions[0].body->opset("com.microsoft") == 1);
}

TEST_CASE("new nodes remember what they replaced, in the saved model too") {
  Model model = rewritten<With<squeeze_and_unsqueeze>>(R"((float[2] x) => (float[2] y) {
      ["/mid/attn/to_q/Neg"] a = Neg(x) ["/mid/attn/to_k/Neg"] y = Neg(a) })");
  Model saved = from_bytes(to_bytes(model));
  const Provenance& provenance = first_node(saved, "Squeeze")->provenance;
  CHECK(provenance.scope == "mid.attn");
  CHECK(provenance.sources == List<std::string>{"/mid/attn/to_k/Neg", "/mid/attn/to_q/Neg"});
}

TEST_CASE("a graph without shapes is an error, not a silent miss") {
  Model model;
  CHECK_THROWS_WITH(rewrite<DropDoubleNeg>(model), ContainsSubstring("infer_shapes"));
  CHECK_THROWS_WITH(find_all<DoubleNeg>(model), ContainsSubstring("infer_shapes"));
}

TEST_CASE("a rule cannot expand a value to a shape that it does not broadcast to") {
  constexpr Body expands = [](const Match<DoubleNeg>& m, Builder& b) { return b.expand(m.value<"x">(), {2, 4}); };
  CHECK_THAT(refusal<With<expands>>(), ContainsSubstring("does not broadcast to"));
}

TEST_CASE("a rule is tried though the model lacks the operators of its optional parts") {
  using Loose =
      Op<"Neg", Maybe<Op<"Abs", Inner>, Either<Op<"Sin", Var<"x">>, Op<"Neg", Var<"x">, Optional<Op<"Cos", Any>>>>>,
         Rest<Op<"Tan", Any>>>;
  CHECK(ops_of(rewritten<Rewrite<"loose", Loose, Var<"x">>>(negations).graph()) == "Exp");
}

TEST_CASE("a rule is tried once a later one has made its operator") {
  using ToNeg = Rewrite<"to-neg", Op<"Mul", Var<"x">, Scalar<-1>>, Op<"Neg", Var<"x">>>;
  const std::string text = "(float[2] x) => (float[2] y) <float m = {-1}> { a = Mul(x, m) b = Mul(a, m) y = Exp(b) }";
  CHECK(ops_of(rewritten<DropDoubleNeg, ToNeg>(text).graph()) == "Exp");
}
