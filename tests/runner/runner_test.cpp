// The standard's own node tests are run by conformance.py. These are for what they leave out.
#include <catch2/generators/catch_generators.hpp>
#include <cfloat>

#include <graft/ir/copy.hpp>
#include <graft/runner/runner.hpp>

#include "support/models.hpp"
#include "support/runtime.hpp"

using namespace graft;
using namespace graft::test;

namespace {

void check_against_runtime(const std::string& text, const Feed& feed = {}, int opset = 19,
                           double tolerance = float32_tolerance) {
  INFO(text);
  const std::string bytes = bytes_of(text, opset);
  CHECK(runner_error(bytes, bytes, feed) <= tolerance);
}

List<Tensor> run(const std::string& text, const NamedTensors& inputs = {}, int opset = 19) {
  const Model model = model_of(text, opset);
  return Runner(model, cpu()).run(inputs);
}

Tensor zeros(const Ints& shape) {
  return Tensor::of(ElementType::Float32, shape, List<float>(count_elements(shape).value_or(0)));
}

}  // namespace

TEST_CASE("the runner agrees with ONNX Runtime on every export") {
  for (const auto& file : std::filesystem::directory_iterator(fixture("bert").parent_path())) {
    if (file.path().extension() != ".onnx") continue;
    const std::string name = file.path().stem();
    CAPTURE(name);
    Feed feed = decoder_step({{1, 1, 1, 1, 1}, {1, 1, 1, 1, 1}}, 0);
    feed.only_real_tokens = false;
    feed.sizes.insert({{"H", 4}, {"W", 6}});
    feed.values["token_type_ids"] = {0, 1};
    const std::string bytes = read_file(file.path());
    CHECK(runner_error(bytes, bytes, feed) <= (name.ends_with("fp16") ? float16_tolerance : float32_tolerance));
  }
}

TEST_CASE("layers agree with ONNX Runtime in the forms that exports use") {
  const auto [inputs, node] = GENERATE(table<std::string, std::string>({
      {"float[2,4,30] x, float[6,2,5] w, float[6] b",
       "Conv<group = 2, strides = [3], dilations = [2], pads = [4,1]>(x, w, b)"},
      {"float[2,4,6,7] x, float[4,1,3,3] w", R"(Conv<group = 4, auto_pad = "SAME_LOWER", strides = [2,2]>(x, w))"},
      {"float[1,2,4,5,6] x, float[3,2,2,3,1] w", "Conv<pads = [1,0,0,1,1,0]>(x, w)"},
      {"float[2,3,4,4] x, float[5,3,1,1] w", "Conv<pads = [1,0,0,0]>(x, w)"},
      {"float[1,64,130,120] x, float[2,64,3,3] w", "Conv<pads = [1,1,1,1]>(x, w)"},  // more than is unfolded at once
      {"float[0,3,4,4] x, float[5,3,3,3] w", "Conv(x, w)"},
      {"float[2,4,9] x, float[4,3,4] w, float[6] b",
       "ConvTranspose<group = 2, strides = [2], pads = [1,1], output_padding = [1]>(x, w, b)"},
      {"float[2,3,7,8] x", "AveragePool<kernel_shape = [3,2], strides = [2,3], pads = [1,1,1,0], ceil_mode = 1>(x)"},
      {"float[2,1,3,4] a, float[5,4,2] b", "MatMul(a, b)"},
      {"float[250,100] a, float[100,230] b", "MatMul(a, b)"},  // cut along both sides
      {"float[100,250] a, float[230,100] b", "Gemm<transA = 1, transB = 1>(a, b)"},
      {"float[3,0] a, float[0,2] b", "MatMul(a, b)"},
      {"float[4] a, float[5,4,2] b", "MatMul(a, b)"},
      {"float[2,3,4] a, float[2,5,4] b, float[5,6] c", R"(Einsum<equation = "bik, bjk, jl -> bli">(a, b, c))"},
      {"float[2,1,3,4] a, float[2,5,4,4] b", R"(Einsum<equation = "...ij,...jj->...i">(a, b))"},
      {"float[2,3,4] x", "Softmax<axis = 1>(x)"},
      {"float[3,4] x, float[1,1,4] y2, float[2,1,1] z", "Max(x, y2, z)"},
  }));
  check_against_runtime(fmt::format("({}) => (float[] y) {{ y = {} }}", inputs, node));
}

TEST_CASE("recurrent layers agree with ONNX Runtime in both directions, with rows of several lengths") {
  const auto [op, gates, attributes] =
      GENERATE(table<std::string, int, std::string>({{"RNN", 1, R"(, activations = ["Relu", "Tanh"])"},
                                                     {"GRU", 3, ""},
                                                     {"GRU", 3, ", linear_before_reset = 1"},
                                                     {"LSTM", 4, ""},
                                                     {"LSTM", 4, ", clip = 0.8"}}));
  const bool is_lstm = op == "LSTM";
  check_against_runtime(
      fmt::format(R"((float[5,3,2] x, float[2,{0},2] w, float[2,{0},4] r, float[2,{1}] b, int32[3] n, float[2,3,4] h{2})
      => (float[] y, float[] last) {{ y, last = {3}<hidden_size = 4, direction = "bidirectional"{4}>(x, w, r, b, n, h{5}) }})",
                  4 * gates, 8 * gates, is_lstm ? ", float[2,3,4] c, float[2,12] p" : "", op, attributes,
                  is_lstm ? ", c, p" : ""),
      {.values = {{"n", {5, 2, 3}}}});
}

TEST_CASE("Resize agrees with ONNX Runtime as PyTorch writes it") {
  const std::string mode = GENERATE(R"("nearest", nearest_mode = "floor")", R"("linear")", R"("cubic")");
  const std::string mapping = GENERATE("asymmetric", "half_pixel", "pytorch_half_pixel", "align_corners");
  check_against_runtime(fmt::format(R"((float[2,3,5,9] x) => (float[] y) <int64[4] sizes = {{2,3,11,4}}> {{
      y = Resize<mode = {}, coordinate_transformation_mode = "{}">(x, "", "", sizes) }})",
                                    mode, mapping));
}

TEST_CASE("control flow, sequences and functions agree with ONNX Runtime") {
  check_against_runtime(
      R"((float[3,2] x, float[2] w) => (float[] y, float[] steps) <int64 n = {9}, int64 last = {3}, bool go = {1}> {
      y, steps = Loop<body = loop (int64 i, bool on, float[3,2] a) => (bool more, float[3,2] b, float[3,2] seen) {
        more = Less(i, last)
        b = If<then_branch = t () => (float[3,2] p) { p = Mul(a, w) }, else_branch = e () => (float[3,2] q) { q = Add(a, x) }>(more)
        seen = Neg(a)
      }>(n, go, x) })");
  check_against_runtime(R"((float[3] s, float[3,4] x) => (float[] y, float[] all) {
      y, all = Scan<num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1], scan_output_axes = [-1], scan_output_directions = [1],
        body = scan (float[3] a, float[3] item) => (float[3] b, float[3] seen) { b = Sub(item, a) seen = Mul(b, item) }>(s, x) })");
  check_against_runtime(R"((float[4,2] x) => (float[] y, int64 n) <int64 one = {1}, int64 back = {-2}> {
      rows = SplitToSequence<keepdims = 0>(x) row = SequenceAt(rows, back) more = SequenceInsert(rows, row, one)
      fewer = SequenceErase(more) n = SequenceLength(fewer) y = ConcatFromSequence<axis = 1, new_axis = 1>(fewer) })");
  check_against_runtime(
      R"((float[2,3] x) => (float[] y) { a = local.outer<slope = 0.3>(x) b = local.inner(a) y = local.inner<alpha = 2.0>(b, x) }
      <domain: "local", opset_import: ["" : 19, "local" : 1]> outer <slope> (p) => (q) { q = local.inner<alpha: float = @slope>(p) }
      <domain: "local", opset_import: ["" : 19]> inner <alpha: float = 0.5> (p, low) => (q) {
        leaky = LeakyRelu<alpha: float = @alpha>(p) shift = Constant<value_float: float = @alpha>() q = Sub(leaky, shift) })");
}

TEST_CASE("each type computes as itself") {
  using enum ElementType;
  const auto one = [](const std::string& type, const std::string& op, const Tensor& a, const Tensor& b) {
    return run(fmt::format("({0} a, {0} b) => ({0} y) {{ y = {1}(a, b) }}", type, op), {{"a", a}, {"b", b}})[0];
  };
  CHECK(one("float16", "Mul", Tensor::scalar(Float16, 300), Tensor::scalar(Float16, 300)).only_value() == HUGE_VAL);
  CHECK(one("bfloat16", "Add", Tensor::scalar(BFloat16, 256), Tensor::scalar(BFloat16, 1)).only_value() == 256);
  CHECK(one("double", "Add", Tensor::scalar(Float64, 1), Tensor::scalar(Float64, 1e-12)).only_value() == 1 + 1e-12);
  CHECK(one("uint8", "Sub", Tensor::scalar(UInt8, 1), Tensor::scalar(UInt8, 2)).only_value() == 255);
  const Tensor lowest = Tensor::of(Int64, {}, Ints{INT64_MIN});
  CHECK(one("int64", "Add", lowest, Tensor::scalar(Int64, 1)).values<int64_t>() == Ints{INT64_MIN + 1});
  CHECK(one("int64", "Div", lowest, Tensor::scalar(Int64, -1)).values<int64_t>() == Ints{INT64_MIN});
  check_against_runtime("(int64[2,3] a, int64[3,4] b) => (int64[] y) { y = MatMul(a, b) }");
  check_against_runtime("(double[20,30] a, double[30,4] b) => (double[] y) { p = MatMul(a, b) y = Softmax(p) }", {}, 19,
                        1e-12);
}

TEST_CASE("all that is not supported is named before anything runs") {
  const Model model = model_of(R"((float[2,2] x) => (float y, string z) <int64 far = {9}> {
      wrong = Gather(x, far) y = Det(wrong) z = local.Spell(x) unread = Unique(x) })");
  CHECK_THROWS_WITH(Runner(model, cpu()),
                    R"(the runner does not support the operator "Det", the operator "local::Spell", the type string)");
}

TEST_CASE("a node that cannot be computed is named, with the cause") {
  const auto [node, cause] = GENERATE(table<std::string, std::string>({
      {"Gather(x, far)", "the index 9 is out of range for an axis of 2"},
      {"MatMul(x, x)", "[2,3] and [2,3] cannot be multiplied"},
      {"Reshape(x, far)", "float32 [2,3] cannot become float32 [9]"},
      {"Add(x, far)", "int64 stands where float32 must"},
      {"Div(far, none)", "it divides an integer by zero"},
      {"Transpose<perm = [0, 0]>(x)", "[0,0] does not permute 2 axes"},
      {"Expand(x, huge)", "out of memory"},
      {"ReduceSum<keepdims = 2>(x)", "keepdims = 2 is not supported"},
      {"Scan<num_scan_inputs = -9223372036854775808, body = b (float[3] p) => (float[3] q) { q = Neg(p) }>(x)",
       "num_scan_inputs does not fit"},
      {"com.microsoft.SkipLayerNormalization(x, row, row)", "skip has the shape [3], not [2,3]"},
  }));
#ifdef __SANITIZE_ADDRESS__
  if (cause == "out of memory") return;  // its operator new aborts where the standard's throws
#endif
  const std::string text =
      "(float[2,3] x) => (float[] y) <int64[1] far = {9}, int64 none = {0}, int64[3] huge = {10000000000000000,1,1}, "
      "float[3] row = {1,2,3}> { y = " +
      node + " }";
  CHECK_THROWS_WITH(run(text, {{"x", zeros({2, 3})}}), ContainsSubstring(R"( of "y": )" + cause));
}

TEST_CASE("a known operator with an unknown attribute or input is not run") {
  const std::string node = GENERATE("Relu<novel = 1>(x)", "com.microsoft.Gelu(x, x)");
  CHECK_THROWS_WITH(run("(float[2,3] x) => (float[] y) { y = " + node + " }", {{"x", zeros({2, 3})}}),
                    ContainsSubstring(R"( of "y", whose attributes, inputs or opset are newer)"));
}

TEST_CASE("inputs are checked against their declarations") {
  const std::string text = "(float[N,3] x, float[1] w) => (float[N,3] y) <float[1] w = {2}> { y = Add(x, w) }";
  CHECK(run(text, {{"x", zeros({1, 3})}})[0].values<float>() == List<float>{2, 2, 2});
  CHECK(run(text, {{"x", zeros({1, 3})}, {"w", zeros({1})}})[0].values<float>() == List<float>{0, 0, 0});
  CHECK_THROWS_WITH(run(text), R"(the input "x" is not given)");
  CHECK_THROWS_WITH(run(text, {{"x", zeros({1, 4})}}), ContainsSubstring("has the shape [1,4], but must have [N,"));
  CHECK_THROWS_WITH(run(text, {{"x", Tensor::of(Ints{1})}}), R"(the input "x" is int64, but must be float32)");
  CHECK_THROWS_WITH(run(text, {{"x", zeros({1, 3})}, {"v", zeros({1})}}), R"(the model has no input "v")");
}

TEST_CASE("random nodes follow the seed, and differ from each other") {
  const Model model = model_of(
      "() => (float[4000] a, float[4000] b) { a = RandomNormal<shape = [4000], mean = 1.0, scale = 2.0>() b = "
      "RandomNormal<shape = [4000], mean = 1.0, scale = 2.0>() }");
  const List<Tensor> first = Runner(model, cpu(), 1).run({});
  const List<double> values = first[0].values<double>();
  CHECK(values == Runner(model, cpu(), 1).run({})[0].values<double>());
  CHECK(values != Runner(model, cpu(), 2).run({})[0].values<double>());
  CHECK(values != first[1].values<double>());
  double squares = 0;
  for (const double value : values) squares += (value - 1) * (value - 1) / 4000;
  CHECK(std::abs(squares - 4) < 0.3);
}

TEST_CASE("a user's operator runs beside the others") {
  Device device = cpu();
  device.define("local::Count", [](Node node, const List<Tensor>& inputs) {
    return List{Tensor::of(Ints{std::ssize(inputs[0].shape()) * node->find_attribute("each")->as_int()})};
  });
  const Model model = model_of("(float[2,3] x) => (int64[1] y) { n = local.Count<each = 7>(x) y = Neg(n) }");
  CHECK(Runner(model, device).run({{"x", zeros({2, 3})}})[0].values<int64_t>() == Ints{-14});
}

TEST_CASE("a copy of a model saves as the same bytes, and outlives it") {
  const std::string nested = bytes_of(R"((float[2] x, bool c, float[2] w) => (float[2] y) <float[2] w = {1,2}> {
      y = If<then_branch = t () => (float[2] p) { p = local.f(x) }, else_branch = e () => (float[2] q) { q = Add(x, w) }>(c) }
      <domain: "local", opset_import: ["" : 17]> f (p) => (q) { q = Neg(p) })");
  for (const std::string& bytes : {nested, read_file(fixture("llama"))}) {
    Model original = from_bytes(bytes);
    Model copy = copy_of(from_bytes(bytes));
    const bool is_same = to_bytes(copy) == to_bytes(original);
    CHECK(is_same);
  }
}

TEST_CASE("weights of four bits agree with ONNX Runtime") {
  const std::string type = GENERATE("int4", "uint4", "uint8");
  std::string bytes;
  for (int i = 0; i < 48; ++i) bytes += fmt::format("{}{}", i == 0 ? "" : ",", i * 37 % 256);
  const std::string weights = fmt::format(
      "(int64[2,2] ids, float[3,2] s) => (float[] y) <{0}[3,{1}] w = {{{2}}}, {0}[3,{3}] z = {{201, 19, 130}}>", type,
      type == "uint8" ? 16 : 32, bytes, type == "uint8" ? 1 : 2);
  const Feed feed{.values = {{"ids", {2, 0, 1, 2}}}};
  for (const std::string inputs : {"w, ids, s", "w, ids, s, z"})
    check_against_runtime(
        fmt::format("{} {{ y = com.microsoft.GatherBlockQuantized<block_size = 16>({}) }}", weights, inputs), feed, 21);
  if (type != "uint8") check_against_runtime(weights + "{ y = DequantizeLinear<block_size = 16>(w, s, z) }", feed, 21);
}

TEST_CASE("the runner takes what ONNX Runtime takes beyond the standard") {
  const Feed empty{.sizes = {{"B", 0}}, .runtimes = {Runtime::Newest}};
  check_against_runtime(R"((float[B,3,8] x) => (y) <int64[2] rest = {-1, 4}> {
      rows = Shape<end = 2>(x) s = Concat<axis = 0>(rows, rest) y = Reshape<allowzero = 1>(x, s) })",
                        empty);
  check_against_runtime("(float[1,2,6,6] x) => (y) { y = AveragePool<kernel_shape = [7,7], strides = [7,7]>(x) }");
  check_against_runtime(R"((float[1,2,2,4] q, float[2,2] mask) => (y) { y = Attention(q, q, q, mask) })",
                        {.values = {{"mask", {0, 0, -FLT_MAX, -FLT_MAX}}}, .runtimes = {Runtime::Newest}}, 23);
}

TEST_CASE("the runner refuses what ONNX Runtime refuses") {
  const auto [text, cause] = GENERATE(table<std::string, std::string>({
      {"(float[2,0] x, float[0] w) => (y) { y = LayerNormalization(x, w) }", "are empty"},
      {R"((float[1,1,8] q, float[1,1,4] v, float[1,2,3,4] pk, float[1,2,3,2] pv) => (y, k, w) {
          y, k, w = com.microsoft.MultiHeadAttention<num_heads = 2>(q, q, v, , , , pk, pv) })",
       "the past value has the shape"},
      {"(float[2] x) => (y) { y = Mod(x, x) }", "floats need fmod"},
  }));
  const Model model = model_of(text, 19);
  NamedTensors inputs;
  for (Value input : model.graph().inputs())
    inputs.push_back({input->name, zeros(to_ints(input->shape()).value_or(Ints{}))});
  CHECK_THROWS_WITH(run(text, inputs), ContainsSubstring(cause));
  CHECK_THROWS(run_model(bytes_of(text, 19), {.runtimes = {Runtime::Newest}}));
}
