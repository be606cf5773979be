// `--device ort`, with the newest release.

#include <onnxruntime/core/session/onnxruntime_c_api.h>

#include <catch2/generators/catch_generators.hpp>

#include <graft/io.hpp>
#include <graft/runner/open_device.hpp>
#include <graft/runner/verify.hpp>
#include <graft/tool/onnx_runtime.hpp>

#include "support/models.hpp"

using namespace graft;
using namespace graft::test;

namespace {

const char* const package = GRAFT_NEWEST_PACKAGES "/onnxruntime";

Outcome in_runtime(List<std::string> arguments) {
  arguments.append({"--device", "ort", "--ort-library", package});
  return run_program("onnx-graft", arguments);
}

struct Pair {
  TemporaryFolder folder;
  std::string first = folder / "a.onnx";
  std::string second = folder / "b.onnx";

  Pair(const std::string& first_bytes, const std::string& second_bytes) {
    write_file(first, first_bytes);
    write_file(second, second_bytes);
  }
  Outcome verify() const { return in_runtime({"verify", first, second}); }
};

const char* const plain = "(float[N,8] x) => (float[N,8] y) { a = Sin(x) y = Neg(a) }";

}  // namespace

TEST_CASE("the functions of the C API are where its header has them") {
  using enum detail::ort::Function;
  const List<std::pair<detail::ort::Function, size_t>> offsets{
      {GetErrorMessage, offsetof(OrtApi, GetErrorMessage)},
      {CreateEnv, offsetof(OrtApi, CreateEnv)},
      {DisableTelemetryEvents, offsetof(OrtApi, DisableTelemetryEvents)},
      {CreateSession, offsetof(OrtApi, CreateSession)},
      {Run, offsetof(OrtApi, Run)},
      {CreateSessionOptions, offsetof(OrtApi, CreateSessionOptions)},
      {EnableProfiling, offsetof(OrtApi, EnableProfiling)},
      {SetIntraOpNumThreads, offsetof(OrtApi, SetIntraOpNumThreads)},
      {GetAllocatorWithDefaultOptions, offsetof(OrtApi, GetAllocatorWithDefaultOptions)},
      {SessionEndProfiling, offsetof(OrtApi, SessionEndProfiling)},
      {AddSessionConfigEntry, offsetof(OrtApi, AddSessionConfigEntry)},
      {DisableCpuMemArena, offsetof(OrtApi, DisableCpuMemArena)},
      {SetSessionGraphOptimizationLevel, offsetof(OrtApi, SetSessionGraphOptimizationLevel)},
      {CreateTensorWithDataAsOrtValue, offsetof(OrtApi, CreateTensorWithDataAsOrtValue)},
      {IsTensor, offsetof(OrtApi, IsTensor)},
      {GetTensorMutableData, offsetof(OrtApi, GetTensorMutableData)},
      {GetTensorElementType, offsetof(OrtApi, GetTensorElementType)},
      {GetDimensionsCount, offsetof(OrtApi, GetDimensionsCount)},
      {GetDimensions, offsetof(OrtApi, GetDimensions)},
      {GetTensorTypeAndShape, offsetof(OrtApi, GetTensorTypeAndShape)},
      {CreateCpuMemoryInfo, offsetof(OrtApi, CreateCpuMemoryInfo)},
      {ReleaseValue, offsetof(OrtApi, ReleaseValue)}};
  for (const auto& [function, offset] : offsets) CHECK(static_cast<size_t>(function) * sizeof(void*) == offset);
}

TEST_CASE("ONNX Runtime judges the answers, with its optimizer off and on") {
  CHECK_THAT(Pair(bytes_of(plain), bytes_of(plain)).verify().out,
             ContainsSubstring("with the runtime's optimizer on\n"));
  const Outcome other = Pair(bytes_of(plain), bytes_of(edited(plain, "Sin", "Cos"))).verify();
  CHECK(other.status == 1);
  CHECK_THAT(other.out, ContainsSubstring("the first value that diverges is \"a\""));
}

TEST_CASE("a model that does not load or crashes ONNX Runtime fails the check") {
  const std::string norm = R"((float[N,8] x) => (float[N,8] y) <float[8] w = random> { y = local.f(x, w) }
      <domain: "local", opset_import: ["" : 17]> f (p, s) => (q) { q = SimplifiedLayerNormalization(p, s) })";
  const auto [bytes, cause] = GENERATE_REF(table<std::string, std::string>({
      {bytes_of(edited(plain, "Sin", "RandomNormalLike"), 23), "Could not find an implementation"},
      {bytes_of(norm), "ONNX Runtime crashed"},
  }));
  const Outcome outcome = Pair(bytes_of(plain), bytes).verify();
  CHECK(outcome.status == 1);
  CHECK_THAT(outcome.out, ContainsSubstring("the second model does not load: ") && ContainsSubstring(cause));
  const Outcome reversed = Pair(bytes, bytes_of(plain)).verify();
  CHECK(reversed.status == 2);
  CHECK_THAT(reversed.err, ContainsSubstring("the original does not load"));
}

TEST_CASE("random nodes share their seeds in ONNX Runtime too") {
  const std::string noisy =
      "(float[9] x) => (float[9] y) { a = RandomNormalLike(x) b = RandomNormalLike(x) y = Sub(a, b) }";
  const Device device = with_onnx_runtime(open_device(), {package});
  const std::string swapped = edited(noisy, "a = RandomNormalLike(x) b =", "b = RandomNormalLike(x) a =");
  CHECK(verify(model_of(noisy), model_of(swapped), device).passed());
  CHECK_FALSE(verify(model_of(noisy), model_of(edited(noisy, "Sub(a, b)", "Sub(b, a)")), device).passed());
}

TEST_CASE("optimize --verify runs in ONNX Runtime, also what the runner lacks") {
  const TemporaryFolder folder;
  for (const char* name : {"llama", "qwen3_dynamo"}) {
    CHECK_THAT(in_runtime({"optimize", fixture(name), "-o", folder / "out.onnx", "--verify"}).out,
               ContainsSubstring("verified each of "));
  }
  write_file(folder / "in.onnx", bytes_of("(float[N,3,3] x) => (float[N] y) { a = Identity(x) y = Det(a) }"));
  const Outcome outcome = in_runtime({"optimize", folder / "in.onnx", "-o", folder / "out.onnx", "--verify"});
  CHECK(outcome.status == 0);
  CHECK_THAT(outcome.out, ContainsSubstring("left out the check of each rewrite"));
  CHECK_THAT(in_runtime({"optimize", fixture("llama"), "-o", folder / "out.onnx", "--verify", "--target=ort-cuda"}).err,
             ContainsSubstring("uses the CPU provider"));
}

TEST_CASE("a library that is missing or none is bad usage") {
  const Pair pair(bytes_of(plain), bytes_of(plain));
  for (const std::string& library : {pair.first, pair.folder / "gone", pair.folder / "."}) {
    const Outcome outcome =
        run_program("onnx-graft", {"verify", pair.first, pair.second, "--device=ort", "--ort-library", library});
    CHECK(outcome.status == 2);
    CHECK_THAT(outcome.err, ContainsSubstring(library));
  }
}
