// Seeded choices of sizes, attributes and optional inputs, judged by ONNX Runtime's CPU kernels.
#include <fmt/ranges.h>

#include <catch2/generators/catch_generators.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#include <random>

#include "support/models.hpp"
#include "support/runtime.hpp"

using namespace graft;
using namespace graft::test;

namespace {

/// A model of one node, put together by chance.
class RandomNode {
 public:
  explicit RandomNode(int seed) : generator_(static_cast<unsigned>(seed)), is_half_(seed % 4 == 3) {}

  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(generator_() % static_cast<uint64_t>(high - low + 1));
  }
  std::string real() const { return is_half_ ? "float16" : "float"; }
  void only_in_newest() { feed_.runtimes = {Runtime::Newest}; }
  bool coin() { return between(0, 1) == 1; }

  void input(const Ints& shape, bool is_given = true) { typed_input(real(), shape, {}, is_given); }
  void typed_input(const std::string& type, const Ints& shape, const std::vector<double>& values,
                   bool is_given = true) {
    const std::string name = arguments_.push_back(is_given ? fmt::format("in{}", arguments_.size()) : R"("")");
    if (is_given) inputs_.push_back(fmt::format("{}[{}] {}", type, fmt::join(shape, ","), name));
    if (!values.empty()) feed_.values[name] = values;
  }
  void skip(int count) {
    while (count-- > 0) input({}, false);
  }
  std::vector<double> integers(int64_t count, int64_t low, int64_t high) {
    std::vector<double> values;
    while (count-- > 0) values.push_back(static_cast<double>(between(low, high)));
    return values;
  }
  template <class T>
  void attribute(const char* name, T value, bool is_given = true) {
    if (is_given) attributes_.push_back(fmt::format("{} = {}", name, value));
  }

  /// `outputs` has an `x` for each output that is asked for, and a `-` for one that is left out.
  void check(const std::string& op, std::string_view outputs = "x", int opset = 17) {
    List<std::string> names;
    List<std::string> declared;
    for (const char mark : outputs) {
      names.push_back(mark == 'x' ? fmt::format("out{}", names.size()) : R"("")");
      if (mark == 'x') declared.push_back(real() + "[] " + names.back());
    }
    while (arguments_.back() == R"("")") arguments_.pop_back();
    const std::string text = fmt::format(
        "({}) => ({}) {{ {} = {}{}({}) }}", fmt::join(inputs_, ", "), fmt::join(declared, ", "), fmt::join(names, ", "),
        op, attributes_.empty() ? "" : fmt::format("<{}>", fmt::join(attributes_, ", ")), fmt::join(arguments_, ", "));
    INFO(text);
    const std::string bytes = bytes_of(text, opset);
    CHECK(runner_error(bytes, bytes, feed_) <= (is_half_ ? float16_tolerance : float32_tolerance));
  }

 private:
  std::mt19937 generator_;
  bool is_half_;
  List<std::string> inputs_;
  List<std::string> arguments_;
  List<std::string> attributes_;
  Feed feed_;
};

void check_spelled(const std::string& signature, const std::string& fused, const std::string& spelled) {
  INFO(fused);
  CHECK(runner_error(bytes_of(signature + "{" + spelled + "}", 21), bytes_of(signature + "{" + fused + "}", 21)) <=
        float32_tolerance);
}

}  // namespace

TEST_CASE("MultiHeadAttention agrees with ONNX Runtime") {
  RandomNode n(GENERATE(range(0, 150)));
  const int64_t batch = n.between(1, 3);
  const int64_t heads = n.between(1, 3);
  const int64_t size = n.between(1, 9);
  const int64_t queries = n.between(1, 6);
  const bool causal = n.coin();
  const int64_t layout = n.between(0, 3);  // 0: head by head; 1: with a cache
  const int64_t fresh = causal ? queries : n.between(1, 7);
  const int64_t past = layout == 1 ? n.between(0, 4) : 0;
  const int64_t value_size = layout <= 1 ? size : n.between(1, 9);
  n.input({batch, queries, heads * size});
  for (const int64_t width : {size, value_size})
    n.input(layout == 0 ? Ints{batch, heads, fresh, width} : Ints{batch, fresh, heads * width});
  n.input({heads * (2 * size + value_size)}, n.coin());
  const int64_t mask = n.between(0, 4);
  const int64_t keys = past + fresh;
  std::vector<double> kept = n.integers(keys * batch * queries, 0, 1);
  for (size_t i = 0; i < kept.size(); i += static_cast<size_t>(keys)) kept[i] = 1;
  n.typed_input("int32",
                mask == 0   ? Ints{batch}
                : mask == 1 ? Ints{batch, keys}
                            : Ints{batch, queries, keys},
                mask == 0 ? n.integers(batch, 1, keys) : kept, mask < 3);
  const Ints bias{n.coin() ? batch : 1, n.coin() ? heads : 1, queries, keys};
  n.input(bias, n.coin());
  for (int part = 0; part < 2; ++part) n.input({batch, heads, past, size}, layout == 1);
  n.attribute("num_heads", heads);
  n.attribute("scale", 0.37, n.coin());
  n.attribute("unidirectional", 1, causal);
  n.attribute("mask_filter_value", -2.5, !causal && n.coin());
  n.check("com.microsoft.MultiHeadAttention", layout == 1 ? "xxx" : "x");
}

TEST_CASE("packed MultiHeadAttention agrees with ONNX Runtime on its parts") {
  RandomNode n(GENERATE(range(0, 16)));
  const int64_t heads = n.between(1, 3);
  const bool is_cross = n.coin();
  n.input(is_cross ? Ints{2, 5, heads * 4} : Ints{2, 5, heads, 3, 4});
  n.input({2, 7, heads, 2, 4}, is_cross);
  n.skip(3);
  n.input({2, 1, 5, is_cross ? 7 : 5}, n.coin());
  n.attribute("num_heads", heads);
  n.attribute("scale", 0.37, n.coin());
  n.check("com.microsoft.MultiHeadAttention");
}

TEST_CASE("Attention with its projection agrees with ONNX Runtime") {
  RandomNode n(GENERATE(range(0, 40)));
  const int64_t heads = n.between(1, 3);
  const int64_t past = n.between(0, 2);
  const int64_t value_width = heads * (past > 0 ? 4 : n.between(3, 4));
  n.input({2, 5, 3});
  n.typed_input(n.real(), {3, 8 * heads + value_width}, {0.3, -0.2, 0.5, 0.1, -0.4, 0.25, -0.1});
  n.input({8 * heads + value_width});
  const int64_t mask = n.between(0, 3);
  const List<std::vector<double>> masks{{3, 5}, {4, 5, 0, 2}, {1, 1, 0, 1}, {}};
  n.typed_input("int32", mask == 2 ? Ints{2, 5 + past} : Ints{2 + 2 * mask}, masks.begin()[mask], mask < 3);
  n.input({2, 2, heads, past, 4}, past > 0);
  n.input({1, heads, 5, 5}, past == 0 && n.coin());
  n.attribute("num_heads", heads);
  n.attribute("qkv_hidden_sizes", fmt::format("[{0}, {0}, {1}]", 4 * heads, value_width), past == 0);
  n.attribute("unidirectional", 1, (mask == 0 || mask == 3) && n.coin());
  n.check("com.microsoft.Attention", past > 0 ? "xx" : "x");
}

TEST_CASE("GroupQueryAttention agrees with ONNX Runtime") {
  enum Phase : uint8_t { Prompt, Chunk, Decode };
  RandomNode n(GENERATE(range(0, 200)));
  const int64_t phase = n.between(Prompt, Decode);
  const int64_t batch = phase == Chunk ? 1 : n.between(1, 3);
  const int64_t key_heads = n.between(1, 2);
  const int64_t heads = key_heads * n.between(1, 3);
  const int64_t size = 16 * n.between(1, 2);
  const int64_t queries = phase == Decode ? 1 : n.between(2, 6);
  const int64_t past = phase == Prompt ? 0 : n.between(1, 6);
  const int64_t total = past + queries;
  const int64_t capacity = n.coin() ? past : total + n.between(0, 3);
  const bool packed = n.coin();
  const bool rotary = n.coin();
  n.input({batch, queries, (packed ? heads + 2 * key_heads : heads) * size});
  for (int part = 0; part < 2; ++part) n.input({batch, queries, key_heads * size}, !packed);
  const bool has_past = capacity > 0 || n.coin();
  for (int part = 0; part < 2; ++part) n.input({batch, key_heads, capacity, size}, has_past);
  n.typed_input("int32", {batch}, n.integers(batch, phase == Decode ? 0 : total - 1, total - 1));
  n.typed_input("int32", {1}, {static_cast<double>(total)});
  const int64_t pairs = n.coin() ? size / 2 : 8;
  for (int part = 0; part < 2; ++part)
    n.typed_input(n.real(), {20, pairs}, {0.3, -0.7, 0.5, 0.9, -0.4 * part, 0.2, -0.1}, rotary);
  n.typed_input("int64", {batch, queries}, n.integers(batch * queries, 0, 19), rotary && phase != Prompt && n.coin());
  const Ints bias{n.coin() ? batch : 1, n.coin() ? heads : 1, queries, total};
  n.input(bias, n.coin());
  const int64_t sink = n.between(0, 4);
  n.input({heads}, sink == 0);
  n.attribute("num_heads", heads);
  n.attribute("kv_num_heads", key_heads);
  n.attribute("smooth_softmax", 1, sink == 1);
  n.attribute("scale", 0.21, n.coin());
  n.attribute("softcap", 1.5, n.coin());
  const int64_t window = n.between(-2, 4);
  n.attribute("local_window_size", window, window > 0);
  n.attribute("do_rotary", 1, rotary);
  n.attribute("rotary_interleaved", 1, n.coin());
  n.check("com.microsoft.GroupQueryAttention", "xxx");
}

TEST_CASE("attention over several tiles agrees with ONNX Runtime") {
  RandomNode n(GENERATE(0, 1));
  n.input({1, 300, 64});
  n.skip(2);
  for (int part = 0; part < 2; ++part) n.input({1, 2, 800, 8});
  n.typed_input("int32", {1}, {1099});
  n.typed_input("int32", {1}, {1100});
  n.skip(3);
  n.input({1, 4, 300, 1100});
  n.attribute("num_heads", 4);
  n.attribute("kv_num_heads", 2);
  n.attribute("local_window_size", n.between(100, 600));
  n.check("com.microsoft.GroupQueryAttention", "xxx");
}

TEST_CASE("the standard's Attention agrees with ONNX Runtime where its editions agree") {
  RandomNode n(GENERATE(range(0, 40)));
  const int64_t key_heads = n.between(1, 2);
  const int64_t heads = key_heads * n.between(1, 2);
  const int64_t past = n.between(0, 2);
  // ONNX Runtime misreads grouped float16 keys that have three axes and no past.
  const bool merged = n.coin() && (n.real() == "float" || heads == key_heads || past > 0);
  for (const int64_t count : {heads, key_heads, key_heads})
    n.input(merged ? Ints{2, 3, count * 4} : Ints{2, count, 3, 4});
  const int64_t hiding = n.between(0, 2);
  n.input({2, 1, 3, 3 + past}, hiding == 0);
  for (int part = 0; part < 2; ++part) n.input({2, key_heads, past, 4}, past > 0);
  n.attribute("q_num_heads", heads, merged);
  n.attribute("kv_num_heads", key_heads, merged);
  n.attribute("is_causal", 1, hiding == 1);
  n.attribute("softcap", 1.5, hiding == 2);
  n.attribute("scale", 0.3, n.coin());
  n.check("Attention", past > 0 ? "xxx" : "x", 23);
}

TEST_CASE("both RotaryEmbeddings agree with ONNX Runtime") {
  RandomNode n(GENERATE(range(0, 60)));
  const bool standard = n.coin();
  const bool partial = n.coin();
  const bool has_positions = n.coin();
  const int64_t heads = n.between(1, 3);
  const int64_t pairs = partial ? 2 : 4;
  n.input(n.coin() ? Ints{2, 5, heads * 8} : Ints{2, heads, 5, 8});
  if (!standard) n.typed_input("int64", has_positions ? Ints{2, 5} : Ints{1}, n.integers(10, 0, 7));
  for (int part = 0; part < 2; ++part) n.input(standard && !has_positions ? Ints{2, 5, pairs} : Ints{12, pairs});
  if (standard) n.typed_input("int64", {2, 5}, n.integers(10, 0, 11), has_positions);
  n.attribute("interleaved", 1, n.coin());
  n.attribute("num_heads", heads, standard || partial || n.coin());
  n.attribute("rotary_embedding_dim", 4, partial);
  n.check(standard ? "RotaryEmbedding" : "com.microsoft.RotaryEmbedding", "x", 23);
}

TEST_CASE("the skip norms agree with ONNX Runtime") {
  RandomNode n(GENERATE(range(0, 48)));
  const bool centered = n.coin();
  const Ints shape = n.coin() ? Ints{2, 3, 10} : Ints{3, 10};
  n.input(shape);
  n.input(shape.size() == 2 || n.coin() ? shape : n.coin() ? Ints{1, 3, 10} : Ints{3, 10});
  n.input({10});
  for (int extra = centered ? 2 : 1; extra > 0; --extra) n.input({10}, n.coin());
  n.attribute("epsilon", 0.1, n.coin());
  n.check(centered ? "com.microsoft.SkipLayerNormalization" : "com.microsoft.SkipSimplifiedLayerNormalization",
          n.coin() ? "x" : "x--x");
}

TEST_CASE("the plain norms agree with ONNX Runtime") {
  const std::string op = GENERATE("LayerNormalization", "SimplifiedLayerNormalization", "RMSNormalization");
  RandomNode n(GENERATE(range(0, 12)));
  const bool is_last = n.coin();
  n.input({2, 3, 10});
  n.input(is_last ? Ints{10} : Ints{3, 10});
  n.input(is_last ? Ints{10} : Ints{3, 10}, op == "LayerNormalization" && n.coin());
  n.attribute("axis", 1, !is_last);
  n.attribute("epsilon", 0.1, n.coin());
  n.check(op, "x", 23);
}

TEST_CASE("the fused activations agree with ONNX Runtime") {
  const std::string op = GENERATE("Gelu", "BiasGelu", "FastGelu", "QuickGelu");
  RandomNode n(GENERATE(range(0, 8)));
  n.input({2, 3, 10});
  n.input({10}, op == "BiasGelu" || (op == "FastGelu" && n.coin()));
  n.attribute("alpha", 0.9, op == "QuickGelu" && n.coin());
  n.check("com.microsoft." + op);
}

TEST_CASE("MatMulNBits agrees with ONNX Runtime") {
  RandomNode n(GENERATE(range(0, 24)));
  const int64_t bits = n.coin() ? 4 : 8;
  const int64_t depth = n.between(17, 48);
  const int64_t blocks = (depth + 15) / 16;
  n.input({2, 3, depth});
  n.typed_input("uint8", {5, blocks, 2 * bits}, n.integers(101, 0, 255));
  n.input({5 * blocks});
  n.typed_input("uint8", {5 * ((blocks * bits + 7) / 8)}, n.integers(7, 0, 255), n.coin());
  n.skip(1);
  n.input({5}, n.coin());
  for (const auto& [name, value] : {std::pair{"K", depth}, {"N", 5}, {"bits", bits}, {"block_size", 16}})
    n.attribute(name, value);
  n.check("com.microsoft.MatMulNBits");
}

TEST_CASE("the operators that only CUDA has agree with their definitions in ONNX Runtime") {
  const std::string image =
      "(float[2,3,5,8] x, float[8] gamma, float[8] beta, float[2,8] skip, float[8] bias) => (float[] y) ";
  const std::string norm =
      R"( first = Transpose<perm = [0,3,1,2]>(sum) normal = GroupNormalization<num_groups = 2, epsilon = 0.1>(first, gamma, beta)
      last = Transpose<perm = [0,2,3,1]>(normal) )";
  check_spelled(image, "y = com.microsoft.GroupNorm<groups = 2, activation = 0, epsilon = 0.1>(x, gamma, beta)",
                "sum = Identity(x)" + norm + "y = Identity(last)");
  check_spelled(
      image, "y = com.microsoft.SkipGroupNorm<groups = 2, activation = 1, epsilon = 0.1>(x, gamma, beta, skip, bias)",
      "axes = Constant<value_ints = [1,2]>() wide = Unsqueeze(skip, axes) sum = Sum(x, wide, bias)" + norm +
          "gate = Sigmoid(last) y = Mul(last, gate)");
  check_spelled("(float[2,8,3,5] x, float[8] gamma, float[8] beta) => (float[] y) ",
                "y = com.microsoft.GroupNorm<groups = 4, activation = 0, channels_last = 0>(x, gamma, beta)",
                "y = GroupNormalization<num_groups = 4>(x, gamma, beta)");
  const std::string attributes = "<group = 2, pads = [1,0,2,1], strides = [2,1], dilations = [1,2]>";
  check_spelled("(float[2,7,9,4] x, float[6,3,2,2] w, float[6] b) => (float[] y) ",
                "y = com.microsoft.NhwcConv" + attributes + "(x, w, b)",
                "a = Transpose<perm = [0,3,1,2]>(x) k = Transpose<perm = [0,3,1,2]>(w) c = Conv" + attributes +
                    "(a, k, b) y = Transpose<perm = [0,2,3,1]>(c)");
  const std::string rows = "(float[2,3,8] x, float[8] bias, float[2,3,8] skip) => (float[] y) ";
  check_spelled(rows, "y = com.microsoft.BiasAdd(x, bias, skip)", "y = Sum(x, bias, skip)");
  check_spelled(rows, "y = com.microsoft.BiasSplitGelu(x, bias)",
                "z = Add(x, bias) a, b = Split<axis = 2, num_outputs = 2>(z) g = Gelu(b) y = Mul(a, g)");
}

TEST_CASE("the operators for experts agree with ONNX Runtime") {
  const int seed = GENERATE(range(0, 12));
  const bool is_quantized = seed % 4 == 1;
  RandomNode node(seed);
  node.only_in_newest();
  const int64_t tokens = node.between(1, 5);
  const bool is_gated = is_quantized || node.coin();
  const int64_t bits = node.coin() ? 4 : 8;
  node.input({tokens, 16});
  node.input({tokens, 3});
  for (const Ints& matrix : {Ints{is_gated ? 64 : 32, 16}, Ints{16, 32}}) {
    if (is_quantized) node.typed_input("uint8", {3, matrix[0], matrix[1] * bits / 8}, node.integers(97, 0, 255));
    node.input(is_quantized ? Ints{3, matrix[0]} : Ints{3, matrix[0], matrix[1]});
    node.input({3, matrix[0]}, node.coin());
  }
  const List<const char*> functions{R"("relu")", R"("silu")", R"("gelu")", R"("identity")"};
  node.attribute("activation_type", is_gated ? R"("swiglu")" : functions[static_cast<size_t>(node.between(0, 3))]);
  node.attribute("swiglu_fusion", 1, is_gated);
  node.attribute("swiglu_limit", "1.5", is_gated && node.coin());
  node.attribute("activation_beta", "0.5", is_gated && node.coin());
  node.attribute("k", node.between(1, 3));
  node.attribute("normalize_routing_weights", node.between(0, 1));
  node.attribute("expert_weight_bits", bits, is_quantized);
  node.check(is_quantized ? "com.microsoft.QMoE" : "com.microsoft.MoE");
}

TEST_CASE("the operators for recurrent layers agree with ONNX Runtime") {
  const int seed = GENERATE(0, 1, 2, 4, 5, 6, 8, 9);
  const auto check = [&](const char* op, const char* outputs, const std::function<void(RandomNode&)>& fill) {
    RandomNode node(seed);
    node.only_in_newest();
    fill(node);
    node.check(std::string("com.microsoft.") + op, outputs);
  };
  check("CausalConvWithState", "xx", [](RandomNode& node) {
    node.input({2, 3, 3});
    node.input({3, 1, 4});
    node.input({3}, node.coin());
    node.input({2, 3, 3}, node.coin());
    node.attribute("activation", R"("silu")", node.coin());
    node.attribute("channels_last", node.between(0, 1));
  });
  check("LinearAttention", "xx", [](RandomNode& node) {
    const int64_t heads = node.coin() ? 2 : 4;
    const bool corrects = node.coin();
    for (const int64_t width : {heads * 3, heads * 3, int64_t{8}}) node.input({2, 3, width});
    node.input({2, 4, 3, 2}, node.coin());
    node.input({2, 3, node.coin() ? 4 : 12});
    node.input({2, 3, 4}, corrects);
    node.attribute("update_rule", corrects ? R"("gated_delta")" : R"("gated")");
    node.attribute("q_num_heads", heads);
    node.attribute("kv_num_heads", 4);
  });
  check("LinearAttentionGate", "xx", [](RandomNode& node) {
    for (const Ints& shape : {Ints{2, 3, 4}, {4}, {4}, {2, 3, 4}}) node.input(shape);
  });
  check("GatedRMSNorm", "x", [](RandomNode& node) {
    for (const Ints& shape : {Ints{2, 3, 8}, {4}, {2, 3, 8}}) node.input(shape);
    node.attribute("activation", R"("sigmoid")", node.coin());
  });
  check("GatedAdd", "x", [](RandomNode& node) {
    for (const Ints& shape : {Ints{2, 3, 8}, {2, 3, 8}, {2, 3, 1}}) node.input(shape);
  });
  check("BranchwiseRMSNorm", "x", [](RandomNode& node) {
    node.input({2, 3, 8});
    node.input({node.coin() ? 4 : 8}, node.coin());
    node.attribute("num_branches", 2);
  });
  check("MRotaryEmbedding", "x", [](RandomNode& node) {
    node.input({2, 3, 32});
    node.typed_input("int64", {3, 2, 3}, node.integers(18, 0, 6));
    for (int table = 0; table < 2; ++table) node.input({7, 8});
    node.attribute("num_heads", 2);
    node.attribute("mrope_section", "[4, 2, 2]");
    node.attribute("mrope_layout", node.between(0, 1));
  });
}
