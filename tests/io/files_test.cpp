// Files as people have them.

#include <sys/resource.h>

#include <catch2/generators/catch_generators.hpp>

#include <graft/io.hpp>

#include "support/protos.hpp"

using namespace graft;
using namespace graft::test;
namespace fs = std::filesystem;

namespace {

/// One external float32 tensor `w`, which an Add reads.
std::string model_with_external(const std::string& location, int64_t count,
                                const std::map<std::string, std::string>& more = {}) {
  onnx::ModelProto proto = proto_of(bytes_of("(float[1] x) => (float[?] y) <float[1] w = {0}> { y = Add(x, w) }"));
  onnx::TensorProto& tensor = *proto.mutable_graph()->mutable_initializer(0);
  tensor.clear_float_data();
  tensor.set_dims(0, count);
  tensor.set_data_location(onnx::TensorProto::EXTERNAL);
  auto entries = more;
  entries["location"] = location;
  for (const auto& [key, value] : entries) {
    auto* entry = tensor.add_external_data();
    entry->set_key(key);
    entry->set_value(value);
  }
  return proto.SerializeAsString();
}

std::string float_bytes(const List<float>& values) {
  return std::string(Tensor::of(ElementType::Float32, {std::ssize(values)}, values).read().text());
}

}  // namespace

TEST_CASE("external data is read at its offset, and can be written") {
  const TemporaryFolder folder;
  List<float> values(300, 2.5F);
  write_file(folder / "weights", "pad" + float_bytes(values));
  write_file(folder / "in.onnx", model_with_external("./weights", 300, {{"offset", "3"}}));
  Model model = load(folder / "in.onnx");
  CHECK(value_named(model, "w")->constant()->values<float>() == values);

  save(model, folder / "out.onnx", {.external_data = true});
  CHECK(read_file(folder / "out.onnx.data") == float_bytes(values));
  CHECK(proto_of(read_file(folder / "out.onnx")).graph().initializer(0).external_data(0).value() == "out.onnx.data");

  SECTION("over the model itself") {
    Model again = load(folder / "out.onnx");
    save(again, folder / "out.onnx", {.external_data = true});
    CHECK(folder.listing() == "in.onnx out.onnx out.onnx.data weights");
    Model last = load(folder / "out.onnx");
    CHECK(value_named(last, "w")->constant()->values<float>() == values);
  }
  SECTION("but never over the input's data") {
    CHECK_THROWS_WITH(save(model, folder / "weights"), ContainsSubstring("weights of the input"));
  }
}

TEST_CASE("bad external data is named") {
  const TemporaryFolder folder;
  write_file(folder / "weights", float_bytes({1, 2}));
  const auto error_of = [&](const std::string& bytes) {
    write_file(folder / "in.onnx", bytes);
    try {
      load(folder / "in.onnx");
    } catch (const Error& error) {
      return std::string(error.what());
    }
    return std::string("none");
  };
  CHECK(error_of(model_with_external("weights", 2)) == "none");
  CHECK_THAT(error_of(model_with_external("gone", 2)),
             ContainsSubstring(R"(tensor "w" is missing)") && ContainsSubstring("gone"));
  CHECK_THAT(error_of(model_with_external("weights", 3)), ContainsSubstring("past the end"));
  CHECK_THAT(error_of(model_with_external("weights", 2, {{"length", "4"}})), ContainsSubstring("has 4 bytes"));
  CHECK_THAT(error_of(model_with_external("weights", 2, {{"offset", "-1"}})), ContainsSubstring("external offset"));
  CHECK_THAT(error_of(model_with_external(folder / "weights", 2)), ContainsSubstring("out of the model's folder"));
  CHECK_THAT(error_of(model_with_external("a/../../weights", 2)), ContainsSubstring("out of the model's folder"));
}

TEST_CASE("a model over 2 GB is saved with external data") {
  constexpr int64_t count = 540'000'000;
  const TemporaryFolder folder;
  if (std::filesystem::space(folder / ".").available < uintmax_t{count} * 16) SKIP("there is too little disk space");
  write_file(folder / "weights", float_bytes({7}));
  std::filesystem::resize_file(folder / "weights", count * 4);
  write_file(folder / "in.onnx", model_with_external("weights", count));
  Model model = load(folder / "in.onnx");
  save(model, folder / "out.onnx");
  CHECK(std::filesystem::file_size(folder / "out.onnx.data") == uintmax_t{count} * 4);
  Model saved = load(folder / "out.onnx");
  CHECK(value_named(saved, "w")->constant()->values<float>(0, 2) == List<float>{7, 0});
  CHECK_THROWS_WITH(serialize(model), ContainsSubstring("over 2 GB"));
}

TEST_CASE("weights in thousands of files need few descriptors") {
  constexpr int count = 3000;
  const TemporaryFolder folder;
  onnx::ModelProto proto = proto_of(model_with_external("w", 256));
  onnx::GraphProto& graph = *proto.mutable_graph();
  write_file(folder / "w", float_bytes(List<float>(256, -1)));
  for (int index = 0; index < count; ++index) {
    onnx::TensorProto& tensor = *graph.add_initializer() = graph.initializer(0);
    tensor.set_name(fmt::format("onnx::MatMul_{}", index));
    tensor.mutable_external_data(0)->set_value(tensor.name());
    write_file(folder / tensor.name(), float_bytes(List<float>(256, static_cast<float>(index))));
  }
  write_file(folder / "in.onnx", proto.SerializeAsString());
  rlimit before{};
  ::getrlimit(RLIMIT_NOFILE, &before);
  const rlimit few{64, before.rlim_max};
  ::setrlimit(RLIMIT_NOFILE, &few);
  Model model;
  CHECK_NOTHROW(model = load(folder / "in.onnx"));
  CHECK_NOTHROW(save(model, folder / "out.onnx", {.external_data = true}));
  ::setrlimit(RLIMIT_NOFILE, &before);
  Model saved = load(folder / "out.onnx");
  CHECK(value_named(saved, "onnx::MatMul_2999")->constant()->values<float>() == List<float>(256, 2999));
}

TEST_CASE("a model in a read-only Hugging Face cache is read through its links") {
  const TemporaryFolder folder;
  const fs::path snapshot = folder / "模型 cache/snapshots/main";
  const fs::path blobs = folder / "模型 cache/blobs";
  fs::create_directories(snapshot);
  fs::create_directories(blobs);
  const std::string weights = float_bytes(List<float>(300, 2));
  write_file(blobs / "1f", model_with_external("веса 1.onnx_data", 300));
  write_file(blobs / "2e", weights);
  fs::create_symlink("../../blobs/1f", snapshot / "model.onnx");
  fs::create_symlink("../../blobs/2e", snapshot / "веса 1.onnx_data");

  SECTION("and saved elsewhere") {
    fs::permissions(snapshot, fs::perms::owner_write, fs::perm_options::remove);
    const Outcome outcome = run_program(
        "onnx-graft", {"optimize", snapshot / "model.onnx", "-o", folder / "ناتج 1.onnx", "--external-data"});
    fs::permissions(snapshot, fs::perms::owner_write, fs::perm_options::add);
    CHECK(outcome.status == 0);
    CHECK(read_file(folder / "ناتج 1.onnx.data") == weights);
  }
  SECTION("and saved in place, which leaves the blobs alone") {
    Model model = load(snapshot / "model.onnx");
    save(model, snapshot / "model.onnx", {.external_data = true, .data_name = "веса 1.onnx_data", .overwrite = true});
    CHECK_FALSE(fs::is_symlink(snapshot / "model.onnx"));
    CHECK_FALSE(fs::is_symlink(snapshot / "веса 1.onnx_data"));
    CHECK(read_file(snapshot / "веса 1.onnx_data") == weights);
    CHECK(read_file(blobs / "1f") == model_with_external("веса 1.onnx_data", 300));
  }
  CHECK(read_file(blobs / "2e") == weights);
}

TEST_CASE("a file that is no ONNX model is named as what it is") {
  using namespace std::string_literals;
  const auto [bytes, kind] = GENERATE(table<std::string, std::string>({
      {"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n", "Git LFS pointer"},
      {"\x14\0\0\0ORTM\0\0\x0a\0"s, ".ort format"},
      {"PK\3\4\0\0\x08\x08 model/data.pkl"s, "PyTorch checkpoint"},
      {"\x80\x02\x8a\x0al\xfc\x9c"s, "PyTorch checkpoint"},
      {"PK\3\4\0\0 model.onnx"s, "an archive"},
      {"\x08\1\0\0\0\0\0\0{\"__metadata__\":"s, "safetensors"},
      {"GGUF\3\0\0\0"s, "GGUF"},
      {"\n<!doctype html>", "a web page"},
      {"<ir_version: 10> g () => () {}", "only binary ONNX"},
      {"\x08\x0a\x3a\x7f{\"", "truncated"},
  }));
  CHECK_THROWS_WITH(deserialize(bytes), ContainsSubstring(kind));
}

TEST_CASE("external data that is a Git LFS pointer is named as one") {
  const TemporaryFolder folder;
  write_file(folder / "weights", "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 8\n");
  write_file(folder / "in.onnx", model_with_external("weights", 2));
  CHECK_THROWS_WITH(load(folder / "in.onnx"), ContainsSubstring(R"("weights" is a Git LFS pointer)"));
}
