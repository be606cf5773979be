#include <catch2/generators/catch_generators.hpp>

#include "support/optimized.hpp"

using namespace graft;
using namespace graft::test;

namespace {

std::string ops_after(const std::string& body, int opset = 17) {
  return Optimized::from_text(
             R"((float[B,4,6] x, float[B,4,6] z) => (y) <float zero = {0}, float three = {3}, float six = {6},
      float large = {8388608}, float[6] w = random, int64[1] i0 = {0}, int64[1] i1 = {1}, int64[1] i2 = {2}, int64[1] i4 = {4},
      int64[1] i6 = {6}, int64[1] last = {-1}> {)" +
                 body + "}",
             {.opset = opset})
      .ops();
}

}  // namespace

TEST_CASE("chains of bounds, factors and terms become one node") {
  CHECK(ops_after("a = Relu(x) b = Min(a, six) y = Max(three, b)") == "Clip");
  CHECK(ops_after("a = Relu(x) y = Relu(a)") == "Relu");
  CHECK(ops_after("a = Min(x, three) y = Max(a, six)") == "Clip");
  CHECK(ops_after("a = Relu(x) y = Min(a, six)", 10) == "Clip");
  CHECK(ops_after("a = Mul(x, three) b = Div(a, six) y = Mul(w, b)") == "Mul");
  CHECK(ops_after("a = Sub(x, three) y = Add(a, w)") == "Sub");
}

TEST_CASE("a term that rounds, a zero whose sign shows and a shared step stay") {
  CHECK(ops_after("a = Add(x, large) y = Sub(a, large)") == "Add Sub");
  CHECK(ops_after("a = Add(x, zero) y = Div(z, a)") == "Add Div");
  CHECK(ops_after("a = Add(x, zero) y = Sigmoid(a)") == "Sigmoid");
  CHECK(ops_after("a = Mul(x, three) b = Mul(a, six) y = Add(a, b)") == "Mul Mul Add");
}

TEST_CASE("HardSigmoid and HardSwish are fused where the opset has them") {
  const std::string ramp =
      GENERATE("a = Add(x, three) c = Clip(a, zero, six)", "a = Add(x, three) r = Relu(a) c = Min(r, six)");
  CHECK(ops_after(ramp + " y = Div(c, six)") == "HardSigmoid");
  CHECK(ops_after(ramp + " p = Mul(x, c) y = Div(p, six)") == "HardSwish");
  CHECK(ops_after(ramp + " g = Div(c, six) y = Mul(g, x)", 13) == "HardSigmoid Mul");
  CHECK(ops_after(ramp + " y = Div(c, three)") == "Add Clip Div");
}

TEST_CASE("a reduction keeps its own axes, and an operator broadcasts by itself") {
  CHECK(ops_after("s = ReduceSum<keepdims = 0>(x, last) m = Div(s, six) y = Unsqueeze(m, last)") == "ReduceMean");
  CHECK(ops_after("s = ReduceMax<keepdims = 0, axes = [1]>(x) y = Unsqueeze(s, last)") == "ReduceMax Unsqueeze");
  CHECK(ops_after("n = ReduceL2<axes = [1]>(x) s = Shape(x) e = Expand(n, s) y = Div(x, e)") == "ReduceL2 Div");
  CHECK(ops_after("s = Shape(x) e = Expand(w, s) y = Add(e, three)").ends_with("Expand Add"));
}

TEST_CASE("Concats and Slices are merged") {
  CHECK(ops_after("a = Concat<axis = 2>(x, x) y = Concat<axis = -1>(z, a)") == "Concat");
  CHECK(ops_after("a = Concat<axis = 1>(x, x) y = Concat<axis = 2>(a, a)") == "Concat Concat");
  CHECK(ops_after("a = Slice(x, i1, i6, last, i2) b = Slice(a, i1, i4, last) y = Slice(b, i0, last, i0)") == "Slice");
  CHECK(ops_after("a = Slice(x, i4, i6, last) b = Slice(x, i0, i4, last) y = Concat<axis = 2>(a, b)") ==
        "Split Concat");
  CHECK(ops_after("a = Slice(x, i2, i6, last) b = Slice(x, i0, i4, last) y = Add(a, b)") == "Slice Slice Add");
}

TEST_CASE("a ScatterND goes only if it assigns every element in order") {
  const std::string text =
      R"((float[3,2] x, float[3,2] u) => (y) <int64[3,1] at = {0, 1, 2}> { s = ScatterND(x, at, u) y = Neg(s) })";
  CHECK(Optimized::from_text(text).ops() == "Neg");
  CHECK(Optimized::from_text(edited(text, "0, 1, 2", "0, 2, 1")).ops() == "ScatterND Neg");
}

TEST_CASE("an initial state of zeros is left out") {
  const std::string text =
      R"((float[S,B,3] x) => (y) <float[1,8,3] w = random, float[1,8,2] r = random, int64[1] one = {1}, int64[1] two = {2}> {
      b = Shape<start = 1, end = 2>(x) s = Concat<axis = 0>(one, b, two) h = ConstantOfShape<value = float[1] {0}>(s)
      y = LSTM<hidden_size = 2>(x, w, r, , , h, h) })";
  CHECK(Optimized::from_text(text).ops() == "LSTM");
  CHECK(Optimized::from_text(edited(text, "{0}", "{0.5}")).report.fired.empty());
}

TEST_CASE("attention fuses after SplitToSequence") {
  Optimized result =
      Optimized::from_text(R"((float[B,S,16] x) => (y) <float[16,48] w = random, int64[5] split = {0, 0, 3, 2, 8},
      int64 i0 = {0}, int64 i1 = {1}, int64 i2 = {-1}> { p = MatMul(x, w) r = Reshape(p, split) t = Transpose<perm = [2, 0, 3, 1, 4]>(r)
      parts = SplitToSequence<keepdims = 0>(t) q = SequenceAt(parts, i0) k = SequenceAt(parts, i1) v = SequenceAt(parts, i2)
      kt = Transpose<perm = [0, 1, 3, 2]>(k) l = MatMul(q, kt) a = Softmax(l) y = MatMul(a, v) })");
  CHECK(result.report.count("attention") == 1);
  CHECK(count_ops(result.model, "Split") == 1);
}

TEST_CASE("Softmax and attention fuse as Keras and JAX spell them") {
  const std::string shifted =
      "m = ReduceMax<keepdims = 0, axes = [1]>(x) u = Unsqueeze(m, i1) d = Sub(x, u) e = Exp(d) s = ReduceSum(e, i1) ";
  CHECK(ops_after(shifted + "y = Div(e, s)") == "Softmax");
  CHECK(ops_after(shifted + "l = Log(s) y = Sub(d, l)") == "LogSoftmax");
  CHECK(ops_after("e = Exp(x) s = ReduceSum(e, i1) y = Div(e, s)") == "Exp ReduceSum Div");

  const Optimized result =
      Optimized::from_text(R"((float[B,N,6] x) => (y) <float[6,2,4] wq = random, float[6,2,4] wk = random,
      float[2,4,6] wo = random> { q = Einsum<equation = "abc,cde->abde">(x, wq) k = Einsum<equation = "abc,cde->abde">(x, wk)
      l = Einsum<equation = "aecd,abcd->acbe">(k, q) p = Softmax(l) o = Einsum<equation = "acbe,aecd->abcd">(p, k)
      y = Einsum<equation = "abcd,cde->abe">(o, wo) })",
                           with_plain_sizes());
  CHECK(result.ops() == "MatMul MatMul MultiHeadAttention MatMul");
}

TEST_CASE("attention fuses where its Einsum may broadcast keys against values") {
  const Setting setting{.feeds = {{}, {.shapes = {{"k", {3, 1, 2, 4}}}}, {.shapes = {{"v", {3, 1, 2, 4}}}}}};
  const Optimized result = Optimized::from_text(R"((float[B,N,2,4] q, float[B,N,2,4] k, float[B,N,2,4] v) => (y) {
      s = Einsum<equation = "aecd,abcd->acbe">(k, q) p = Softmax(s) y = Einsum<equation = "acbe,aecd->abcd">(p, v) })",
                                                setting);
  CHECK(result.report.count("attention") == 1);
}

TEST_CASE("twin DequantizeLinear nodes stay apart") {
  CHECK(Optimized::from_text(
            R"((uint8[2,3] x) => (y) <float s = {0.1}> { a = DequantizeLinear(x, s) b = DequantizeLinear(x, s)
      n = Neg(a) y = Add(n, b) })")
            .ops() == "DequantizeLinear DequantizeLinear Neg Add");
}

TEST_CASE("assignments that fill an axis become a Concat, and others stay") {
  const auto [first, second, is_joined] = GENERATE(table<std::string, std::string, bool>({
      {"2, 3", "0, 1", true},
      {"1, 3", "0, 2", true},
      {"0, 1", "1, 2", false},
      {"0, 3", "1, 2", false},
      {"1, 0", "2, 3", false},
  }));
  CAPTURE(first, second);
  const Optimized result = Optimized::from_text(fmt::format(R"((float[4,B] x, float[2,B] a, float[2,B] b) => (y)
      <int64[2,1] i = {{{}}}, int64[2,1] j = {{{}}}> {{ h = ScatterND(x, i, a) y = ScatterND(h, j, b) }})",
                                                            first, second));
  CHECK(result.report.count("scatters-as-concat") == (is_joined ? 1 : 0));
}
