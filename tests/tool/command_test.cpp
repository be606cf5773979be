#include <catch2/generators/catch_generators.hpp>
#include <nlohmann/json.hpp>
#include <random>

#include <graft/passes/canonicalize.hpp>

#include "support/models.hpp"
#include "support/runtime.hpp"

using namespace graft;
using namespace graft::test;

namespace {

Outcome run_optimize(const std::string& input, const std::string& output, const List<std::string>& more = {}) {
  List<std::string> arguments{"optimize", input, "-o", output};
  arguments.append(more);
  return run_program("onnx-graft", arguments);
}

Feed image() { return {{{"H", 4}, {"W", 6}}}; }

}  // namespace

TEST_CASE("optimize rewrites a UNet and says what it did") {
  const TemporaryFolder folder;
  const Outcome outcome = run_optimize(fixture("unet_lora"), folder / "out.onnx",
                                       {"--rules", "lora-merge,attention", "--report", folder / "report.json"});
  REQUIRE(outcome.status == 0);
  CHECK_THAT(outcome.out,
             ContainsSubstring("lora-merge: fired 24\nattention: fired 4\n") && ContainsSubstring("\nnodes: 950 -> "));
  CHECK(outcome.err.empty());
  CHECK(difference(read_file(fixture("unet_lora")), read_file(folder / "out.onnx"), image()) <= float32_tolerance);
  const auto report = nlohmann::json::parse(read_file(folder / "report.json"));
  CHECK(report["fired"].size() == 28);
  CHECK(report["fired"].back()["scope"] == "model.down_blocks.0.attentions.0.transformer_blocks.0.attn1");
  CHECK(report["nodes_after"] == from_bytes(read_file(folder / "out.onnx")).count_nodes());
}

TEST_CASE("flags choose the rules, the target and the layout") {
  const TemporaryFolder folder;
  const auto summary = [&](const List<std::string>& flags) {
    return run_optimize(fixture("unet_lora"), folder / "out.onnx", flags).out;
  };
  CHECK_THAT(summary({"--rules", "attention"}),
             ContainsSubstring("attention: fired 4") && !ContainsSubstring("lora-merge"));
  CHECK_THAT(summary({"--rules", "attention,gqa", "--skip", "attention"}), ContainsSubstring("no rule fired"));
  CHECK_THAT(summary({"--target", "ort-cuda", "--external-data"}), ContainsSubstring("pack-qkv: fired 2"));
  CHECK(folder.listing() == "out.onnx out.onnx.data");
  CHECK_THAT(run_program("onnx-graft", {"rules"}).out,
             ContainsSubstring("Fuses QuickGELU and SiLU [ort-cpu, ort-cuda, ort-webgpu]\nlet QuickGeluPattern ="));
  CHECK(run_program("onnx-graft", {"--help"}).status == 0);
}

TEST_CASE("an assumption is named, reported on and recorded") {
  const TemporaryFolder folder;
  const auto run = [&](const List<std::string>& flags) {
    return run_optimize(fixture("llama_fp16"), folder / "out.onnx", flags);
  };
  const auto recorded = [&] { return from_bytes(read_file(folder / "out.onnx")).assumptions; };
  const Outcome misspelt = run({"--assume", "left-padding"});
  CHECK(misspelt.status == 2);
  CHECK_THAT(misspelt.err, ContainsSubstring(R"(there is no assumption "left-padding"; choose from right-padding)"));
  CHECK(folder.listing().empty());

  CHECK_THAT(run({"--target", "ort-cuda", "--report", folder / "report.json"}).out,
             ContainsSubstring("note from gqa: not used:") && ContainsSubstring("--assume right-padding"));
  const auto note = nlohmann::json::parse(read_file(folder / "report.json"))["notes"].at(0);
  CHECK(note["rule"] == "gqa");
  CHECK_THAT(note["text"].get<std::string>(), ContainsSubstring("not exact for every padding mask"));
  CHECK(recorded().empty());

  CHECK_THAT(run({"--target", "ort-cuda", "--assume", "right-padding"}).out,
             ContainsSubstring("gqa: fired 2") && ContainsSubstring("assumes right-padding: every input has a row"));
  CHECK(recorded() == List<std::string>{"right-padding"});
  CHECK_THAT(read_file(folder / "out.onnx"), ContainsSubstring("graft.assume"));
}

TEST_CASE("a requirement of attention counts every fused attention") {
  const TemporaryFolder folder;
  const auto status = [&](const char* model, List<std::string> flags, const char* wanted) {
    flags.append({"--require", wanted});
    return run_optimize(fixture(model), folder / "out.onnx", flags).status;
  };
  CHECK(status("llama", {}, "attention=2") == 0);
  CHECK(status("llama", {"--assume", "right-padding"}, "attention=2") == 0);
  CHECK(status("llama_opset23", {}, "attention=2") == 0);
  CHECK(status("gemma2_dynamo", {}, "attention") == 1);
}

TEST_CASE("a target may name a release, and the summary says which one the result needs") {
  const TemporaryFolder folder;
  const auto run = [&](const char* target) {
    return run_optimize(fixture("llama_opset23"), folder / "out.onnx", {"--target", target});
  };
  CHECK_THAT(run("ort-cpu").out,
             ContainsSubstring("attention: kept 2") && ContainsSubstring("needs ONNX Runtime 1.24 or later"));
  CHECK_THAT(run("ort-cpu@1.32").out,
             ContainsSubstring(": fired 2") && ContainsSubstring("needs ONNX Runtime 1.32 or later"));
  for (const char* wrong : {"ort-cpu@1.20", "ort-cpu@new", "ort-cpu@", "onnx@1.32"}) CHECK(run(wrong).status == 2);
}

TEST_CASE("the conversion to float16 searches for overflows, and names the flag that skips a search that cannot run") {
  const TemporaryFolder folder;
  const std::string overflowing =
      R"((float[4,8] x) => (float[4,8] y) <float c = {30000}, float[8] g = random, float[8,8] w = random> {
      h = MatMul(x, w) a = Mul(h, c) b = Mul(a, c) y = LayerNormalization(b, g) })";
  write_file(folder / "in.onnx", bytes_of(edited(overflowing, "Mul(a, c)", "local.Mystery(a)")));
  const Outcome stuck = run_optimize(folder / "in.onnx", folder / "out.onnx", {"--fp16"});
  CHECK(stuck.status == 2);
  CHECK_THAT(stuck.err, ContainsSubstring("--fp16 unchecked"));
  CHECK(folder.listing() == "in.onnx");
  CHECK(run_optimize(folder / "in.onnx", folder / "out.onnx", {"--fp16", "unchecked"}).status == 0);

  write_file(folder / "in.onnx", bytes_of(overflowing));
  REQUIRE(run_optimize(folder / "in.onnx", folder / "out.onnx", {"--fp16", "--keep-io-types"}).status == 0);
  CHECK(runner_error(bytes_of(overflowing), read_file(folder / "out.onnx")) <= float16_tolerance);
}

TEST_CASE("bad input gets a clear error and status 2, and nothing is written") {
  const std::string good = read_file(fixture("clip_eager"));
  const auto [bytes, message] = GENERATE_REF(table<std::string, std::string>({
      {"", "it is empty"},
      {"# Not a model\n\nJust some text.\n", "not an ONNX model"},
      {good.substr(0, good.size() / 2), "truncated"},
      {good.substr(0, good.size() - 4), "truncated"},
      {bytes_of("(float[2] x) => (y) { a = Add(x, y) y = Relu(a) }"), "a cycle through"},
      {bytes_of("(bool c) => (y) { y = If(c) <then_branch = t() => (p) { p = Neg(y) }, else_branch = f() => (q) { q = "
                "Not(c) }> }"),
       "a cycle"},
      {bytes_of("(float[2] x) => (y) { y = Add(x, ghost) }"), R"(reads "ghost", which nothing produces)"},
      {bytes_of("(float[2] x) => (ghost) { y = Relu(x) }"), R"(nothing produces the output "ghost")"},
      {bytes_of("(float[2] x) => (y) { y = Relu(x) y = Neg(x) }"), R"("y" is defined twice)"},
      {bytes_of("(float[2] x) => (y) { y = Add(x) }"), "cannot have 1 input"},
      {bytes_of("(float[2] x) => (y, z) { y, z = Identity(x) }"), "cannot have 2 outputs"},
      {bytes_of("(float[2] x) => (y, z) { y, mask, z = Dropout(x) }"), "cannot have 3 outputs"},
      {bytes_of("() => (w) <float[3] w = {1, 2}> {}"), R"(tensor "w" has 8 bytes, but its shape and type need 12)"},
      {bytes_of("() => (w) <int64[3] w = {1, 2}> {}"), R"(tensor "w" has 2 values, but its shape needs 3)"},
      {bytes_of(R"(() => (w) <float[3] w = ["location": "gone.data"]> {})"),
       R"(the external data of tensor "w" is missing)"},
      {bytes_of(
           R"((float[2] x) => (y) { y = local.F(x) } <domain: "local", opset_import: ["local": 1]> F(p) => (q) { q = local.F(p) })"),
       "calls itself"},
  }));
  const TemporaryFolder folder;
  write_file(folder / "in.onnx", bytes);
  const Outcome outcome = run_optimize(folder / "in.onnx", folder / "out.onnx", {"--report", folder / "report.json"});
  CHECK(outcome.status == 2);
  CHECK_THAT(outcome.err, ContainsSubstring(message) && ContainsSubstring("in.onnx"));
  CHECK(outcome.out.empty());
  CHECK(folder.listing() == "in.onnx");
}

TEST_CASE("bad usage gets a clear error and status 2, and nothing is written") {
  const TemporaryFolder folder;
  const std::string input = folder / "in.onnx";
  const std::string output = folder / "out.onnx";
  std::filesystem::copy_file(fixture("clip_eager"), input);
  const auto fails_with = [&](const Outcome& outcome, const std::string& message) {
    CHECK(outcome.status == 2);
    CHECK_THAT(outcome.err, ContainsSubstring(message));
    CHECK(folder.listing() == "in.onnx");
  };
  fails_with(run_optimize(folder / "missing.onnx", output), "No such file");
  fails_with(run_optimize("/dev/null", output), "not a regular file");
  fails_with(run_optimize(input, folder / "."), "not a regular file");
  fails_with(run_optimize(input, folder / "missing/out.onnx", {"--report", folder / "report.json"}), "cannot write");
  fails_with(run_optimize(input, output, {"--report", folder / "missing/report.json"}), "cannot write");
  fails_with(run_optimize(input, output, {"--report", input}), "a file of the model");
  fails_with(run_optimize(input, output, {"--target", "tpu"}), "choose from ort-cpu, ort-cuda");
  fails_with(run_optimize(input, output, {"--skip", "atention"}), R"(no rule "atention")");
  fails_with(run_program("onnx-graft", {"optimize", input}), "--output");
  fails_with(run_program("onnx-graft", {}), "subcommand");
}

TEST_CASE("a model's own text stays text") {
  const TemporaryFolder folder;
  Model model = model_of(
      R"((float[2,2] x, float[2,2] w) => (y) { a = MatMul(x, w) h = MatMul(x, w) b = MatMul(h, w) y = Add(a, b) })");
  model.graph().edit(first_node(model, "MatMul")).name = "/\x1b[31m\"\xff/\n";
  write_file(folder / "in.onnx", to_bytes(model));
  const Outcome outcome = run_optimize(folder / "in.onnx", folder / "out.onnx", {"--report", folder / "report.json"});
  CHECK_THAT(outcome.out, ContainsSubstring(R"(MatMul "/\x1b[31m\"\xff/\n")"));
  CHECK(nlohmann::json::parse(read_file(folder / "report.json"))["refused"].size() == 1);
}

TEST_CASE("a damaged file is an Error or a model, never a crash") {
  const std::string good =
      bytes_of(R"((float[B,4] x, bool c) => (y) <float[4,4] w = random, int64[2] s = {-1, 2}, int64[1] i = {1}> {
      t = Transpose<perm = [1, 0]>(w) m = MatMul(x, t) r = Reshape(m, s) g = Gather<axis = 1>(w, i) e = Slice(g, i, i)
      y = If(c) <then_branch = a() => (p) { p = Concat<axis = 0>(r, r) }, else_branch = b() => (q) { q = Unsqueeze(e, i) }> })");
  std::mt19937 random(3);
  int refused = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    std::string bytes = good;
    bytes[random() % bytes.size()] = static_cast<char>(trial % 2 == 0 ? random() : random() % 8);
    try {
      Model model = from_bytes(bytes);
      canonicalize(model);
      to_bytes(model);
    } catch (const Error&) {
      ++refused;
    }
  }
  CHECK(refused > 1000);
  CHECK(refused < 3000);
}

TEST_CASE("the command counts the clean-up, and skips a rule of it") {
  const TemporaryFolder folder;
  write_file(folder / "in.onnx",
             bytes_of("(float[2] x) => (float[2] y) { a = Identity(x) b = Cast<to = 1>(a) y = Exp(b) }"));
  const auto summary = [&](const std::string& skipped) {
    return run_program("onnx-graft", {"optimize", folder / "in.onnx", "-o", folder / "out.onnx", "--skip", skipped})
        .out;
  };
  CHECK_THAT(summary("gelu"), ContainsSubstring("clean-up: drop-identity 1, drop-cast 1\n"));
  CHECK_THAT(summary("drop-cast"), ContainsSubstring("clean-up: drop-identity 1\n") && ContainsSubstring("3 -> 2"));
}
