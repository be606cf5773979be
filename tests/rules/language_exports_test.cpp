// Real language models, end to end. tests/fixtures/export_language.py makes them.

#include <catch2/generators/catch_generators.hpp>

#include "support/optimized.hpp"

using namespace graft;
using namespace graft::test;

namespace {

Optimized optimized(const std::string& name, Setting setting) {
  INFO(name << " for " << setting.target);
  if (name.ends_with("fp16")) setting.tolerance = float16_tolerance;
  return Optimized::from_bytes(read_file(fixture(name)), setting);
}

size_t count_spelled_out(Model& model) {
  size_t count = 0;
  for (const char* op : {"Softmax", "ReduceMean", "Erf", "Pow"}) count += count_ops(model, op);
  return count;
}

}  // namespace

TEST_CASE("every decoder fuses, and is exact at every position under any padding") {
  const std::string name = GENERATE("llama", "llama_lora", "qwen3_dynamo", "gpt2");
  Optimized result = optimized(name, {.feeds = all_steps()});
  INFO(name << result.reasons());
  CHECK(count_ops(result.model, "MultiHeadAttention") == 2);
  CHECK(count_spelled_out(result.model) + count_ops(result.model, "Neg") == 0);
  CHECK_FALSE(result.model.padding_unspecified);
}

TEST_CASE("a float16 decoder fuses, and is right wherever a query sees a key") {
  std::vector<Feed> steps = all_steps();
  for (Feed& step : steps) step.only_real_tokens = true;
  CHECK(optimized("llama_fp16", {.feeds = steps}).report.count("attention") == 2);
}

TEST_CASE("a decoder for which no operator is exact keeps its attention, and says why") {
  CHECK_THAT(optimized("gemma2_dynamo", {.feeds = all_steps()}).reasons(), ContainsSubstring("--assume right-padding"));
  CHECK(optimized("llama_opset23", {.feeds = all_steps()}).report.kept.size() == 2);
}

TEST_CASE("with right padding, a layer is a handful of operators") {
  const auto [name, packed, most_nodes] = GENERATE(table<std::string, size_t, size_t>({{"llama", 2, 37},
                                                                                       {"llama_lora", 2, 41},
                                                                                       {"llama_opset23", 2, 37},
                                                                                       {"gemma2_dynamo", 2, 45},
                                                                                       {"qwen3_dynamo", 0, 53},
                                                                                       {"gpt2", 2, 54}}));
  Optimized result = optimized(name, {.feeds = right_padded_steps(), .assume = {"right-padding"}});
  INFO(name);
  CHECK(count_ops(result.model, "RotaryEmbedding") + count_ops(result.model, "Transpose") == 0);
  CHECK(result.report.count("pack-gqa") == packed);
  CHECK(result.report.nodes_after <= most_nodes);
}

TEST_CASE("a decoder fuses on the other targets too") {
  const auto [target, op] = GENERATE(table<std::string, std::string>(
      {{"ort-cuda", "MultiHeadAttention"}, {"ort-webgpu", "MultiHeadAttention"}, {"onnx", "Attention"}}));
  const std::string name = GENERATE("llama", "gpt2");
  const std::vector<Feed> steps = all_steps();
  Optimized result = optimized(name, {.target = target, .feeds = {steps[4], steps[5], steps[6]}});
  INFO(name << " for " << target);
  CHECK(count_ops(result.model, op) == 2);
  CHECK(count_spelled_out(result.model) == 0);
  CHECK((result.model.graph().opset("com.microsoft") == 0) == (target == "onnx"));
}

TEST_CASE("encoders and encoder-decoders fuse, and stay exact at padded positions too") {
  const auto [name, sites] = GENERATE(table<std::string, size_t>({{"bert", 2}, {"t5", 3}}));
  const auto [target, op] =
      GENERATE(table<std::string, std::string>({{"ort-cpu", "MultiHeadAttention"}, {"onnx", "Attention"}}));
  const Feed feed{{{"B", 2}, {"S", 4}, {"D", 6}}, {{"attention_mask", {1, 1, 1, 1, 0, 1, 1, 0}}}};
  Optimized result = optimized(name, {.target = target, .feeds = {feed}});
  INFO(name << " for " << target);
  CHECK(count_ops(result.model, op) == sites);
  CHECK(count_spelled_out(result.model) == 0);
}
