// Native key names, LoHa, LoKr, and whole parameters.

#include <catch2/generators/catch_generators.hpp>

#include <graft/rules/adapters.hpp>

#include "support/adapters.hpp"

using namespace graft;
using namespace graft::rules;
using namespace graft::test;

namespace {

using Numbers = std::vector<double>;

Tensor matrix(const Ints& shape, const List<float>& numbers) {
  return Tensor::of(ElementType::Float32, shape, numbers);
}

/// Layers of 2 by 2 zeros with these names. Their results stand side by side.
std::string zero_layers(const List<std::string>& modules) {
  std::string nodes;
  List<std::string> results;
  for (std::string module : modules)
    nodes += fmt::format(R"(["/{}/MatMul"] {} = MatMul(x, w) )", module,
                         results.push_back(fmt::format("r{}", results.size())));
  return fmt::format("(float[1,2] x) => (y) <float[2,2] w = {{0, 0, 0, 0}}> {{ {} y = Concat<axis = 1>({}) }}", nodes,
                     fmt::join(results, ", "));
}

/// For the input (1, 10).
Numbers answer_with(const std::string& text, const NamedTensors& tensors, const std::string& config = {}) {
  const TemporaryFolder folder;
  save_safetensors({tensors}, folder / "adapter_model.safetensors");
  if (!config.empty()) write_file(folder / "adapter_config.json", config);
  Model model = model_of(text);
  merge_adapters(model, {load_adapter(folder / "")});
  return run_model(to_bytes(model), {.values = {{"x", {1, 10}}}})[0].values;
}

/// It gives the outputs 1, 2, 3 and so on.
NamedTensors counting(const std::string& down, const std::string& up, int64_t outputs) {
  List<float> numbers;
  while (std::ssize(numbers) < outputs) numbers.push_back(static_cast<float>(numbers.size() + 1));
  return {{down, matrix({1, 2}, {1, 0})}, {up, matrix({outputs, 1}, numbers)}};
}

}  // namespace

TEST_CASE("a fused layer of Flux is split over those of diffusers") {
  const std::string block = "single_transformer_blocks.3/";
  const std::string model =
      zero_layers({block + "proj_mlp", block + "attn/to_v", block + "attn/to_k", block + "attn/to_q"});
  const std::string kohya = "lora_unet_single_blocks_3_linear1.lora_";
  CHECK(answer_with(model, counting(kohya + "down.weight", kohya + "up.weight", 8)) == Numbers{7, 8, 5, 6, 3, 4, 1, 2});
  const std::string xlabs = "single_blocks.3.processor.qkv_lora.";
  CHECK(answer_with(model, counting(xlabs + "down.weight", xlabs + "up.weight", 6)) == Numbers{0, 0, 5, 6, 3, 4, 1, 2});
  CHECK_THROWS_WITH(answer_with(model, counting(kohya + "down.weight", kohya + "up.weight", 9)),
                    ContainsSubstring("it is for a weight of shape [3,2]"));
}

TEST_CASE("native names are translated only for a model that lacks them") {
  const auto [key, module, expected] = GENERATE(table<std::string, std::string, Numbers>({
      {"diffusion_model.blocks.1.cross_attn.o", "blocks.1/attn2/to_out.0", {1, 2}},
      {"lora_unet_blocks_1_ffn_0", "blocks.1/ffn/net.0/proj", {1, 2}},
      {"lora_unet_blocks_1_self_attn_q", "blocks.1/self_attn/q", {1, 2}},
      {"diffusion_model.double_blocks.0.txt_mod.lin", "transformer_blocks.0/norm1_context/linear", {1, 2}},
      {"lora_unet_final_layer_adaLN_modulation_1", "norm_out/linear", {2, 1}},
      {"lora_unet_final_layer_adaLN_modulation_1", "final_layer/adaLN_modulation.1", {1, 2}},
  }));
  CAPTURE(key);
  CHECK(answer_with(zero_layers({module}), counting(key + ".lora_A.weight", key + ".lora_B.weight", 2)) == expected);
}

TEST_CASE("LoHa is the elementwise product of two low-rank matrices") {
  // (1, 2) ⊗ (1, 1) times (3, 1) ⊗ (1, 2) has the rows (3, 6) and (2, 4).
  const NamedTensors factors{{"lycoris_fc.hada_w1_a", matrix({2, 1}, {1, 2})},
                             {"lycoris_fc.hada_w1_b", matrix({1, 2}, {1, 1})},
                             {"lycoris_fc.hada_w2_a", matrix({2, 1}, {3, 1})},
                             {"lycoris_fc.hada_w2_b", matrix({1, 2}, {1, 2})},
                             {"lycoris_fc.alpha", matrix({}, {0.5})}};
  CHECK(answer_with(zero_layers({"fc"}), factors) == Numbers{31.5, 21});
  CHECK_THROWS_WITH(answer_with(zero_layers({"fc"}), {factors.begin() + 1, factors.end()}),
                    ContainsSubstring("lacks a factor of hada_w1"));
}

TEST_CASE("LoKr is a Kronecker product, which only PEFT scales where both parts are whole") {
  NamedTensors factors{{"base_model.model.fc.lokr_w1", matrix({2, 1}, {1, 2})},
                       {"base_model.model.fc.lokr_w2", matrix({1, 2}, {3, 4})}};
  CHECK(answer_with(zero_layers({"fc"}), factors, R"({"peft_type": "LOKR", "alpha": 4, "r": 8})") == Numbers{21.5, 43});
  CHECK(answer_with(zero_layers({"fc"}), factors,
                    R"({"peft_type": "LOKR", "alpha": 4, "r": 8, "rank_pattern": {"fc": 2}})") == Numbers{86, 172});
  factors.push_back({"base_model.model.fc.alpha", matrix({}, {1e10})});
  CHECK(answer_with(zero_layers({"fc"}), factors) == Numbers{43, 86});
}

TEST_CASE("a saved module brings its bias and its norm") {
  const std::string model = R"((float[1,2] x) => (y) <float[2,2] w = {0, 0, 0, 0}, float[2] "head.bias" = {1, 1},
      float[2] "norm.weight" = {1, 1}> { ["/fc/MatMul"] h = MatMul(x, w) ["/norm/Mul"] n = Mul(h, "norm.weight")
      ["/head/Add"] y = Add(n, "head.bias") })";
  NamedTensors tensors = counting("base_model.model.fc.lora_A.weight", "base_model.model.fc.lora_B.weight", 2);
  tensors.push_back({"base_model.model.norm.weight", matrix({2}, {3, 4})});
  tensors.push_back({"base_model.model.head.bias", matrix({2}, {100, 200})});
  CHECK(answer_with(model, tensors) == Numbers{103, 208});
  tensors.back().name = "head.diff_b";
  CHECK(answer_with(model, tensors) == Numbers{104, 209});
  CHECK(answer_with(edited(model, R"([2] "head.bias")", R"([1,2] "head.bias")"), tensors) == Numbers{104, 209});
  CHECK_THROWS_WITH(answer_with(edited(model, "norm.weight", "folded"), tensors), ContainsSubstring("norm.weight"));
}
