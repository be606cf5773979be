#include "support/rewritten.hpp"

using namespace graft;
using namespace graft::test;

namespace {

Outcome bench(List<std::string> words) {
  words.insert(words.begin(), "bench");
  words.append({"--rounds", "3", "--ort-library", GRAFT_NEWEST_PACKAGES "/onnxruntime"});
  return run_program("onnx-graft", words);
}

}  // namespace

TEST_CASE("bench times a decoder's prefill and its steps, and lists what each model ran") {
  const Rewritten llama(read_file(fixture("llama")), {"--assume", "right-padding"});
  const Outcome outcome =
      bench({llama.input, llama.output, "--prompt", "9", "--keys", "5,70", "--dim", "B=2", "--json"});
  INFO(outcome.err);
  REQUIRE(outcome.status == 0);
  const auto result = parse_json_object(outcome.out, "the output");
  CHECK(result["version"] == "1.32.0");
  CHECK(result["models"][1]["path"] == llama.output);
  CHECK(result["models"][1]["peak_bytes"] >= result["models"][1]["peak_bytes_loaded"]);
  REQUIRE(result["steps"].size() == 3);
  CHECK_THAT(result["steps"][0]["inputs"], ContainsSubstring("input_ids [2,9], attention_mask [2,9]"));
  const auto& step = result["steps"][2];
  CHECK_THAT(step["inputs"], ContainsSubstring("input_ids [2,1], attention_mask [2,70]"));
  CHECK(step["ratio"]["lower_quartile"] > 0);
  CHECK(step["seconds"][0]["median"] <= step["seconds"][0]["upper_quartile"]);
  CHECK_THAT(step["operators"][0].dump(), ContainsSubstring(R"("op":"Softmax","nodes":2,)"));
  CHECK_THAT(step["operators"][1].dump(), ContainsSubstring(R"("op":"GroupQueryAttention","nodes":2,)"));
}

TEST_CASE("bench takes one model, and a second with other types") {
  const Rewritten half(bytes_of("(float[B,3,H,W] x) => (float[B,3,H,W] y) { y = Sin(x) }"), {"--fp16", "unchecked"});
  const Outcome alone = bench({half.input, "--threads", "1"});
  CHECK_THAT(alone.out, ContainsSubstring("1 thread") && ContainsSubstring("x [1,3,256,256]") &&
                            ContainsSubstring("in 1 Sin") && !ContainsSubstring("ratio"));
  CHECK_THAT(bench({half.input, half.output}).out, ContainsSubstring("ratio"));
}

TEST_CASE("bench names the model that it cannot run") {
  const TemporaryFolder folder;
  write_file(folder / "a.onnx", bytes_of("(float[N] x) => (float y) <int64 far = {5000}> { y = Gather(x, far) }"));
  write_file(folder / "b.onnx", bytes_of("(float[N] z) => (float[N] y) { y = Neg(z) }"));
  const auto check = [](const Outcome& outcome, const char* reason) {
    CHECK(outcome.status == 2);
    CHECK_THAT(outcome.err, ContainsSubstring(reason));
  };
  check(bench({folder / "a.onnx"}), "change --dim");
  check(bench({folder / "a.onnx", folder / "b.onnx", "--dim", "N=6000"}), R"(b.onnx": it has the input "z")");
  check(bench({folder / "a.onnx", "--dim", "M=7"}), "\"M\"");
  check(bench({folder / "a.onnx", "--keys", "0"}), "--keys");
}
