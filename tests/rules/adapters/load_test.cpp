#include <catch2/generators/catch_generators.hpp>
#include <random>

#include <graft/rules/adapters.hpp>

#include "support/adapters.hpp"

using namespace graft;
using namespace graft::rules;
using namespace graft::test;

namespace {

Tensor ones(const Ints& shape) {
  return Tensor::of(ElementType::Float32, shape, List<float>(count_elements(shape).value_or(0), 1));
}

NamedTensors peft_factors() {
  return {{"base_model.model.h.0.fc.lora_A.weight", ones({4, 3})},
          {"base_model.model.h.0.fc.lora_B.weight", ones({5, 4})}};
}

/// An empty configuration is left out.
Adapter loaded(const NamedTensors& tensors, const std::string& config = {}) {
  const TemporaryFolder folder;
  save_safetensors({tensors}, folder / "adapter_model.safetensors");
  if (!config.empty()) write_file(folder / "adapter_config.json", config);
  return load_adapter(folder / "");
}

std::string with_header(const std::string& header) {
  return std::string(Tensor::of(Ints{std::ssize(header)}).read().text()) + header + std::string(8, '\0');
}

}  // namespace

TEST_CASE("a layer's scale follows PEFT's configuration") {
  const auto [config, scale] = GENERATE(table<std::string, double>({
      {"", 1},
      {R"({"peft_type": "LORA", "r": 4})", 2},
      {R"({"lora_alpha": 4, "init_lora_weights": "Gaussian", "new": null, "newer": false, "count": 0, "map": {}})", 1},
      {"\xEF\xBB\xBF{\r\n\"lora_alpha\": 2.0, \"alpha_pattern\": null, \"use_rslora\": false}", 0.5},
      {R"({"lora_alpha": 6, "use_rslora": true})", 3},
      {R"({"lora_alpha": 2, "alpha_pattern": {"c": 1, "0.fc": 8, "fc": 1}})", 2},
      {R"({"lora_alpha": 2, "alpha_pattern": {"^0.fc": 1, "h\\.\\d+\\.(?:fc|proj)$": 12}})", 3},
  }));
  const Adapter adapter = loaded(peft_factors(), config);
  CHECK(adapter.layers.at(0).scale == scale);
  CHECK(adapter.notes.size() == (config.empty() ? 1 : 0));
}

TEST_CASE("a configuration that cannot be followed is refused by name") {
  const auto [config, message] = GENERATE(table<std::string, std::string>({
      {"{\"lora_alpha\": 2,\n}", "adapter_config.json\" is not a JSON object: parse error at line 2"},
      {"[]", "is not a JSON object"},
      {std::string(100'000, '['), "nested more than 64 deep"},
      {R"({"lora_alpha": "16"})", "not a number"},
      {R"({"lora_alpha": 1e999})", "is not a JSON object"},
      {R"({"use_rslora": "false"})", "neither true nor false"},
      {R"({"alpha_pattern": {"(": 1}})", "no regular expression"},
      {R"({"peft_type": "OFT"})", R"(it is "OFT")"},
      {R"({"init_lora_weights": "pissa_niter_4"})", "that pissa has changed"},
      {R"({"init_lora_weights": "OLoRA"})", "that olora has changed"},
      {R"({"init_lora_weights": "newer"})", R"("newer", which is unknown)"},
      {R"({"use_newer": true})", R"(it uses "use_newer")"},
      {R"({"newer_config": {"a": 1}})", R"(it uses "newer_config")"},
      {R"({"alora_invocation_tokens": [1]})", "alora_invocation_tokens"},
  }));
  CHECK_THROWS_WITH(loaded(peft_factors(), config), ContainsSubstring(message));
}

TEST_CASE("tensors that are no LoRA are refused by name") {
  const auto [key, shape, message] = GENERATE(table<std::string, Ints, std::string>({
      {"lora_unet_fc.hada_t1", {1}, "it is LoHa with a Tucker core"},
      {"lora_unet_fc.lokr_w1", {1, 1}, "lacks a factor of lokr_w2"},
      {"base_model.model.h.0.fc.lora_E", {1}, "it is AdaLoRA"},
      {"base_model.model.h.0.fc.lora_B.bias", {5}, "lora_bias"},
      {"lora_unet_fc.lora_down.weight", {1, 2}, R"(the layer "fc" lacks its up factor)"},
      {"base_model.model.h.0.fc.lora_A.other.weight", {4, 3}, "two adapters in one file"},
      {"base_model.model.h.0.fc.alpha", {2}, "not one finite number"},
  }));
  NamedTensors tensors = peft_factors();
  tensors.push_back({key, ones(shape)});
  CHECK_THROWS_WITH(loaded(tensors), ContainsSubstring(message));
  CHECK_THROWS_WITH(loaded({{"fc.weight", ones({2, 2})}}), ContainsSubstring("it has no LoRA factors"));
  CHECK_THROWS_WITH(loaded({{"fc.lora_A.weight", ones({2, 2})}, {"fc.lora_B.weight", ones({2, 3})}}),
                    ContainsSubstring("do not fit each other"));
}

TEST_CASE("LyCORIS's lengths are for columns where their shape says so") {
  const auto [shape, per_input] = GENERATE(table<Ints, bool>({{{1, 3}, true}, {{3, 1}, false}, {{3}, false}}));
  const Adapter adapter = loaded({{"lora_te2_fc.lora_down.weight", ones({2, 3})},
                                  {"lora_te2_fc.lora_up.weight", ones({3, 2})},
                                  {"lora_te2_fc.dora_scale", ones(shape)}});
  CHECK(adapter.layers.at(0).part == "text_encoder_2");
  CHECK(adapter.layers.at(0).magnitude_per_input == per_input);
}

TEST_CASE("a malformed file, or one of another kind, is named as what it is") {
  const auto [bytes, message] = GENERATE(table<std::string, std::string>({
      {"", "not a safetensors file"},
      {"PK\3\4 archive/data.pkl", "safetensors.torch.save_file"},
      {"\x80\2 and so on", "it is a pickle"},
      {"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"},
      {"\xff\xff\xff\xff\xff\xff\xff\xff{}", "ends before its header"},
      {with_header("{nope}"), "its header is not a JSON object"},
      {with_header(R"({"a": 1})"), R"(tensor "a": it has no shape)"},
      {with_header(R"({"a": {"dtype": "F32", "shape": [-1], "data_offsets": [0, 4]}})"), "its shape is malformed"},
      {with_header(R"({"a": {"dtype": "F32", "shape": [2], "data_offsets": [0, 4]}})"), "do not fit its shape"},
      {with_header(R"({"a": {"dtype": "F32", "shape": [2], "data_offsets": [4, 12]}})"), "ends before its data"},
      {with_header(R"({"a": {"dtype": "F8_E4M3", "shape": [2], "data_offsets": [0, 2]}})"),
       R"("F8_E4M3" is not supported)"},
      {with_header(R"({"__metadata__": {"lora_adapter_metadata": "{"}})"),
       "lora_adapter_metadata is not a JSON object"},
  }));
  const TemporaryFolder folder;
  write_file(folder / "adapter_model.bin", bytes);
  CHECK_THROWS_WITH(load_adapter(folder / ""), ContainsSubstring(message) && ContainsSubstring("adapter_model.bin"));
}

TEST_CASE("a damaged header gives an Error or an adapter that can be read") {
  const std::string whole = read_file(adapter_fixture("clip_dora/adapter_model.safetensors"));
  const TemporaryFolder folder;
  std::mt19937 generator(3);
  size_t refused = 0;
  for (int round = 0; round < 200; ++round) {
    std::string bytes = whole;
    bytes[generator() % 2000] = "0123456789\"{}[],.-"[generator() % 18];
    write_file(folder / "a.safetensors", bytes);
    try {
      const Adapter adapter = load_adapter(folder / "a.safetensors");
      for (const AdapterLayer& layer : adapter.layers)
        REQUIRE(layer.up.read().span.size() == 4 * (layer.rank() > 0 ? layer.up.count() : 0));
    } catch (const Error&) {
      ++refused;
    }
  }
  CHECK(refused > 100);
}

TEST_CASE("macOS's file beside an adapter is no second adapter") {
  const TemporaryFolder folder;
  save_safetensors({peft_factors()}, folder / "style.safetensors");
  write_file(folder / "._style.safetensors", "attributes");
  CHECK(load_adapter(folder / "").layers.size() == 1);
}
