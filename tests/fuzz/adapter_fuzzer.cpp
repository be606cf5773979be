// The readers of safetensors files, adapter keys and adapter_config.json, and the merge behind them. An input is a
// safetensors header, a zero byte, and a configuration; the tensors' bytes are made up here.

#include <graft/graft.hpp>
#include <graft/rules/adapters.hpp>

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) try {
  using namespace graft;
  static const std::array models{load(GRAFT_SOURCE_DIR "/tests/fixtures/adapters/clip_dynamo.onnx"),
                                 load(GRAFT_SOURCE_DIR "/tests/fixtures/adapters/unet_dynamo.onnx")};
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  const std::string header(input.substr(0, input.find('\0')));
  if (header.size() == size) {
    detail::read_safetensors({{nullptr, std::as_bytes(std::span(input))}});
    return 0;
  }
  const std::string file =
      std::string(Tensor::of(Ints{std::ssize(header)}).read().text()) + header + std::string(65536, '<');
  rules::Adapter adapter{"adapter", {}, 1};
  rules::detail::adapters::read_layers(detail::read_safetensors({Bytes::own(file)}),
                                       parse_json_object(input.substr(header.size() + 1), "it"), adapter);
  Model model = copy_of(models.at(header.find("text_model") == std::string::npos ? 1 : 0));
  const rules::AdapterOptions options{.allow_missing = true};
  size % 2 == 0 ? rules::merge_adapters(model, {adapter}, options)
                : rules::add_adapter_slots(model, {adapter}, options);
  serialize(model);
  return 0;
} catch (const graft::Error&) {
  return 0;
}
