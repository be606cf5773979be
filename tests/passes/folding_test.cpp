#include <catch2/generators/catch_generators.hpp>

#include "support/optimized.hpp"

using namespace graft;
using namespace graft::test;

namespace {

/// What is left of `body`, which computes `c` from constants.
std::string left_of(const std::string& body) {
  const std::string text =
      R"((float[1] x) => (y) <float[2,3] w = random, float[40,40] big = random, float[40] row = random,
      int64[1] axis = {1}, int64[2] twice = {2, 2}, int64[4] pads = {0, 1, 1, 0}, int64[2] square = {64, 64}, int64 one = {1},
      float zero = {0}, float half = {0.5}, float tenth = {0.1}, float point3 = {0.3}, float four = {4}, float huge = {1e20},
      int8[2] bytes = {1, 2}, int64[2] numbers = {3, 40}, float[1,1,2,3] image = random, int64[4] size = {1, 1, 3, 4}> {)" +
      body + " y = Mul(x, c) }";
  return Optimized::from_text(text, {.with_rules = false}).ops();
}

}  // namespace

TEST_CASE("what the runner runs is folded") {
  const std::string body =
      GENERATE("c = ReduceSum(w, axis)", "c = Tile(w, twice)", "c = Pad(w, pads)", "c = Trilu(w)", "c = Erf(w)",
               "c = Softmax(w)", "c = Range(half, four, half)", "c = CumSum(w, one)", "c = Gemm<transB = 1>(w, w)",
               "c, places = TopK(w, axis)", R"(c = Resize<mode = "cubic">(image, , , size))",
               // By a weight's kernel piece by piece, and as a weight norm.
               "s = Mul(big, row) m = Max(s, zero) c = Tanh(m)", "n = ReduceL2<axes = [1]>(big) c = Div(big, n)",
               // Through values that are too large to store.
               "e = Expand(half, square) t = Trilu(e) n = Neg(t) c = ReduceSum(n, axis)");
  CHECK(left_of(body) == "Mul");
}

TEST_CASE("what runtimes compute differently, or back ends look for, is left to them") {
  const auto [body, ops] = GENERATE(table<std::string, std::string>({
      {"n = Div(zero, zero) v = Add(w, n) i = ArgMax(v) c = Cast<to = 1>(i)", "ArgMax Cast Mul"},
      {"i = Cast<to = 6>(huge) c = Cast<to = 1>(i)", "Cast Cast Mul"},
      {"p = Pow(numbers, numbers) c = Cast<to = 1>(p)", "Pow Cast Mul"},
      {"c = Range(zero, point3, tenth)", "Range Mul"},
      {"c = Resize(image, , , size)", "Resize Mul"},
      {"c = DequantizeLinear(bytes, half)", "DequantizeLinear Mul"},
      {"e = Expand(half, square) c = Trilu(e)", "Expand Trilu Mul"},
  }));
  CHECK(left_of(body) == ops);
}

TEST_CASE("a node is not folded with the default of an attribute that its caller gives") {
  CHECK_THAT(Optimized::from_text(R"((float[2] x) => (float[2] y) { y = local.f<slope = 0.5>(x) }
      <domain: "local", opset_import: ["": 17]>
      f<slope>(a) => (b) { k = Constant<value = float[2] {-1, -2}>() c = LeakyRelu<alpha: float = @slope>(k) b = Mul(a, c) })")
                 .ops(),
             ContainsSubstring("f"));
}
