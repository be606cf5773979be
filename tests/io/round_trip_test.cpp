// The onnx library's own classes write the inputs and read the outputs here, which also checks our field numbers.

#include <google/protobuf/util/message_differencer.h>

#include <catch2/generators/catch_generators.hpp>

#include <graft/io.hpp>
#include <graft/io/text.hpp>

#include "support/optimized.hpp"

using namespace graft;
using namespace graft::test;

namespace {

onnx::ModelProto proto_of(const std::string& bytes) {
  onnx::ModelProto proto;
  REQUIRE(proto.ParseFromString(bytes));
  return proto;
}

/// Empty when loading and saving keeps every field.
std::string changes_to(const onnx::ModelProto& original) {
  Model model = deserialize(original.SerializeAsString());
  std::string report;
  {
    google::protobuf::util::MessageDifferencer differencer;
    differencer.ReportDifferencesToString(&report);
    differencer.TreatAsSet(onnx::GraphProto::descriptor()->FindFieldByName("value_info"));
    differencer.Compare(original, proto_of(serialize(model)));
  }
  return report;
}

void annotate(auto& message) {
  message.set_doc_string("notes");
  message.mutable_unknown_fields()->AddVarint(999, 42);
}

void add_metadata(auto& message) {
  annotate(message);
  message.add_metadata_props()->set_key("theirs");
}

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

TEST_CASE("a real export survives load and save field for field") {
  onnx::ModelProto proto = proto_of(read_file(fixture(GENERATE("unet_lora_dynamo", "clip_sdpa"))));
  proto.mutable_opset_import(0)->set_domain("");  // the same as none
  const std::string changes = changes_to(proto);
  INFO(changes.substr(0, 500));
  CHECK(changes.empty());
}

TEST_CASE("what the library does not understand passes through") {
  onnx::ModelProto proto = proto_of(bytes_of(R"((seq(float[N]) list, bool c) => (y) <string[2] words = {"a", "b"}> {
      y, , z = local.Mystery<f = 1.5, i = -3, s = "text", fs = [1.0, 2.0], is = [1, -2], ss = ["a", ""],
                             g = inner() => (string[2] v) { v = local.F<k = 2>(words) }>(list, , c, odd, sparse) }
      <domain: "local", opset_import: ["": 17]> F<k, d: int = 4>(p) => (q) { q = Softmax<axis: int = @k>(p) })"));
  onnx::GraphProto& graph = *proto.mutable_graph();
  onnx::TensorProto& odd = *graph.add_initializer();
  odd.set_name("odd");
  odd.set_data_type(99);
  odd.add_dims(5);
  odd.set_raw_data("xyz");
  auto& sparse = *graph.add_sparse_initializer()->mutable_values();
  sparse.set_name("sparse");
  graph.add_quantization_annotation()->add_quant_parameter_tensor_names()->set_value("odd");
  onnx::NodeProto& node = *graph.mutable_node(0);
  onnx::AttributeProto& type = *node.add_attribute();
  type.set_name("type");
  type.set_type(onnx::AttributeProto::TYPE_PROTO);
  type.mutable_tp()->mutable_tensor_type()->set_elem_type(7);
  onnx::AttributeProto& tensors = *node.add_attribute();
  tensors.set_name("tensors");
  tensors.set_type(onnx::AttributeProto::TENSORS);
  *tensors.add_tensors() = odd;
  add_metadata(proto);
  add_metadata(graph);
  add_metadata(node);
  add_metadata(odd);
  add_metadata(*graph.mutable_input(0));
  add_metadata(*proto.mutable_functions(0));
  annotate(*node.mutable_attribute(0));
  proto.add_training_info()->mutable_algorithm()->set_name("step");
  // An empty domain is the same as none.
  proto.mutable_functions(0)->mutable_node(0)->clear_domain();
  const std::string changes = changes_to(proto);
  INFO(changes);
  CHECK(changes.empty());
}

TEST_CASE("tensors in typed fields are read") {
  Model model = parse(
      R"(<ir_version: 10, opset_import: ["": 21]> g () => (f, d, h, i, b, u, n) <float[2] f = {1, -2}, double[2] d = {1, -2},
      float16[2] h = {15360, 49152}, int8[2] i = {1, -2}, int64[2] n = {1, -2}, bool[2] b = {1, 0}, uint32[2] u = {1, 4000000000}> {})");
  for (const char* name : {"f", "d", "h", "i", "n"})
    CHECK(value_named(model, name)->constant()->values<int64_t>() == Ints{1, -2});
  CHECK(value_named(model, "b")->constant()->values<int64_t>() == Ints{1, 0});
  CHECK(value_named(model, "u")->constant()->values<int64_t>() == Ints{1, 4000000000});
}

TEST_CASE("nodes in any order are sorted") {
  CHECK(ops_of(model_of(R"((float[2] x, bool c) => (y) {
      y = If(c) <then_branch = t() => (p) { p = Exp(b) }, else_branch = f() => (q) { q = Exp(x) }> b = Neg(a) a = Relu(x) })")
                   .graph()) == "Relu Neg If");
}

TEST_CASE("an old IR version is raised when initializers stop being inputs") {
  onnx::ModelProto proto =
      proto_of(bytes_of("(float[2] x) => (float[2] y) { c = Constant<value = float[2] {1, 2}>() y = Add(x, c) }", 8));
  proto.set_ir_version(3);
  CHECK(Optimized::from_bytes(proto.SerializeAsString()).model.ir_version == 4);
}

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

  SECTION("over the model itself, without touching the data that it had") {
    Model again = load(folder / "out.onnx");
    save(again, folder / "out.onnx", {.external_data = true});
    CHECK(folder.listing() == "in.onnx out.onnx out.onnx.1.data out.onnx.data weights");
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
  CHECK_THAT(error_of(model_with_external(folder / "weights", 2)), ContainsSubstring("not in the model's folder"));
  CHECK_THAT(error_of(model_with_external("a/../../weights", 2)), ContainsSubstring("not in the model's folder"));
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

TEST_CASE("a save that fails halfway leaves the old file") {
  const TemporaryFolder folder;
  write_file(folder / "out.onnx", "old");
  Model model = model_of("(float[1] x) => (y) <float[1] w = {0}> { y = Add(x, w) }");
  model.graph().edit(value_named(model, "w")).tensor = Tensor::stored(
      ElementType::Float32, {1024}, 4096, [](size_t, size_t) -> Bytes { throw Error("the disk is gone"); });
  CHECK_THROWS_WITH(save(model, folder / "out.onnx", {.external_data = GENERATE(false, true)}), "the disk is gone");
  CHECK(folder.listing() == "out.onnx");
  CHECK(read_file(folder / "out.onnx") == "old");
}

TEST_CASE("large tensors land in their places whichever thread writes them, and a failed one leaves no file") {
  const auto counting = [](int64_t count, size_t failing) {
    return Tensor::computed(ElementType::UInt8, {count}, {}, 1, [=](size_t offset, size_t size, std::byte* out) {
      if (offset + size > failing) throw Error("no further");
      for (size_t i = 0; i < size; i += 4096) out[i] = static_cast<std::byte>((offset + i) / 4096 % 251);
    });
  };
  const Tensor large = counting(9'000'001, SIZE_MAX);
  const TemporaryFolder folder;
  const auto write = [&](const Tensor& second, const std::string& name) {
    OutputFile file(folder / name);
    for (const Tensor& tensor : {large, second}) {
      file.write("between");
      file.write(tensor);
    }
    file.commit();
  };
  write(large, "whole");
  const std::string half = "between" + std::string(large.read().text());
  const bool is_equal = read_file(folder / "whole") == half + half;
  CHECK(is_equal);
  CHECK_THROWS_WITH(write(counting(9'000'001, 5'000'000), "failed"), "no further");
  CHECK(folder.listing() == "whole");
}
