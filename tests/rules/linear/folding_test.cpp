#include <catch2/generators/catch_generators.hpp>

#include "support/optimized.hpp"

using namespace graft;
using namespace graft::test;

namespace {

std::string image_model(const std::string& body) {
  return R"((float[B,4,5,6] x) => (y) <float[4,2,3,3] w = random, float[4] b = random, float[4,1,1] k = random, float[6] row = random,
      float[4] g = random, float[4] t = random, float[4] m = random, float[4] v = {1, 2, 0.5, 3}, float hundred = {100},
      int64[8] p = {0, 0, 1, 0, 0, 0, 1, 1}> {)" +
         body + "}";
}

std::string ops_after(const std::string& body, int opset = 17) {
  return Optimized::from_text(image_model(body), {.opset = opset}).ops();
}

}  // namespace

TEST_CASE("norms, factors and terms fold into the convolution before them") {
  const std::string op = GENERATE("Conv", "ConvTranspose");
  const std::string conv = "c = " + op + GENERATE("<group = 2>(x, w, b) ", "<group = 2, pads = [1, 1, 1, 1]>(x, w) ");
  CHECK(ops_after(conv + "n = BatchNormalization<epsilon = 0.1>(c, g, t, m, v) a = Mul(k, n) y = Sub(a, k)",
                  GENERATE(11, 17)) == op);
  CHECK(ops_after(conv + "a = Mul(c, k) y = Add(a, c)") == op + " Mul Add");
  CHECK(ops_after(conv + "y = Sub(k, c)") == op + " Sub");
}

TEST_CASE("a factor folds into the layer after it, and a small term into one without padding") {
  CHECK(ops_after("n = BatchNormalization(x, g, t, m, v) y = Conv<group = 2>(n, w)") == "Conv");
  CHECK(ops_after("a = Mul(x, k) y = ConvTranspose<group = 2, pads = [1, 1, 1, 1]>(a, w)") == "ConvTranspose");
  CHECK(ops_after("a = Add(x, k) y = Conv<group = 2, pads = [1, 1, 1, 1]>(a, w)") == "Add Conv");
  CHECK(ops_after("a = Add(x, k) y = Conv<group = 2, auto_pad = \"SAME_UPPER\">(a, w)") == "Add Conv");
  CHECK(ops_after("a = Add(x, hundred) y = Conv<group = 2>(a, w)") == "Add Conv");
  CHECK(ops_after("a = Mul(x, row) y = Conv<group = 2>(a, w)") == "Mul Conv");
}

TEST_CASE("a shared weight is not rescaled, nor one that would overflow") {
  CHECK_THAT(
      Optimized::from_text(
          image_model("c = Conv<group = 2>(x, w) a = Mul(c, k) n = Neg(x) d = Conv<group = 2>(n, w) y = Add(a, d)"))
          .reasons(),
      ContainsSubstring("its weight is shared"));
  // The bits of 30,000 and 4.
  CHECK_THAT(
      Optimized::from_text(
          R"((float16[1,1] x) => (y) <float16[1,1] w = {30547}, float16 four = {17408}> { p = Gemm(x, w) y = Mul(p, four) })",
          {.feeds = {}})
          .reasons(),
      ContainsSubstring("would overflow"));
}

TEST_CASE("a dense layer of a matrix becomes one Gemm") {
  const std::string text =
      R"((float[B,4] x) => (y) <float[4,3] w = random, float[3] b = random, float[3] g = random, float[4] k = random> {
      s = Sub(x, k) p = MatMul(s, w) a = Add(b, p) m = Mul(a, g) y = Add(m, b) })";
  CHECK(Optimized::from_text(text).ops() == "Gemm");
  CHECK(Optimized::from_text(edited(text, "[B,4]", "[B,S,4]")).ops() == "Sub MatMul Add Mul Add");
}

TEST_CASE("a head that is tied to the embedding reads the table as it is stored") {
  const std::string text = R"((int64[B,S] ids) => (y) <float[8192,8] table = random> {
      e = Gather(table, ids) h = Tanh(e) t = Transpose(table) y = MatMul(h, t) })";
  const Optimized result = Optimized::from_text(text, {.feeds = {{}, {{{"B", 0}}}, {{{"S", 0}}}}});
  CHECK_THAT(result.ops(), ContainsSubstring("Gemm") && !ContainsSubstring("Transpose"));
  CHECK(result.bytes.size() < 300'000);
  CHECK(Optimized::from_text(edited(text, "[B,S]", "[S]")).ops() == "Gather Tanh Gemm");
  CHECK(Optimized::from_text(text, {.target = "onnx"}).ops() == "Gather Tanh Transpose MatMul");
}

TEST_CASE("a Pad joins a window only where that is exact") {
  CHECK(ops_after("a = Pad(x, p) y = Conv<group = 2, pads = [0, 1, 0, 0], strides = [2, 2]>(a, w)") == "Conv");
  CHECK(ops_after("a = Pad(x, p) y = AveragePool<kernel_shape = [2, 2]>(a)") == "AveragePool");
  CHECK(ops_after("r = Relu(x) a = Pad(r, p) y = MaxPool<kernel_shape = [2, 2]>(a)") == "Relu MaxPool");
  CHECK(ops_after("a = Pad(x, p) y = MaxPool<kernel_shape = [2, 2]>(a)") == "Pad MaxPool");
  CHECK(ops_after("a = Pad(x, p) y = AveragePool<kernel_shape = [3, 3], pads = [1, 1, 0, 0]>(a)") == "Pad AveragePool");
  CHECK(ops_after("a = Pad(x, p, hundred) y = Conv<group = 2>(a, w)") == "Pad Conv");
  CHECK(ops_after("a = Pad<mode = \"edge\">(x, p) y = Conv<group = 2>(a, w)") == "Pad Conv");
}
