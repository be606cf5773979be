#include <catch2/generators/catch_generators.hpp>

#include "support/rewritten.hpp"
#include "support/runtime.hpp"

using namespace graft;
using namespace graft::test;

namespace {

/// A decoder's folder, as Optimum writes it.
struct Export {
  TemporaryFolder root;
  std::string folder = root / "in";
  std::string result = root / "out";

  explicit Export(const std::string& model,
                  const std::string& config = R"({"eos_token_id": 2, "max_position_embeddings": 64})") {
    std::filesystem::create_directory(folder);
    write_file(folder + "/model.onnx", model);
    write_file(folder + "/config.json", config);
  }

  Outcome for_genai(const List<std::string>& flags = {}) const {
    List<std::string> words{"optimize", folder, "-o", result, "--for", "genai"};
    words.append(flags);
    return run_program("onnx-graft", words);
  }
  nlohmann::ordered_json config() const { return load_json_object(result + "/genai_config.json"); }
};

/// Checks that each row of `last` is that token's row of `all`.
void check_rows(const Array& all, const Array& last, const Ints& tokens) {
  const int64_t width = all.shape.at(2);
  REQUIRE(last.shape == std::vector<int64_t>{all.shape[0], 1, width});
  double largest = 0;
  for (int64_t i = 0; i < all.shape[0] * width; ++i) {
    const int64_t row = i / width;
    const double expected = all.values.begin()[(row * all.shape[1] + tokens.begin()[row]) * width + i % width];
    largest = std::max(largest, std::abs(last.values.begin()[i] - expected));
  }
  CHECK(largest < 1e-4);
}

}  // namespace

TEST_CASE("optimize --last-logits gives each row's last real token, on whichever side it is padded") {
  const std::string name = GENERATE("llama", "gpt2", "gemma2_dynamo");
  const Rewritten result(read_file(fixture(name)), {"--last-logits"});
  const auto check = [&](const Feed& feed, const Ints& tokens) {
    check_rows(run_model(result.original, feed)[0], run_model(result.bytes(), feed)[0], tokens);
  };
  check(decoder_step({{1, 1, 1, 1}, {1, 1, 0, 0}, {0, 1, 1, 1}}, 0), {3, 1, 3});
  check(decoder_step({{1, 1, 0, 1, 1, 0}}, 3), {1});
  check(decoder_step({{1, 1, 1, 1}, {1, 0, 0, 1}}, 3), {0, 0});
}

TEST_CASE("optimize --last-logits follows a head that is a Gemm between Reshapes, and needs no mask") {
  const Rewritten result(bytes_of(R"((float[2,5,4] x) => (float[2,5,6] y) <float[4,6] w = random, float[6] b = random,
      int64[2] flat = {-1, 4}, int64[3] back = {2, 5, 6}> { h = Sin(x) r = Reshape(h, flat) g = Gemm(r, w, b) l = Reshape(g, back) y = Tanh(l) })"),
                         {"--last-logits"});
  check_rows(run_model(result.original)[0], run_model(result.bytes())[0], {4, 4});
}

TEST_CASE("optimize --last-logits does not read an encoder's mask as the decoder's") {
  const Rewritten result(
      bytes_of(R"((int64[1,S] ids, int64[1,E] attention_mask, float[1,E,4] encoder_states) => (float[1,S,4] y)
      <float[40,4] table = random, float[4,4] w = random> { h = Gather(table, ids) y = MatMul(h, w) })"),
      {"--last-logits"});
  const Feed feed{{{"S", 3}, {"E", 4}}, {{"attention_mask", {1, 1, 0, 0}}}};
  check_rows(run_model(result.original, feed)[0], run_model(result.bytes(), feed)[0], {2});
}

TEST_CASE("optimize --last-logits refuses an output whose tokens are not computed apart") {
  const std::string last = GENERATE("y = Softmax<axis = 1>(p)", "y = Add(p, by_token)", "y = Add(p, x)");
  const Rewritten result(
      bytes_of("(float[B,4,4] x) => (float[B,4,4] y) <float[4,4] w = random, float[4,1] by_token = random> "
               "{ p = MatMul(x, w) " +
               last + " }"),
      {"--last-logits"});
  CHECK(result.outcome.status == 2);
  CHECK_THAT(result.outcome.err, ContainsSubstring("--last-logits: the first output is not"));
}

TEST_CASE("optimize --for genai derives the configuration from the graph and the folder") {
  const Export source(read_file(fixture("llama")),
                      "\xEF\xBB\xBF{\"text_config\": {\"max_position_embeddings\": 64},\r\n\"eos_token_id\": 2, "
                      "\"pad_token_id\": null, \"time_step_limit\": [-Infinity, Infinity], \"temperature\": NaN}");
  write_file(source.folder + "/generation_config.json", R"({"eos_token_id": [7, 9], "do_sample": true, "top_p": 0.5})");
  write_file(source.folder + "/genai_config.json", "stale");
  const Outcome outcome = source.for_genai({"--verify"});
  INFO(outcome.err);
  REQUIRE(outcome.status == 0);
  CHECK_THAT(outcome.out, ContainsSubstring("assumes right-padding") && ContainsSubstring("stops at 64 tokens"));
  const nlohmann::json config = nlohmann::json::parse(source.config().dump());
  CHECK(config == nlohmann::json::parse(R"({
    "model": {"type": "decoder", "bos_token_id": 7, "eos_token_id": [7, 9], "pad_token_id": 7, "context_length": 64, "vocab_size": 40,
      "decoder": {"session_options": {"provider_options": []}, "filename": "model.onnx", "head_size": 16, "hidden_size": 32,
        "num_attention_heads": 2, "num_hidden_layers": 2, "num_key_value_heads": 2,
        "inputs": {"input_ids": "input_ids", "attention_mask": "attention_mask", "position_ids": "position_ids",
                   "past_key_names": "past.%d.key", "past_value_names": "past.%d.value"},
        "outputs": {"logits": "logits", "present_key_names": "present.%d.key", "present_value_names": "present.%d.value"}}},
    "search": {"max_length": 64, "past_present_share_buffer": true, "do_sample": true, "top_p": 0.5}})"));

  const std::string bytes = read_file(source.result + "/model.onnx");
  Model model = from_bytes(bytes);
  CHECK(first_node(model, "Range")->input(1)->scalar() == 64);
  const Feed prompts = decoder_step({{1, 1, 1, 1}, {1, 1, 0, 0}}, 0);
  check_rows(run_model(read_file(fixture("llama")), prompts)[0], run_model(bytes, prompts)[0], {3, 1});
}

TEST_CASE("optimize --for genai shares no buffer that GroupQueryAttention does not own") {
  const Export source(read_file(fixture("llama")));
  const Outcome outcome = source.for_genai({"--target", "ort-cuda", "--all-logits"});
  REQUIRE(outcome.status == 0);
  CHECK_THAT(outcome.out, ContainsSubstring("cannot be one buffer") && !ContainsSubstring("last-logits"));
  CHECK(source.config()["search"]["past_present_share_buffer"] == false);
  CHECK(source.config()["model"]["decoder"]["session_options"]["provider_options"].dump() == R"([{"cuda":{}}])");
}

TEST_CASE("optimize --for genai makes a step fail whose state would have padding") {
  const std::string original = read_file(fixture("llama"));
  const Export source(original);
  REQUIRE(source.for_genai({"--skip", "gqa"}).status == 0);
  const std::string bytes = read_file(source.result + "/model.onnx");
  const auto check = [&](const Feed& feed, const Ints& tokens) {
    check_rows(run_model(original, feed)[0], run_model(bytes, feed)[0], tokens);
  };
  check(decoder_step({{1, 1, 1}, {1, 1, 0}}, 0), {2, 1});
  check(decoder_step({{1, 1, 1, 1}, {1, 1, 1, 1}}, 3), {0, 0});
  CHECK_THROWS_WITH(run_model(bytes, decoder_step({{1, 1, 1, 1}, {1, 1, 0, 1}}, 3)),
                    ContainsSubstring("prompts of one length"));
}

TEST_CASE("optimize --for genai gives keys and values one size") {
  const std::string original =
      bytes_of(R"((int64[B,S] input_ids, float[B,1,P,4] "past.0.key", float[B,1,P,2] "past.0.value")
      => (float[B,S,40] logits, float[B,1,T,4] "present.0.key", float[B,1,T,2] "present.0.value")
      <float[40,4] table = random, float[4,2] narrow = random, float[2,40] head = random, int64[1] heads = {1}> {
      e = Gather(table, input_ids) k = Unsqueeze(e, heads) v = MatMul(k, narrow)
      "present.0.key" = Concat<axis = 2>("past.0.key", k) "present.0.value" = Concat<axis = 2>("past.0.value", v)
      t = Transpose<perm = [0, 1, 3, 2]>("present.0.key") s = MatMul(k, t) p = Softmax(s) o = MatMul(p, "present.0.value")
      h = Squeeze(o, heads) logits = MatMul(h, head) })");
  const Export source(original);
  const Outcome outcome = source.for_genai({"--all-logits"});
  INFO(outcome.err);
  REQUIRE(outcome.status == 0);
  CHECK(source.config()["model"]["decoder"]["head_size"] == 4);
  const auto step = [](const std::vector<double>& values) {
    return Feed{{{"B", 1}, {"S", 1}, {"P", 2}},
                {{"input_ids", {7}}, {"past.0.key", {1, 2, 3}}, {"past.0.value", values}}};
  };
  const std::vector<Array> expected = run_model(original, step({1, 2, 3, 4}));
  const std::vector<Array> actual = run_model(read_file(source.result + "/model.onnx"), step({1, 2, 9, 9, 3, 4, 9, 9}));
  check_rows(expected[0], actual[0], {0});
  const std::vector<double>& values = expected[2].values;
  CHECK(actual[2].values == std::vector<double>{1, 2, 0, 0, 3, 4, 0, 0, values.at(4), values.at(5), 0, 0});
}

TEST_CASE("optimize --for genai names what is in its way, and writes nothing") {
  const auto check = [](const Export& source, const char* reason, const List<std::string>& flags = {}) {
    const Outcome outcome = source.for_genai(flags);
    CHECK(outcome.status == 2);
    CHECK_THAT(outcome.err, ContainsSubstring(reason));
    CHECK(source.root.listing() == "in");
  };
  const std::string llama = read_file(fixture("llama"));
  check(Export(read_file(fixture("bert"))), "no cache that grows");
  check(Export(llama, "{}"), "eos_token_id");
  check(Export(llama, R"({"eos_token_id": "2"})"), "eos_token_id");
  check(Export(llama, R"({"eos_token_id": 2})"), "max_position_embeddings");
  check(Export(llama, R"({"eos_token_id": 2,})"), "config.json");
  check(Export(llama), "not on onnx", {"--target", "onnx"});
  CHECK_THAT(Rewritten(llama, {"--for", "genai"}).outcome.err, ContainsSubstring("it takes the folder"));
}

TEST_CASE("a size that is declared as a numeral may be refused under --verify") {
  const TemporaryFolder folder;
  const auto write = [&](const char* name, const char* nodes, const std::string& size) {
    Model model = model_of(fmt::format("(float[N] x) => (float[M] y) <int64[1] four = {{4}}> {{ {} }}", nodes));
    model.graph().edit(model.graph().inputs()[0]).declared.shape = Shape{Dim::named(size)};
    write_file(folder / name, to_bytes(model));
    return folder / name;
  };
  const Outcome outcome = run_program("onnx-graft", {"verify", write("a.onnx", "y = Neg(x)", "4"),
                                                     write("b.onnx", "r = Reshape(x, four) y = Neg(r)", "4")});
  CHECK(outcome.status == 0);
  CHECK_THAT(outcome.out, ContainsSubstring("refuses, as it may"));
}
