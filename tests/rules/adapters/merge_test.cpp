#include <catch2/generators/catch_generators.hpp>

#include <graft/io/load.hpp>
#include <graft/rules/adapters/layers.hpp>

#include "support/adapters.hpp"

using namespace graft;
using namespace graft::test;

namespace {

/// As exported, or after `optimize` for a target.
std::string base_model(const std::string& name, const std::string& target, const TemporaryFolder& folder) {
  if (target.empty()) return adapter_fixture(name + ".onnx");
  REQUIRE(run_program("onnx-graft",
                      {"optimize", adapter_fixture(name + ".onnx"), "-o", folder / "fused.onnx", "--target", target})
              .status == 0);
  return folder / "fused.onnx";
}

Model merged(const std::string& base, const List<std::string>& adapters, const TemporaryFolder& folder) {
  List<std::string> words{"merge", base, "-o", folder / "merged.onnx"};
  for (const std::string& adapter : adapters) words.append({"--adapter", adapter_fixture(adapter)});
  const Outcome outcome = run_lora(words);
  INFO(outcome.err);
  REQUIRE(outcome.status == 0);
  check_with_onnx(read_file(folder / "merged.onnx"));
  return load(folder / "merged.onnx");
}

}  // namespace

TEST_CASE("a merged PEFT adapter gives PyTorch's answers, for both exporters, before and after optimize") {
  const std::string family = GENERATE("unet", "clip", "llama", "gpt2");
  const std::string exporter = GENERATE("", "_dynamo");
  const std::string target = GENERATE("", "ort-cpu", "ort-cuda");
  CAPTURE(family, exporter, target);
  const TemporaryFolder folder;
  const Answers answers(family);
  const std::string base = base_model(family + exporter, target, folder);
  for (const char* kind : {"_patterns", "_stabilized", "_dora"}) {
    CAPTURE(kind);
    Model model = merged(base, {family + kind}, folder);
    CHECK(answers.error(family + kind, model) <= pytorch_tolerance);
    CHECK(answers.error("base", model) > 100 * pytorch_tolerance);
    CHECK(model.count_nodes() <= load(base).count_nodes());
  }
  Model both = merged(base, {family + "_patterns:0.7", family + "_stabilized/adapter_model.safetensors:-0.4"}, folder);
  CHECK(answers.error("pair", both) <= pytorch_tolerance);
  merged(base, {family + "_patterns:0.7"}, folder);
  both = merged(folder / "merged.onnx", {family + "_stabilized:-0.4"}, folder);
  CHECK(answers.error("pair", both) <= pytorch_tolerance);
}

TEST_CASE("the files of diffusers and kohya give diffusers' answers, each part in its model") {
  const std::string family = GENERATE("unet", "clip");
  const auto [exporter, target] = GENERATE(table<std::string, std::string>({{"", ""}, {"_dynamo", "ort-cuda"}}));
  const TemporaryFolder folder;
  const std::string base = base_model(family + exporter, target, folder);
  for (const std::string name : {"metadata", "diffusers", "processors", "kohya", "sgm"}) {
    if (name == "sgm" && family == "clip") continue;
    CAPTURE(family, exporter, name);
    Model model = merged(base, {name + ".safetensors"}, folder);
    CHECK(Answers(family).error(name + ".safetensors", model) <= pytorch_tolerance);
  }
}

TEST_CASE("an adapter on one of two tied layers leaves the other as it is") {
  const std::string adapter = GENERATE("llama_head", "llama_embedding");
  const TemporaryFolder folder;
  Model model =
      merged(base_model(GENERATE("llama", "llama_dynamo"), GENERATE("", "ort-cpu"), folder), {adapter}, folder);
  CHECK(Answers("llama").error(adapter, model) <= pytorch_tolerance);
}

TEST_CASE("an adapter goes into a float16 model, and into a merged export's") {
  const TemporaryFolder folder;
  REQUIRE(run_program("onnx-graft", {"optimize", adapter_fixture("clip.onnx"), "-o", folder / "half.onnx", "--fp16"})
              .status == 0);
  Model half = merged(folder / "half.onnx", {"clip_dora"}, folder);
  CHECK(Answers("clip").error("clip_dora", half) <= float16_tolerance);

  const std::string tuned = base_model("unet_unmerged", "ort-cuda", folder);
  Model model = load(tuned);
  Model plain = load(adapter_fixture("unet.onnx"));
  CHECK(count_ops(model, "NhwcConv") + count_ops(model, "Conv") == count_ops(plain, "Conv"));
  model = merged(tuned, {"unet_patterns:-1"}, folder);
  CHECK(Answers("unet").error("base", model) <= pytorch_tolerance);
}

TEST_CASE("each part of an adapter goes to its component of a pipeline") {
  const TemporaryFolder folder;
  for (const auto& [part, model] : {std::pair{"unet", "unet"}, {"text_encoder", "clip"}, {"text_encoder_2", "clip"}}) {
    std::filesystem::create_directories(folder / fmt::format("in/{}", part));
    std::filesystem::copy(fixture(fmt::format("adapters/{}", model)), folder / fmt::format("in/{}/model.onnx", part));
  }
  const auto merge = [&](const std::string& adapter, const std::string& out, const List<std::string>& flags = {}) {
    List<std::string> words{"merge", folder / "in", "--adapter", adapter_fixture(adapter), "-o", folder / out};
    words.append(flags);
    return run_lora(words);
  };
  const auto error = [&](const std::string& path, const std::string& family, const std::string& adapter) {
    Model model = load(folder / (path + "/model.onnx"));
    return Answers(family).error(adapter, model);
  };
  CHECK_THAT(merge("kohya.safetensors", "a").out, ContainsSubstring("82 of 82 layers applied"));
  CHECK(error("a/unet", "unet", "kohya.safetensors") <= pytorch_tolerance);
  CHECK(error("a/text_encoder", "clip", "kohya.safetensors") <= pytorch_tolerance);
  CHECK(error("a/text_encoder_2", "clip", "base") <= pytorch_tolerance);

  CHECK_THAT(merge("clip_patterns", "b").err,
             ContainsSubstring(R"(fits as "text_encoder" and as "text_encoder_2"; choose with --part)"));
  REQUIRE(merge("clip_patterns", "b", {"--part", "text_encoder_2"}).status == 0);
  CHECK(error("b/text_encoder_2", "clip", "clip_patterns") <= pytorch_tolerance);
  std::filesystem::remove_all(folder / "in/text_encoder");
  CHECK_THAT(merge("kohya.safetensors", "c").err, ContainsSubstring("8 of the 82 layers"));
  CHECK(folder.listing() == "a b in");
}

TEST_CASE("one ONNX Runtime session switches between two packed adapters, and attention still fuses") {
  const std::string family = GENERATE("unet", "llama", "gpt2");
  const auto [before, after] =
      GENERATE(table<std::string, std::string>({{"", "ort-cpu"}, {"ort-cpu", ""}, {"ort-cuda", ""}}));
  CAPTURE(family, before, after);
  const TemporaryFolder folder;
  const std::string model = folder / "slots.onnx";
  const std::string first = adapter_fixture(family + "_patterns");
  const std::string second = adapter_fixture(family + "_stabilized");
  REQUIRE(run_lora({"slots", base_model(family, before, folder), "--adapter", second, "-o", model}).status == 0);
  REQUIRE(run_lora({"slots", model, "--adapter", first, "-o", model}).status == 0);
  if (!after.empty())
    REQUIRE(run_program("onnx-graft", {"optimize", model, "-o", model, "--target", after}).status == 0);
  check_with_onnx(read_file(model));
  Model slotted = load(model);
  CHECK(count_ops(slotted, "Softmax") == 0);
  const Answers answers(family);
  if (count_ops(slotted, "GroupNorm") > 0) {
    CHECK(answers.error("base", slotted) <= pytorch_tolerance);
    return;
  }
  REQUIRE(run_lora({"pack", model, "--adapter", first, "-o", folder / "a"}).status == 0);
  REQUIRE(run_lora({"pack", model, "--adapter", second, "-o", folder / "b"}).status == 0);
  REQUIRE(run_lora({"pack", model, "--adapter", first + ":0.7", "--adapter", second + ":-0.4", "-o", folder / "c"})
              .status == 0);
  const auto results =
      run_with_adapters(read_file(model), answers.feed, {folder / "a", folder / "b", "", folder / "c", folder / "a"});
  const List<std::string> expected{family + "_patterns", family + "_stabilized", "base", "pair", family + "_patterns"};
  for (size_t run = 0; run < results.size(); ++run)
    CHECK(answers.error(expected[run], results[run]) <= pytorch_tolerance);
}

TEST_CASE("an extracted adapter and its base are the export again") {
  const TemporaryFolder folder;
  const std::string adapter = folder / GENERATE("peft", "one.safetensors");
  const Outcome outcome = run_lora({"extract", adapter_fixture("unet_unmerged.onnx"), "-o", adapter, "--base",
                                    folder / "base.onnx", "--drop-prefix", "model."});
  CHECK_THAT(outcome.out, ContainsSubstring("74 of 74 layers extracted"));
  Model model = load(folder / "base.onnx");
  CHECK(Answers("unet").error("base", model) <= pytorch_tolerance);
  REQUIRE(run_lora({"merge", adapter_fixture("unet.onnx"), "--adapter", adapter, "-o", folder / "out.onnx"}).status ==
          0);
  model = load(folder / "out.onnx");
  CHECK(Answers("unet").error("unet_patterns", model) <= pytorch_tolerance);
  const Safetensors ours =
      load_safetensors(adapter.ends_with("peft") ? adapter + "/adapter_model.safetensors" : adapter);
  const Safetensors theirs = load_safetensors(adapter_fixture("unet_patterns/adapter_model.safetensors"));
  for (const auto& [name, tensor] : theirs.tensors) {
    const Tensor* twin = detail::find_tensor(ours.tensors, name);
    CHECK((twin && twin->shape() == tensor.shape()));
  }
}

TEST_CASE("what the lora commands cannot do is an error, and nothing is written") {
  const std::string clip = adapter_fixture("clip.onnx");
  const std::string dora = adapter_fixture("clip_dora");
  const std::string plain = adapter_fixture("clip_patterns");
  const auto [words, message] = GENERATE_COPY(table<List<std::string>, std::string>({
      {{"merge", clip, "--adapter", dora + ":0.5"}, "is DoRA, which has no agreed meaning with a scale"},
      {{"merge", clip, "--adapter", dora, "--adapter", plain}, "beside another adapter"},
      {{"merge", clip, "--adapter", plain + ":much"}, R"("much" is no scale)"},
      {{"merge", clip, "--adapter", plain + ":1e300"}, "the scale of"},
      {{"merge", clip, "--adapter", plain, "--part", "vae"}, R"(there is no part "vae")"},
      {{"merge", clip, "--adapter", plain, "--part", "unte"}, "did you mean unet?"},
      {{"merge", clip, "--adapter", adapter_fixture("sgm.safetensors")}, "it is for a pipeline's unet"},
      {{"merge", fixture("clip_layers"), "--adapter", adapter_fixture("llama_patterns")}, "no layer has that name"},
      {{"slots", clip, "--adapter", dora}, "is DoRA, so it can only be merged"},
      {{"pack", clip, "--adapter", plain}, "the model has no slots"},
      {{"extract", clip}, "has no unmerged LoRA branch"},
      {{"extract", fixture("unet_lora_scale_input")}, "24 of 24 branches cannot be taken out"},
      {{"extract", fixture("unet_lora"), "--drop-prefix", "unet."}, "does not start with"},
      {{"extract", fixture("unet_lora"), "--base", "/nowhere/base.onnx"}, "cannot write"},
  }));
  const TemporaryFolder folder;
  List<std::string> all = words;
  all.append({"-o", folder / "out"});
  const Outcome outcome = run_lora(all);
  CHECK(outcome.status == 2);
  CHECK_THAT(outcome.err, ContainsSubstring(message));
  CHECK(folder.listing().empty());
}

TEST_CASE("an adapter is never written over, and the report tells of every layer") {
  const TemporaryFolder folder;
  const std::string adapter = folder / "a:b.safetensors";
  std::filesystem::copy(adapter_fixture("kohya.safetensors"), adapter);
  CHECK_THAT(run_lora({"merge", adapter_fixture("unet.onnx"), "--adapter", adapter, "-o", adapter}).err,
             ContainsSubstring("it is an input"));
  const List<std::string> words{"merge", adapter_fixture("unet.onnx"), "--adapter", adapter + ":2",
                                "-o",    folder / "out.onnx"};
  CHECK_THAT(run_lora(words).out, ContainsSubstring("74 of 82 layers applied\n  8 are for the text encoder"));
  List<std::string> as_json = words;
  as_json.push_back("--json");
  const auto report = nlohmann::json::parse(run_lora(as_json).out)["adapters"][0];
  CHECK(report["applied"] == 74);
  CHECK(report["foreign"].at(7)["part"] == "text_encoder");
}

TEST_CASE("an adapter is refused for a weight that a factor has been folded into") {
  const TemporaryFolder folder;
  write_file(folder / "in.onnx", bytes_of(R"((float[B,4] x) => (y) <float[4,4] w = random, float two = {2}> {
      ["/proj/Gemm"] p = Gemm(x, w) y = Mul(p, two) })"));
  REQUIRE(run_program("onnx-graft", {"optimize", folder / "in.onnx", "-o", folder / "folded.onnx"}).status == 0);
  const List<rules::detail::adapters::Layer> layers = rules::detail::adapters::layers_of(load(folder / "folded.onnx"));
  CHECK_THAT(layers.at(0).obstacle, ContainsSubstring("a factor has been folded into its weight"));
}
