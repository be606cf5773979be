#include <catch2/generators/catch_generators.hpp>

#include "support/optimized.hpp"

using namespace graft;
using namespace graft::test;

namespace {

constexpr const char* self_attention = R"((float[B,S,6] x, float[B,T,6] context, float[1] s) => (float[B,S,?] y)
    <float[6,8] wq = random, float[6,8] wk = random, float[6,8] wv = random, float[8,6] wt = random, float[6,4] narrow = random,
     float[8] bias = random, float[1] offset = {2}, float[6,2] a = random, float[2,8] b = random,
     int64[4] split = {0, 0, 2, -1}, int64[3] merge = {0, 0, -1}, int64[2] rows = {-1, 6}, int64[1] eight = {8}> {
    ["/attn/to_q/MatMul"] xq = MatMul(x, wq) ["/attn/to_k/MatMul"] xk = MatMul(x, wk) ["/attn/to_v/MatMul"] xv = MatMul(x, wv)
    q4 = Reshape(xq, split) k4 = Reshape(xk, split) v4 = Reshape(xv, split)
    scores = Einsum<equation = "bsnh,btnh->bnst">(q4, k4) p = Softmax(scores)
    o = Einsum<equation = "bnst,btnh->bsnh">(p, v4) y = Reshape(o, merge) })";

Optimized for_cuda(const std::string& text) {
  return Optimized::from_text(text, {.target = "ort-cuda", .feeds = {{{{"T", 5}}}}});
}

std::string cross_attention() { return edited(edited(self_attention, "x, wk", "context, wk"), "x, wv", "context, wv"); }

}  // namespace

TEST_CASE("self attention is packed for CUDA only, and each weight's slice is kept") {
  CHECK(Optimized::from_text(self_attention).ops() == "MatMul MatMul MatMul MultiHeadAttention");
  Optimized result = for_cuda(self_attention);
  CHECK(result.ops() == "MatMul Reshape MultiHeadAttention");
  CHECK(to_string(first_node(result.model, "MultiHeadAttention")->input(0)->shape()) == "[B,S,2,3,4]");

  Value packed = first_node(result.model, "MatMul")->input(1);
  REQUIRE(packed->provenance.slices.size() == 3);
  const PackedSlice& keys = packed->provenance.slices[1];
  CHECK(keys == PackedSlice{"wk", "attn.to_k", 4, 4, 12});
  Model original = model_of(self_attention);
  CHECK(packed->constant()->values<float>(static_cast<size_t>(keys.offset + keys.period), 4) ==
        value_named(original, "wk")->constant()->values<float>(4, 4));
}

TEST_CASE("cross attention packs keys and values") {
  Optimized result = for_cuda(cross_attention());
  CHECK(result.report.count("pack-kv") == 1);
  CHECK(to_string(first_node(result.model, "MultiHeadAttention")->input(1)->shape()).ends_with(",T,2,2,4]"));
  const Setting one_context{.target = "ort-cuda", .feeds = {{.shapes = {{"context", {1, 5, 6}}}}}};
  CHECK(Optimized::from_text(cross_attention(), one_context).report.count("pack-kv") == 1);
}

TEST_CASE("biases and adapters are packed with their projections") {
  const auto [projection, products] = GENERATE(table<std::string, size_t>({
      {"m = MatMul(x, wv) xv = Add(m, bias)", 1},
      {"m = MatMul(x, wv) h = MatMul(x, a) u = MatMul(h, b) xv = Add(m, u)", 1},
      {"m = MatMul(x, wv) n = Add(m, bias) h = MatMul(x, a) u = MatMul(h, b) d = Mul(s, u) xv = Add(d, n)", 3},
  }));
  Optimized result = for_cuda(edited(self_attention, "xv = MatMul(x, wv)", projection));
  CHECK(result.report.count("pack-qkv") == 1);
  CHECK(count_ops(result.model, "MatMul") == products);
}

TEST_CASE("projections that are written as Gemm are packed") {
  const std::string gemms =
      R"(flat = Reshape(context, rows) lead = Shape<end = 2>(context) back = Concat<axis = 0>(lead, eight)
      gk = Gemm<transB = 1>(flat, wt, bias) xk = Reshape(gk, back) gv = Gemm(flat, wv) xv = Reshape(gv, back))";
  const std::string text =
      edited(cross_attention(),
             R"(["/attn/to_k/MatMul"] xk = MatMul(context, wk) ["/attn/to_v/MatMul"] xv = MatMul(context, wv))", gemms);
  CHECK(for_cuda(text).report.count("pack-kv") == 1);
  CHECK_THAT(for_cuda(edited(text, "transB = 1", "transB = 1, beta = 2.0")).reasons(), ContainsSubstring("is scaled"));
}

TEST_CASE("attention stays fused but unpacked where packing is not exact") {
  const auto [text, reason] = GENERATE(table<std::string, std::string>({
      {edited(self_attention, "x, wv", "x, narrow"), "differ in shape"},
      {edited(self_attention, "xv = MatMul(x, wv)", "m = MatMul(x, wv) xv = Add(m, offset)"), "neither the bias"},
      {edited(self_attention, "?] y)", "?] y, float[B,S,8] xk)"), "must be kept"},
      {edited(self_attention, "1] s)", "1] s, float[6,8] wk)"), ""},
      {edited(self_attention, "xv = MatMul(x, wv)", "n = Neg(x) xv = MatMul(n, wv)"), ""},
  }));
  Optimized result = for_cuda(text);
  CHECK(first_node(result.model, "MultiHeadAttention")->input(2));
  CHECK_THAT(result.reasons(), ContainsSubstring(reason));
}
