#include <catch2/generators/catch_generators.hpp>

#include <graft/ir/recipes.hpp>

#include "support/adapters.hpp"
#include "support/rewritten.hpp"
#include "support/runtime.hpp"

using namespace graft;
using namespace graft::test;

namespace {

constexpr double int8_error = 0.02;

/// A table, and a head that reads `head`.
std::string embedding_and_head(const std::string& nodes) {
  return bytes_of(R"((int64[B,S] ids) => (float[B,S,40] y) <float[40,64] table = random, float[64,40] copy = random> {
      x = Gather(table, ids) )" +
                  nodes + " y = MatMul(x, head) }");
}

}  // namespace

TEST_CASE("each spelling of a linear layer is quantised, on each kind of target") {
  const std::string layer = GENERATE("y = MatMul(x, w)", "y = Gemm<transB = 1>(x, t, bias)",
                                     "u = Transpose(x) y = Gemm<transA = 1, alpha = 0.5, beta = 3.0>(u, w, bias)");
  const bool is_standard = GENERATE(false, true);
  const bool is_narrow = GENERATE(false, true);
  const Rewritten result(
      bytes_of("(float[B,64] x) => (float[B,21] y) <float[64,21] w = random, float[21,64] t = random, "
               "float[21] bias = random> { " +
               layer + " }"),
      {"--quantize", is_narrow ? "int4" : "int8", "--target", is_standard ? "onnx" : "ort-cpu"});
  CHECK_THAT(result.ops(), ContainsSubstring(is_standard ? "DequantizeLinear" : "MatMulNBits"));
  if (is_standard) check_with_onnx(result.bytes());
  const double error = difference(result.original, result.bytes());
  CHECK(error > 1e-4);
  CHECK(error < (is_narrow ? 0.15 : int8_error));
  CHECK(result.report()["quantized"][0]["bits"] == (is_narrow ? 4 : 8));
  CHECK_THAT(result.outcome.out, ContainsSubstring("which changes the answers"));
}

TEST_CASE("a float16 layer between nodes that the CPU runs in float32 keeps its answer") {
  const Rewritten result(
      bytes_of(R"((float16[B,40] x) => (float16[B,32] y) <float16[40,32] w = random, float16[32] b = random> {
      s = Sigmoid(x) p = MatMul(s, w) y = Add(p, b) })"),
      {"--quantize", "int8"});
  CHECK_THAT(result.ops(), ContainsSubstring("Cast MatMulNBits Cast"));
  CHECK(difference(result.original, result.bytes()) < int8_error);
}

TEST_CASE("a tied embedding and head are one table, also where the exporter stored a transposed copy") {
  const std::string target = GENERATE("ort-cpu", "onnx");
  const auto tables = [&](const std::string& model) {
    const Rewritten result(model, {"--quantize", "int8", "--target", target});
    CHECK(difference(model, result.bytes()) < int8_error);
    return result.report()["quantized"].size();
  };
  CHECK(tables(embedding_and_head("head = Transpose(table)")) == 1);
  Model model = from_bytes(embedding_and_head("head = Identity(copy)"));
  List<float> head = transposed(*value_named(model, "table")->constant()).values<float>();
  const auto with_head = [&] {
    model.graph().edit(value_named(model, "copy")).tensor = Tensor::of(ElementType::Float32, {64, 40}, head);
    return to_bytes(model);
  };
  CHECK(tables(with_head()) == 1);
  for (const size_t place : {100U, 2000U}) head[place] = -head[place];
  CHECK(tables(with_head()) == 2);
}

TEST_CASE("a weight that should not or cannot be quantised stays, with the reason") {
  const auto [nodes, reason] = GENERATE(table<std::string, std::string>({
      {"p = MatMul(x, w) s = Softmax(p) y, chosen = TopK(s, k)", "it routes tokens to experts"},
      {"p = MatMul(x, w) scaled = Mul(w, x) y = MatMul(p, scaled)", "needs it as floats"},
      {"p = MatMul(x, w) y = Gemm<transB = 1>(p, w)", "its readers differ"},
      {"y = MatMul(x, thin)", "too small"},
  }));
  const Rewritten result(
      bytes_of("(float[1,32] x) => (float[1,N] y) <float[32,32] w = random, float[32,2] thin = random, "
               "int64[1] k = {2}> { " +
               nodes + " }"),
      {"--quantize", "int4"});
  CHECK(difference(result.original, result.bytes()) < float32_tolerance);
  CHECK_THAT(result.outcome.out, ContainsSubstring(reason) && ContainsSubstring("no weight is quantised"));
}

TEST_CASE("a table of positions keeps its floats") {
  const Rewritten result(bytes_of(R"((int64[B,S] ids, int64[B,S] places) => (float[B,S,32] y)
      <float[64,32] words = random, float[40,32] positions = random, float[32,32] w = random> {
      a = Gather(words, ids) b = Gather(positions, places) x = Add(a, b) y = MatMul(x, w) })"),
                         {"--quantize", "int4"});
  CHECK(result.ops() == "Gather GatherBlockQuantized Add MatMulNBits");
  CHECK(result.report()["quantized"][0]["weight"] == "words");
}

TEST_CASE("the layer that suffers most gets 8 bits") {
  Model model =
      model_of(R"((float[B,32] x) => (float[B,32] y) <float[32,32] even = random, float[32,32] spiked = random> {
      a = MatMul(x, even) r = Relu(a) y = MatMul(r, spiked) })");
  List<float> weights = value_named(model, "spiked")->constant()->values<float>();
  for (float& weight : weights) weight = &weight < &weights[32] ? 16 : std::copysign(1.0F, weight);
  model.graph().edit(value_named(model, "spiked")).tensor = Tensor::of(ElementType::Float32, {32, 32}, weights);
  const Rewritten result(to_bytes(model), {"--quantize", "int4", "--int8-share", "0.5"});
  const auto report = result.report();
  REQUIRE(report["quantized"].size() == 2);
  for (const auto& weight : report["quantized"]) CHECK(weight["bits"] == (weight["weight"] == "spiked" ? 8 : 4));
}

TEST_CASE("experts become QMoE, whether or not their weights are normalised") {
  const std::string text = fmt::format(R"((float[T,32] x, float[T,3] logits) => (float[T,32] y)
      <float[3,64,32] inner = random, float[3,32,32] down = random, float[3,32] bias = random> {{
      y = com.microsoft.MoE<k = 2, activation_type = "swiglu", swiglu_fusion = 1, normalize_routing_weights = {}>(x, logits, inner, "", down, bias) }})",
                                       GENERATE(0, 1));
  const Rewritten result(bytes_of(text), {"--quantize", "int8", "--target", "ort-cpu@1.32"});
  CHECK_THAT(result.ops(), ContainsSubstring("QMoE"));
  CHECK(difference(result.original, result.bytes(), {.runtimes = {Runtime::Newest}}) < 2 * int8_error);
  CHECK(Rewritten(bytes_of(text), {"--quantize", "int8"}).ops() == "MoE");
}

TEST_CASE("optimize --verify checks the exact rewrites, and then counts the top tokens that quantising keeps") {
  const auto agreement = [](const char* type) {
    const Rewritten result(read_file(fixture("llama")), {"--quantize", type, "--verify", "--assume", "right-padding"});
    CHECK_THAT(result.outcome.out,
               ContainsSubstring("the top token is the same at") && ContainsSubstring("verified each"));
    return result.report()["agreement"];
  };
  const auto wide = agreement("int8");
  const auto narrow = agreement("int4");
  CHECK(wide["tokens"] == 512);
  CHECK(wide["same_top_tokens"] > 480);
  CHECK(narrow["same_top_tokens"] < wide["same_top_tokens"]);
  CHECK(narrow["error"] > wide["error"]);
}

TEST_CASE("a slot on a quantised layer adds its adapter, whichever came first") {
  const std::string target = GENERATE("ort-cpu", "onnx");
  const std::string plain =
      bytes_of(R"((float[1,32] x) => (float[1,32] y) <float[32,32] w = random> { ["/fc/MatMul"] y = MatMul(x, w) })");
  const TemporaryFolder folder;
  const Tensor factor = Tensor::of(ElementType::Float32, {1, 32}, List<float>(32, 0.5F));
  const std::string adapter = folder / "a.safetensors";
  save_safetensors({{{"fc.lora_A.weight", factor}, {"fc.lora_B.weight", factor.reshaped({32, 1})}}, {}}, adapter);
  const auto lora = [&](const char* verb, const std::string& model, const std::string& name) {
    write_file(folder / "in.onnx", model);
    const Outcome outcome = run_lora({verb, folder / "in.onnx", "--adapter", adapter, "-o", folder / name});
    INFO(outcome.err);
    REQUIRE(outcome.status == 0);
    return read_file(folder / name);
  };
  const auto quantize = [&](const std::string& model) {
    return Rewritten(model, {"--quantize", "int8", "--target", target}).bytes();
  };
  const std::string slotted =
      GENERATE(false, true) ? lora("slots", quantize(plain), "s.onnx") : quantize(lora("slots", plain, "s.onnx"));
  lora("pack", slotted, "a.onnx_adapter");
  const NamedTensors feed{{"x", factor}};
  const List<Tensor> answers = run_with_adapters(slotted, feed, {"", folder / "a.onnx_adapter"});
  CHECK(compare(run_with_adapters(plain, feed, {""})[0], answers[0]).error < int8_error);
  CHECK(compare(run_with_adapters(lora("merge", plain, "m.onnx"), feed, {""})[0], answers[1]).error < int8_error);
  CHECK(compare(answers[0], answers[1]).error > 0.5);
}

TEST_CASE("optimize --quantize refuses an opset that has no blocks") {
  const Rewritten result(embedding_and_head("head = Transpose(table)"),
                         {"--quantize", "int4", "--target", "onnx", "--opset", "17"});
  CHECK(result.outcome.status == 2);
  CHECK_THAT(result.outcome.err, ContainsSubstring("needs opset 21"));
  CHECK_FALSE(std::filesystem::exists(result.output));
}
