// Real exports, end to end. tests/fixtures/export.py makes them.

#include <catch2/generators/catch_generators.hpp>
#include <set>

#include <graft/schema/attributes.hpp>

#include <graft/optimize/optimize.hpp>

#include "support/optimized.hpp"
#include "support/shipped_rules.hpp"

using namespace graft;
using namespace graft::test;

namespace {

Optimized optimized(const std::string& name, const std::string& target) {
  INFO(name << " for " << target);
  return Optimized::from_bytes(
      read_file(fixture(name)),
      {.target = target,
       .tolerance = name.ends_with("fp16") ? float16_tolerance : float32_tolerance,
       .feeds = {{{{"B", 2}, {"H", 8}, {"W", 12}, {"T", 7}}}, {{{"B", 1}, {"H", 6}, {"W", 4}, {"T", 11}}}}});
}

std::multiset<int64_t> attention_attribute(const Model& model, std::string_view name) {
  std::multiset<int64_t> values;
  for (Node node : model.graph().nodes()) {
    if (node->op_type() == "MultiHeadAttention") values.insert(required_attribute(node, name).as_int());
  }
  return values;
}

size_t count_products(Model& model) { return count_ops(model, "MatMul") + count_ops(model, "Gemm"); }

}  // namespace

TEST_CASE("every attention block of a UNet is fused, whichever way it was exported") {
  const std::string name = GENERATE("unet_sdpa", "unet_bmm", "unet_einsum_fp16", "unet_upcast_fp16", "unet_lora",
                                    "unet_lora_dynamo", "unet_lora_scale_input");
  const std::string target = GENERATE("ort-cpu", "ort-cuda");
  Optimized result = optimized(name, target);
  INFO(name << " for " << target);
  CHECK(attention_attribute(result.model, "num_heads") == std::multiset<int64_t>{2, 2, 4, 4});
  CHECK(count_ops(result.model, "Softmax") == 0);
  if (target == "ort-cpu") CHECK(count_ops(result.model, "Transpose") == 4);  // into and out of each transformer block
  const size_t packed = target == "ort-cuda" ? 2 : 0;
  CHECK(result.report.count("pack-qkv") == packed);
  CHECK(result.report.count("pack-kv") == packed);
}

TEST_CASE("no LoRA product is left in a UNet whose scale is constant") {
  Optimized without = optimized("unet_sdpa", "ort-cpu");
  Optimized merged = optimized(GENERATE("unet_lora", "unet_lora_dynamo"), "ort-cpu");
  CHECK(merged.report.count("lora-merge") == 24);
  CHECK(count_products(merged.model) == count_products(without.model));
}

TEST_CASE("a LoRA scale that is an input keeps every branch") {
  const Optimized result = optimized("unet_lora_scale_input", "ort-cpu");
  CHECK(result.report.count("lora-merge") == 0);
  CHECK(result.report.refused.size() == 24);
}

TEST_CASE("packed weights name the layers that they hold") {
  Optimized result = optimized(GENERATE("unet_lora", "unet_lora_dynamo"), "ort-cuda");
  std::set<std::string> scopes;
  for (Value weight : result.model.graph().initializers()) {
    for (const PackedSlice& slice : weight->provenance.slices) scopes.insert(slice.scope);
  }
  CHECK(scopes.size() == 10);
  CHECK(scopes.contains("model.down_blocks.0.attentions.0.transformer_blocks.0.attn2.to_v.base_layer"));
}

TEST_CASE("CLIP becomes causal attention, which is never packed") {
  Optimized result = optimized(GENERATE("clip_sdpa", "clip_eager"), GENERATE("ort-cpu", "ort-cuda"));
  CHECK(attention_attribute(result.model, "unidirectional") == std::multiset<int64_t>{1, 1});
  CHECK(attention_attribute(result.model, "num_heads") == std::multiset<int64_t>{3, 3});
  CHECK(result.report.count("pack-qkv") + result.report.count("pack-kv") == 0);
}

TEST_CASE("the VAE's one head with biases is fused") {
  const Optimized result = optimized("vae_decoder", GENERATE("ort-cpu", "ort-cuda"));
  CHECK(attention_attribute(result.model, "num_heads") == std::multiset<int64_t>{1});
}

TEST_CASE("an operand of an unexpected rank is no bug in a rule") {
  const std::string text =
      GENERATE("(float q, float[2,6,8] k) => (y) { y = Attention<q_num_heads = 2, kv_num_heads = 2>(q, k, k) }",
               "(float[2,2,6,4] q, float m) => (y) { y = Attention(q, q, q, m) }",
               "(float[4] x, float[2,6,2] t) => (y) { y = RotaryEmbedding(x, t, t) }",
               "(float[2,2,6,4] x, float t) => (y) { y = RotaryEmbedding(x, t, t) }",
               "(float x, float g) => (y) { s = Add(x, x) y = LayerNormalization(s, g) }",
               "(float x) => (y) <float[3] bias = random> { s = Add(x, bias) y = com.microsoft.Gelu(s) }");
  Model model = model_of(text, 24);
  CHECK_NOTHROW(optimize(model, shipped_rules()));
}
