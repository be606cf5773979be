#include "support/models.hpp"

#include <onnx/checker.h>
#include <onnx/defs/parser.h>

#include <fstream>
#include <random>
#include <regex>
#include <set>

#include <graft/io.hpp>

namespace graft::test {

namespace {

std::string with_random_weights(const std::string& text) {
  static const std::regex placeholder(R"((\w+)\[([0-9,]*)\] \w+ = (random))");
  std::mt19937 generator(1);
  std::string filled;
  auto rest = text.begin();
  for (std::smatch found; std::regex_search(rest, text.end(), found, placeholder); rest = found[3].second) {
    size_t count = 1;
    std::istringstream sizes(found[2]);
    for (std::string size; std::getline(sizes, size, ',');) count *= std::stoul(size);
    std::string values;
    for (size_t i = 0; i < count; ++i) {
      const float value = static_cast<float>(generator() % 2001) / 1000 - 1;
      // The text form gives a float16 by its bits.
      values += found[1] == "float16" ? fmt::format("{},", detail::to_float16(value)) : fmt::format("{:.3f},", value);
    }
    values.back() = '}';
    filled.append(rest, found[3].first).append('{' + values);
  }
  return filled.append(rest, text.end());
}

/// ONNX Runtime keeps this operator in the standard's domain, where the checker does not know it.
bool set_aside_simplified_norms(onnx::GraphProto& graph) {
  bool any = false;
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    if (node.op_type() != "SimplifiedLayerNormalization") continue;
    node.set_domain("aside");
    any = true;
  }
  return any;
}

}  // namespace

std::string bytes_of(const std::string& text, int opset) {
  const std::string whole = fmt::format(
      R"(<ir_version: 10, opset_import: ["": {}, "local": 1{}]> test {})", opset,
      text.find("com.microsoft") == std::string::npos ? "" : R"(, "com.microsoft": 1)", with_random_weights(text));
  onnx::ModelProto proto;
  if (const auto status = onnx::OnnxParser::Parse(proto, whole.c_str()); !status.IsOK()) {
    throw std::logic_error(status.ErrorMessage());
  }
  return proto.SerializeAsString();
}

Model model_of(const std::string& text, int opset) { return deserialize(bytes_of(text, opset)); }
Model from_bytes(std::string bytes) { return deserialize(std::move(bytes)); }
std::string to_bytes(Model& model) { return serialize(model); }

void check_with_onnx(const std::string& bytes) {
  onnx::ModelProto proto;
  if (!proto.ParseFromString(bytes)) throw std::runtime_error("protobuf cannot parse the model");
  if (set_aside_simplified_norms(*proto.mutable_graph())) {
    onnx::OperatorSetIdProto& import = *proto.add_opset_import();
    import.set_domain("aside");
    import.set_version(1);
  }
  onnx::checker::check_model(proto, true);
}

std::string ops_of(const Graph& graph) {
  std::string ops;
  for (Node node : graph.nodes()) ops.append(ops.empty() ? "" : " ").append(node->op_type());
  return ops;
}

size_t count_ops(Model& model, std::string_view op_type) {
  size_t count = 0;
  for (const Graph* graph : model.graphs()) {
    for (Node node : graph->nodes()) count += node->op_type() == op_type ? 1U : 0U;
  }
  return count;
}

Node first_node(Model& model, std::string_view op_type) {
  for (const Graph* graph : model.graphs()) {
    for (Node node : graph->nodes()) {
      if (node->op_type() == op_type) return node;
    }
  }
  throw std::logic_error(fmt::format("no {} in {}", op_type, ops_of(model.graph())));
}

Value value_named(Model& model, std::string_view name) {
  for (const Graph* graph : model.graphs()) {
    Values values = graph->inputs();
    values.append(graph->initializers());
    for (Node node : graph->nodes()) values.append(node->outputs());
    for (Value value : values) {
      if (value && value->name == name) return value;
    }
  }
  throw std::logic_error(fmt::format("no value {}", name));
}

std::string edited(std::string text, const std::string& from, const std::string& to) {
  if (text.find(from) == std::string::npos) throw std::logic_error("the text has no " + from);
  for (size_t at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size()))
    text.replace(at, from.size(), to);
  return text;
}

std::string without_spaces(std::string text) {
  std::erase_if(text, [](char letter) { return letter == ' ' || letter == '\n'; });
  return text;
}

std::string read_file(const std::filesystem::path& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error("cannot read " + path.string());
  std::ostringstream bytes;
  bytes << file.rdbuf();
  return bytes.str();
}

void write_file(const std::filesystem::path& path, const std::string& bytes) {
  std::ofstream(path, std::ios::binary) << bytes;
}

std::filesystem::path fixture(const std::string& name) { return GRAFT_SOURCE_DIR "/tests/fixtures/" + name + ".onnx"; }

TemporaryFolder::TemporaryFolder() {
  std::string path = (std::filesystem::temp_directory_path() / "graft-XXXXXX").string();
  if (!::mkdtemp(path.data())) throw std::runtime_error("cannot make a temporary folder");
  path_ = path;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string TemporaryFolder::listing() const {
  std::set<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(path_)) names.insert(entry.path().filename().string());
  std::string text;
  for (const std::string& name : names) text += (text.empty() ? "" : " ") + name;
  return text;
}

Outcome run_program(const std::string& name, const List<std::string>& arguments) {
  const TemporaryFolder folder;
  std::string command = fmt::format("'{}/{}'", GRAFT_BINARY_DIR, name);
  for (const std::string& argument : arguments) command += fmt::format(" '{}'", argument);
  // NOLINTNEXTLINE(bugprone-command-processor): the shell does the redirections
  const int status = std::system(fmt::format("{} >'{}' 2>'{}'", command, folder / "out", folder / "err").c_str());
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, read_file(folder / "out"), read_file(folder / "err")};
}

}  // namespace graft::test
