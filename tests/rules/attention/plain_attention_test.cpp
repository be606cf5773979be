#include <catch2/generators/catch_generators.hpp>

#include "support/optimized.hpp"

using namespace graft;
using namespace graft::test;

TEST_CASE("for TensorRT, every export's attention is the plain form in standard operators") {
  const std::string name = GENERATE("unet_sdpa", "unet_bmm", "unet_einsum_fp16", "unet_upcast_fp16", "unet_lora_dynamo",
                                    "clip_layers_dynamo", "vae_decoder", "llama_opset23", "qwen3_dynamo");
  INFO(name);
  const bool is_decoder = name == "llama_opset23" || name == "qwen3_dynamo";
  Optimized result = Optimized::from_bytes(
      read_file(fixture(name)),
      {.target = "tensorrt",
       .tolerance = name.ends_with("fp16") ? float16_tolerance : float32_tolerance,
       .feeds = is_decoder ? right_padded_steps() : std::vector<Feed>{{{{"H", 4}, {"W", 6}}}},
       .assume = name == "llama_opset23" ? List<std::string>{"right-padding"} : List<std::string>{}});
  CHECK(result.model.graph().opset("com.microsoft") == 0);
  CHECK(count_ops(result.model, "Softmax") > 0);
  CHECK(count_ops(result.model, "Attention") + count_ops(result.model, "IsNaN") == 0);
  CHECK(result.reasons().empty());
  for (Node node : result.model.graph().nodes()) {
    if (!node->is("Softmax")) continue;
    Node before = node->input(0)->producer();
    if (before->is("Add")) before = before->input(0)->producer();
    CHECK(before->is("MatMul"));
    CHECK(node->output()->rank() == 4);
    CHECK(node->output()->uses().size() == 1);
    CHECK(node->output()->uses()[0].node->is("MatMul"));
  }
}

TEST_CASE("a standard target names the other operators that a model came with") {
  const Optimized result = Optimized::from_text("(float[2] x) => (y) { y = com.microsoft.Gelu(x) }",
                                                {.target = GENERATE("onnx", "tensorrt")});
  CHECK_THAT(result.notes(), ContainsSubstring(R"("com.microsoft::Gelu" came with the model)"));
}
