#include <catch2/generators/catch_generators.hpp>

#include <graft/rules/adapters.hpp>

#include "support/adapters.hpp"
#include "support/optimized.hpp"

using namespace graft;
using namespace graft::rules;
using namespace graft::test;

namespace {

Tensor floats(const Ints& shape, const List<float>& numbers) {
  return Tensor::of(ElementType::Float32, shape, numbers);
}

/// It adds twice the first input to the second output.
AdapterLayer update_of(const std::string& name, const std::string& part = "") {
  return {part, name, floats({1, 2}, {1, 0}), floats({2, 1}, {0, 1}), 2};
}

/// Two layers that share the identity as their weight, under these names.
Model two_layers(const std::string& first, const std::string& second) {
  return model_of(fmt::format(R"((float[1,2] x) => (y) <float[2,2] w = {{1, 0, 0, 1}}> {{
      ["{}/MatMul"] a = MatMul(x, w) ["{}/MatMul"] b = MatMul(x, w) y = Concat<axis = 1>(a, b) }})",
                              first, second));
}

std::vector<double> answer(Model& model) { return run_model(to_bytes(model), {.values = {{"x", {1, 10}}}})[0].values; }

}  // namespace

TEST_CASE("a layer is found whatever wraps it, and a weight or node that it shares is split") {
  const auto [first, second, name] = GENERATE(table<std::string, std::string, std::string>({
      {"/model/encoder/layers.0/q", "/model/encoder/layers.0/k", "text_model.encoder.layers.0.q"},
      {"/text_model/encoder/layers.0/q", "/vision_model/encoder/layers.0/q", "encoder.layers.0.q"},
      {"/unet/down.0/to_q", "/controlnet/down.0/to_q", "down_0_to_q"},
      {"/my/net/down.0/to_q", "/my/net/down.1/to_q", "down.0.to_q"},
      {"/layer1/layer1.0/fc", "/layer1/layer1.1/fc", "layer1.0.fc"},
      {"/to_q/base_layer", "/to_k/base_layer", "to_q"},
      {"/input_blocks.4/input_blocks.4.1/proj_in", "/input_blocks.3/input_blocks.3.0/op",
       "down_blocks.1.attentions.0.proj_in"},
      {"/up_blocks.1/upsamplers.0/conv", "/down_blocks.0/resnets.2/conv1", "output_blocks_7_2_conv"},
  }));
  CAPTURE(name);
  Model model = two_layers(first, second);
  if (GENERATE(false, true)) model = Optimized::from_bytes(to_bytes(model)).model;
  CHECK(merge_adapters(model, {{"a", {update_of(name)}}})[0].applied == 1);
  CHECK(answer(model) == std::vector<double>{1, 12, 1, 10});
}

TEST_CASE("a module that is called twice changes in both calls, with one new weight") {
  Model model = two_layers("/proj", "/proj_1");
  merge_adapters(model, {{"a", {update_of("proj")}}});
  CHECK(answer(model) == std::vector<double>{1, 12, 1, 12});
  CHECK(model.graph().initializers().size() == 1);
}

TEST_CASE("a square weight's orientation comes from the graph") {
  const auto [layer, expected] = GENERATE(table<std::string, std::vector<double>>({
      {R"(["/fc/Gemm"] y = Gemm(x, w))", {1, 15}},
      {R"(["/fc/Gemm"] y = Gemm<transB = 1, alpha = 2.0>(x, w))", {62, 22}},
      {R"(t = Transpose(w) ["/fc/MatMul"] y = MatMul(x, t))", {31, 12}},
  }));
  Model model = model_of("(float[1,2] x) => (y) <float[2,2] w = {1, 3, 0, 1}> { " + layer + " }");
  Model slotted = from_bytes(to_bytes(model));
  const List<Adapter> adapters{{"a", {update_of("fc")}}};
  merge_adapters(model, adapters);
  CHECK(answer(model) == expected);
  add_adapter_slots(slotted, adapters);
  NamedTensors feed = pack_adapters(slotted, adapters).inputs;
  feed.push_back({"x", floats({1, 2}, {1, 10})});
  CHECK(Runner(slotted, cpu()).run(feed)[0].values<double>() == List<double>(expected.begin(), expected.end()));
}

TEST_CASE("a layer with no place, or two, is an error that names it, unless that is allowed") {
  AdapterLayer wide = update_of("b.q");
  wide.down = floats({1, 3}, {1, 1, 1});
  const auto [second, layer, message] = GENERATE_COPY(table<std::string, AdapterLayer, std::string>({
      {"/b/q", update_of("c.q"), R"("c.q": no layer has that name)"},
      {"/decoder/layers.0/q", update_of("encoder.layers.0.q"), "no layer has that name"},
      {"/b/q", wide, "it is for a weight of shape [2,3], and the model's is [2,2]"},
      {"/model/a/q", update_of("a.q"), R"(it has two places, MatMul "/a/q/MatMul" and MatMul "/model/a/q/MatMul")"},
      {"/b/q", update_of("q"), "it has two places"},
      {"/b/q", AdapterLayer{.part = "", .name = "a.q.bias", .other_key = "a.q.bias"}, "is no factor or weight"},
  }));
  Model model = two_layers("/a/q", second);
  const std::string before = to_bytes(model);
  CHECK_THROWS_WITH(merge_adapters(model, {{"a", {layer}}}), ContainsSubstring(message));
  CHECK_THROWS_WITH(merge_adapters(model, {{"a", {layer}}}, {.allow_missing = true}),
                    ContainsSubstring(message) && !ContainsSubstring("--allow-missing"));
  CHECK(to_bytes(model) == before);
}

TEST_CASE("allow_missing leaves layers out, as long as one is applied") {
  Model model = two_layers("/a/q", "/b/q");
  CHECK_THAT(summarize(merge_adapters(model, {{"a", {update_of("a.q"), update_of("c.q")}}}, {.allow_missing = true})),
             ContainsSubstring("1 of 2 layers applied\n  left out \"c.q\""));
}

TEST_CASE("of two text encoders' parts, a model takes the one that fits, or is told which") {
  AdapterLayer other = update_of("a", "text_encoder_2");
  const auto merge = [&](const std::string& part) {
    Model model = two_layers("/a", "/b");
    const auto reports = merge_adapters(model, {{"a", {update_of("a", "text_encoder"), other}}}, {.part = part});
    CHECK(reports[0].foreign.size() == 1);
    return answer(model)[1];
  };
  other.scale = 5;
  CHECK_THROWS_WITH(merge(""), ContainsSubstring("choose with --part"));
  CHECK(merge("text_encoder_2") == 15);
  other.down = floats({1, 3}, {1, 1, 1});
  CHECK(merge("") == 12);
}

TEST_CASE("a quantised base is refused, whatever is allowed") {
  const std::string layer = GENERATE(R"(w = DequantizeLinear(q, s) ["/fc/MatMul"] y = MatMul(x, w))",
                                     R"(["/fc/MatMul_quant"] y = MatMulInteger(q, q))",
                                     R"(["/fc/MatMul_Q4"] y = com.microsoft.MatMulNBits<K = 2, N = 2>(x, q, s))");
  Model model = model_of("(float[1,2] x) => (y) <uint8[2,2] q = {1, 0, 0, 1}, float s = {1}> { " + layer + " }");
  CHECK_THROWS_WITH(merge_adapters(model, {{"a", {update_of("fc")}}}, {.allow_missing = true}),
                    ContainsSubstring("quantised"));
}

TEST_CASE("DoRA gives its lengths to rows, or as LyCORIS does to columns") {
  AdapterLayer layer = update_of("a");
  layer.scale = 0.75;
  layer.magnitude = floats({2}, {5, 10});
  layer.magnitude_per_input = GENERATE(false, true);
  Model model = two_layers("/a", "/b");
  merge_adapters(model, {{"a", {layer}}});
  CHECK(answer(model) ==
        (layer.magnitude_per_input ? std::vector<double>{4, 103, 1, 10} : std::vector<double>{5, 86, 1, 10}));
}

TEST_CASE("an adapter with a NaN makes no model") {
  AdapterLayer layer = update_of("a");
  layer.up = floats({2, 1}, {0, NAN});
  Model model = two_layers("/a", "/b");
  CHECK_THROWS_WITH((merge_adapters(model, {{"broken", {layer}}}), to_bytes(model)),
                    ContainsSubstring(R"("a" of "broken" holds nan)"));
}

TEST_CASE("slots in a model for CUDA take the factors in PyTorch's order") {
  const std::string exported = read_file(fixture("adapters/unet_dynamo"));
  Model model = Optimized::from_bytes(exported, {.target = "ort-cuda", .feeds = {}}).model;
  const List<Adapter> adapters{load_adapter(adapter_fixture("sgm.safetensors"))};
  add_adapter_slots(model, adapters);
  Answers answers("unet");
  answers.feed.append(pack_adapters(model, adapters).inputs);
  CHECK(answers.error("sgm.safetensors", model) <= pytorch_tolerance);
}
