#include <catch2/generators/catch_generators.hpp>

#include <graft/passes/raise_opset.hpp>

#include "support/optimized.hpp"

using namespace graft;
using namespace graft::test;

namespace {

std::string model(const std::string& body) {
  return R"((float[2,4,3,5] x) => (float[?,?,?,?] y) <float[4] scales = {1, 1, 2, 3}, float[4] halves = {1, 1, 0.5, 0.5},
      float[0] none = {}, int64[4] sizes = {2, 4, 6, 7}, int64[1,1,1,2] at = {4, 0}, float[1,1,1,2] new = {7, 8},
      float[1,4] box = {0, 0, 3, 2}, int64[1] image = {1}, float[2,2,3,2] grid = random> {)" +
         body + "}";
}

}  // namespace

TEST_CASE("a model means the same in a later opset") {
  const auto [opset, body] = GENERATE(table<int, std::string>({
      {7, "y = Upsample<scales = [1.0, 1.0, 2.0, 2.0]>(x)"},
      {7, "y = BatchNormalization<spatial = 1>(x, scales, halves, halves, scales)"},
      {9, R"(y = Upsample<mode = "linear">(x, scales))"},
      {9, "y = Slice<starts = [1], ends = [3], axes = [3]>(x)"},
      {9, "y, i = TopK<k = 2>(x)"},
      {9, "y = Scatter<axis = 3>(x, at, new)"},
      {10, "y = Resize(x, scales)"},
      {10, R"(y = Resize<mode = "linear">(x, halves))"},
      {10,
       "c = Clip<min = -0.5>(x) p = Pad<pads = [0, 0, 1, 0, 0, 0, 0, 2], value = 3.0>(c) y = Dropout<ratio = 0.3>(p)"},
      {11, "y = Resize(x, none, none, sizes)"},
      {11, "u = Unsqueeze<axes = [0, 2]>(x) s = Squeeze<axes = [2, 0]>(u) y = ReduceSum<axes = [1]>(s)"},
      {11, "y = Softmax(x)"},
      {11, "y = LogSoftmax<axis = -2>(x)"},
      {11, "y = Softmax<axis = 3>(x)"},
      {11, "a, y = Split<axis = 1, split = [1, 3]>(x)"},
      {13, "a, y = Split<axis = 1>(x)"},
      {13, "m = ReduceMean<axes = [1, -1]>(x) y = ReduceMax(m)"},
      {13, "y = RoiAlign<output_height = 2, output_width = 2>(x, box, image)"},
      {17, R"(y = GridSample<mode = "bicubic">(x, grid))"},
      {17, "p = Slice(x, image, sizes1, last) y = DFT(p)"},
  }));
  INFO(body);
  const std::string original = bytes_of(
      edited(model(body), "float[0] none", "int64[1] sizes1 = {2}, int64[1] last = {-1}, float[0] none"), opset);
  Model raised = from_bytes(original);
  raise_opset(raised, 21);
  const std::string bytes = to_bytes(raised);
  CHECK(raised.graph().opset() == 21);
  CHECK_NOTHROW(check_with_onnx(bytes));
  CHECK(difference(original, bytes) <= float32_tolerance);
}

TEST_CASE("nested graphs and functions are raised with the model") {
  const std::string original = bytes_of(R"((float[2,3,4] x, bool c) => (float[2,1,4] y) {
      a = If(c) <then_branch = t() => (float[2,3,4] p) { p = Softmax(x) }, else_branch = f() => (float[2,3,4] q) { q = LogSoftmax(x) }>
      y = local.F(a) } <domain: "local", opset_import: ["": 12]> F(v) => (w) { w = ReduceMax<axes = [1]>(v) })",
                                        12);
  Model raised = from_bytes(original);
  raise_opset(raised, 23);
  CHECK(raised.functions[0].body->opset() == 23);
  CHECK(raised.ir_version == 11);
  CHECK(difference(original, to_bytes(raised)) <= float32_tolerance);
}

TEST_CASE("a node that cannot be converted leaves the model as it was, and the rule says so") {
  const std::string text = model(
      "u = ReduceMean<axes = [1]>(x) r = Resize(u, halves) t = Transpose<perm = [0, 1, 3, 2]>(r) "
      "s = MatMul(r, t) p = Softmax<axis = 3>(s) y = MatMul(p, r)");
  Model stuck = model_of(text, 10);
  const std::string before = to_bytes(stuck);
  CHECK_THROWS_AS(raise_opset(stuck, 23), Error);
  CHECK(to_bytes(stuck) == before);
  const Optimized result = Optimized::from_text(text, {.target = "onnx", .opset = 10});
  CHECK_THAT(result.reasons(), ContainsSubstring("the opset cannot be raised to 23: Resize"));
}

TEST_CASE("the opset is not raised over a node that would be another one there, or invalid") {
  const std::string call = GENERATE("Gelu(x)", "Col2Im(x, x)", "LayerNormalization(x)", "Unsqueeze(x)");
  Model stuck = model_of("(float[2] x) => (y) { y = " + call + " }", 12);
  CHECK_THROWS_WITH(raise_opset(stuck, 23), ContainsSubstring("cannot be converted"));
  Model norm = model_of("(float[2] x) => (y) { y = LayerNormalization(x, x) }", 12);
  CHECK_NOTHROW(raise_opset(norm, 23));
}

TEST_CASE("the opset stays when no rule needs more") {
  const std::string refused = model(
      "t = Transpose<perm = [0, 1, 3, 2]>(x) s = MatMul(x, t) p = Softmax(s) o = MatMul(p, x) y = Concat<axis = 3>(o, "
      "p)");
  CHECK(Optimized::from_text(refused, {.target = "onnx", .opset = 13}).model.graph().opset() == 13);
}
