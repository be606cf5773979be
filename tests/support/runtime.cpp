#include "support/runtime.hpp"

#include "support/models.hpp"
#include "support/session.hpp"

#include <dlfcn.h>
#include <onnx/defs/parser.h>

#include <cmath>
#include <random>

#include <graft/runner/open_device.hpp>
#include <graft/runner/runner.hpp>

namespace graft::test {

namespace {

/// Takes the parts out of `[B, S, N, parts, H]`, as the operator's definition lays them out.
template <class GraphOrFunction>
void unpack_attention(GraphOrFunction& graph) {
  google::protobuf::RepeatedPtrField<onnx::NodeProto> nodes;
  nodes.Swap(graph.mutable_node());
  for (onnx::NodeProto& node : nodes) {
    if (node.op_type() == "MultiHeadAttention" && (node.input_size() < 3 || node.input(2).empty())) {
      while (node.input_size() < 3) node.add_input();
      const int first = node.input(1).empty() ? 0 : 1;
      const std::string packed = node.input(first);
      for (int input = first; input < 3; ++input) {
        const std::string text =
            fmt::format(R"({{ {0}i = Constant<value_int = {1}>() {0}h = Gather<axis = 3>(packed, {0}i)
                                                  {0}a = Shape({0}h) {0}m = Constant<value_ints = [2, 3]>() {0}w = Gather({0}a, {0}m)
 {0}p = ReduceProd({0}w) {0}z = Constant<value_ints = [0, 0]>() {0}s = Concat<axis = 0>({0}z, {0}p) {0} = Reshape({0}h, {0}s) }})",
                        fmt::format("unpacked{}", graph.node_size()), input - first);
        onnx::NodeList parts;
        if (!onnx::OnnxParser::Parse(parts, text.c_str()).IsOK()) throw std::logic_error(text);
        parts[1].set_input(0, packed);
        node.set_input(input, parts.rbegin()->output(0));
        graph.mutable_node()->MergeFrom(parts);
      }
    }
    *graph.add_node() = node;
  }
}

Ort::Value make_input(const onnx::ValueInfoProto& info, const Feed& feed, std::mt19937& generator) {
  const auto type = static_cast<ElementType>(info.type().tensor_type().elem_type());
  std::vector<int64_t> shape;
  for (const auto& dim : info.type().tensor_type().shape().dim()) {
    const auto named = feed.sizes.find(dim.dim_param());
    const int64_t free = named == feed.sizes.end() ? 3 : named->second;
    shape.push_back(dim.has_dim_value() ? dim.dim_value() : free);
  }
  if (feed.shapes.contains(info.name())) shape = feed.shapes.at(info.name());
  Ort::Value value = Ort::Value::CreateTensor(Ort::AllocatorWithDefaultOptions(), shape.data(), shape.size(),
                                              static_cast<ONNXTensorElementDataType>(type));
  const auto given = feed.values.find(info.name());
  std::normal_distribution<double> normal;
  for (size_t i = 0; i < value.GetTensorTypeAndShapeInfo().GetElementCount(); ++i) {
    double number =
        is_float(type) ? normal(generator) : static_cast<double>(generator() % (type == ElementType::Bool ? 2 : 40));
    if (given != feed.values.end()) number = given->second[i % given->second.size()];
    detail::store_element(type, static_cast<std::byte*>(value.GetTensorMutableRawData()), i, number);
  }
  return value;
}

Tensor to_tensor(const Ort::Value& value) {
  const auto info = value.GetTensorTypeAndShapeInfo();
  const auto type = static_cast<ElementType>(info.GetElementType());
  const std::vector<int64_t> shape = info.GetShape();
  const auto* bytes = static_cast<const char*>(value.GetTensorRawData());
  return Tensor::from_bytes(type, {shape.begin(), shape.end()},
                            Bytes::own({bytes, bytes + info.GetElementCount() * bits_of(type) / 8}));
}

Array to_array(const Tensor& tensor) {
  const List<double> values = tensor.values<double>();
  return {{tensor.shape().begin(), tensor.shape().end()}, {values.begin(), values.end()}};
}

/// The array is `[batch, ..., tokens, size]`, and its tokens are the mask's last.
void clear_padded_tokens(Array& array, const std::vector<double>& mask) {
  const auto rows = static_cast<size_t>(array.shape[0]);
  const auto tokens = static_cast<size_t>(array.shape[array.shape.size() - 2]);
  const auto size = static_cast<size_t>(array.shape.back());
  for (size_t i = 0; i < array.values.size(); ++i) {
    const size_t row_end = (i / (array.values.size() / rows) + 1) * (mask.size() / rows);
    if (mask.at(row_end - tokens + i / size % tokens) == 0) array.values[i] = 0;
  }
}

double relative_error(const Array& expected, const Array& actual) {
  if (expected.shape != actual.shape) return INFINITY;
  double error = 0;
  double norm = 0;
  for (size_t i = 0; i < expected.values.size(); ++i) {
    const double a = expected.values[i];
    const double b = actual.values[i];
    if (std::isfinite(a) && std::isfinite(b)) {
      error += (a - b) * (a - b);
      norm += a * a;
    } else if (a != b && !(std::isnan(a) && std::isnan(b))) {
      return INFINITY;
    }
  }
  return std::sqrt(error / (norm == 0 ? 1 : norm));
}

double worst_error(const std::vector<Array>& expected, const std::vector<Array>& actual) {
  double worst = expected.size() == actual.size() ? 0 : INFINITY;
  for (size_t i = 0; i < std::min(expected.size(), actual.size()); ++i)
    worst = std::max(worst, relative_error(expected[i], actual[i]));
  return worst;
}

constexpr unsigned input_seed = 7;

const OrtApiBase* load_newest() {
  std::error_code missing;
  for (const auto& file : std::filesystem::directory_iterator(GRAFT_NEWEST_PACKAGES "/onnxruntime/capi", missing)) {
    if (!file.path().filename().string().starts_with("libonnxruntime.so")) continue;
    void* library = ::dlopen(file.path().c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library) return reinterpret_cast<decltype(&OrtGetApiBase)>(::dlsym(library, "OrtGetApiBase"))();
  }
  throw std::runtime_error("there is no ONNX Runtime in " GRAFT_NEWEST_PACKAGES "; ./dev test installs it");
}

/// The feed, once for each of its runtimes.
std::vector<Feed> in_each_runtime(const Feed& feed) {
  std::vector<Feed> feeds;
  for (const Runtime runtime : feed.runtimes) feeds.emplace_back(feed).runtimes = {runtime};
  return feeds;
}

}  // namespace

Ort::Session open_session(const std::string& bytes, Runtime runtime) {
  static std::map<Runtime, std::pair<const OrtApi*, OrtEnv*>> loaded;
  if (!loaded.contains(runtime)) {
    Ort::InitApi((runtime == Runtime::Oldest ? OrtGetApiBase() : load_newest())->GetApi(ORT_API_VERSION));
    loaded[runtime] = {&Ort::GetApi(), Ort::Env(ORT_LOGGING_LEVEL_FATAL, "graft").release()};
  }
  const auto [api, environment] = loaded[runtime];
  Ort::InitApi(api);
  Ort::SessionOptions options;
  options.SetGraphOptimizationLevel(ORT_DISABLE_ALL).SetIntraOpNumThreads(1);
  OrtSession* session = nullptr;
  Ort::ThrowOnError(api->CreateSessionFromArray(environment, bytes.data(), bytes.size(), options, &session));
  return Ort::Session(session);
}

std::vector<Array> run_model(const std::string& bytes, const Feed& feed) {
  onnx::ModelProto proto;
  if (!proto.ParseFromString(bytes)) throw std::runtime_error("protobuf cannot parse the model");
  unpack_attention(*proto.mutable_graph());
  for (onnx::FunctionProto& function : *proto.mutable_functions()) unpack_attention(function);
  Ort::Session session = open_session(proto.SerializeAsString(), feed.runtimes.at(0));

  std::mt19937 generator(input_seed);
  std::vector<const char*> input_names;
  std::vector<Ort::Value> inputs;
  for (const onnx::ValueInfoProto& input : proto.graph().input()) {  // those with a default too
    input_names.push_back(input.name().c_str());
    inputs.push_back(make_input(input, feed, generator));
  }
  std::vector<const char*> output_names;
  for (const onnx::ValueInfoProto& output : proto.graph().output()) output_names.push_back(output.name().c_str());
  std::vector<Array> arrays;
  for (const Ort::Value& output : session.Run(Ort::RunOptions(), input_names.data(), inputs.data(), inputs.size(),
                                              output_names.data(), output_names.size())) {
    arrays.push_back(to_array(to_tensor(output)));
    if (feed.only_real_tokens) clear_padded_tokens(arrays.back(), feed.values.at("attention_mask"));
  }
  return arrays;
}

std::vector<Tensor> run_with_adapters(const std::string& bytes, const NamedTensors& feed,
                                      const std::vector<std::string>& adapters) {
  onnx::ModelProto proto;
  if (!proto.ParseFromString(bytes)) throw std::runtime_error("protobuf cannot parse the model");
  unpack_attention(*proto.mutable_graph());
  Ort::Session session = open_session(proto.SerializeAsString(), Runtime::Oldest);
  std::vector<const char*> names;
  std::vector<Ort::Value> inputs;
  for (const auto& [name, tensor] : feed) {
    names.push_back(name.c_str());
    inputs.push_back(Ort::Value::CreateTensor(Ort::AllocatorWithDefaultOptions(), tensor.shape().data(), tensor.rank(),
                                              static_cast<ONNXTensorElementDataType>(tensor.type())));
    std::memcpy(inputs.back().GetTensorMutableRawData(), tensor.read().data(), tensor.byte_size());
  }
  const char* output = proto.graph().output(0).name().c_str();
  std::vector<Tensor> results;
  for (const std::string& path : adapters) {
    Ort::RunOptions options;
    const Ort::LoraAdapter adapter =
        path.empty() ? Ort::LoraAdapter(nullptr) : Ort::LoraAdapter::CreateLoraAdapter(path, nullptr);
    if (!path.empty()) options.AddActiveLoraAdapter(adapter);
    results.push_back(to_tensor(session.Run(options, names.data(), inputs.data(), inputs.size(), &output, 1)[0]));
  }
  return results;
}

double difference(const std::string& original, const std::string& rewritten, const Feed& feed) {
  double worst = 0;
  for (const Feed& one : in_each_runtime(feed))
    worst = std::max(worst, worst_error(run_model(original, one), run_model(rewritten, one)));
  return worst;
}

const Device& cpu() {
  static const Device device = open_device();
  return device;
}

double runner_error(const std::string& judged, const std::string& run, const Feed& feed, const Device& device) {
  onnx::ModelProto proto;
  if (!proto.ParseFromString(run)) throw std::runtime_error("protobuf cannot parse the model");
  const std::vector<Array> expected = run_model(judged, feed);
  std::mt19937 generator(input_seed);
  NamedTensors inputs;
  for (const onnx::ValueInfoProto& input : proto.graph().input())
    inputs.push_back({input.name(), to_tensor(make_input(input, feed, generator))});
  const Model model = from_bytes(run);
  std::vector<Array> actual;
  for (const Tensor& output : Runner(model, device).run(inputs)) {
    actual.push_back(to_array(output));
    if (feed.only_real_tokens) clear_padded_tokens(actual.back(), feed.values.at("attention_mask"));
  }
  return worst_error(expected, actual);
}

double error_of_rewrite(const std::string& original, const std::string& rewritten, const Feed& feed) {
  Model model = from_bytes(rewritten);
  size_t gpu_only = 0;
  for (const char* op : {"GroupNorm", "SkipGroupNorm", "NhwcConv", "BiasSplitGelu", "BiasAdd"})
    gpu_only += count_ops(model, op);
  return gpu_only > 0 ? runner_error(original, rewritten, feed) : difference(original, rewritten, feed);
}

Feed decoder_step(const std::vector<std::vector<double>>& mask, int64_t past) {
  const auto total = std::ssize(mask[0]);
  Feed feed{{{"B", std::ssize(mask)}, {"S", total - past}, {"P", past}, {"T", total}}};
  for (const std::vector<double>& row : mask) {
    double position = -1;
    for (int64_t column = 0; const double real : row) {
      position += real;
      feed.values["attention_mask"].push_back(real);
      if (column++ >= past) feed.values["position_ids"].push_back(std::max(position, 0.0));
    }
  }
  return feed;
}

std::vector<Feed> right_padded_steps() {
  const std::vector<double> full(7, 1);
  std::vector<Feed> feeds{decoder_step({full, {1, 1, 1, 1, 0, 0, 0}}, 0), decoder_step({full}, 4),
                          decoder_step({full, full}, 6), decoder_step({{1}}, 0)};
  for (Feed& feed : feeds) feed.only_real_tokens = true;
  return feeds;
}

std::vector<Feed> all_steps() {
  const std::vector<double> left{0, 0, 1, 1, 1, 1, 1};
  const std::vector<double> holes{1, 1, 1, 0, 0, 1, 1};
  std::vector<Feed> feeds = right_padded_steps();
  for (Feed& feed : feeds) feed.only_real_tokens = false;
  feeds.insert(feeds.end(), {decoder_step({holes, left}, 0), decoder_step({holes, left}, 6), decoder_step({left}, 1),
                             decoder_step({holes, left}, 4)});
  feeds.push_back(decoder_step({{1, 1, 1, 1, 1}, {1, 1, 1, 1, 1}}, 0));
  feeds.back().values["position_ids"] = {9, 3, 20, 0, 7, 1, 1, 14};
  return feeds;
}

}  // namespace graft::test
