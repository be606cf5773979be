// The onnx library's own classes write the inputs and read the outputs here, which also checks our field numbers.

#include <google/protobuf/util/message_differencer.h>

#include <catch2/generators/catch_generators.hpp>

#include <graft/io.hpp>
#include <graft/io/text.hpp>
#include <graft/optimize/optimize.hpp>

#include "support/optimized.hpp"
#include "support/protos.hpp"
#include "support/shipped_rules.hpp"

using namespace graft;
using namespace graft::test;

namespace {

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

void store_raw(onnx::TensorProto& tensor) {
  const auto& floats = tensor.float_data();
  tensor.set_raw_data(floats.data(), static_cast<size_t>(floats.size()) * sizeof(float));
  tensor.clear_float_data();
}

/// The parser of the text format writes empty domains and typed fields, where we write no domain and raw data.
void spell_as_saved(onnx::GraphProto& graph) {
  for (onnx::TensorProto& tensor : *graph.mutable_initializer()) store_raw(tensor);
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    node.clear_domain();
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_t()) store_raw(*attribute.mutable_t());
      if (attribute.has_g()) spell_as_saved(*attribute.mutable_g());
    }
  }
}

void annotate(auto& message) {
  message.set_doc_string("notes");
  message.mutable_unknown_fields()->AddVarint(999, 42);
}

void add_metadata(auto& message) {
  annotate(message);
  message.add_metadata_props()->set_key("theirs");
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

TEST_CASE("weights that an old IR version lists as inputs stay inputs, unless they are frozen") {
  onnx::ModelProto proto = proto_of(bytes_of(
      R"((float[2,4] x, float[4,4] w, float[4,2] down, float[2,4] up) => (float[2,4] y)
      <float[4,4] w = random, float[4,2] down = random, float[2,4] up = random> {
      base = MatMul(x, w) low = MatMul(x, down) delta = MatMul(low, up) y = Add(base, delta) })",
      7));
  proto.set_ir_version(3);
  const TemporaryFolder folder;
  write_file(folder / "in.onnx", proto.SerializeAsString());
  const Outcome kept = run_program("onnx-graft", {"optimize", folder / "in.onnx", "-o", folder / "kept.onnx"});
  CHECK_THAT(kept.out, ContainsSubstring("3 weights") && ContainsSubstring("--freeze-initializers"));
  CHECK(load(folder / "kept.onnx").graph().inputs().size() == 4);
  CHECK(load(folder / "kept.onnx").ir_version == 3);

  const Outcome frozen = run_program("onnx-graft", {"optimize", folder / "in.onnx", "-o", folder / "frozen.onnx",
                                                    "--freeze-initializers", "--verify"});
  CHECK_THAT(frozen.out, ContainsSubstring("lora-merge: fired 1"));
  CHECK(load(folder / "frozen.onnx").graph().inputs().size() == 1);
  check_with_onnx(read_file(folder / "frozen.onnx"));
  proto.mutable_graph()->mutable_input()->DeleteSubrange(1, 3);
  proto.set_ir_version(4);
  CHECK(difference(proto.SerializeAsString(), read_file(folder / "frozen.onnx")) <= float32_tolerance);
}

TEST_CASE("attention fuses in every opset from 7 on, and passes through in those to come") {
  const std::string text = R"((float[B,2,S,8] q, float[B,2,8,S] k, float[B,2,S,8] v) => (float[B,2,S,8] y) {
      s = MatMul(q, k) p = Softmax<axis = 3>(s) y = MatMul(p, v) })";
  constexpr int newest_in_runtime = 25;
  for (int opset = 7; opset <= detail::newest_opset + 2; ++opset) {
    CAPTURE(opset);
    Model model = model_of(text, opset);
    CHECK(optimize(model, shipped_rules()).count("attention") == (opset <= detail::newest_opset ? 1 : 0));
    CHECK(model.graph().opset() == std::max(opset, 14));  // which keeps the size of an empty batch
    if (opset <= newest_in_runtime) CHECK(difference(bytes_of(text, opset), serialize(model)) <= float32_tolerance);
  }
}

TEST_CASE("an attribute or input that we do not know makes an operator unknown, at any opset") {
  const std::string call = GENERATE("Sigmoid<steepness = 2.0>(x)", "Sigmoid(x, x)", "Identity<jitter = 1>(x)");
  const std::string bytes =
      bytes_of("(float[2] x) => (float[2] y) { s = " + call + " y = Mul(x, s) }", GENERATE(17, 99));
  Model model = deserialize(bytes);
  CHECK(optimize(model, shipped_rules()).fired.empty());
  onnx::NodeProto node = proto_of(serialize(model)).graph().node(0);
  node.set_domain("");  // the same as none
  CHECK(node.DebugString() == proto_of(bytes).graph().node(0).DebugString());
}

TEST_CASE("an output that a newer opset adds keeps its node") {
  const std::string call = GENERATE("Identity(x)", "Cast<to = 1>(x)", "Concat<axis = 0>(x)", "Mul(x, one)");
  Model model = deserialize(bytes_of("(float[2] x) => (y, z) <float one = {1}> { y, z = " + call + " }", 99));
  optimize(model, shipped_rules());
  const onnx::ModelProto written = proto_of(serialize(model));
  REQUIRE(written.graph().node_size() == 1);
  CHECK(written.graph().node(0).output_size() == 2);
}

TEST_CASE("an operator in an opset too old to have it is unknown, unless it has the later form") {
  const std::string call = GENERATE("RotaryEmbedding(x)", "RotaryEmbedding(x, , x)", "LayerNormalization(x)");
  Model model =
      deserialize(bytes_of("(float[1,2,3,4] x) => (y) { s = Add(x, x) y = " + edited(call, "(x", "(s") + " }", 14));
  CHECK(optimize(model, shipped_rules()).fired.empty());
  CHECK(proto_of(serialize(model)).graph().node(1).op_type() == call.substr(0, call.find('(')));
}

TEST_CASE("no tensor without a data type is made or written") {
  CHECK_THROWS_AS(Tensor::of(ElementType::Unknown, {0}, Ints{}), Error);
  Model model = deserialize(bytes_of("(float x) => (y) { s = Shape(x) c = Cast<to = 0>(s) y = Relu(c) }"));
  optimize(model, shipped_rules());
  CHECK(deserialize(serialize(model)).count_nodes() >= 2);
  Graph& graph = model.graph();
  graph.add_output(graph.add_constant(Tensor::opaque(ElementType::Unknown, {})), {"z", {}, {}});
  CHECK_THROWS_WITH(serialize(model), ContainsSubstring("it has no data type"));
}

TEST_CASE("a data type that is newer than the library is neither folded nor converted") {
  onnx::ModelProto proto =
      proto_of(bytes_of(R"((float[4] x) => (float[4] y) <float[2,2] w = {1, 2, 3, 4}, int64[1] flat = {4}> {
      t = Transpose(w) r = Reshape(t, flat) c = Cast<to = 1>(r) y = Add(x, c) })"));
  onnx::TensorProto& weight = *proto.mutable_graph()->mutable_initializer(0);
  weight.clear_float_data();
  weight.set_data_type(77);
  weight.set_raw_data("abc");
  Model model = deserialize(proto.SerializeAsString());
  optimize(model, shipped_rules(), OptimizeOptions{.float16 = Float16Options{}});
  CHECK(count_ops(model, "Transpose") == 1);
  CHECK(value_named(model, "w")->tensor.value_or(Tensor()).read().text() == "abc");
}

TEST_CASE("a name means the nearest graph's value, even if a later node defines it") {
  Model model = model_of(R"((float[2] x, bool c) => (y) { a = Relu(x)
      y = If(c) <then_branch = t() => (p) { p = Exp(a) a = Neg(x) }, else_branch = f() => (q) { q = Exp(a) }> })");
  const List<Graph*> branches = value_named(model, "y")->producer()->subgraphs();
  CHECK(branches[0]->outputs()[0]->producer()->input(0)->producer()->op == "Neg");
  CHECK(branches[1]->outputs()[0]->producer()->input(0)->producer()->op == "Relu");
}

TEST_CASE("long graphs with weights survive load and save, nested or not") {
  const auto chain = [](std::string_view prefix) {
    constexpr int length = 3000;
    std::string declared = fmt::format("float[2] {}_weight = {{1, 2}}", prefix);
    std::string nodes = fmt::format("{0}0 = Add(x, {0}_weight)", prefix);
    for (int i = 1; i < length; ++i) {
      declared += fmt::format(", float[2] {}{}", prefix, i);
      nodes += i % 1000 == 0 ? fmt::format(" {0}{1} = Constant<value = float[2] {{{1}, 0}}>()", prefix, i)
                             : fmt::format(" {0}{1} = Relu({0}{2})", prefix, i, i - 1);
    }
    return fmt::format("<{}> {{ {} {}_last = Neg({}{})", declared, nodes, prefix, prefix, length - 1);
  };
  onnx::ModelProto proto = proto_of(bytes_of(fmt::format(
      "(float[2] x, bool c) => (float[2] y) {} y = If(c) <then_branch = t() => (float[2] nested_value_last) {} }}, "
      "else_branch = f() => (float[2] q) {{ q = Exp(outer_value_last) }}> }}",
      chain("outer_value"), chain("nested_value"))));
  spell_as_saved(*proto.mutable_graph());
  REQUIRE(proto.ByteSizeLong() > 400'000);
  const std::string changes = changes_to(proto);
  INFO(changes.substr(0, 500));
  CHECK(changes.empty());
}

TEST_CASE("a model without the default operator set imports it for an output's Identity") {
  Model model = parse(R"(<ir_version: 10, opset_import: ["com.microsoft": 1]>
      g (float[2] x) => (float[2] y, float[2] z) { y = com.microsoft.Gelu(x) z = com.microsoft.Gelu(x) })");
  optimize(model, {});
  CHECK(ops_of(from_bytes(to_bytes(model)).graph()) == "Gelu Identity");
  Model caller = parse(
      R"(<ir_version: 10, opset_import: ["local": 1]> g (float[2] x) => (float[2] y, float[2] z) { y, z = local.f(x) }
      <domain: "local", opset_import: ["com.microsoft": 1]> f(a) => (b, c) { b = com.microsoft.Gelu(a) c = com.microsoft.Gelu(a) })");
  optimize(caller, {});
  CHECK(ops_of(*from_bytes(to_bytes(caller)).functions[0].body) == "Gelu Identity");
  CHECK_THROWS_WITH(parse(R"(<ir_version: 10, opset_import: ["": -3]> g (float[2] x) => (float[2] x) {})"),
                    ContainsSubstring("version -3 of the default"));
}
