#include <catch2/generators/catch_generators.hpp>

#include "support/models.hpp"
#include "support/runtime.hpp"

#include <graft/analysis/contradiction.hpp>
#include <graft/analysis/shape_inference.hpp>

using namespace graft;
using namespace graft::test;

namespace {

std::string shape_of(const std::string& text, std::string_view name = "y") {
  Model model = model_of(text);
  Value value = value_named(model, name);
  return value->has_shape() ? to_string(value->shape()) : "unknown";
}

}  // namespace

TEST_CASE("a slice of a stored table takes the length of what it meets, and so does one from the end") {
  const std::string text =
      R"((float[S] x, float[P] past) => (y) <float[20] table = random, int64[1] far = {99999999999}> {
      s = Shape(x) p = Shape(past) t = Add(p, s) all = Concat<axis = 0>(past, x) zero = Sub(s, s) back = Neg(s)
      start = Slice(table, zero, t) sum = Add(start, all) y = Slice(table, p, t) z = Slice(x, back, far) })";
  CHECK(shape_of(text) == "[S]");
  CHECK(shape_of(text, "z") == "[S]");
}

TEST_CASE("quantised products have shapes") {
  CHECK(
      shape_of(
          R"((float[B,2] x, int8[2,5] w) => (y) { q, scale, zero = DynamicQuantizeLinear(x) y = MatMulInteger(q, w, zero) })") ==
      "[B,5]");
  CHECK(shape_of(R"((int64[B,S] ids, uint8[9,8] table, float[9,1] scales) => (y) {
      y = com.microsoft.GatherBlockQuantized<block_size = 16>(table, ids, scales) })") == "[B,S,16]");
}

TEST_CASE("inferred shapes are those that ONNX Runtime produces") {
  const std::string body = GENERATE(
      "y = Conv<strides = [2, 2], pads = [1, 1, 1, 1]>(x, w)", "y = Conv<dilations = [2, 1], strides = [1, 3]>(x, w)",
      R"(y = Conv<auto_pad = "SAME_UPPER", strides = [2, 3]>(x, w))",
      "y = ConvTranspose<strides = [2, 2], output_padding = [1, 0], pads = [1, 0, 0, 1]>(x, w)",
      "y = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(x)", "y = GlobalAveragePool(x)", "y = Resize(x, , scales)",
      "y = Slice(x, one, minus_one, three)", "y = Slice(x, one, far, two, two)",
      "y = Slice(x, minus_one, before, two, minus_one)", "y = Slice(x, before, three, three)", "y = Pad(x, pads)",
      "y = Flatten<axis = -2>(x)", "y = Transpose(x)", "y = Unsqueeze(x, minus_one)", "y, other = Split<axis = 1>(x)",
      "y = Concat<axis = 3>(x, x)", "y = Gather<axis = 2>(x, one)", "y = ReduceSum<keepdims = 0>(x, two)",
      "y = ArgMax<axis = -1>(x)", "y = DepthToSpace<blocksize = 2>(x)", "s = Shape(x) y = ConstantOfShape(s)",
      "s = Shape<start = -2>(x) y = Expand(one, s)", "y, i = TopK(x, two)",
      "n = Size(x) a = Squeeze(one) b = Squeeze(three) y = Range(a, n, b)",
      "t = Transpose<perm = [0, 1, 3, 2]>(x) y = MatMul(x, t)", R"(y = Einsum<equation = "...ij,...kj->...ik">(x, x))",
      "s = Shape(x) b = Gather(s, one) h = Div(b, two) t = Concat<axis = 0>(h, minus_one) y = Reshape(x, t)");
  INFO(body);
  const std::string bytes = bytes_of(R"((float[B,4,H,W] x) => (y)
      <float[4,4,3,3] w = random, float[4] scales = {1, 1, 2, 0.5}, int64[8] pads = {0, 0, 1, 2, 0, 0, 3, 0}, int64[1] one = {1},
       int64[1] two = {2}, int64[1] three = {3}, int64[1] minus_one = {-1}, int64[1] far = {9223372036854775807},
       int64[1] before = {-9223372036854775807}> {)" +
                                     body + "}");
  Model model = from_bytes(bytes);
  for (const Feed& feed : {Feed{{{"B", 2}, {"H", 7}, {"W", 10}}}, Feed{{{"B", 1}, {"H", 8}, {"W", 5}}}}) {
    detail::SizeRelations sizes;
    for (const auto& [name, size] : feed.sizes) sizes.learn_equal(Dim::named(name), size);
    Facts facts = value_named(model, "y")->facts;
    sizes.resolve(facts);
    const std::vector<int64_t> actual = run_model(bytes, feed)[0].shape;
    CHECK(to_string(facts.shape.value_or(Shape{})) == to_string(Shape(actual.begin(), actual.end())));
  }
}

TEST_CASE("sizes are followed through shape plumbing") {
  CHECK(shape_of(R"((float[B,S,320] x) => (y) <int64[1] zero = {0}, int64[1] heads = {8}, int64[2] rest = {-1, 40}> {
      s = Shape(x) b = Gather(s, zero) bn = Mul(b, heads) t = Concat<axis = 0>(bn, rest) y = Reshape(x, t) })") ==
        "[8*B,S,40]");
  CHECK(shape_of("(float[B,S] x, float[B,P] past) => (y) { y = Concat<axis = 1>(past, x) }") == "[B,P+S]");
}

TEST_CASE("Concat, MatMul and Reshape imply equal sizes") {
  CHECK(shape_of("(float[A,2] a, float[B,2] b) => (y, c) { y = Add(a, b) c = Concat<axis = 1>(a, b) }") == "[A,2]");
  CHECK(shape_of("(float[B,K] x, float[40,8] w) => (y) { y = MatMul(x, w) }", "x") == "[B,40]");
  CHECK(shape_of("(float[N,2] x) => (y) <int64[2] s = {4, 6}> { y = Reshape(x, s) }", "x") == "[12,2]");
}

TEST_CASE("what holds only in a branch is not learned") {
  CHECK(shape_of(R"((float[B,K] x, float[40,8] w, bool c) => (y) {
      y = If(c) <then_branch = a() => (p) { p = MatMul(x, w) }, else_branch = b() => (q) { q = Relu(x) }> })",
                 "x") == "[B,K]");
}

TEST_CASE("of a declared shape only the rank counts, and only for an unknown operator") {
  CHECK(shape_of("(float[B,4] x) => (float[1,9] y) { y = Relu(x) }") == "[B,4]");
  CHECK_THAT(shape_of("(float[B,4] x) => (float[B,9] y) { y = local.Mystery(x) }"),
             Catch::Matchers::Matches(R"(\[\?\d+,\?\d+\])"));
  CHECK(shape_of("(float[B,4] x) => (y) { y = local.Mystery(x) }") == "unknown");
  CHECK(shape_of("(float[B,4] x, int64[N] s) => (float[2,2] y) { y = Reshape(x, s) }") != "[2,2]");
}

TEST_CASE("a carried value keeps only the sizes that the loop's body confirms") {
  const std::string loop = R"((float[B,4] x, int64 n) => (y) {
      y = Loop(n, , x) <body = g(int64 i, bool go, float[B,4] v) => (go, w) { w = Relu(v) }> })";
  CHECK(shape_of(loop) == "[B,4]");
  const std::string growing = edited(loop, "Relu(v)", "Concat<axis = 1>(v, x)");
  CHECK_THAT(shape_of(growing, "v"), ContainsSubstring("[B,?"));
  CHECK_THAT(shape_of(growing), ContainsSubstring("[B,?"));
}

TEST_CASE("a function's body has the facts that all of its calls share") {
  const std::string text = R"((float[2,8] a, float[3,8] b) => (y, z) { y = local.F(a) z = local.F(b) }
      <domain: "local", opset_import: ["": 17, "local": 1]> F(p) => (q) { t = local.G(p) q = Relu(t) }
      <domain: "local", opset_import: ["": 17]> G(m) => (n) { n = Transpose(m) })";
  CHECK(shape_of(text, "y") == "[8,2]");
  CHECK(shape_of(text, "z") == "[8,3]");
  CHECK_THAT(shape_of(text, "q"), ContainsSubstring("[8,?"));
  CHECK_THAT(shape_of(text, "n"), ContainsSubstring("[8,?"));
}

TEST_CASE("parts that provably do not fit give a Concat no shape") {
  const Model model = model_of("(float[B,1,P,8] past, float[B,8,S,1] x) => (y) { y = Concat<axis = 2>(past, x) }");
  CHECK(!model.graph().outputs()[0]->has_shape());
}

TEST_CASE("shapes are not blamed for a Concat whose axis is out of range") {
  const auto blame = [](const std::string& axis) {
    Model model = model_of("(float[2,3] a, float[2,4] b) => (y) { y = Concat<axis = " + axis + ">(a, b) }");
    return detail::contradiction_at(first_node(model, "Concat"));
  };
  CHECK(blame("-2").ends_with("do not fit"));
  for (const char* axis : {"-1", "2", "9223372036854775807"}) CHECK(blame(axis).empty());
}

TEST_CASE("inference that resumes sees each kind of change") {
  Model model = model_of(R"((float[B,6] x, float[7] other) => (y) <int64[2] sizes = {0, -1}, int64[1] axes = {0}> {
      r = Reshape(x, sizes) t = Transpose<perm = [0, 1]>(r) u = Unsqueeze(t, axes) y = Relu(u) })");
  Graph& graph = model.graph();
  const auto resumed = [&] {
    detail::ShapeInference().run(model, true);
    return to_string(value_named(model, "y")->shape());
  };
  CHECK(resumed() == "[1,B,6]");
  graph.edit(first_node(model, "Transpose")).attributes = {{"perm", Ints{1, 0}}};
  CHECK(resumed() == "[1,6,B]");
  graph.set_input(first_node(model, "Reshape"), 1, graph.add_constant(Tensor::of(Ints{-1, 3})));
  CHECK(resumed() == "[1,3,2*B]");
  graph.edit(first_node(model, "Unsqueeze")->input(1)).tensor = Tensor::of(Ints{2});
  CHECK(resumed() == "[3,2*B,1]");
  graph.edit(value_named(model, "y")).facts.shape = Shape{5};
  CHECK(resumed() == "[3,2*B,1]");
  graph.replace_uses(value_named(model, "u"), value_named(model, "other"));
  CHECK(resumed() == "[7]");
}

TEST_CASE("inference that resumes learns the same equalities again") {
  Model model = model_of(R"((float[S] x, bool[S] keep, float[5] five) => (y, z) {
      some = NonZero(keep) row = Squeeze<axes = [0]>(some) picked = Gather(x, row) one = Unsqueeze<axes = [0]>(picked)
      other = Unsqueeze<axes = [0]>(five) z = Concat<axis = 0>(one, other) y = Relu(picked) })",
                         11);
  for (int run = 0; run < 3; ++run) {
    CHECK(to_string(value_named(model, "y")->shape()) == "[5]");
    detail::ShapeInference().run(model, true);
  }
}

TEST_CASE("Gemm takes any rank from opset 29 on") {
  CHECK(to_string(
            model_of("(float[2,3,4] x, float[4,5] w) => (y) { y = Gemm(x, w) }", 29).graph().outputs()[0]->shape()) ==
        "[2,3,5]");
}
