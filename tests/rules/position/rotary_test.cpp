#include <catch2/generators/catch_generators.hpp>

#include <graft/schema/attributes.hpp>

#include "support/optimized.hpp"

using namespace graft;
using namespace graft::test;

namespace {

/// `body` turns `x`, two heads of eight, by `c` and `s`, which have an entry for each pair of lanes.
std::string model(const std::string& body) {
  return R"((float[B,2,S,8] x, float[B,1,S,4] c, float[B,1,S,4] s, float[B,1,S,8] free) => (float[B,2,S,8] y)
      <int64[1] i0 = {0}, int64[1] i1 = {1}, int64[1] i2 = {2}, int64[1] i4 = {4}, int64[1] i8 = {8}, int64[1] last = {-1},
       int64[4] lanes = {0, 0, 0, 8}, int64[5] pairs = {0, 0, 0, 4, 2}, int64[8] twice = {0, 0, 1, 1, 2, 2, 3, 3}> {)" +
         body + "}";
}

constexpr const char* halves = R"(cos = Concat<axis = -1>(c, c) sin = Concat<axis = -1>(s, s)
    a = Slice(x, i0, i4, last) b = Slice(x, i4, i8, last) n = Neg(b) r = Concat<axis = -1>(n, a)
    xc = Mul(x, cos) rs = Mul(r, sin) y = Add(xc, rs))";

constexpr const char* neighbours = R"(cos = Gather<axis = 3>(c, twice) sin = Gather<axis = 3>(s, twice)
    p = Reshape(x, pairs) a, b = Split<axis = -1>(p) n = Neg(b) t = Concat<axis = -1>(n, a) r = Reshape(t, lanes)
    xc = Mul(cos, x) rs = Mul(sin, r) y = Add(rs, xc))";

constexpr const char* products =
    " ac = Mul(a, c) bs = Mul(b, s) as = Mul(a, s) bc = Mul(b, c) u = Sub(ac, bs) v = Add(as, bc) ";

/// Such as `halves 8`: how lanes are paired, and how many are turned.
std::string rotation_in(const std::string& text, const std::string& target = "ort-cpu") {
  Optimized result =
      Optimized::from_text(text, {.target = target, .feeds = {{{{"B", 2}, {"S", 5}}}, {{{"B", 1}, {"S", 1}}}}});
  if (count_ops(result.model, "RotaryEmbedding") == 0) return result.reasons();
  Node node = first_node(result.model, "RotaryEmbedding");
  CHECK(count_ops(result.model, "Add") == 0);
  return fmt::format("{} {}", int_attribute(node, "interleaved", 0) == 0 ? "halves" : "neighbours",
                     int_attribute(node, "rotary_embedding_dim", 0));
}

}  // namespace

TEST_CASE("a rotation is known by where its lanes go") {
  const auto [body, expected] = GENERATE(table<std::string, std::string>({
      {halves, "halves 8"},
      {edited(edited(halves, "n = Neg(b)", "n = Identity(b)"), "sin = Concat<axis = -1>(s, s)",
              "m = Neg(s) sin = Concat<axis = -1>(m, s)"),
       "halves 8"},
      {edited(halves, "y = Add", "y = Sub"), "halves 8"},
      {neighbours, "neighbours 8"},
      // TorchScript's repeat_interleave
      {"counts = Constant<value_ints = [2, 2, 2, 2]>() most = ReduceMax<keepdims = 0>(counts) zero = Squeeze(i0) one = "
       "Squeeze(i1) "
       "copies = Range(zero, most, one) column = Unsqueeze(counts, i1) taken = Less(copies, column) places = "
       "NonZero(taken) "
       "found = Gather(places, zero) " +
           edited(neighbours, "twice", "found"),
       "neighbours 8"},
      {std::string("a, b = Split<axis = -1>(x)") + products + "y = Concat<axis = -1>(u, v)", "halves 8"},
      {std::string("a = Slice(x, i0, i8, last, i2) b = Slice(x, i1, i8, last, i2)") + products +
           "u5 = Unsqueeze(u, last) v5 = Unsqueeze(v, last) t = Concat<axis = -1>(u5, v5) y = Reshape(t, lanes)",
       "neighbours 8"},
  }));
  INFO(body);
  CHECK(rotation_in(model(body), GENERATE("ort-cpu", "onnx")) == expected);
}

TEST_CASE("a rotation may be partial, shared by the batch, or have its heads last or no heads at all") {
  const std::string target = GENERATE("ort-cpu", "onnx");
  const std::string partial =
      edited(edited(model(halves), "[B,2,S,8] x", "[B,2,S,12] w"), "[B,2,S,8] y", "[B,2,S,12] z");
  CHECK(rotation_in(edited(edited(partial, "a = Slice",
                                  "sizes = Concat<axis = 0>(i8, i4) x, rest = Split<axis = -1>(w, sizes) a = Slice"),
                           "Add(xc, rs)", "Add(xc, rs) z = Concat<axis = -1>(y, rest)"),
                    target) == "halves 8");
  CHECK(rotation_in(edited(model(halves), "[B,1,S,4]", "[S,4]"), target) == "halves 8");
  CHECK(rotation_in(edited(edited(model(halves), "B,1,S,", "B,S,1,"), "B,2,S,", "B,S,2,"), target) == "halves 8");
  CHECK(rotation_in(edited(edited(model(halves), "B,1,S,", "B,S,"), "B,2,S,", "B,S,"), target) == "halves 8");
}

TEST_CASE("a rotation is found when no value has the shape of its heads") {
  CHECK(rotation_in(R"((float[B,5,16] x, float[5,1,4,1] c, float[5,1,4,1] s) => (float[B,5,2,1,8] y)
      <int64[5] pairs = {0, 0, 2, 4, 2}, int64[5] heads = {0, 0, 2, 1, 8}> { p = Reshape(x, pairs) a, b = Split<axis = -1>(p) )" +
                    std::string(products) + "t = Concat<axis = -1>(u, v) y = Reshape(t, heads) }") == "neighbours 8");
}

TEST_CASE("what only looks like a rotation stays, with a reason") {
  const auto [text, reason] = GENERATE(table<std::string, std::string>({
      {edited(model(halves), "n = Neg(b)", "n = Identity(b)"), "does not turn pairs"},
      {edited(model(halves), "(n, a)", "(a, n)"), "does not turn pairs"},
      {edited(model(halves), "Mul(x, cos)", "Mul(x, free)"), "does not turn pairs"},
      {edited(model(halves), "(s, s)", "(s, c)"), "does not turn pairs"},
      {edited(model(neighbours), "Gather<axis = 3>(s, twice)", "Concat<axis = 3>(s, s)"), "does not turn pairs"},
      {edited(model(halves), "B,1,S,4", "B,2,S,4"), "its heads differ"},
      {edited(model(halves), "float", "double"), "no RotaryEmbedding for float64"},
  }));
  CHECK_THAT(rotation_in(text), ContainsSubstring(reason));
}

TEST_CASE("a rotation's tables may broadcast, and its batch may be empty") {
  const Setting setting{
      .target = GENERATE("ort-cpu", "onnx"),
      .feeds = {{{{"C", 1}}}, {{{"T", 1}}}, {{{"B", 1}, {"S", 1}}}, {{{"B", 0}, {"C", 0}}}, {{{"S", 0}, {"T", 0}}}}};
  const std::string text = edited(edited(model(halves), "B,1,S,4", "C,1,T,4"), "B,2,S,8] y", "?,2,?,8] y");
  CHECK(Optimized::from_text(text, setting).report.count("rotary") == 1);
}

TEST_CASE("products that meet only by broadcasting are no rotation") {
  CHECK_THAT(rotation_in(R"((float[2,4,6] x, float[6] c, float[2,4,6] s) => (y) <int64[1] first = {0}> {
      a = Gather(x, first) ac = Mul(a, c) xs = Mul(x, s) y = Add(ac, xs) })"),
             ContainsSubstring("products differ in shape"));
  CHECK_THAT(rotation_in(R"((float[2,4,6] x, float[2,4,6] c, float[6] s) => (y) <int64 first = {0}> {
      a = Gather(x, first) r = Gather(a, first) xc = Mul(x, c) rs = Mul(r, s) y = Sub(xc, rs) })"),
             ContainsSubstring("products differ in shape"));
}

TEST_CASE("the standard's RotaryEmbedding becomes ONNX Runtime's") {
  const std::string call =
      GENERATE("RotaryEmbedding<num_heads = 2>(x, cos, sin, ids)",
               "RotaryEmbedding<num_heads = 1, interleaved = 1, rotary_embedding_dim = 8>(x, cos, sin, ids)");
  Optimized result = Optimized::from_text(
      "(float[B,S,16] x, int64[B,S] ids) => (float[B,S,16] y) <float[40,4] cos = random, float[40,4] sin = random> { y "
      "= " +
          call + "}",
      {.opset = 23});
  CHECK(first_node(result.model, "RotaryEmbedding")->domain() == "com.microsoft");
}

TEST_CASE("a rotation fuses with Casts around it, with merged axes, assigned in place, and as DeepSeek writes it") {
  std::string cast =
      edited(edited(model(halves), "float[B,2,S,8] x", "float16[B,2,S,8] x"), "Mul(x, cos)", "Mul(wide, cos)");
  cast = edited(cast, "xc =", "wide = Cast<to = 1>(x) wide_r = Cast<to = 1>(r) xc =");
  CHECK(rotation_in(edited(cast, "Mul(r, sin)", "Mul(wide_r, sin)")) == "halves 8");

  const std::string tiled =
      edited(model(halves), "cos = Concat<axis = -1>(c, c) sin = Concat<axis = -1>(s, s)",
             R"(flat = Constant<value_ints = [0, 1, 0, 4]>() again = Constant<value_ints = [1, 1, 1, 2]>()
      merged = Reshape(angles, flat) all = Tile(merged, again) cos = Cos(all) sin = Sin(all))");
  CHECK(rotation_in(edited(tiled, "float[B,1,S,8] free", "float[B,1,S,2,2] angles")) == "halves 8");

  const std::string neighbouring =
      "a = Slice(x, i0, i8, last, i2) b = Slice(x, i1, i8, last, i2)" + std::string(products);
  CHECK(rotation_in(model(neighbouring + "y = Concat<axis = -1>(u, v)")) == "halves 8");
  const std::string assigned = model(neighbouring + R"(even = Constant<value = int64[4,1] {0, 2, 4, 6}>()
      odd = Constant<value = int64[4,1] {1, 3, 5, 7}>() base = Transpose(x) ut = Transpose(u) vt = Transpose(v)
      half = ScatterND(base, even, ut) whole = ScatterND(half, odd, vt) y = Transpose(whole))");
  CHECK(rotation_in(assigned) == "neighbours 8");
}
