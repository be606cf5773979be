#include <catch2/generators/catch_generators.hpp>

#include <graft/io/tensor_folder.hpp>

#include "support/models.hpp"

using namespace graft;
using namespace graft::test;

namespace {

Outcome command(const List<std::string>& arguments) { return run_program("onnx-graft", arguments); }

std::string npy(const std::string& header, const std::string& data) {
  return std::string("\x93NUMPY\1") + '\0' + static_cast<char>(header.size()) + '\0' + header + data;
}

std::string bytes_of_floats(const List<float>& values) {
  return std::string(Tensor::of(ElementType::Float32, {std::ssize(values)}, values).read().text());
}

/// A model with a folder for its inputs.
struct Workspace {
  TemporaryFolder folder;
  std::string model = folder / "model.onnx";
  std::string in = folder / "in";
  std::string out = folder / "out";

  explicit Workspace(const std::string& text = "(float[2,N] x) => (float[2,N] y, int64 n) { y = Neg(x) n = Size(x) }") {
    write_file(model, bytes_of(text));
    std::filesystem::create_directory(in);
  }
  Outcome run(const List<std::string>& more = {}) const {
    List<std::string> arguments{"run", model, "--inputs", in, "--outputs", out};
    arguments.append(more);
    return command(arguments);
  }
};

const char* const matrix = "{'descr': '<f4', 'fortran_order': False, 'shape': (2, 2), }\n";

}  // namespace

TEST_CASE("run reads and writes NumPy's files") {
  const Workspace w;
  const bool by_columns = GENERATE(false, true);
  write_file(w.in + "/x.npy",
             by_columns ? npy(R"({"shape":(2,2),"fortran_order":True,"descr":"<f4"})", bytes_of_floats({1, 3, 2, 4}))
                        : npy(matrix, bytes_of_floats({1, 2, 3, 4})));
  const Outcome outcome = w.run();
  CHECK(outcome.status == 0);
  CHECK(outcome.out == "\"y.npy\": float32 [2,2]\n\"n.npy\": int64 []\n");
  const std::string written = read_file(w.out + "/y.npy");
  CHECK_THAT(written, ContainsSubstring("{'descr': '<f4', 'fortran_order': False, 'shape': (2, 2, ), }"));
  CHECK(written.substr(128) == bytes_of_floats({-1, -2, -3, -4}));
  CHECK(detail::read_tensor_file(w.out + "/n.npy").tensor.only_value() == 4);
}

TEST_CASE("run reads and writes ONNX's test data") {
  const Workspace w;
  const Model model = from_bytes(read_file(w.model));
  write_outputs(model, {Tensor::of(ElementType::Float32, {2, 1}, List<float>{1, 2})}, w.in);
  std::filesystem::rename(w.in + "/output_0.pb", w.in + "/input_0.pb");
  CHECK(w.run().status == 0);
  const NamedTensor y = detail::read_tensor_file(w.out + "/output_0.pb");
  CHECK(y.name == "y");
  CHECK(y.tensor.values<float>() == List<float>{-1, -2});
  CHECK(std::filesystem::exists(w.out + "/output_1.pb"));
}

TEST_CASE("a model's names never lead out of the folder, nor onto an input") {
  const Workspace w(R"((float[2,2] "a/b") => (float[2,2] "../y", float[2,2] "a/b") { "../y" = Neg("a/b") })");
  const std::string input = npy(matrix, bytes_of_floats({1, 2, 3, 4}));
  write_file(w.in + "/a%2Fb.npy", input);
  CHECK(w.run().status == 0);
  CHECK(std::filesystem::exists(w.out + "/..%2Fy.npy"));
  CHECK(w.folder.listing() == "in model.onnx out");
  CHECK_THAT(command({"run", w.model, "--inputs", w.in, "--outputs", w.in}).err, ContainsSubstring("it is an input"));
  CHECK(read_file(w.in + "/a%2Fb.npy") == input);
  CHECK(!std::filesystem::exists(w.in + "/..%2Fy.npy"));
}

TEST_CASE("run names what is wrong with an input, and writes nothing") {
  const std::string data = bytes_of_floats({1, 2, 3, 4});
  const auto [file, bytes, cause] = GENERATE_REF(table<std::string, std::string, std::string>({
      {"other.npy", npy(matrix, data), R"(has neither "x.npy" nor "input_0.pb")"},
      {"x.npy", "", "it is not a NumPy array"},
      {"x.npy", npy(matrix, data).substr(0, 30), "it is truncated"},
      {"x.npy", npy(matrix, data.substr(1)), "its size does not fit its shape"},
      {"x.npy", npy(edited(matrix, "2, 2", "99999999999, 99999999999"), data), "its size does not fit its shape"},
      {"x.npy", npy(edited(matrix, "<f4", ">f4"), data), "is not a little-endian number"},
      {"x.npy", npy(edited(matrix, "<f4", "|O"), data), "is not a little-endian number"},
      {"x.npy", npy(edited(matrix, "<f4", "<i4"), data), R"(the input "x" is int32, but must be float32)"},
      {"x.npy", npy(edited(matrix, "2, 2", "4,"), data), R"(the input "x" has the shape [4])"},
      {"input_0.pb", "\xff\xff", "as a tensor"},
  }));
  const Workspace w;
  write_file(w.in + "/" + file, bytes);
  const Outcome outcome = w.run();
  CHECK(outcome.status == 2);
  CHECK_THAT(outcome.err, ContainsSubstring(cause));
  CHECK(w.folder.listing() == "in model.onnx");
}

TEST_CASE("a device that is not there is an error") {
  const Workspace w;
  write_file(w.in + "/x.npy", npy(matrix, bytes_of_floats({1, 2, 3, 4})));
  CHECK_THAT(w.run({"--device", "tpu"}).err, ContainsSubstring(R"(there is no device "tpu"; choose from cpu, cuda)"));
  const Outcome outcome = w.run({"--device", "cuda"});
  if (outcome.status == 0) SKIP("this machine has a GPU");
  CHECK(outcome.status == 2);
  CHECK_THAT(outcome.err, ContainsSubstring("there is no CUDA device: ") && !ContainsSubstring("libgraft-cuda"));
}

TEST_CASE("verify exits with 0, 1 or 2") {
  const Workspace w;
  const std::string other = w.folder / "other.onnx";
  write_file(other, bytes_of("(float[2,N] x) => (float[2,N] y, int64 n) { a = Abs(x) y = Neg(a) n = Size(x) }"));
  write_file(w.in + "/x.npy", npy(matrix, bytes_of_floats({1, 2, 3, 4})));
  CHECK(command({"verify", w.model, w.model, "--dim", "N=3", "--seed", "5"}).status == 0);
  CHECK(command({"verify", w.model, other, "--inputs", w.in}).status == 0);
  const Outcome differing = command({"verify", w.model, other});
  CHECK(differing.status == 1);
  CHECK_THAT(differing.out, ContainsSubstring("the first value that diverges is \"y\""));
  for (const char* bad :
       {"--dim=N", "--dim=N=-1", "--dim=N=x", "--dim=M=1", "--tolerance=-1", "--tolerance=nan", "--seed=-1"}) {
    CAPTURE(bad);
    CHECK(command({"verify", w.model, w.model, bad}).status == 2);
  }
}

TEST_CASE("optimize --verify passes on every export, and writes what optimize writes") {
  const TemporaryFolder folder;
  for (const auto& file : std::filesystem::directory_iterator(fixture("bert").parent_path())) {
    if (file.path().extension() != ".onnx") continue;
    const bool is_unet = file.path().stem().string().starts_with("unet");
    for (const std::string target : {"onnx", "ort-cpu", "ort-webgpu", "ort-cuda"}) {
      if (is_unet && target != "ort-cuda") continue;
      CAPTURE(file.path(), target);
      List<std::string> arguments{"optimize", file.path(), "--target", target};
      if (target == "ort-webgpu") arguments.append({"--assume", "right-padding"});
      arguments.append({"-o", folder / "out.onnx"});
      REQUIRE(command(arguments).status == 0);
      const std::string plain = read_file(folder / "out.onnx");
      arguments.push_back("--verify");
      CHECK_THAT(command(arguments).out, ContainsSubstring("the model to "));
      const bool is_same = read_file(folder / "out.onnx") == plain;
      CHECK(is_same);
    }
  }
}

TEST_CASE("optimize --verify writes nothing when a check fails") {
  const TemporaryFolder folder;
  const Outcome outcome = command({"optimize", fixture("unet_lora"), "-o", folder / "out.onnx", "--report",
                                   folder / "report.json", "--verify", "--tolerance", "0"});
  CHECK(outcome.status == 1);
  CHECK_THAT(outcome.err, ContainsSubstring("is not written: rule lora-merge at Add \"/model/"));
  CHECK(folder.listing().empty());
  CHECK(command({"optimize", fixture("unet_lora"), "-o", folder / "out.onnx", "--sample-dim", "B=1"}).status == 2);
}

TEST_CASE("verify takes two folders") {
  const TemporaryFolder folder;
  const std::string text = "(float[N] x) => (float[N] y) { y = Sin(x) }";
  for (const std::string side : {"a", "b"}) {
    std::filesystem::create_directories(folder / side + "/unet");
    write_file(folder / side + "/unet/model.onnx", bytes_of(text));
    write_file(folder / side + "/vae.onnx", bytes_of(edited(text, "[N]", "[M]")));
  }
  const auto verify = [&](const std::string& flag) { return command({"verify", folder / "a", folder / "b", flag}); };
  const Outcome same = verify("--dim=N=5");
  CHECK(same.status == 0);
  CHECK_THAT(same.out, ContainsSubstring("== unet/model.onnx\n") && ContainsSubstring("== vae.onnx\n"));
  CHECK_THAT(verify("--dim=K=5").err, ContainsSubstring("no model in the folder has a dimension"));
  write_file(folder / "b/unet/model.onnx", bytes_of(edited(text, "Sin", "Cos")));
  std::filesystem::remove(folder / "b/vae.onnx");
  const Outcome other = verify("--json");
  CHECK(other.status == 1);
  CHECK(other.out.starts_with("{\n  \"passed\": false,\n  \"components\""));
  CHECK_THAT(other.out, ContainsSubstring("mismatch on") && ContainsSubstring("has no such model"));
}
