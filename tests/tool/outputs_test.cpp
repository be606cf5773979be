// What a command may replace, follow and reveal.

#include <sys/stat.h>

#include <catch2/generators/catch_generators.hpp>

#include <graft/io.hpp>

#include "support/models.hpp"

using namespace graft;
using namespace graft::test;
namespace fs = std::filesystem;

namespace {

Outcome command(const List<std::string>& arguments) { return run_program("onnx-graft", arguments); }

/// The clean-up changes its weight.
void write_model(const fs::path& path, bool external = true) {
  fs::create_directories(path.parent_path());
  Model model = model_of("(float[300] x) => (float[300] y) <float[300] w = random> { n = Neg(w) y = Add(x, n) }");
  save(model, path, {.external_data = external});
}

unsigned mode_of(const fs::path& path) { return static_cast<unsigned>(fs::status(path).permissions()); }
void set_mode(const fs::path& path, unsigned mode) { fs::permissions(path, static_cast<fs::perms>(mode)); }

}  // namespace

TEST_CASE("rewriting in place leaves a backup its weights, and the summary names them") {
  const TemporaryFolder folder;
  write_model(folder / "m.onnx");
  const std::string weights = read_file(folder / "m.onnx.data");
  List<std::string> arguments{"optimize", folder / "m.onnx", "-o", folder / "m.onnx", "--external-data"};
  SECTION("by default") {
    arguments.append({"--report", folder / "report.json"});
    CHECK_THAT(command(arguments).out, ContainsSubstring(fmt::format("left over: {:?}", folder / "m.onnx.data")));
    CHECK(read_file(folder / "m.onnx.data") == weights);
    CHECK_THAT(read_file(folder / "report.json"), ContainsSubstring("m.onnx.1.data"));
  }
  SECTION("unless it may overwrite") {
    arguments.push_back("--overwrite");
    CHECK_THAT(command(arguments).out, !ContainsSubstring("left over"));
    CHECK(read_file(folder / "m.onnx.data") != weights);
    CHECK(folder.listing() == "m.onnx m.onnx.data");
  }
}

TEST_CASE("an output replaces a file of another kind only with --overwrite") {
  const TemporaryFolder folder;
  write_model(folder / "b.onnx");
  const std::string target = folder / "b.onnx.data";
  const std::string llama = fixture("llama");
  const std::string tuned = fixture("llama_lora");
  REQUIRE(command({"lora", "extract", tuned, "-o", folder / "a.safetensors"}).status == 0);
  REQUIRE(command({"lora", "slots", tuned, "--adapter", folder / "a.safetensors", "-o", folder / "s.onnx"}).status ==
          0);
  const List<List<std::string>> commands{
      {"optimize", llama, "-o", target},
      {"optimize", llama, "-o", folder / "out.onnx", "--report", target},
      {"explain", llama, "--report", target},
      {"lora", "merge", tuned, "--adapter", folder / "a.safetensors", "-o", target},
      {"lora", "pack", folder / "s.onnx", "--adapter", folder / "a.safetensors", "-o", target},
      {"lora", "extract", tuned, "-o", folder / "new.safetensors", "--base", target}};
  const std::string weights = read_file(target);
  for (List<std::string> arguments : commands) {
    CAPTURE(arguments[0], arguments[1]);
    write_file(target, weights);
    const std::string before = folder.listing();
    CHECK_THAT(command(arguments).err, ContainsSubstring("--overwrite replaces it"));
    CHECK((read_file(target) == weights && folder.listing() == before));
    arguments.push_back("--overwrite");
    CHECK(command(arguments).status == 0);
    arguments.pop_back();
    CHECK(command(arguments).status == 0);  // it is of that kind now
  }
  write_file(folder / "empty", "");
  CHECK(command({"optimize", llama, "-o", folder / "empty"}).status == 0);
}

TEST_CASE("a report never lands on the model, by whatever path") {
  const TemporaryFolder folder;
  fs::create_directory_symlink(".", folder / "here");
  fs::create_symlink("p.onnx", folder / "link");
  const std::string report = GENERATE("here/p.onnx", "link", "here/p.onnx.data", "p.onnx.1.data");
  const Outcome outcome = command({"optimize", fixture("bert"), "-o", folder / "p.onnx", "--report", folder / report});
  CHECK_THAT(outcome.err, ContainsSubstring("that is a file of the model"));
  CHECK(folder.listing() == "here link");
}

TEST_CASE("a report goes through a link, which stays") {
  const TemporaryFolder folder;
  const std::string target = GENERATE("/dev/stdout", "report.json");
  fs::create_symlink(target, folder / "link");
  const Outcome outcome = command({"optimize", fixture("bert"), "-o", folder / "p.onnx", "--report", folder / "link"});
  CHECK(fs::is_symlink(folder / "link"));
  CHECK_THAT(outcome.out, ContainsSubstring("nodes: "));
  CHECK_THAT(target == "/dev/stdout" ? outcome.out : read_file(folder / target), ContainsSubstring("\"nodes_before\""));
  if (target != "/dev/stdout") return;
  CHECK_THAT(command({"optimize", fixture("bert"), "-o", folder / "link"}).err,
             ContainsSubstring("not a regular file"));
  CHECK(fs::is_symlink(folder / "link"));
}

TEST_CASE("external data may lie where ONNX Runtime allows, and nowhere else") {
  const TemporaryFolder folder;
  write_model(folder / "in/m.onnx");
  const auto [place, is_allowed] =
      GENERATE(table<std::string, bool>({{"in/sub", true}, {"secret", false}, {"in2", false}}));
  fs::create_directory(folder / place);
  fs::rename(folder / "in/m.onnx.data", folder / place + "/w");
  fs::create_symlink(folder / place + "/w", folder / "in/m.onnx.data");
  const Outcome outcome = command({"optimize", folder / "in/m.onnx", "-o", folder / "out.onnx"});
  CHECK(outcome.status == (is_allowed ? 0 : 2));
  CHECK(fs::exists(folder / "out.onnx") == is_allowed);
  if (!is_allowed) CHECK_THAT(outcome.err, ContainsSubstring("leads out of the model's folder"));
}

TEST_CASE("a folder's copy follows links only inside, or to where its models lie") {
  const TemporaryFolder folder;
  write_model(folder / "blobs/1f", false);
  fs::create_directories(folder / "in/unet");
  fs::create_directories(folder / "blobs/deeper");
  for (const char* file : {"blobs/2e", "blobs/deeper/key", "secret"}) write_file(folder / file, file);
  fs::create_symlink("../../blobs/1f", folder / "in/unet/model.onnx");
  fs::create_symlink("../blobs/2e", folder / "in/config.json");
  fs::create_symlink("config.json", folder / "in/again.json");
  const std::string outside = GENERATE("", "../secret", "../blobs/deeper/key", "../blobs/deeper");
  if (!outside.empty()) fs::create_symlink(outside, folder / "in/link");
  const Outcome outcome = command({"optimize", folder / "in", "-o", folder / "out"});
  CHECK(fs::exists(folder / "out") == outside.empty());
  if (outside.empty()) CHECK(read_file(folder / "out/again.json") == "blobs/2e");
  if (!outside.empty()) CHECK_THAT(outcome.err, ContainsSubstring("is a link that leads out of the folder"));
}

TEST_CASE("a folder's copy keeps modes, and passes macOS's files and dangling links") {
  const TemporaryFolder folder;
  write_model(folder / "in/unet/model.onnx");
  write_file(folder / "in/unet/._model.onnx", std::string("\0\5\26\7", 4));
  write_file(folder / "in/run.sh", "#!/bin/sh\n");
  fs::create_symlink("gone", folder / "in/dangling.onnx");
  fs::create_symlink("loop", folder / "in/loop");
  ::mkfifo((folder / "in/pipe").c_str(), 0600);
  const List<std::pair<std::string, unsigned>> modes{
      {"", 0750}, {"/unet", 0700}, {"/run.sh", 0755}, {"/unet/model.onnx", 0640}, {"/unet/model.onnx.data", 0600}};
  for (const auto& [path, mode] : modes) set_mode(folder / "in" + path, mode);
  const Outcome outcome = command({"optimize", folder / "in", "-o", folder / "out"});
  REQUIRE(outcome.status == 0);
  for (const char* name : {"dangling.onnx", "loop", "pipe"})
    CHECK_THAT(outcome.out, ContainsSubstring(fmt::format("left out \"{}\"", name)));
  CHECK(fs::exists(folder / "out/unet/._model.onnx"));
  for (const auto& [path, mode] : modes) CHECK(mode_of(folder / "out" + path) == mode);
}

TEST_CASE("what is made of a private model is private") {
  const TemporaryFolder folder;
  fs::copy_file(fixture("llama_lora"), folder / "m.onnx");
  set_mode(folder / "m.onnx", 0600);
  CHECK(command({"lora", "extract", folder / "m.onnx", "-o", folder / "a.safetensors"}).status == 0);
  CHECK(
      command({"lora", "merge", fixture("llama_lora"), "--adapter", folder / "a.safetensors", "-o", folder / "merged"})
          .status == 0);
  for (const char* output : {"new.onnx", "m.onnx"}) {
    CHECK(command(
              {"optimize", folder / "m.onnx", "-o", folder / output, "--external-data", "--report", folder / "r.json"})
              .status == 0);
  }
  CHECK(folder.listing() == "a.safetensors m.onnx m.onnx.data merged new.onnx new.onnx.data r.json");
  for (const auto& file : fs::directory_iterator(folder / ".")) CHECK(mode_of(file) == 0600);
}

TEST_CASE("a replaced model keeps its permissions, and its weights theirs") {
  const TemporaryFolder folder;
  write_model(folder / "m.onnx");
  set_mode(folder / "m.onnx", 0664);
  set_mode(folder / "m.onnx.data", 0600);
  CHECK(command({"optimize", fixture("bert"), "-o", folder / "m.onnx", "--external-data"}).status == 0);
  CHECK(mode_of(folder / "m.onnx") == 0664);
  CHECK(mode_of(folder / "m.onnx.1.data") == 0600);
}
