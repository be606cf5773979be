// Near misses, and the matchers that show them.

#include <graft/core.hpp>
#include <graft/testing/rule_matchers.hpp>

#include "support/models.hpp"

using namespace graft;
using namespace graft::test;
using namespace graft::testing;

namespace {

struct Queries : View<Var<"q">, "B S (N H) -> B N S H"> {};
struct Keys : View<Var<"k">, "B T (N H) -> B N H T"> {};
struct Probabilities : Op<"Softmax", Scaled<"scale", Op<"MatMul", Queries, Keys>>, Attr<"axis", -1>> {};

constexpr const char* attention = R"((float[B,S,8] x, float live) => (y) <int64[4] s = {0, 0, 2, 4}, float two = {2}> {
    h = Reshape(x, s) q = Transpose<perm = [0, 2, 1, 3]>(h) k = Transpose<perm = [0, 2, 3, 1]>(h)
    m = MatMul(q, k) d = Div(m, two) y = Softmax<axis = -1>(d) })";

template <class Pattern>
std::string miss_in(const std::string& text, int opset = 17) {
  const Model model = model_of(text, opset);
  const auto miss = near_miss<Pattern>(model.graph().outputs()[0]);
  CHECK(miss.has_value() != match<Pattern>(model.graph().outputs()[0]).has_value());
  return miss ? miss->text() : "none";
}

/// `body` reads `x`, `z`, `w` and `half`, and makes `y`.
template <class Pattern>
std::string miss_of(const std::string& body, int opset = 17) {
  return miss_in<Pattern>(
      "(float[2,3] x, float[2,3] z) => (y) <float[3,4] w = random, float half = {0.5}> {" + body + "}", opset);
}

/// What Catch2 would print after the model, or `passes`.
std::string failure_of(const Model& model, const Catch::Matchers::MatcherBase<Model>& matcher) {
  return matcher.match(model) ? "passes" : matcher.toString();
}

bool is_scalar(Value value) { return value->rank() == 0; }
bool blames_the_input(Value value) { throw NodeError(value->producer()->input(0)->producer(), "it is to blame"); }
bool never(const Captures& /*found*/) { return false; }

struct Transposed : Op<"Transpose", Any> {};
struct DoubleNeg : Op<"Neg", Op<"Neg", Var<"x">>> {};

struct DropDoubleNeg : Rule<"double-neg", DoubleNeg> {
  static Value rewrite(const Match<DoubleNeg>& m, Builder& b) {
    if (m.root()->rank() == 3) Builder::decline();
    b.require(m.root()->rank() == 1, "its rank is {}", m.root()->rank());
    return m.value<"x">();
  }
};

struct OnlyForCuda : DropDoubleNeg {
  static constexpr std::string_view needs = "MultiHeadAttention/packed-kv";
};

}  // namespace

TEST_CASE("a near miss names the node, what is there and what was expected") {
  Model model = model_of(edited(attention, "axis = -1", "axis = 2"));
  model.graph().edit(first_node(model, "Softmax")).name = "/attn/Softmax";
  const NearMiss miss = near_miss<Probabilities>(model).value_or(NearMiss{});
  CHECK(miss.text() == R"(Softmax "/attn/Softmax": axis is 2, expected the last axis, 3)");
  CHECK(miss.node == first_node(model, "Softmax"));
  CHECK(miss.root == model.graph().outputs()[0]);
  CHECK(miss.matched.size() == 6);  // all else is right

  model.graph().edit(first_node(model, "Softmax")).name = "a\n\x1b";
  CHECK_THAT(near_misses<Probabilities>(model).at(0).text(), ContainsSubstring(R"(Softmax "a\n\x1b")"));
}

TEST_CASE("a near miss is the deepest of all that the matcher tried") {
  const auto miss = [](const char* from, const char* to) {
    return miss_in<Probabilities>(edited(attention, from, to));
  };
  CHECK(miss_in<Probabilities>(attention) == "none");
  CHECK(miss("Div(m, two)", "Div(m, live)") ==
        R"(Div of "d": input 1 is the graph input "live", expected a finite, non-zero float constant)");
  CHECK(miss("Div(m, two)", "Mul(m, live)") ==
        R"(Mul of "d": input 1 is the graph input "live", expected a finite, non-zero float constant)");
  CHECK(miss("d = Div(m, two)", "r = Relu(m) d = Mul(r, two)") ==
        R"(Mul of "d": input 0 is Relu of "r", expected Mul, Div or MatMul)");
  CHECK(miss("k = Transpose<perm = [0, 2, 3, 1]>(h)",
             "t = Constant<value_ints = [0, 0, 4, 2]>() g = Reshape(x, t) k = Transpose<perm = [0, 3, 2, 1]>(g)") ==
        R"(Transpose of "k": the view of "x" is [B,S,8] -> Reshape [B,S,4,2] -> Transpose<[0, 3, 2, 1]> [B,2,4,S], )"
        R"(expected "B T (N H) -> B N H T" with B = B, N = 2, H = 4, T = S)");
}

TEST_CASE("each kind of condition has its words") {
  CHECK(miss_of<Op<"Relu", Any>>("y = Neg(x)") == R"(Neg of "y": the root is this node, expected Relu)");
  CHECK(miss_of<Op<"Add", Op<"Neg", Any>, Const<>>>("n = Neg(x) y = Add(z, n)") ==
        R"(Add of "y": input 0 is the graph input "z", expected a constant)");
  CHECK(miss_of<Op<"Pow", Any, Scalar<2>>>("y = Pow(x, half)") ==
        R"(Pow of "y": input 1 is the constant 0.5, expected 2)");
  CHECK(miss_of<Op<"Mul", Var<"x">, Op<"Sigmoid", Var<"x">>>>("s = Sigmoid(z) y = Mul(x, s)") ==
        R"(Sigmoid of "s": input 0 is the graph input "z", expected the graph input "x" (the same x as elsewhere))");
  CHECK(miss_of<Op<"Gemm", Any, Any, Const<"c">>>("y = Gemm(x, w)") ==
        R"(Gemm of "y": input 2 is left out, expected Const<"c">)");
  CHECK(miss_of<Op<"Gemm", Any, Any>>("y = Gemm(x, w, half)") ==
        R"(Gemm of "y": input 2 is the constant 0.5, expected none)");
  CHECK(miss_of<Op<"Gemm", Any, Any, Absent>>("y = Gemm(x, w, half)") ==
        R"(Gemm of "y": input 2 is the constant 0.5, expected none)");
  CHECK(miss_of<Path<Parent<"Gemm", 2>, Parent<"Neg">>>("y = Gemm(x, w)") ==
        R"(Gemm of "y": input 2 is left out, expected Parent<"Neg", -1>)");
  CHECK(miss_of<Path<Parent<"MatMul", 1>, Parent<"Transpose">>>("y = MatMul(x, w)") ==
        R"(MatMul of "y": input 1 is the constant "w" of shape [3,4], expected Transpose)");
  CHECK(miss_of<Op<"Squeeze", Any, Attr<"axes", 1, 0>>>("y = Squeeze(x)") ==
        R"(Squeeze of "y": axes is not set, expected [1, 0])");
  CHECK(miss_of<Op<"Gelu", Any, Attr<"approximate", "tanh">>>("y = Gelu(x)", 20) ==
        R"(Gelu of "y": approximate is "none", expected "tanh")");
  CHECK(miss_of<Op<"Neg", Any, Opset<18>>>("y = Neg(x)") == R"(Neg of "y": the opset is 17, expected 18 or later)");
  CHECK(miss_of<Op<"Split", Any, Output<1>>>("y, b = Split(x)") ==
        R"(Split of "y": the output that is read is 0, expected 1)");
  CHECK(miss_of<Op<"Sub", Op<"Neg", Any, As<"n">>, Op<"Neg", Any, As<"n">>>>("a = Neg(x) b = Neg(x) y = Sub(a, b)") ==
        R"(Neg of "b": the node "n" is this one, expected Neg of "a")");
  CHECK(miss_of<Op<"MatMul", Shaped<Any, "M K">, Shaped<Any, "K K">>>("y = MatMul(x, w)") ==
        R"(MatMul of "y": the shape of "w" is [3,4], expected "K K" with K = 3)");
  CHECK(miss_of<Shaped<Any, "2 (N H)">>("y = Neg(x)") ==
        R"-(Neg of "y": the size N of "2 (N H)" is open, expected a shape that determines it)-");
  CHECK(miss_of<Where<Op<"Neg", Any>, is_scalar>>("y = Neg(x)") ==
        R"(Neg of "y": the condition of Where<Op<"Neg", ...>> is false, expected true)");
  CHECK(miss_of<Where<Op<"Neg", Any>, never>>("y = Neg(x)") ==
        R"(Neg of "y": the condition of Where<Op<"Neg", ...>> is false, expected true)");
  CHECK(miss_of<Where<Op<"Neg", Any>, is_scalar, "a scalar">>("y = Neg(x)") ==
        R"(Neg of "y": its result is float32[2,3], expected a scalar)");
  CHECK(miss_of<Op<"Neg", Where<Any, is_scalar, "a scalar">>>("y = Neg(x)") ==
        R"(Neg of "y": input 0 is float32[2,3] from the graph input "x", expected a scalar)");
  CHECK(miss_of<Where<Op<"Neg", Any>, blames_the_input>>("a = Abs(x) y = Neg(a)") == R"(Abs of "a": it is to blame)");
  CHECK(miss_of<Op<"Softmax", Any, Because<Attr<"axis", -2>, "columns are meant">>>("y = Softmax(x)") ==
        R"(Softmax of "y": axis is -1, expected axis 0; columns are meant)");
  CHECK(miss_of<Roots<Op<"Sin", Var<"x">>, Op<"Cos", Var<"x">>>>("y = Sin(x)") ==
        R"(Sin of "y": a further root is missing, expected Op<"Cos", Var<"x">>)");
}

TEST_CASE("a model's near misses are ranked, and leave out what matches") {
  struct Chain : Op<"Neg", Op<"Neg", Op<"Abs", Any>>> {};
  const Model model = model_of(R"((float[2] x, bool c) => (a, b2, c3, y) { a = Neg(x) b1 = Neg(x) b2 = Neg(b1)
      c1 = Abs(x) c2 = Neg(c1) c3 = Neg(c2)
      y = If(c) <then_branch = t () => (i) { i = Neg(c2) }, else_branch = e () => (j) { j = Identity(x) }> })");
  std::string lines;
  for (const NearMiss& miss : near_misses<Chain>(model)) lines += fmt::format("{} {}\n", miss.depth, miss.text());
  CHECK(lines == R"(2 Neg of "b1": input 0 is the graph input "x", expected Abs
1 Neg of "a": input 0 is the graph input "x", expected Neg
1 Neg of "b1": input 0 is the graph input "x", expected Neg
1 Neg of "i": input 0 is Neg of "c2" in an outer graph, expected Neg
)");
  CHECK_FALSE(near_miss<Probabilities>(model));
}

TEST_CASE("a pattern matcher that fails shows the matches or the near miss") {
  const Model model = model_of(attention);
  CHECK_THAT(model, HasPattern<Probabilities>() && HasPattern<Transposed>(2) && !HasPattern<DoubleNeg>());
  CHECK(failure_of(model_of(edited(attention, "axis = -1", "axis = 2")), HasPattern<Probabilities>()) ==
        R"(has the pattern Op<"Softmax", Repeat<...>, Attr<"axis", -1>>
near miss: Softmax of "y": axis is 2, expected the last axis, 3)");
  CHECK(failure_of(model, HasPattern<Op<"Transpose", Any>>(1)) == R"(has the pattern Op<"Transpose", Any> once
it matches at Transpose of "q"
it matches at Transpose of "k")");
  CHECK_THAT(failure_of(model, HasPattern<DoubleNeg>()), ContainsSubstring("no near miss"));
  CHECK(Catch::StringMaker<Model>::convert(model_of("(float[B,3] x) => (y) <float[3,4] w = random, float two = {2}> { "
                                                    "m = Gemm<alpha = 0.1>(x, w) y = Mul(m, two) }")) ==
        R"(input x: float32[B,3]
m = Gemm<alpha = 0.1>(x, w: float32[3,4]): float32[B,4]
y = Mul(m, 2): float32[B,4]
output y (opset 17)
)");
}

TEST_CASE("a rule matcher that fails shows the refusal or the near miss") {
  const auto negated = [](const std::string& shape, const std::string& inner = "Neg") {
    return model_of("(float[" + shape + "] x) => (y) { a = " + inner + "(x) y = Neg(a) }");
  };
  const Model model = negated("2");
  CHECK_THAT(model, Fires<DropDoubleNeg>() && Fires<DropDoubleNeg>(1) && HasPattern<DoubleNeg>());
  CHECK_THAT(negated("2,2"), Refuses<DropDoubleNeg>("rank is 2") && Fires<DropDoubleNeg>(0));
  CHECK_THAT(model, Fires<OnlyForCuda>(1, {.target = find_target("ort-cuda")}));

  CHECK(failure_of(negated("2,2"), Fires<DropDoubleNeg>()) ==
        "makes double-neg fire\nit refused Neg of \"y\": its rank is 2");
  CHECK(failure_of(negated("2", "Abs"), Fires<DropDoubleNeg>(2)) ==
        "makes double-neg fire 2 times\nnear miss: Neg of \"y\": input 0 is Abs of \"a\", expected Neg");
  CHECK(failure_of(model, Refuses<DropDoubleNeg>("rank")) ==
        "makes double-neg refuse with \"rank\"\nit fired at Neg of \"y\"");
  CHECK_THAT(failure_of(negated("2,2"), Refuses<DropDoubleNeg>("type")), ContainsSubstring("its rank is 2"));
  CHECK_THAT(failure_of(negated("2,2,2"), Fires<DropDoubleNeg>()), ContainsSubstring("it declined Neg of \"y\""));
  CHECK_THAT(failure_of(model, Fires<OnlyForCuda>()),
             ContainsSubstring("target ort-cpu has no MultiHeadAttention/packed-kv"));
}
