// The fusions that only GPU targets have.

#include <catch2/generators/catch_generators.hpp>

#include "support/optimized.hpp"

using namespace graft;
using namespace graft::test;

namespace {

/// `before` makes `a` from `x`, and `after` makes `y` from the norm's result `n`.
std::string around_norm(const std::string& before, const std::string& after) {
  return R"((float[B,8,4,6] x, float[B,8,4,6] other, float[B,8,1,1] time, float[B,4,6,8] last) => (y)
      <int64[3] groups = {0, 2, -1}, int64[4] image = {0, 8, 4, 6}, float[2] s = random, float[2] b = random,
       float[8,1,1] gamma = random, float[8,1,1] beta = random, float[8,8,3,3] w = random, float[8] c = random,
       float[4] twice = {1, 1, 2, 2}, int64[8] pads = {0, 0, 0, 0, 0, 0, 1, 2}> {)" +
         before + R"( g = Reshape(a, groups) i = InstanceNormalization<epsilon = 0.3>(g, s, b) r = Reshape(i, image)
      m = Mul(r, gamma) n = Add(m, beta) )" +
         after + "}";
}

Optimized on_cuda(const std::string& text, int opset = 17) {
  return Optimized::from_text(text, with_plain_sizes({.target = "ort-cuda", .opset = opset}));
}

std::string geglu(int width) {
  return fmt::format(R"((float[B,2,{0}] x) => (y) <float[{0}] bias = random, int64[2] sizes = {{{1}, {1}}}> {{
      s = Add(x, bias) value, gate = Split<axis = -1>(s, sizes) g = com.microsoft.Gelu(gate) y = Mul(value, g) }})",
                     width, width / 2);
}

}  // namespace

TEST_CASE("a GroupNorm takes its SiLU and the sum before it") {
  const auto [before, after, ops] = GENERATE(table<std::string, std::string, std::string>({
      {"a = Neg(x)", "y = Neg(n)", "Neg Transpose GroupNorm Transpose Neg"},
      {"a = Neg(x)", "t = Sigmoid(n) y = Mul(n, t)", "Neg Transpose GroupNorm Transpose"},
      {"a = Neg(x)", "t = Sigmoid(n) u = Mul(n, t) y = Sub(u, n)",
       "Neg Transpose GroupNorm Transpose QuickGelu Transpose Sub"},
  }));
  CHECK(on_cuda(around_norm(before, after)).ops() == ops);
  CHECK(Optimized::from_text(around_norm(before, after)).report.count("group-norm") == 0);
}

TEST_CASE("a GroupNorm is fused after a stride on sizes that are not known") {
  const std::string text =
      R"((float[B,4,H,W] x) => (y) <int64[3] groups = {0, 2, -1}, float[2] s = random, float[2] b = random,
      float[4,4,3,3] w = random> { h = Conv<strides = [2, 2]>(x, w) g = Reshape(h, groups) i = InstanceNormalization(g, s, b)
      image = Shape(h) y = Reshape(i, image) })";
  CHECK(Optimized::from_text(text, {.target = "ort-cuda", .feeds = {{{{"H", 6}, {"W", 9}}}}}).ops() ==
        "Transpose NhwcConv GroupNorm Transpose");
}

TEST_CASE("the standard's GroupNormalization is read too") {
  CHECK(on_cuda(R"((float[B,8,5] x) => (y) <float[8] s = random, float[8] b = random> {
      y = GroupNormalization<num_groups = 4, epsilon = 0.2>(x, s, b) })",
                21)
            .report.count("group-norm") == 1);
}

TEST_CASE("a GroupNorm that the kernel cannot take, or that is none, stays") {
  const std::string plain = around_norm("a = Neg(x)", "y = Neg(n)");
  const std::string odd = edited(edited(plain, "{0, 2, -1}", "{0, 8, -1}"), "float[2]", "float[8]");
  CHECK_THAT(on_cuda(odd).reasons(), ContainsSubstring("target ort-cuda has no GroupNorm for groups of size 1"));
  const std::string across_samples = edited(edited(plain, "{0, 2, -1}", "{1, 2, -1}"), "{0, 8, 4, 6}", "{-1, 8, 4, 6}");
  CHECK_THAT(on_cuda(across_samples).reasons(), ContainsSubstring("not provably runs of one sample's channels"));
  // A gain for each row stays outside.
  CHECK(on_cuda(edited(plain, "float[8,1,1] gamma", "float[4,1] gamma")).ops() ==
        "Neg Transpose GroupNorm Mul Add Transpose Neg");
}

TEST_CASE("channels stay last from one layer to the next") {
  const std::string conv = "f = Transpose<perm = [0, 3, 1, 2]>(last) h = Conv<pads = [1, 1, 1, 1]>(f, w, c) ";
  const auto [before, after, ops] = GENERATE_REF(table<std::string, std::string, std::string>({
      {"a = Conv<pads = [1, 1, 1, 1]>(x, w, c)", "y = Conv<strides = [2, 1]>(n, w)",
       "Transpose NhwcConv GroupNorm NhwcConv Transpose"},
      {"a = Neg(x)", "k = Add(n, time) l = Concat<axis = 1>(k, n) y = Resize(l, , twice)",
       "Neg Transpose GroupNorm Reshape Add Concat Resize Transpose"},
      {"a = Neg(x)", "k = Add(other, n) l = Pad(k, pads) y = Conv(l, w)",
       "Neg Transpose GroupNorm Transpose Add Pad NhwcConv Transpose"},
      {"a = Neg(x)", "y = Resize<mode = \"linear\">(n, , twice)", "Neg Transpose GroupNorm Transpose Resize"},
      {"a = Neg(x)", "y = Conv<pads = [0, 0, 1, 1]>(n, w)", "Neg Transpose GroupNorm Transpose Conv"},
      {conv + "a = Add(h, time)", "y = Neg(n)", "NhwcConv Reshape SkipGroupNorm Transpose Neg"},
      {conv + "a = Add(h, other)", "y = Add(n, a)", "NhwcConv Transpose SkipGroupNorm Add Transpose"},
  }));
  CHECK(on_cuda(around_norm(before, after)).ops() == ops);
}

TEST_CASE("a convolution with no GroupNorm near it stays") {
  CHECK(on_cuda("(float[B,2,4,4] x) => (y) <float[2,2,3,3] w = random> { h = Conv(x, w) y = Relu(h) }").ops() ==
        "Conv Relu");
}

TEST_CASE("a GEGLU and a residual take their bias, at the widths that the kernels have") {
  CHECK(on_cuda(geglu(2560)).ops() == "BiasSplitGelu");
  CHECK_THAT(on_cuda(geglu(64)).reasons(), ContainsSubstring("has no BiasSplitGelu for a width of 64"));
  CHECK(on_cuda(edited(geglu(2560), "value, gate =", "gate, value =")).report.fired.empty());
  const std::string residual =
      "(float[B,2,320] x, float[B,2,320] skip) => (y) <float[320] bias = random> { s = Add(bias, x) y = Add(skip, s) }";
  CHECK(on_cuda(residual).ops() == "BiasAdd");
  CHECK(Optimized::from_text(residual, {.target = "ort-cuda", .feeds = {{.shapes = {{"skip", {1, 2, 320}}}}}}).ops() ==
        "Add Add");
  CHECK(on_cuda(edited(residual, "320", "768")).ops() == "Add Add");
  CHECK(on_cuda(edited(residual, "float[B,2,320] skip", "float[1,2,320] skip")).ops() == "Add Add");
}

TEST_CASE("a GroupNorm is fused on the sum of two images whose sizes may differ") {
  const Optimized result = on_cuda(R"((float[B,4,H,W] x, float[B,4,P,Q] z) => (y)
      <int64[3] groups = {0, 2, -1}, float[2] s = random, float[2] b = random> {
      h = Add(x, z) g = Reshape(h, groups) i = InstanceNormalization(g, s, b) image = Shape(h) y = Reshape(i, image) })");
  CHECK(result.report.count("group-norm") == 1);
}

TEST_CASE("a GroupNorm with statistics in float32 is fused in float32, and a refusal is told once") {
  const std::string text = R"((float16[B,8,4,6] x) => (y)
      <int64[3] groups = {0, 2, -1}, int64[4] image = {0, 8, 4, 6}, float[2] s = random, float[2] b = random> {
      g = Reshape(x, groups) f = Cast<to = 1>(g) i = InstanceNormalization(f, s, b) h = Cast<to = 10>(i)
      r = Reshape(h, image) t = Sigmoid(r) y = Mul(r, t) })";
  const Setting half{.target = "ort-cuda", .tolerance = float16_tolerance};
  Optimized result = Optimized::from_text(text, half);
  CHECK(first_node(result.model, "GroupNorm")->output()->type() == ElementType::Float32);
  CHECK(Optimized::from_text(edited(edited(text, "B,8,", "B,6,"), "0, 8,", "0, 6,"), half).report.refused.size() == 1);
}

TEST_CASE("CLIP's biases go into its attention, and its positions are a slice of their table") {
  Optimized result = Optimized::from_bytes(read_file(fixture(GENERATE("clip_sdpa", "clip_eager"))));
  CHECK(result.ops().starts_with(
      "Shape Gather Gather Slice Add LayerNormalization MatMul MatMul MatMul MultiHeadAttention"));
  CHECK(first_node(result.model, "MultiHeadAttention")->input(3)->provenance.slices.at(2).offset == 48);
}
