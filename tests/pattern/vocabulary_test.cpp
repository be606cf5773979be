#include <range/v3/view/transform.hpp>

#include <graft/core.hpp>

#include "support/models.hpp"

using namespace graft;
using namespace graft::test;

namespace {

/// The names of the values at which the pattern matches.
template <class Pattern>
std::string roots(const std::string& text, int opset = 17) {
  const Model model = model_of(text, opset);
  const auto matches = find_all<Pattern>(model);
  std::string names;
  for (Value root : matches | ranges::views::transform(&Match<Pattern>::root))
    names += (names.empty() ? "" : " ") + root->name;
  return names;
}

template <class Pattern>
Match<Pattern> only_match(const Model& model) {
  const auto matches = find_all<Pattern>(model.graph());
  REQUIRE(matches.size() == 1);
  return matches[0];
}

bool is_wide(Value value) { return value->dim(-1).at_least(8); }
bool operands_differ(const Captures& captures) { return captures.value("a") != captures.value("b"); }

}  // namespace

TEST_CASE("a Path follows input indices") {
  const std::string text = "(float[2,2] x) => (y) { r = Relu(x) t = Transpose(r) y = MatMul(x, t) }";
  CHECK(roots<Path<Parent<"MatMul", 1>, Parent<"Transpose", 0>, Parent<"Relu", 0>>>(text) == "y");
  CHECK(roots<Path<Parent<"MatMul", any_input>, Parent<"Transpose">, Parent<"Relu">>>(text) == "y");
  CHECK(roots<Path<Parent<"MatMul", 0>, Parent<"Transpose">>>(text).empty());
  CHECK(roots<Path<Parent<"MatMul", 2>>>(text).empty());
  CHECK(roots<Path<Parent<"MatMul", 1>, Parent<"Relu">>>(text).empty());

  const Model model = model_of(text);
  const auto found = only_match<Path<Parent<"MatMul", 1>, Parent<"Transpose", 0, "t">, Op<"Relu", Var<"x">>>>(model);
  CHECK(found.node<"t">()->is("Transpose"));
  CHECK(found.value<"x">()->name == "x");
  CHECK(found.nodes().size() == 3);
}

TEST_CASE("a name used twice is the same value, in either order only where the operator commutes") {
  const std::string text = R"((float[2] x, float[2] z) => (a, b, c, d) {
      s = Sigmoid(x) a = Mul(x, s) b = Mul(s, x) c = Mul(z, s) d = Div(s, x) })";
  CHECK(roots<Op<"Mul", Var<"x">, Op<"Sigmoid", Var<"x">>>>(text) == "a b");
  CHECK(roots<Op<"Div", Var<"x">, Op<"Sigmoid", Var<"x">>>>(text).empty());
  CHECK(roots<Op<"Mul", Op<"Sigmoid", Any>, Rest<>>>(text) == "a b c");
}

TEST_CASE("backtracking returns into an alternative that had succeeded") {
  using Pattern = Op<"Sub", Either<Op<"Relu", Var<"x">>, Var<"x">>, Var<"x">>;
  CHECK(roots<Pattern>("(float[2] a) => (y) { r = Relu(a) y = Sub(r, r) }") == "y");
}

TEST_CASE("constants are values that no caller can change") {
  const std::string text =
      R"((float[2] x, float open) => (a, b, c, d, e) <float open = {2}, float[1,1] two = {2}, float[2] pair = {2, 2}> {
      node = Constant<value_float = 2.0>() near = Constant<value_float = 2.000001>()
      a = Mul(x, two) b = Mul(x, node) c = Mul(x, open) d = Mul(x, pair) e = Mul(x, near) })";
  CHECK(roots<Op<"Mul", Any, Const<>>>(text) == "a b d e");
  CHECK(roots<Op<"Mul", Any, Scalar<>>>(text) == "b e");  // `two` would raise the rank
  CHECK(roots<Op<"Mul", Any, Scalar<2>>>(text) == "b");
  CHECK(roots<Op<"Mul", Any, Scalar<2>>>(edited(text, "float[2] x", "float[3,2] x")) == "a b");
  const std::string half =
      "(float16[2] x) => (a, b) <float16 tenth = {11878}, float16 zero = {0}> { a = Mul(x, tenth) b = Mul(x, zero) }";
  CHECK(roots<Op<"Mul", Any, Scalar<0.1>>>(half) == "a");
  CHECK(roots<Op<"Mul", Any, Scalar<1e-12>>>(half).empty());
}

TEST_CASE("attributes have their opset's default, and may have become inputs") {
  using LastAxis = Op<"Softmax", Any, Attr<"axis", -1>>;
  const std::string softmax =
      "(float[2,3,4] x) => (a, b, c) { a = Softmax(x) b = Softmax<axis = 2>(x) c = Softmax<axis = 1>(x) }";
  CHECK(roots<LastAxis>(softmax, 13) == "a b");
  CHECK(roots<LastAxis>(softmax, 11) == "b");

  using Mean = Op<"ReduceMean", Any, Attr<"axes", -1>, Attr<"keepdims", 1>>;
  CHECK(roots<Mean>(
            "(float[2,3] x) => (a, b) { a = ReduceMean<axes = [1]>(x) b = ReduceMean<axes = [1], keepdims = 0>(x) }") ==
        "a");
  CHECK(roots<Mean>(
            "(float[2,3] x, int64[1] n) => (a, b) <int64[1] c = {1}> { a = ReduceMean(x, c) b = ReduceMean(x, n) }",
            18) == "a");

  const std::string others =
      R"((float[2,3] x) => (a, b, c, d) { a = Transpose<perm = [1, 0]>(x) b = LeakyRelu(x) c = Gelu(x)
      d = Gelu<approximate = "tanh">(x) })";
  CHECK(roots<Op<"Transpose", Any, Attr<"perm", 1, 0>>>(others, 20) == "a");
  CHECK(roots<Op<"Transpose", Any, Attr<"perm", 1>>>(others, 20).empty());
  CHECK(roots<Op<"LeakyRelu", Any, Attr<"alpha", 0.01>>>(others, 20) == "b");
  CHECK(roots<Op<"Gelu", Any, Attr<"approximate", "none">>>(others, 20) == "c");
}

TEST_CASE("an attribute that a function's caller supplies matches no value") {
  CHECK(roots<Op<"Softmax", Any, Attr<"axis", -1>>>(R"((float[2,3] x) => (y) { y = local.F<k = 0>(x) }
      <domain: "local", opset_import: ["": 17]> F<k>(p) => (q) { q = Softmax<axis: int = @k>(p) })")
            .empty());
}

TEST_CASE("an Op names a domain and an opset range") {
  const std::string text = "(float[2] x) => (a, b) { a = Gelu(x) b = local.Gelu(x) }";
  CHECK(roots<Op<"Gelu", Any>>(text, 20) == "a");
  CHECK(roots<Op<"local::Gelu", Any, Opset<1, 1>>>(text, 20) == "b");
  CHECK(roots<Op<"Gelu", Any, Opset<21>>>(text, 20).empty());
}

TEST_CASE("inputs may be absent, optional or variadic") {
  const std::string clips = "(float[2] x, float m) => (a, b, c) { a = Clip(x) b = Clip(x, m) c = Clip(x, , m) }";
  CHECK(roots<Op<"Clip", Any>>(clips) == "a");
  CHECK(roots<Op<"Clip", Any, Optional<>>>(clips) == "a b");
  CHECK(roots<Op<"Clip", Any, Absent, Any>>(clips) == "c");
  CHECK(roots<Op<"Clip", Any, Rest<>>>(clips) == "a b c");

  const Model model = model_of(R"((float[2] x) => (a, b) { r = Relu(x) s = Relu(r)
      a = Concat<axis = 0>(r, s, r) b = Concat<axis = 0>(r, x) })");
  const Values sources = only_match<Op<"Concat", Rest<Op<"Relu", Each<"sources">>>>>(model).values<"sources">();
  REQUIRE(sources.size() == 3);
  CHECK(sources[1]->name == "r");
}

TEST_CASE("optional and repeated parts take the longest chain that fits") {
  const std::string text = "(float[2] x) => (y) { a = Relu(x) b = Neg(a) c = Neg(b) y = Exp(c) }";
  using Negs = Op<"Neg", Inner>;
  CHECK(roots<Maybe<Negs, Op<"Relu", Any>>>(text) == "a b");
  CHECK(roots<Repeat<Negs, Op<"Relu", Any>>>(text) == "a b c");
  CHECK(roots<Repeat<Negs, Op<"Relu", Any>, 2, 3>>(text) == "c");
  const Model model = model_of(text);
  CHECK(only_match<Op<"Exp", Repeat<Negs, Var<"core">>>>(model).value<"core">()->name == "a");
  CHECK_FALSE(only_match<Op<"Exp", Maybe<Op<"Add", Inner, Var<"bias">>, Any>>>(model).maybe<"bias">());
}

TEST_CASE("Scaled multiplies a run of factors, and passes nothing else") {
  using Pattern = Op<"Exp", Scaled<"s", Op<"Relu", Any>>>;
  const std::string text = R"((float[2] x) => (y) <float three = {3}, float[1] four = {4}> {
      a = Relu(x) b = Mul(three, a) c = Div(b, four) y = Exp(c) })";
  const Model model = model_of(text);
  CHECK(only_match<Pattern>(model).factor<"s">() == 0.75);
  CHECK(roots<Pattern>(edited(text, "Div(b, four)", "Div(four, b)")).empty());
  CHECK(roots<Pattern>(edited(text, "float[1] four", "float[1,1] four")).empty());
  CHECK(roots<Pattern>(edited(text, "{4}", "{0}")).empty());
  CHECK(roots<Pattern>(edited(text, "float", "int64")).empty());
}

TEST_CASE("FloatCasts passes no integer type") {
  using Pattern = Op<"Exp", FloatCasts<Op<"Relu", Any>>>;
  const std::string text = "(float[2] x) => (y) { a = Relu(x) b = Cast<to = 10>(a) c = Cast<to = 1>(b) y = Exp(c) }";
  CHECK(roots<Pattern>(text) == "y");
  CHECK(roots<Pattern>(edited(text, "to = 10", "to = 6")).empty());
}

TEST_CASE("a pattern can name several outputs of one node") {
  using Half = Op<"Split", Any, As<"split">>;
  using Pattern = Op<"Sub", Half, Op<"Split", Any, As<"split">, Output<1>>>;
  CHECK(roots<Pattern>(R"((float[4] x) => (a, b, c) { p, q = Split(x) r, s = Split(x)
      a = Sub(p, q) b = Sub(q, p) c = Sub(p, s) })") == "a");
}

TEST_CASE("several roots are distinct values that share a capture") {
  const std::string text = "(float[2] x, float[2] z) => (a, b, c) { a = Sin(x) n = Neg(x) b = Cos(n) c = Sin(z) }";
  const Model model = model_of(text);
  const Values found = only_match<Roots<Op<"Sin", Var<"x">>, Op<"Cos", Op<"Neg", Var<"x">>>>>(model).roots();
  REQUIRE(found.size() == 2);
  CHECK(found[1]->name == "b");
  CHECK(roots<Roots<Op<"Sin", Var<"x">>, Op<"Sin", Var<"x">>>>(text).empty());
}

TEST_CASE("shape strings do arithmetic on sizes") {
  const std::string text = "(float[B,S,96] x, float[B,P,96] past) => (y) { y = Concat<axis = 1>(past, x) }";
  const Model model = model_of(text);
  const auto found =
      only_match<Shaped<Op<"Concat", Shaped<Any, "_ P _">, Shaped<Any, "B S 3*D">>, "B S+P (3 D)">>(model);
  CHECK(found.dim<"D">() == 32);
  CHECK(found.dim<"P">() == Dim::named("P"));
  CHECK(roots<Op<"Concat", Shaped<Any, "... 2*D+2">, Any>>(text) == "y");
  CHECK(roots<Op<"Concat", Shaped<Any, "... 5*D">, Any>>(text).empty());
  CHECK(roots<Op<"Concat", Shaped<Any, "B S D">, Shaped<Any, "B S D">>>(text).empty());
  CHECK(roots<Op<"Concat", Shaped<Any, "B S">, Any>>(text).empty());
  CHECK(roots<Op<"Concat", Shaped<Any, "_ _ (N H)">, Any>>(text).empty());  // nothing decides N and H
}

TEST_CASE("a View matches by where the elements go") {
  using Heads = Op<"Exp", View<Var<"x">, "B S (N H) -> B N S H">>;
  const auto with = [](const std::string& body) {
    return R"((float[B,S,16] x) => (y) <int64[4] split = {0, 0, 4, 4}, int64[4] wrong = {0, 4, -1, 4}, int64[1] two = {2},
              int64[4] front = {0, 4, 4, -1}> {)" +
           body + " y = Exp(v) }";
  };
  const Model model = model_of(with("r = Reshape(x, split) v = Transpose<perm = [0, 2, 1, 3]>(r)"));
  CHECK(only_match<Heads>(model).dim<"N">() == 4);
  CHECK(roots<Heads>(
            with("t = Transpose<perm = [0, 2, 1]>(x) r = Reshape(t, front) u = Unsqueeze(r, two) s = Squeeze(u, two) "
                 "v = Transpose<perm = [0, 1, 3, 2]>(s)")) == "y");
  // These have the right shape.
  CHECK(roots<Heads>(with("r = Reshape(x, split) v = Transpose<perm = [0, 3, 1, 2]>(r)")).empty());
  CHECK(roots<Heads>(with("v = Reshape(x, wrong)")).empty());
}

TEST_CASE("a View tells repeating each head from repeating them all") {
  using Repeated = Op<"Exp", View<Any, "K H -> (K R) H">>;
  const std::string text =
      R"((float[2,8] x) => (y) <int64[1] at = {1}, int64[3] to = {2, 2, 8}, int64[2] flat = {4, 8}> {
      u = Unsqueeze(x, at) e = Expand(u, to) r = Reshape(e, flat) y = Exp(r) })";
  using FromInput = Op<"Exp", View<Shaped<Any, "2 8">, "K H -> (K R) H">>;
  CHECK(roots<Repeated>(text) == "y");
  CHECK(roots<FromInput>(text) == "y");
  CHECK(roots<FromInput>(edited(text, "at = {1}", "at = {0}")).empty());
}

TEST_CASE("predicates see one value or all captures") {
  const std::string text = R"((float[2,8] x, float[2,1] z) => (a, b, c, d) {
      u = local.Mystery(x) a = Sub(x, z) b = Sub(z, z) c = Relu(x) d = Relu(u) })";
  CHECK(roots<Op<"Relu", Where<Any, is_wide>>>(text) == "c");
  CHECK(roots<Op<"Sub", Where<Var<"a">, operands_differ>, Var<"b">>>(text) == "a");
}

TEST_CASE("patterns are found in If, Loop and Scan bodies and in functions, but not across their borders") {
  const std::string text = R"((float[3,2] x, bool c, int64 n) => (a, b, d, e) { outer = Neg(x)
      a = If(c) <then_branch = t() => (in_if) { p = Neg(x) in_if = Exp(p) }, else_branch = f() => (across) { across = Exp(outer) }>
      b = Loop(n, , x) <body = l(i, go, v) => (go, in_loop) { q = Neg(v) in_loop = Exp(q) }>
      d = Scan<num_scan_inputs = 1, body = s(row) => (in_scan) { r = Neg(row) in_scan = Exp(r) }>(x)
      e = local.F(x) }
      <domain: "local", opset_import: ["": 17]> F(w) => (in_function) { m = Neg(w) in_function = Exp(m) })";
  CHECK(roots<Op<"Exp", Op<"Neg", Shaped<Any, "... 2">>>>(text) == "in_if in_loop in_scan in_function");
}

TEST_CASE("a search that would never end is reported") {
  std::string text = "(float[2] v0, float[2] u0) => (v40) {";
  for (int i = 0; i < 40; ++i) text += fmt::format(" v{0} = Add(v{1}, u{1}) u{0} = Add(u{1}, v{1})", i + 1, i);
  CHECK_THROWS_AS((roots<Repeat<Op<"Add", Inner, Any>, Op<"Relu", Any>, 0, 40>>(text + "}")), SearchLimit);
}

TEST_CASE("an Op names a set or a class of operators, or any") {
  const std::string text =
      "(float[2,2] x) => (a, b, c, d, e) { a = Relu(x) b = Transpose(x) c = Flatten(x) d = Softmax(x) e = Add(x, x) }";
  CHECK(roots<Op<"Relu|Softmax", Any>>(text) == "a d");
  CHECK(roots<Op<"@elementwise", Rest<>>>(text) == "a e");
  CHECK(roots<Op<"@view", Any>>(text) == "b c");
  CHECK(roots<Op<"@reshape|Relu", Any>>(text) == "a c");
  CHECK(roots<Op<"*", Any>>(text) == "a b c d");
  CHECK(roots<Path<Parent<"Add|Relu", 0>>>(text) == "a e");
}

TEST_CASE("an attribute variable that is used twice is the same value") {
  using SameAxis = Op<"Softmax", Op<"LogSoftmax", Any, AttrVar<"axis", "a">>, AttrVar<"axis", "a">>;
  const Model model =
      model_of(R"((float[2,3] x) => (a, b) { l = LogSoftmax(x) a = Softmax<axis = 0>(l) b = Softmax<axis = 1>(l) })");
  const auto found = only_match<SameAxis>(model);
  CHECK(found.root()->name == "b");
  CHECK(found.attribute<"a">().as_int() == 1);
}

TEST_CASE("Readers finds each group of readers once") {
  using Sines = Readers<Op<"Mul", Op<"Sin", Inner>, Each<"factors">>, Var<"x">>;
  const Model model = model_of(R"((float[2] x, float[2] z) => (a, b, c, d, e) {
      s = Sin(x) a = Mul(s, z) b = Cos(x) t = Sin(x) c = Mul(x, t) d = Mul(s, b) u = Sin(z) e = Mul(u, z) })");
  const auto found = only_match<Sines>(model);
  CHECK(found.roots().size() == 3);
  CHECK(found.values<"factors">().back()->name == "b");
}

TEST_CASE("names are local to a step, and a chain of 512 experts matches") {
  using Hidden = Var<"h", Op<"MatMul", Var<"x">, Shaped<Const<"up">, "D F">>>;
  using Expert = Local<"h up down F", Op<"Mul", Op<"MatMul", Op<"Mul", Hidden, Op<"Sigmoid", Var<"h">>>, Const<"down">>,
                                         Op<"Gather", Var<"routes">, Const<>, Attr<"axis", 1>>>>;
  constexpr int experts = 512;
  std::string weights = "int64[1] first = {0}";
  std::string body;
  for (int index = 0; index < experts; ++index) {
    weights += fmt::format(", float[2,{1}] u{0} = random, float[{1},2] d{0} = random", index, 1 + index % 3);
    body += fmt::format(R"( h{0} = MatMul(x, u{0}) s{0} = Sigmoid(h{0}) m{0} = Mul(h{0}, s{0}) o{0} = MatMul(m{0}, d{0})
        r{0} = Gather<axis = 1>(routes, first) {1}{0} = Mul(o{0}, r{0}))",
                        index, index == 0 ? "sum" : "e");
    if (index > 0) body += fmt::format(" sum{0} = Add(sum{1}, e{0})", index, index - 1);
  }
  const Model model =
      model_of(fmt::format("(float[B,2] x, float[B,2] routes) => (sum511) <{}> {{ {} }}", weights, body));
  const auto found = match<Repeat<Op<"Add", Inner, Expert>, Expert, 1, experts - 1>>(model.graph().outputs()[0]);
  const auto each_expert = found ? found->each<Expert>() : List<Match<Expert::Body>>{};
  CHECK((found ? found->values<"up">().size() : 0) == experts);
  for (const auto& expert : each_expert) CHECK(expert.dim<"F">() == expert.value<"down">()->dim(0));
}

TEST_CASE("attributes, sizes and lists behave as ordinary C++ does") {
  const Attributes written{{"perm", {0, 2, 1}}, {"scales", {1.0, 0.5}}};
  CHECK(written[0].as_ints() == Ints{0, 2, 1});
  CHECK(written[1].kind == Attribute::Kind::FloatList);

  Model model = model_of("(float[B,3,4] x) => (y) { y = Transpose<perm = [0, 2, 1]>(x) }");
  Node node = first_node(model, "Transpose");
  std::vector<int64_t> order;
  for (const int64_t axis : required_attribute(node, "perm").as_ints()) order.push_back(axis);  // of a temporary
  CHECK(std::vector<int64_t>(Ints(order)) == std::vector<int64_t>{0, 2, 1});

  const Dim batch = node->output()->dim(0);
  CHECK(batch + 1 > batch);
  CHECK(node->output()->dim(1) >= 4);
  CHECK_THROWS_AS(batch < 4, NotKnown);
  CHECK(fmt::format("{} of {}", batch * 2, node->output()->shape()) == "2*B of [B,4,3]");
}
