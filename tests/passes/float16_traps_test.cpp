// Models that a plain conversion to float16 breaks. ONNX Runtime's CPU computes most of them in float32 all the same,
// so our runner, which rounds each result, is the judge too.

#include <catch2/generators/catch_generators.hpp>

#include <graft/passes/float16.hpp>
#include <graft/runner/overflows.hpp>

#include "support/optimized.hpp"

using namespace graft;
using namespace graft::test;

namespace {

Optimized converted(const std::string& text, int opset = 17, const Feed& feed = {},
                    const Float16Options& options = {.keep_io_types = true}) {
  return Optimized::from_text(text,
                              {.opset = opset, .tolerance = float16_tolerance, .feeds = {feed}, .float16 = options});
}

ElementType type_of_input(Optimized& result, const char* op, size_t input) {
  return first_node(result.model, op)->input(input)->type();
}

}  // namespace

TEST_CASE("what float16 cannot hold is found by structure") {
  const auto [text, opset] = GENERATE(table<std::string, int>({
      {R"((float[N,4] x) => (float[N,4] y) <float low = {0.1}> { a = local.Limit(x, low) y = local.Limit(a) }
          <domain: "local", opset_import: ["": 17]> Limit(x, low) => (y) { n = Neg(x) y = Clip(n, low) })",
       17},
      {R"((float[N,3] x) => (float[N,3] y) { a = local.Shift<by = float[1] {2}>(x) y = local.Shift<by = float[1] {5}>(a) }
          <domain: "local", opset_import: ["": 17]> Shift<by>(x) => (y) {
          size = Shape(x) full = ConstantOfShape<value: tensor = @by>(size) y = Add(x, full) })",
       17},
      {"(float[N,8] x) => (float[8,N] y) { r = Relu(x) c = Clip<min = 1e-10>(r) t = Transpose(c) y = Log(t) }", 10},
      {R"((float[N,256] x, int8[256,16] w) => (float[N,8] y) <float w_scale = {0.001}> {
          q, scale, zero = DynamicQuantizeLinear(x) sums = MatMulInteger(q, w, zero) wide = Cast<to = 1>(sums)
          gate, value = Split<axis = 1>(wide) step = Mul(scale, w_scale) a = Mul(gate, step) b = Mul(value, step) y = Add(a, b) })",
       17},
  }));
  const Feed feed{.values = {{"w", {60, -55, 50}}}};
  CHECK(runner_error(bytes_of(text, opset), converted(text, opset, feed).bytes, feed) <= float16_tolerance);
}

TEST_CASE("an input that is read as whole numbers stays in float32, with a note") {
  Optimized result = converted(R"((float[N,6] tokens) => (float[N,6,2] y) <float[3000,2] table = random> {
      ids = Cast<to = 6>(tokens) rows = Gather(table, ids) y = Tanh(rows) })",
                               17, {.values = {{"tokens", {2049, 2999}}}}, {});
  CHECK(result.model.graph().inputs()[0]->type() == ElementType::Float32);
  CHECK_THAT(result.notes(), ContainsSubstring("whole numbers"));
}

TEST_CASE("coordinates are computed in float32") {
  Optimized grid = converted(
      R"((float[1,1,4,1600] image, float[1,4,8,2] flow) => (float[1,1,4,8] y) <float[2] middle = {799.5, 1.5}> {
      grid = Div(flow, middle) y = GridSample(image, grid) })");
  CHECK(type_of_input(grid, "Div", 0) == ElementType::Float32);
  CHECK(type_of_input(grid, "GridSample", 1) == ElementType::Float32);
  Optimized boxes = converted(R"((float[1,9,4] boxes, float[1,1,9] scores, int64[9,1] label) => (int64[K,3] y)
      <float gap = {4096}, int64[1] most = {9}, float[1] overlap = {0.45}> {
      place = Cast<to = 1>(label) offset = Mul(place, gap) moved = Add(boxes, offset) y = NonMaxSuppression(moved, scores, most, overlap) })");
  CHECK(type_of_input(boxes, "Add", 0) == ElementType::Float32);
}

TEST_CASE("the search finds a quotient of numbers that vanish in float16") {
  const std::string text =
      R"((float[N,8] x) => (float[N,8] y) <float[8,8] v = random, float[8,8] w = random, float small = {1e-4}> {
      s = Mul(x, small) t = Mul(s, small) re = MatMul(t, v) im = MatMul(t, w) ratio = Div(im, re) y = Atan(ratio) })";
  const Float16Options search{.keep_io_types = true,
                              .overflows = [](const Model& model) { return find_overflows(model, cpu(), {}); }};
  CHECK(runner_error(bytes_of(text), converted(text, 17, {}, search).bytes) <= float16_tolerance);
}

TEST_CASE("the norm weights of a GroupQueryAttention have the type of its queries") {
  const std::string original = bytes_of(R"((float[1,3,32] x) => (float[1,3,32] y)
      <float[32,16] w = random, float[16] qn = random, float[16] kn = random, int32[1] last = {2}, int32 total = {3}> { k = MatMul(x, w)
      y, pk, pv = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 1>(x, k, k, , , last, total, , , , , , , , qn, kn) })",
                                        21);
  Model model = from_bytes(original);
  convert_to_float16(model, {.keep_io_types = true});
  Node attention = first_node(model, "GroupQueryAttention");
  CHECK(attention->input(14)->type() == attention->input(0)->type());
  CHECK(attention->input(15)->type() == attention->input(0)->type());
}
