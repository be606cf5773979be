#include <catch2/generators/catch_generators.hpp>

#include <graft/passes/canonicalize.hpp>

#include "support/optimized.hpp"

using namespace graft;
using namespace graft::test;

namespace {

Optimized cleaned(const std::string& text, int opset = 17, const std::vector<Feed>& feeds = {Feed{}}) {
  return Optimized::from_text(text, {.opset = opset, .feeds = feeds, .with_rules = false});
}

}  // namespace

TEST_CASE("folded constants are what ONNX Runtime computes") {
  const std::string body = GENERATE(
      "c = Add(w, row)", "c = Sub(row, w)", "c = Div(w, row)", "a = Abs(w) s = Sqrt(a) c = Pow(s, row)",
      "a = Exp(w) c = Log(a)", "a = Sin(w) b = Cos(w) c = Max(a, b)", "a = Floor(w) b = Ceil(w) c = Min(a, b)",
      "a = Tanh(w) b = Neg(a) c = Reciprocal(b)", "t = Transpose(w) c = Reshape(t, shape)", "c = Expand(row, shape)",
      "c = ConstantOfShape<value = float[1] {2.5}>(shape)", "m = Less(w, row) n = Not(m) c = Where(n, w, row)",
      "h = Cast<to = 10>(w) c = Cast<to = 1>(h)", "b = Mul(w, row) i = Cast<to = 7>(b) n = Neg(i) c = Cast<to = 1>(n)",
      "c = Gather<axis = 1>(w, picks)", "c = Slice(w, last, before, one, last)",
      "a, b = Split(w) c = Concat<axis = 0>(b, a)", "t = Transpose(w) p = MatMul(t, w) c = MatMul(w, p)",
      "r = Range(start, stop, step) c = Cast<to = 1>(r)");
  CHECK(
      cleaned(
          R"((float[2,3] x) => (float[2,3] y) <float[2,3] w = random, float[3] row = {0.5, -7, 3}, int64[2] shape = {2, 3},
      int64[3] picks = {2, -3, 2}, int64[1] last = {-1}, int64[1] before = {-9}, int64[1] one = {1}, int64 start = {7}, int64 stop = {0},
      int64 step = {-3}> {)" +
          body + " y = Mul(x, c) }")
          .ops() == "Mul");
}

TEST_CASE("folding neither bloats the file nor unties a weight") {
  CHECK(cleaned(R"((float[1,64] x) => (float[1,64] y) <float[1,64] row = random, int64[2] square = {64, 64}> {
      w = Expand(row, square) y = MatMul(x, w) })")
            .ops() == "Expand MatMul");
  const std::string tied = R"((float[1,32] x) => (float[1,32] y) <float[32,32] table = random> {
      h = MatMul(x, table) t = Transpose(table) y = MatMul(h, t) })";
  CHECK(cleaned(tied).ops() == "MatMul Transpose MatMul");
  Optimized alone = cleaned(edited(tied, "MatMul(x, table)", "Relu(x)"));
  CHECK(alone.ops() == "Relu MatMul");
  CHECK(first_node(alone.model, "MatMul")->input(1)->provenance.sources == List<std::string>{"table"});
}

TEST_CASE("a large step on the way to a small result is folded") {
  CHECK(
      cleaned(
          R"((float[1,32] x) => (float[1,32] y) <float[32,32] w = random, float[32,2] a = random, float[2,32] b = random> {
      delta = MatMul(a, b) merged = Add(w, delta) y = MatMul(x, merged) })")
          .ops() == "MatMul");
}

TEST_CASE("an initializer that is also an input is not folded") {
  CHECK(cleaned("(float[2] x, float[2] w) => (float[2] y) <float[2] w = {1, 2}> { n = Neg(w) y = Add(x, n) }").ops() ==
        "Neg Add");
}

TEST_CASE("what would fail or is undefined is left to the runtime") {
  const std::string body =
      GENERATE("y = Div(one, zero)", "y = Gather(one, five)", "y = Cast<to = 6>(huge)", "y = Reshape(one, five)");
  Model model = model_of(
      "() => (y) <int64[1] one = {1}, int64[1] zero = {0}, int64[1] five = {5}, float huge = {1e30}> {" + body + "}");
  canonicalize(model);
  CHECK(model.count_nodes() == 1);
}

TEST_CASE("only nodes that do nothing are removed") {
  const auto [body, left] = GENERATE(table<std::string, std::string>({
      {"v = Identity(x)", ""},
      {"v = Dropout(x)", ""},
      {"v = Div(x, unit)", ""},
      {"v = CastLike(x, unit)", ""},
      {"d = Cast<to = 11>(x) v = Cast<to = 1>(d)", ""},
      {"v = Slice(x, zero, far, one)", ""},
      {"v = Pad(x, zeros)", ""},
      {"s = Shape(x) v = Expand(x, s)", ""},
      {"t = Transpose(x) v = Transpose(t)", ""},
      {"dead = Exp(x) v = Concat<axis = 0>(x)", ""},
      {"v = Add(x, tiny)", "Add "},
      {"v = Div(unit, x)", "Div "},
      {"v = Slice(x, last, before, one, last)", "Slice "},
      {"h = Cast<to = 10>(x) v = Cast<to = 1>(h)", "Cast Cast "},
  }));
  CHECK(
      cleaned(
          R"((float[B,S] x) => (float[B,S] y) <float unit = {1}, float tiny = {1e-9}, int64[1] zero = {0}, int64[1] one = {1},
      int64[4] zeros = {0, 0, 0, 0}, int64[1] far = {9223372036854775807}, int64[1] last = {-1}, int64[1] before = {-9223372036854775807}> {)" +
          body + " y = Exp(v) }")
          .ops() == left + "Exp");
}

TEST_CASE("equal nodes and weights are merged") {
  Optimized result =
      cleaned(R"((float[2,3] x) => (float[2,3] y, float[2,3] z) <float[3] a = {1, 2, 3}, float[3] b = {1, 2, 3}> {
      [first] p = Mul(x, a) [second] q = Mul(x, b) y = Softmax<axis = 0>(p) z = Softmax<axis = 1>(q) })");
  CHECK(result.ops() == "Mul Softmax Softmax");
  CHECK(first_node(result.model, "Mul")->provenance.sources == List<std::string>{"first", "second"});
  CHECK(value_named(result.model, "a")->provenance.sources == List<std::string>{"a", "b"});
}

TEST_CASE("weights that only begin alike stay apart") {
  std::string zeros;
  for (int i = 0; i < 39; ++i) zeros += "0, ";
  CHECK(cleaned(fmt::format("(float[40] x) => (float[40] y) <float[40] a = {{{0}1}}, float[40] b = {{{0}2}}> "
                            "{{ p = Mul(x, a) q = Mul(x, b) y = Sub(p, q) }}",
                            zeros))
            .ops() == "Mul Mul Sub");
}

TEST_CASE("random and unknown operators are neither merged nor folded, and unknown ones are kept") {
  Model model = model_of(R"((float[2] x) => (y) <float[2] c = {1, 2}> { a = RandomNormalLike(c) b = RandomNormalLike(c)
      p = local.Counter(x) q = local.Counter(x) unread = local.Print(x) y = Sum(a, b, p, q) })");
  canonicalize(model);
  CHECK(ops_of(model.graph()) == "RandomNormalLike RandomNormalLike Counter Counter Print Sum");
}

TEST_CASE("a dead node implies nothing about the inputs") {
  Model model = model_of("(float[N] x) => (y) <int64[1] four = {4}> { dead = Reshape(x, four) y = Shape(x) }");
  canonicalize(model);
  CHECK(ops_of(model.graph()) == "Shape");
}

TEST_CASE("unread optional outputs stay") {
  Optimized result = cleaned("(float[4] x) => (float[2] y) { y, unread = Split(x) }");
  CHECK(first_node(result.model, "Split")->output(1));
}

TEST_CASE("an If with a constant condition becomes its branch") {
  CHECK(
      cleaned(R"((float[B,1] x) => (float[B,1] y) <int64 one = {1}> { s = Shape(x) n = Gather(s, one) c = Equal(n, one)
      y = If(c) <then_branch = t() => (float[B,1] p) <float k = {3}> { p = Mul(x, k) }, else_branch = f() => (float[B,1] q) { q = Neg(x) }> })")
          .ops() == "Mul");
}

TEST_CASE("an Einsum that is a matrix product becomes MatMul") {
  const std::string text =
      R"((float[2,3,4] a, float[2,3,4] b) => (float[?,?,?] y) { y = Einsum<equation = "b i d, b j d -> b i j">(a, b) })";
  CHECK(cleaned(text).ops() == "Transpose MatMul");
  CHECK(cleaned(edited(text, "b i j", "j b i")).ops() == "Transpose MatMul Transpose");
  CHECK(cleaned(edited(text, "b i j", "b i d")).ops() == "Einsum");
}

TEST_CASE("chains of views become the shortest equal one") {
  const auto [body, left] = GENERATE(table<std::string, std::string>({
      {"a = Reshape(x, split) b = Unsqueeze(a, one) y = Flatten<axis = 3>(b)", "Reshape"},
      {"a = Reshape(x, split) b = Transpose<perm = [2, 3, 0, 1]>(a) c = Reshape(b, front) y = Transpose(c)", "Reshape"},
      {"a = Transpose<perm = [1, 0, 2]>(x) b = Transpose<perm = [0, 2, 1]>(a) y = Flatten<axis = 2>(b)",
       "Transpose Flatten"},
      {"a = Transpose<perm = [0, 2, 1]>(x) y = Flatten(a)", "Transpose Flatten"},
  }));
  CHECK(
      cleaned(
          R"((float[B,5,6] x) => (float[?,?] y) <int64[4] split = {0, 5, 2, 3}, int64[1] one = {1}, int64[2] front = {6, -1}> {)" +
          body + "}")
          .ops() == left);
}

TEST_CASE("a Transpose beside a change of rank goes if it only moves an axis of one") {
  const std::string text = "(float[1,5,6] x) => (float[?,?] y) { t = Transpose<perm = [1, 0, 2]>(x) y = Flatten(t) }";
  CHECK(cleaned(text).ops() == "Reshape");
  CHECK(cleaned(edited(text, "[1,5,6]", "[2,5,6]")).ops() == "Transpose Flatten");
}

TEST_CASE("a size that first appears late is read from the first value that has it") {
  Optimized result = cleaned(R"((float[B,4] x) => (float[?,?] early, float[?,?] late) {
      s = Shape(x) early = ConstantOfShape(s) places = NonZero(x) again = Abs(places) t = Shape(again)
      late = ConstantOfShape(t) })");
  CHECK(result.ops() == "Shape Gather Concat ConstantOfShape NonZero Shape Gather Concat ConstantOfShape");
}

TEST_CASE("equal constants that are merged let their readers merge too") {
  const std::string text = R"((float[2] x) => (float[2] y) <float[2] v = {1, 2}, float[2] w = {1, 2}> {
      a = Pow(x, v) b = Pow(x, w) c = Relu(a) d = Relu(b) y = Add(c, d) })";
  CHECK(cleaned(text).ops() == "Pow Relu Add");
  Model model = model_of(text);
  remove_duplicates(model);
  CHECK(ops_of(model.graph()) == "Pow Relu Add");
}

TEST_CASE("the wiring's hash tells any change of a node or edge, and returns when that is undone") {
  Model model = model_of("(float[2] x) => (float[2] y) { a = Relu(x) y = Sub(a, x) }");
  Graph& graph = model.graph();
  Node difference = first_node(model, "Sub");
  const Values operands = difference->inputs();
  const uint64_t before = detail::wiring_of(model.graphs());
  for (size_t index = 0; index < 2; ++index) graph.set_input(difference, index, operands[1 - index]);
  CHECK(detail::wiring_of(model.graphs()) != before);
  for (size_t index = 0; index < 2; ++index) graph.set_input(difference, index, operands[index]);
  CHECK(detail::wiring_of(model.graphs()) == before);
  Node extra = graph.add_node("RandomNormal", {});
  CHECK(detail::wiring_of(model.graphs()) != before);
  graph.erase(extra);
  CHECK(detail::wiring_of(model.graphs()) == before);
}

TEST_CASE("two spellings of the same sizes come out the same") {
  const std::string head =
      "(float[B,S,8] x) => (float[?,?,?] y) <int64 zero = {0}, int64 one = {1}, int64 two = {2}, int64[1] first = {0}, "
      "int64[1] second = {1}, int64[1] third = {2}, int64[1] four = {4}> { e = Exp(x) ";
  const std::string torchscript =
      R"(s = Shape(e) b = Gather(s, zero) s2 = Shape(e) n = Gather(s2, one) m = Mul(b, two) mc = Cast<to = 7>(m)
      u = Unsqueeze(mc, first) v = Unsqueeze(n, first) t = Concat<axis = 0>(v, u, four) y = Reshape(e, t) })";
  const std::string dynamo =
      R"(n = Shape<start = 1, end = 2>(x) b = Shape<end = 1>(e) m = Add(b, b) t = Concat<axis = 0>(n, m, four)
      y = Reshape(e, t) })";
  const std::vector<Feed> feeds{{{{"B", 2}, {"S", 5}}}};
  CHECK(cleaned(head + torchscript, 17, feeds).ops() == "Exp Shape Gather Gather Mul Concat Reshape");
  CHECK(cleaned(head + dynamo, 17, feeds).ops() == "Exp Shape Gather Gather Mul Concat Reshape");
  CHECK(cleaned(head + "b = Shape<end = 2>(e) c = Add(four, four) t = Concat<axis = 0>(b, c) y = Reshape(e, t) }")
            .ops() == "Exp");
}

TEST_CASE("merged views still take an empty cache") {
  const std::string text = R"((float[B,P,4] past) => (float[?,?,?,?,?] y) <int64[1] one = {1}> {
      a = Unsqueeze(past, one) y = Unsqueeze(a, one) })";
  const std::vector<Feed> feeds{{{{"P", 0}}}, {}};
  CHECK(cleaned(text, 13, feeds).ops() == "Unsqueeze Unsqueeze");
  CHECK_THAT(cleaned(text, 17, feeds).ops(), ContainsSubstring("Reshape"));
}

TEST_CASE("plumbing is left alone in an opset that cannot compute sizes") {
  Model model = model_of("(float[A,B,C] x) => (y) { f = Flatten<axis = 2>(x) s = Shape(f) y = Abs(s) }", 6);
  canonicalize(model);
  CHECK(ops_of(model.graph()) == "Flatten Shape Abs");
}

TEST_CASE("a second run learns nothing from a declaration that moved with its output") {
  CHECK(cleaned(R"((float[3,2] x, int64[1] axes) => (float[3,1] y, int64[2] z) {
      r = ReduceSum(x, axes) y = Identity(r) s = Shape(y) z = Abs(s) })",
                17, {{.values = {{"axes", {1}}}}})
            .model.graph()
            .outputs()
            .size() == 2);
}

TEST_CASE("a long chain needs no deep recursion") {
  Model model;
  Graph& graph = model.graph();
  graph.opsets = {{"", 17}};
  Value value = graph.add_input("x", {ElementType::Float32, Shape{2}});
  for (int i = 0; i < 30000; ++i) value = graph.add_node(i % 2 == 0 ? "Identity" : "Relu", {value})->output();
  graph.add_output(value, {"y", {}});
  canonicalize(model);
  CHECK(model.count_nodes() == 15000);
}

TEST_CASE("the facts that the clean-up keeps up are those of a fresh inference") {
  Model model = from_bytes(read_file(fixture(GENERATE("unet_lora", "unet_lora_dynamo", "llama", "bert"))));
  canonicalize(model);
  const auto all_facts = [&] {
    List<std::string> texts;
    for (Node node : model.graph().nodes()) {
      const Facts& facts = node->output()->facts;
      const Shape dims = joined(facts.shape.value_or(Shape{}), facts.elements.value_or(Shape{}));
      texts.push_back(std::all_of(dims.begin(), dims.end(), detail::has_stable_text) ? to_string(dims) : "?");
    }
    return texts;
  };
  const List<std::string> kept = all_facts();
  for (Node node : model.graph().nodes()) model.graph().edit(node);
  detail::ShapeInference().run(model, true);
  CHECK(kept == all_facts());
}

TEST_CASE("sizes that are written canonically stay the nodes that they are") {
  Model model = from_bytes(read_file(fixture(GENERATE("unet_lora", "llama"))));
  canonicalize(model);
  REQUIRE(count_ops(model, "Shape") > 0);
  const uint64_t before = detail::wiring_of(model.graphs());
  canonicalize_sizes(model);
  CHECK(detail::wiring_of(model.graphs()) == before);
}
