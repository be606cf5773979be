#pragma once
// ONNX Runtime as the judge of whether two models give the same answers.

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include <graft/tensor/named_tensors.hpp>

namespace graft {
class Device;
}

namespace graft::test {

/// ONNX Runtime 1.24, which the tests link, and the newest release, which they load from its Python package.
enum class Runtime : uint8_t { Oldest, Newest };

struct Feed {
  /// The named dimensions of the inputs; others are 3.
  std::map<std::string, int64_t> sizes{};
  /// Inputs that repeat these values. The others are seeded: normal floats, integers below 40, or bools.
  std::map<std::string, std::vector<double>> values{};
  /// Outputs are compared only at the tokens for which `values["attention_mask"]`, given in full, is not 0.
  bool only_real_tokens = false;
  /// Inputs whose shape is not what the names of their axes say.
  std::map<std::string, std::vector<int64_t>> shapes{};
  /// Those that judge.
  std::vector<Runtime> runtimes{Runtime::Oldest, Runtime::Newest};
};

struct Array {
  std::vector<int64_t> shape;
  std::vector<double> values;
};

/// Runs in the first of the feed's runtimes. Packed attention, which only CUDA runs, is unpacked first.
std::vector<Array> run_model(const std::string& bytes, const Feed& feed = {});

/// The first output of one run for each `.onnx_adapter` file, all in one session. An empty path stands for no adapter.
std::vector<Tensor> run_with_adapters(const std::string& bytes, const NamedTensors& feed,
                                      const std::vector<std::string>& adapters);

/// The largest relative error of an output in any of the feed's runtimes; infinite where shapes differ or only one side
/// is finite.
double difference(const std::string& original, const std::string& rewritten, const Feed& feed = {});

const Device& cpu();

/// The same measure, between ONNX Runtime on one model and our runner on another with the same inputs.
double runner_error(const std::string& judged, const std::string& run, const Feed& feed = {},
                    const Device& device = cpu());

/// `difference`, or `runner_error` where the result has operators that only a GPU takes.
double error_of_rewrite(const std::string& original, const std::string& rewritten, const Feed& feed);

/// A decoder's step with `past` old tokens. Each row of `mask` has an entry for those and for the new ones.
Feed decoder_step(const std::vector<std::vector<double>>& mask, int64_t past);
/// Prompts, a chunk and single tokens: unpadded, and padded on the right. Only real tokens count.
std::vector<Feed> right_padded_steps();
/// Those, padding on the left and in the middle, a chunk of two rows, and any positions. All tokens count.
std::vector<Feed> all_steps();

inline constexpr double float32_tolerance = 1e-5;
inline constexpr double float16_tolerance = 5e-3;

}  // namespace graft::test
