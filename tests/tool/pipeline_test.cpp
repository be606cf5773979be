// The flags that prepare a model for deployment, and whole folders.

#include <catch2/generators/catch_generators.hpp>
#include <nlohmann/json.hpp>

#include <graft/io/model_folder.hpp>

#include "support/models.hpp"
#include "support/runtime.hpp"

using namespace graft;
using namespace graft::test;
namespace fs = std::filesystem;

namespace {

Outcome optimize_with(const std::string& input, const std::string& output, const List<std::string>& flags = {}) {
  List<std::string> arguments{"optimize"};
  arguments.append(flags);
  arguments.append({input, "-o", output});
  return run_program("onnx-graft", arguments);
}

std::string signature(const std::string& path) {
  const Model model = load(path);
  std::string text;
  for (Value input : model.graph().inputs()) text += fmt::format("{}:{} ", input->name, bits_of(input->type()));
  text += "->";
  for (const Graph::OutputSlot& slot : model.graph().output_slots)
    text += fmt::format(" {}:{}", slot.name, bits_of(slot.declared.type));
  return text;
}

/// An SDXL export as diffusers lays it out, with the links of a Hugging Face cache.
struct Pipeline {
  TemporaryFolder folder;
  std::string in = folder / "in";
  std::string out = folder / "out";

  Pipeline() {
    for (const char* part : {"text_encoder", "text_encoder_2", "unet", "vae_decoder", "tokenizer/empty", ".git"})
      fs::create_directories(fs::path(in) / part);
    fs::create_symlink(fixture("clip_sdpa"), in + "/text_encoder/model.onnx");
    fs::create_symlink(fixture("clip_eager"), in + "/text_encoder_2/model.onnx");
    fs::create_symlink(fixture("vae_decoder"), in + "/vae_decoder/model.onnx");
    Model unet = load(fixture("unet_lora"));
    save(unet, in + "/unet/model.onnx", {true, "weights.pb"});
    write_file(in + "/model_index.json", "{}");
    fs::create_symlink("../model_index.json", in + "/tokenizer/vocab.json");
    write_file(in + "/vae_decoder/config.json", R"({"force_upcast": true})");
  }
};

}  // namespace

TEST_CASE("the flags for float16 and outputs work in any order, and before the input") {
  const auto [flags, expected] = GENERATE(table<List<std::string>, std::string>({
      {{"--fp16"}, "y:16"},
      {{"--fp16", "--keep-io-types"}, "y:32"},
      {{"--fp16", "auto", "--verify"}, "y:16"},
      {{"--clip-skip", "0", "--fp16", "--keep-io-types", "input_ids,y"}, "y:32 hidden_states:32"},
      {{"--keep-outputs", "y=text", "--clip-skip", "0", "--verify", "--dim", "T=5"}, "text:32 hidden_states:32"},
      {{"--keep-outputs", "hidden_states=h", "--clip-skip", "0"}, "h:32"},
  }));
  const TemporaryFolder folder;
  const Outcome outcome = optimize_with(fixture("clip_sdpa"), folder / "out.onnx", flags);
  INFO(outcome.err);
  REQUIRE(outcome.status == 0);
  CHECK(signature(folder / "out.onnx") == "input_ids:64 -> " + expected);
  CHECK_THAT(outcome.out, ContainsSubstring(fmt::format("nodes: {} -> ", load(fixture("clip_sdpa")).count_nodes())));
}

TEST_CASE("a flag that cannot be followed is an error, and nothing is written") {
  const auto [flags, message] = GENERATE(table<List<std::string>, std::string>({
      {{"--fp16=always"}, R"(--fp16 takes auto, unchecked or nothing, not "always")"},
      {{"--fp32-ops", "Add"}, "requires --fp16"},
      {{"--fp16", "--keep-io-types", "z"}, R"(no input or output "z")"},
      {{"--fp16=unchecked", "--seed", "1"}, "--seed requires --verify"},
      {{"--keep-outputs", "y="}, "lacks the new name"},
      {{"--dim", "T"}, "--dim takes NAME=N"},
      {{"--clip-skip", "1"}, "--clip-skip 1: the text encoder has 2 layers"},
  }));
  const TemporaryFolder folder;
  const Outcome outcome = optimize_with(fixture("clip_sdpa"), folder / "out.onnx", flags);
  CHECK(outcome.status == 2);
  CHECK_THAT(outcome.err, ContainsSubstring(message));
  CHECK(folder.listing().empty());
}

TEST_CASE("verify and explain follow fixed sizes and float16") {
  const TemporaryFolder folder;
  REQUIRE(optimize_with(fixture("clip_sdpa"), folder / "out.onnx", {"--dim", "T=5", "--dim", "B=3", "--fp16"}).status ==
          0);
  CHECK(run_program("onnx-graft", {"verify", fixture("clip_sdpa"), folder / "out.onnx"}).status == 0);
  List<std::string> explain{"explain", fixture("llama"), "--target", "ort-cuda", "--assume", "right-padding"};
  CHECK_THAT(run_program("onnx-graft", explain).out, ContainsSubstring("--fp16 converts the model"));
  Model llama = load(fixture("llama"));
  explain.append({"--fp16", "--fp32-nodes", first_node(llama, "Sigmoid")->name});
  CHECK_THAT(run_program("onnx-graft", explain).out, ContainsSubstring("gqa 2"));
}

TEST_CASE("a folder's models are optimized, and all else is copied") {
  const Pipeline p;
  const Outcome outcome = optimize_with(
      p.in + "/", p.out + "/",
      {"--clip-skip", "0", "--require", "attention=9", "--dim", "H=4", "--report", p.folder / "report.json"});
  INFO(outcome.err);
  REQUIRE(outcome.status == 0);
  CHECK_THAT(outcome.out, ContainsSubstring("== unet/model.onnx\nlora-merge: fired 24\n"));
  const ModelFolder before = load_folder(p.in);
  ModelFolder after = load_folder(p.out);
  CHECK(after.others == before.others);
  CHECK(read_file(p.out + "/tokenizer/vocab.json") == "{}");
  CHECK_FALSE((fs::is_symlink(p.out + "/tokenizer/vocab.json") || fs::exists(p.out + "/.git")));
  CHECK(signature(p.out + "/text_encoder_2/model.onnx").ends_with("hidden_states:32"));
  Model& unet = after.components.at(2).model;
  CHECK(unet.source_files.at(1).ends_with("/out/unet/weights.pb"));
  CHECK(unet.graph().inputs()[0]->dim(2) == 4);
  CHECK(difference(read_file(fixture("unet_lora")), to_bytes(unet), {{{"H", 4}, {"W", 6}}}) <= float32_tolerance);
  const auto report = nlohmann::json::parse(read_file(p.folder / "report.json"))["components"];
  CHECK(report.at(2)["path"] == "unet/model.onnx");
  CHECK(report.at(2)["nodes_after"] == unet.count_nodes());
}

TEST_CASE("SDXL's VAE stays in float32 unless its configuration or a run says that it fits") {
  const auto [config, flag, bits] = GENERATE(table<std::string, std::string, int>({
      {R"({"force_upcast": true})", "--fp16", 32},
      {R"({"force_upcast": false})", "--fp16", 16},
      {R"({"force_upcast": true})", "--fp16=auto", 16},
  }));
  const Pipeline p;
  write_file(p.in + "/vae_decoder/config.json", config);
  REQUIRE(optimize_with(p.in, p.out, {flag}).status == 0);
  CHECK(signature(p.out + "/vae_decoder/model.onnx") == fmt::format("latent:{0} -> y:{0}", bits));
  CHECK(signature(p.out + "/unet/model.onnx").ends_with("y:16"));
}

TEST_CASE("a folder is written whole or not at all, and never over anything") {
  const Pipeline p;
  const auto refuses = [&](const std::string& output, const List<std::string>& flags, const std::string& message) {
    const Outcome outcome = optimize_with(p.in, output, flags);
    CHECK(outcome.status > 0);
    CHECK_THAT(outcome.err, ContainsSubstring(message));
    CHECK(p.folder.listing() == "in");
  };
  refuses(p.in, {}, "it is part of the input");
  refuses(p.in + "/optimized", {}, "it is part of the input");
  refuses(p.folder / "", {}, "it exists, and is not an empty folder");
  refuses(p.out, {"--dim", "nope=1"}, R"(no model in the folder has a dimension "nope")");
  refuses(p.out, {"--keep-outputs", "y"}, "are for one model");
  refuses(p.out, {"--require", "gqa"}, "gqa fired 0");
  write_file(p.in + "/vae_decoder/config.json", "{");
  refuses(p.out, {"--fp16"}, "config.json\" is not a JSON object");
  fs::create_symlink(GRAFT_SOURCE_DIR "/README.md", p.in + "/outside");
  refuses(p.out, {}, "leads out of the folder");
  write_file(p.in + "/unet/other.onnx", "junk");
  refuses(p.out, {}, "other.onnx");
  fs::create_directory_symlink("..", p.in + "/unet/loop");
  refuses(p.out, {}, "is a link to a folder that holds it");
  CHECK_THAT(optimize_with(p.in + "/tokenizer", p.out).err, ContainsSubstring("has no .onnx file"));
}

TEST_CASE("saving a folder tells of each step") {
  const Pipeline p;
  ModelFolder models = load_folder(p.in);
  std::string steps;
  fs::create_directory(p.out);
  save_folder(models, p.out, {.progress = [&](const std::string& step, size_t, size_t) { steps += step + '\n'; }});
  CHECK_THAT(steps, ContainsSubstring("writing model_index.json\n") && ContainsSubstring("writing unet/model.onnx\n"));
}
