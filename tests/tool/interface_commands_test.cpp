// `inspect`, `diff`, and the flags that change a model's inputs and opset.
#include <catch2/generators/catch_generators.hpp>
#include <nlohmann/json.hpp>

#include "support/models.hpp"
#include "support/runtime.hpp"

using namespace graft;
using namespace graft::test;

namespace {

class Network {
 public:
  Network() {
    write_file(in(), bytes_of(R"((float[1,3,8,8] image, float[1] gain) => (float[1,4,6,6] y) <float[4,3,3,3] w = random,
        float[4,1,1] k = random, float[1,4,6,6] c> { ["/stem/0/Conv"] c = Conv(image, w) ["/stem/0/Mul"] m = Mul(c, k) g = Gelu(m) y = Mul(g, gain) })",
                              20));
  }

  std::string in() const { return folder_ / "in.onnx"; }
  std::string out() const { return folder_ / "out.onnx"; }

  Outcome optimize(List<std::string> flags) const {
    flags.append({in(), "-o", out()});
    flags.insert(flags.begin(), "optimize");
    return run_program("onnx-graft", flags);
  }

  nlohmann::json result() const {
    return nlohmann::json::parse(run_program("onnx-graft", {"inspect", out(), "--json"}).out);
  }

 private:
  TemporaryFolder folder_;
};

}  // namespace

TEST_CASE("inspect, diff and the summary show what changed") {
  const Network network;
  CHECK_THAT(network.optimize({}).out, ContainsSubstring("operators: Mul 2 -> 1\nsize: "));
  CHECK_THAT(without_spaces(run_program("onnx-graft", {"inspect", network.in()}).out),
             ContainsSubstring("imagefloat32[1,3,8,8]") && ContainsSubstring("ai.onnx20") &&
                 ContainsSubstring("float32448Bin2tensors"));
  CHECK_THAT(without_spaces(run_program("onnx-graft", {"diff", network.in(), network.out()}).out),
             ContainsSubstring("*nodes43") && ContainsSubstring("stem.*:Mul1->0"));
  const auto json =
      nlohmann::json::parse(run_program("onnx-graft", {"diff", network.in(), network.out(), "--json"}).out);
  CHECK(json["modules"][0]["operators"][0]["operator"] == "Mul");
  CHECK(run_program("onnx-graft", {"diff", network.in(), "missing.onnx"}).status == 2);
}

TEST_CASE("the flag --input-shape opens and fixes axes, however the list is typed") {
  const Network network;
  REQUIRE(network.optimize({"--input-shape", GENERATE("image=N,3,10,?", "image = [N, 3, 10, -1]")}).status == 0);
  CHECK(network.result()["inputs"][0]["shape"] == "[N,3,10,?]");
  CHECK(network.result()["outputs"][0]["shape"].get<std::string>().starts_with("[N,4,8,"));
  CHECK(run_model(read_file(network.out()), {{{"N", 2}}})[0].shape == std::vector<int64_t>{2, 4, 8, 1});
}

TEST_CASE("the flag --keep-inputs cuts a graph at inner values") {
  const Network network;
  REQUIRE(network.optimize({"--keep-inputs", "m=features,gain"}).status == 0);
  CHECK(network.result()["inputs"][0] ==
        nlohmann::json{{"name", "features"}, {"type", "float32"}, {"shape", "[1,4,6,6]"}});
  CHECK(network.result()["nodes"] == 2);
  CHECK(network.optimize({"--keep-inputs", "c", "--keep-outputs", "g"}).status == 0);
  CHECK(network.result()["inputs"].size() == 1);
}

TEST_CASE("the flag --opset converts either way, and fuses nothing newer") {
  const Network network;
  const int version = GENERATE(13, 23);
  REQUIRE(network.optimize({"--opset", std::to_string(version), "--target", "onnx", "--verify"}).status == 0);
  CHECK(network.result()["opsets"]["ai.onnx"] == version);
  CHECK(difference(read_file(network.in()), read_file(network.out())) <= float32_tolerance);
}

TEST_CASE("a wrong shape, cut or opset is an error that names the cause") {
  const auto [flag, value, cause] = GENERATE(table<std::string, std::string, std::string>({
      {"--input-shape", "imgae=1,3,8,8", "did you mean"},
      {"--input-shape", "image=1,3,8", "rank 4"},
      {"--input-shape", "image=1x3x8x8", "is no size"},
      {"--input-shape", "image=1,3,,8", "is no size"},
      {"--input-shape", "1,3,8,8", "takes NAME="},
      {"--keep-inputs", "m", "also need the input \"gain\""},
      {"--keep-inputs", "/stem/0/Mul", "its result is \"m\""},
      {"--keep-inputs", "m=y,gain", "an output is"},
      {"--opset", "7", "not in range"},
  }));
  const Network network;
  const Outcome outcome = network.optimize({flag, value});
  CHECK(outcome.status == 2);
  CHECK_THAT(outcome.err, ContainsSubstring(cause));
  CHECK_FALSE(std::filesystem::exists(network.out()));
}
