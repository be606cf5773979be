#include <catch2/generators/catch_generators.hpp>

#include "support/models.hpp"
#include "support/runtime.hpp"

using namespace graft;
using namespace graft::test;

TEST_CASE("the first rewriter keeps a UNet's answers") {
  const TemporaryFolder folder;
  const Outcome outcome = run_program("first-rewriter", {fixture("unet_sdpa"), folder / "out.onnx"});
  REQUIRE(outcome.status == 0);
  Model model = from_bytes(read_file(folder / "out.onnx"));
  CHECK(count_ops(model, "Sigmoid") == 0);
  CHECK(difference(read_file(fixture("unet_sdpa")), to_bytes(model), {{{"H", 4}, {"W", 6}}}) <= float32_tolerance);
}

TEST_CASE("the analysis lists the attention of both exporters") {
  const Outcome outcome = run_program("list-attention", {fixture(GENERATE("unet_sdpa", "unet_lora_dynamo"))});
  CHECK(std::count(outcome.out.begin(), outcome.out.end(), '\n') == 4);
  CHECK_THAT(outcome.out, ContainsSubstring(R"(transformer_blocks.0.attn1": 2 heads of 4, scale 0.5)"));
}

TEST_CASE("a custom operator is verified by its own kernel") {
  const TemporaryFolder folder;
  const Outcome outcome =
      run_program("custom-operator", {"optimize", fixture("llama"), "-o", folder / "out.onnx", "--verify"});
  CHECK(outcome.status == 0);
  CHECK_THAT(outcome.out, ContainsSubstring("swiglu: fired 2") && ContainsSubstring("verified each of 2 rewrites"));
  CHECK_THAT(run_program("onnx-graft", {"verify", fixture("llama"), folder / "out.onnx"}).err,
             ContainsSubstring("example::SwiGlu"));
}

TEST_CASE("a target of one file gets its own attention, norm and rotary operators") {
  const TemporaryFolder folder;
  const Outcome outcome = run_program(
      "team-graft", {"optimize", fixture("llama"), "-o", folder / "out.onnx", "--target", "npu", "--verify"});
  INFO(outcome.out << outcome.err);
  REQUIRE(outcome.status == 0);
  Model model = from_bytes(read_file(folder / "out.onnx"));
  CHECK(count_ops(model, "Attention") == 2);
  CHECK(count_ops(model, "Rotary") == 4);
  CHECK(count_ops(model, "RmsNorm") == 5);
  CHECK(model.graph().opset("com.microsoft") == 0);
}

TEST_CASE("a team's command applies its own rule beside the shipped ones") {
  const std::string original = bytes_of(R"((float[B,4,6,6] x) => (float[B,2,3,3] y)
      <float[2,2,3,3] w = random, float[2] g = random, float[2] b = random, float[2] m = random, float[2] v = {3, 0.001}> {
      c = Conv<group = 2, strides = [2, 2], pads = [1, 1, 1, 1]>(x, w) n = BatchNormalization<epsilon = 0.01>(c, g, b, m, v)
      s = Sigmoid(n) y = Mul(n, s) })");
  const TemporaryFolder folder;
  write_file(folder / "in.onnx", original);
  CHECK(run_program("team-graft", {"optimize", folder / "in.onnx", "-o", folder / "out.onnx"}).status == 0);
  Model model = from_bytes(read_file(folder / "out.onnx"));
  CHECK(model.count_nodes() == 2);
  CHECK(count_ops(model, "QuickGelu") == 1);
  CHECK(difference(original, to_bytes(model)) <= float32_tolerance);
}
