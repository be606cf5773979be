#include <catch2/generators/catch_generators.hpp>
#include <random>

#include <graft/passes/float16.hpp>
#include <graft/runner/overflows.hpp>

#include "support/optimized.hpp"

using namespace graft;
using namespace graft::test;

namespace {

Optimized in_float16(const std::string& text, const Float16Options& options = {}, const Feed& feed = {}) {
  return Optimized::from_text(
      text, {.tolerance = float16_tolerance, .feeds = {feed}, .with_rules = false, .float16 = options});
}

/// The operators in order, with a star on each that gives float32.
std::string starred(const Graph& graph) {
  std::string ops;
  for (Node node : graph.nodes())
    ops += fmt::format("{}{}{}", ops.empty() ? "" : " ", node->op_type(),
                       node->output()->type() == ElementType::Float32 ? "*" : "");
  return ops;
}
std::string starred(const Optimized& result) { return starred(result.model.graph()); }

std::string interface_types(const Model& model) {
  std::string text;
  for (const Values& side : {model.graph().inputs(), model.graph().outputs()}) {
    for (Value value : side) text += fmt::format("{}{}", text.empty() ? "" : " ", bits_of(value->declared.type));
  }
  return text;
}

const char* const two_layers =
    R"((float[B,8] x, float[B,8] z) => (y, h) <float[8,8] v = random, float[8,8] w = random> {
    [first] a = MatMul(x, v) [rectify] h = Relu(a) [second] b = MatMul(h, w) [sum] y = Add(b, z) })";

/// `body` makes `y` from the layer's result `h`.
std::string after_layer(const std::string& constants, const std::string& body) {
  return "(float[B,8] x) => (y) <float[8,8] w = random, " + constants + "> { h = MatMul(x, w) " + body + " }";
}

std::string masked_attention(const std::string& mask) {
  return R"((float[B,2,4,8] q, float[B,2,8,4] k, float[B,2,4,8] v, bool[B,1,1,4] keep) => (y)
      <float lowest = {-3.4028234e38}, float billion = {1e9}, float zero = {0}, float one = {1}> { s = MatMul(q, k) )" +
         mask + " p = Softmax(m) y = MatMul(p, v) }";
}

Float16Options measured(const VerifyOptions& inputs = {}) {
  return {.overflows = [inputs](const Model& model) { return find_overflows(model, cpu(), inputs); }};
}

}  // namespace

TEST_CASE("float16 converts weights and interface, with a Cast only where a type is kept") {
  const Optimized all = in_float16(two_layers);
  CHECK(starred(all) == "MatMul Relu MatMul Add");
  CHECK(interface_types(all.model) == "16 16 16 16");
  CHECK(all.model.graph().initializers()[0]->name == "v");
  const Optimized kept = in_float16(two_layers, {.keep_io_types = true});
  CHECK(starred(kept) == "Cast MatMul Relu MatMul Cast Add Cast* Cast*");
  CHECK(interface_types(kept.model) == "32 32 32 32");
  CHECK(interface_types(in_float16(two_layers, {.float32_io = {"z", "h"}}).model) == "16 32 16 32");
}

TEST_CASE("operators and nodes stay in float32 on request, with no Cast between neighbours") {
  CHECK(starred(in_float16(two_layers, {.float32_ops = {"Relu"}})) == "MatMul Cast* Relu* Cast MatMul Add");
  CHECK(starred(in_float16(two_layers, {.keep_io_types = true, .float32_nodes = {"first", "rectify"}})) ==
        "MatMul* Relu* Cast MatMul Cast Add Cast*");
  const std::string moved =
      after_layer("int64[2] s = {-1, 2}", "a = Exp(h) r = Reshape(a, s) t = Transpose(r) y = Log(t)");
  CHECK(starred(in_float16(moved, {.float32_ops = {"Exp", "Log"}})) ==
        "MatMul Cast* Exp* Reshape* Transpose* Log* Cast");
}

TEST_CASE("float16 refuses a name that the model lacks, and changes nothing") {
  const auto [options, message] = GENERATE(table<Float16Options, std::string>({
      {{.float32_io = {"a"}}, R"(no input or output "a")"},
      {{.float32_ops = {"Rleu"}}, R"(no operator "Rleu")"},
      {{.float32_nodes = {"third"}}, R"(no node "third")"},
  }));
  Model model = model_of(two_layers);
  const std::string before = to_bytes(model);
  CHECK_THROWS_WITH(convert_to_float16(model, options), ContainsSubstring(message));
  CHECK(to_bytes(model) == before);
}

TEST_CASE("a constant that float16 cannot hold keeps its readers in float32, and is reported") {
  const auto [constants, body, ops, note] = GENERATE(table<std::string, std::string, std::string, std::string>({
      {"float c = {1e6}", "a = Mul(h, c) b = Relu(a) d = Div(b, c) y = Neg(d)", "MatMul Cast* Mul* Relu* Div* Cast Neg",
       "as large as 1e+06"},
      {"float c = {1e-9}, float d = {1e9}", "a = Mul(h, c) b = Abs(a) e = Mul(b, d) y = Neg(e)",
       "MatMul Cast* Mul* Abs* Mul* Cast Neg", "as small as 1e-09"},
      {"float c = {1e6}", "a = Mul(h, c) t = Tanh(a) y = Neg(t)", "MatMul Cast* Mul* Tanh* Cast Neg",
       "\"c\" is out of range"},
      {"float c = {1e-12}", "a = Relu(h) b = Add(a, c) r = Sqrt(b) y = Div(a, r)",
       "MatMul Cast* Relu* Add* Sqrt* Div* Cast", "as small as 1e-12"},
      {"float c = {3e38}", "a = Min(h, c) y = Neg(a)", "MatMul Cast* Min* Cast Neg", "as large as 3e+38"},
      {"float c = {1e6}", "y = Mul(h, c)", "MatMul Cast* Mul*", "\"y\" stays in float32"},
      {"float[8] c = {1e-9, 0, 0, 0, 0, 0, 0, 0}", "y = Add(h, c)", "MatMul Add", "left 0 in float32"},
  }));
  const Optimized result = in_float16(after_layer(constants, body));
  CHECK(starred(result) == ops);
  CHECK_THAT(result.notes(), ContainsSubstring(note));
}

TEST_CASE("a mask's fill becomes a finite float16 number, so that a hidden row gives no NaN") {
  const std::string mask = GENERATE("m = Where(keep, s, lowest)", "b = Where(keep, zero, lowest) m = Add(s, b)",
                                    "f = Cast<to = 1>(keep) d = Sub(f, one) b = Mul(d, billion) m = Add(s, b)");
  const Float16Options options = GENERATE(Float16Options{}, measured(), Float16Options{.float32_ops = {"Sub", "Mul"}});
  const Optimized result = in_float16(masked_attention(mask), options, {.values = {{"keep", {1, 0, 1, 1}}}});
  CHECK_THAT(result.notes(), ContainsSubstring("a mask's fill") && !ContainsSubstring("stays in float32"));
  const Array hidden = run_model(result.bytes, {.values = {{"keep", {0}}}})[0];
  for (const double number : hidden.values) REQUIRE(std::isfinite(number));
}

TEST_CASE("angles, sizes, counts and sums of squares are not rounded to float16") {
  const Feed large{{{"B", 2500}}, {{"t", {997}}}};
  const auto [text, ops] = GENERATE(table<std::string, std::string>({
      {"(float[1] t) => (y) <float[2] f = {0.7001, 0.3003}, float[2,2] w = random> { a = Mul(t, f) s = Sin(a) y = "
       "MatMul(s, w) }",
       "Cast* Mul* Sin* Cast MatMul"},
      {"(float[B] x) => (y) <float c = {0.5}, int64[1] z = {0}, float[1] o = {1}> { s = Shape(x) f = Cast<to = 1>(s) d "
       "= Sub(f, o) h = Mul(d, c) n = Cast<to = 7>(h) y = Slice(x, z, n) }",
       "Shape Gather Cast* Sub* Mul* Cast Slice"},
      {"(float[B] x) => (y) <int64 z = {0}, int64 o = {1}, float c = {2049}, float e = {0}> { n = Size(x) r = Range(z, "
       "n, o) f = Cast<to = 1>(r) m = Equal(f, c) y = Where(m, x, e) }",
       "Shape Gather Range Cast* Equal Where"},
      {"(float[2,8] x) => (y) <float c = {500}> { h = Mul(x, c) s = Mul(h, h) m = ReduceMean<axes = [1]>(s) r = "
       "Sqrt(m) y = Div(h, r) }",
       "Cast* Mul* Mul* ReduceMean* Sqrt* Div* Cast"},
      {"(float[1,1,3,3] x) => (y) <float[4] s = {1, 1, 2.33334, 1}> { y = Resize(x, , s) }", "Resize"},
  }));
  CHECK(starred(in_float16(text, {}, large)) == ops);
}

TEST_CASE("what the author computes in float32 within a float16 model stays so") {
  const char* text = "(float16[B,8] x) => (y) { f = Cast<to = 1>(x) e = Exp(f) p = Softmax(e) y = Cast<to = 10>(p) }";
  CHECK(starred(in_float16(text)) == "Cast* Exp* Softmax* Cast");
}

TEST_CASE("float16 reaches into branches, loops, scans and functions") {
  const std::string text = GENERATE(
      R"((float[B,8] x, bool c) => (y) <float[8,8] w = random> { h = Relu(x) y = If(c) <
          then_branch = a() => (float[B,8] t) { t = MatMul(h, w) }, else_branch = b() => (float[B,8] e) { e = Neg(h) }> })",
      R"((float[B,8] x) => (y, float[3,B,8] all) <float[8,8] w = random, int64 n = {3}, bool go = {1}> { y, all = Loop(n, go, x) <body =
          g(int64 i, bool c, float[B,8] s) => (bool d, float[B,8] t, float[B,8] u) { d = Identity(c) u = MatMul(s, w) t = Tanh(u) }> })",
      R"((float[8] x, float[B,8] rows) => (float[8] y, float[B,8] all) <float[8,8] w = random> { y, all = Scan(x, rows) <num_scan_inputs = 1, body =
          g(float[8] s, float[8] r) => (float[8] t, float[8] u) { u = MatMul(s, w) t = Add(u, r) }> })",
      R"((float[B,8] x) => (y) <float[8,8] w = random> { h = local.Layer(x, w) y = local.Layer(h, w) }
          <domain: "local", opset_import: ["" : 17]> Layer(a, b) => (c) { m = MatMul(a, b) k = Constant<value_float = 0.5>() c = Mul(m, k) })");
  Optimized result = in_float16(text);
  CHECK(count_ops(result.model, "Cast") == 0);
  CHECK(first_node(result.model, "MatMul")->output()->type() == ElementType::Float16);
  Optimized kept = in_float16(text, {.keep_io_types = true, .float32_ops = {"Tanh", "Neg", "Add", "Mul"}});
  CHECK(first_node(kept.model, "MatMul")->output()->type() == ElementType::Float16);
}

TEST_CASE("a loop's float counter stays in float32, and a loop that is kept keeps its body") {
  const std::string text =
      R"((float[2] x) => (float count, float[2] y) <float z = {0}, float o = {1}, int64 n = {2500}, bool go = {1}> {
      count, y = Loop(n, go, z, x) <body = g(int64 i, bool c, float k, float[2] s) => (bool d, float l, float[2] t) {
      d = Identity(c) l = Add(k, o) t = Neg(s) }> })";
  Optimized result = in_float16(text);
  CHECK(starred(*first_node(result.model, "Loop")->subgraphs()[0]) == "Add* Neg Identity");
  result = in_float16(text, {.float32_ops = {"Loop"}});
  CHECK(starred(*first_node(result.model, "Loop")->subgraphs()[0]) == "Add* Neg* Identity");
}

TEST_CASE("an operator without a float16 form stays in float32, and the conversion goes on after it") {
  const std::string text = after_layer("float[8,8] v = random", "c = Celu(h) r = Relu(c) m = MatMul(r, v) y = Neg(m)");
  Model model = model_of(edited(text, "=> (y)", "=> (float[B,8] y)"));
  convert_to_float16(model);
  CHECK(model.graph().outputs()[0]->type() == ElementType::Float16);
  CHECK(first_node(model, "Celu")->input(0)->type() == ElementType::Float32);
  CHECK(difference(bytes_of(text), to_bytes(model)) <= float16_tolerance);
}

TEST_CASE("a use of an operator that is not safe in float16 stays in float32") {
  const std::string text = GENERATE(
      R"((float[4] x, float[1] u) => (y) <int64[1,1] i = {2}> { y = ScatterND<reduction = "add">(x, i, u) })",
      "(float[1,3,16] q, float[1,3,8] k) => (y) { y = Attention<q_num_heads = 4, kv_num_heads = 2>(q, k, k) }",
      "(float[1,2,3,4] q) => (y, float[1,2,3,3] s) { y, , , s = Attention(q, q, q) }",
      R"((float[2,3] x) => (y, float[3] m, float[3] v) <float[3] p = random, float[3] a = {3, 2, 1}, float[3] b = {1, 2, 3}> {
          y, m, v = BatchNormalization<training_mode = 1>(x, p, p, a, b) })");
  const Setting setting{.opset = 23, .tolerance = float16_tolerance, .with_rules = false, .float16 = Float16Options{}};
  CHECK_THAT(Optimized::from_text(text, setting).notes(), ContainsSubstring("converted 0 nodes"));
}

TEST_CASE("a run finds the nodes that overflow, and only those stay in float32") {
  const std::string text = after_layer("float c = {30000}, float[8] g = random, float[8,8] v = random",
                                       "a = Mul(h, c) b = Mul(a, c) n = LayerNormalization(b, g) y = MatMul(n, v)");
  Model plain = model_of(text);
  convert_to_float16(plain, {.keep_io_types = true});
  CHECK(runner_error(bytes_of(text), to_bytes(plain)) == INFINITY);  // ONNX Runtime would compute in float32
  const Optimized result = in_float16(text, measured());
  CHECK(starred(result) == "MatMul Cast* Mul* Mul* LayerNormalization* Cast MatMul");
  CHECK_THAT(result.notes(), ContainsSubstring(R"(Mul of "b" stays in float32: its result is too large)"));
  const NamedTensors large{{"x", Tensor::of(ElementType::Float32, {1, 8}, List<double>(8, 1e6))}};
  CHECK(interface_types(in_float16(text, measured({.inputs = {large}})).model) == "32 16");
}

TEST_CASE("both ways to round a weight agree") {
  std::mt19937 generator(GENERATE(1U, 2U));
  List<float> numbers{0, -0.0F, 65504, 65519.9F, 65520, -1e30F, 0x1p-24F, 0x1p-25F, 0x1.8p-24F, 2049, 2051, INFINITY};
  while (numbers.size() < 1003)
    numbers.push_back(
        std::ldexp(std::normal_distribution<float>()(generator), static_cast<int>(generator() % 50) - 30));
  const Tensor floats = Tensor::of(ElementType::Float32, {1003}, numbers);
  CHECK(detail::halved(floats).read().text() == Tensor::of(ElementType::Float16, {1003}, numbers).read().text());
  CHECK(converted(detail::halved(floats), ElementType::Float32).values<float>() ==
        detail::halved(floats).values<float>());
  CHECK(detail::halved(floats, 7).values<float>(4, 2) == List<float>{7, -7});
  CHECK(detail::largest_magnitude(floats) == 1e30F);
}

TEST_CASE("a float32 decoder becomes GroupQueryAttention for CUDA") {
  const bool keeps_types = GENERATE(false, true);
  Optimized result = Optimized::from_bytes(read_file(fixture("llama")), {.target = "ort-cuda",
                                                                         .tolerance = 2e-2,
                                                                         .feeds = right_padded_steps(),
                                                                         .assume = {"right-padding"},
                                                                         .float16 = Float16Options{keeps_types}});
  CHECK(count_ops(result.model, "GroupQueryAttention") == 2);
  CHECK(count_ops(result.model, "RotaryEmbedding") == 0);
}

TEST_CASE("a fused operator stays in float32 by its own name") {
  const std::string op = GENERATE("MultiHeadAttention", "GroupNorm");
  Optimized result = Optimized::from_bytes(read_file(fixture("unet_lora")),
                                           {.target = "ort-cuda",
                                            .tolerance = float16_tolerance,
                                            .feeds = {{{{"H", 4}, {"W", 6}}}},
                                            .float16 = Float16Options{.keep_io_types = true, .float32_ops = {op}}});
  CHECK(first_node(result.model, op)->output()->type() == ElementType::Float32);
  CHECK(first_node(result.model, "NhwcConv")->output()->type() == ElementType::Float16);
  CHECK(result.report.count("lora-merge") == 24);
  CHECK(result.report.count("attention") == 4);
}

TEST_CASE("a fused operator that the target lacks in float16 stays in float32") {
  Optimized result =
      Optimized::from_text(after_layer("float[8,8] v = random", "g = com.microsoft.QuickGelu(h) y = MatMul(g, v)"),
                           {.target = "ort-webgpu", .tolerance = float16_tolerance, .float16 = Float16Options{}});
  CHECK(starred(result) == "MatMul Cast* QuickGelu* Cast MatMul");
}
