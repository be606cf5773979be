#pragma once
// The models and adapters that tests/fixtures/export_adapters.py writes, and PyTorch's answers with them.

#include <graft/io/safetensors.hpp>
#include <graft/runner/difference.hpp>
#include <graft/runner/runner.hpp>

#include "support/models.hpp"
#include "support/runtime.hpp"

namespace graft::test {

inline constexpr double pytorch_tolerance = 1e-4;

inline std::string adapter_fixture(const std::string& name) {
  return GRAFT_SOURCE_DIR "/tests/fixtures/adapters/" + name;
}

class Answers {
 public:
  explicit Answers(const std::string& family)
      : tensors_(load_safetensors(adapter_fixture(family + ".safetensors")).tensors) {
    for (const auto& [name, tensor] : tensors_) {
      if (name.starts_with("input.")) feed.push_back({name.substr(6), tensor});
    }
  }

  NamedTensors feed;

  double error(const std::string& adapter, const Tensor& actual) const {
    const Tensor* expected = detail::find_tensor(tensors_, adapter);
    REQUIRE(expected != nullptr);
    return compare(*expected, actual).error;
  }

  /// In ONNX Runtime, or in our runner for operators that only a GPU has.
  double error(const std::string& adapter, Model& model) const {
    if (count_ops(model, "GroupNorm") == 0) return error(adapter, run_with_adapters(to_bytes(model), feed, {""})[0]);
    return error(adapter, Runner(model, cpu()).run(feed)[0]);
  }

 private:
  NamedTensors tensors_;
};

/// `words` follow `lora`.
inline Outcome run_lora(const List<std::string>& words) {
  List<std::string> arguments{"lora"};
  arguments.append(words);
  return run_program("onnx-graft", arguments);
}

}  // namespace graft::test
