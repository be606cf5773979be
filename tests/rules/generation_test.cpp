// Greedy generation through ONNX Runtime, as a deployed decoder runs.

#include <catch2/generators/catch_generators.hpp>
#include <numeric>
#include <set>

#include "support/optimized.hpp"
#include "support/session.hpp"

using namespace graft;
using namespace graft::test;

namespace {

using Tokens = std::vector<int64_t>;
enum class Cache : uint8_t { Growing, OneBuffer };

constexpr int64_t padding = -1;
constexpr size_t new_tokens = 16;

/// The inputs are `input_ids`, `attention_mask`, `position_ids` and the past; the outputs are logits and the present.
class Generator {
 public:
  Generator(const std::string& model, int64_t rows, Cache cache)
      : session_(open_session(model, Runtime::Newest)), rows_(rows), cache_(cache) {
    constexpr int64_t capacity = 30;
    for (size_t input = 3; input < session_.GetInputCount(); ++input) {
      std::vector<int64_t> shape = session_.GetInputTypeInfo(input).GetTensorTypeAndShapeInfo().GetShape();
      shape[0] = rows;
      shape[2] = cache == Cache::OneBuffer ? capacity : 0;
      Ort::Value& past = past_.emplace_back(Ort::Value::CreateTensor<float>(allocator_, shape.data(), shape.size()));
      // What lies in the unused slots must not matter.
      std::fill_n(past.GetTensorMutableData<float>(), past.GetTensorTypeAndShapeInfo().GetElementCount(), 1000.0F);
    }
    masks_.resize(static_cast<size_t>(rows));
  }

  /// Feeds a row of tokens for each sequence, and returns the token that follows each row's last real one.
  Tokens step(const std::vector<Tokens>& rows) {
    std::array<Tokens, 3> inputs;
    std::vector<size_t> last_real(rows.size());
    for (size_t row = 0; row < rows.size(); ++row) {
      for (const int64_t token : rows[row]) {
        if (token != padding) last_real[row] = inputs[0].size();
        inputs[0].push_back(std::max<int64_t>(token, 0));
        inputs[2].push_back(std::accumulate(masks_[row].begin(), masks_[row].end(), int64_t{0}));
        masks_[row].push_back(token == padding ? 0 : 1);
      }
      inputs[1].insert(inputs[1].end(), masks_[row].begin(), masks_[row].end());
    }
    const Ort::Value logits = run(inputs);
    const auto vocabulary = static_cast<size_t>(logits.GetTensorTypeAndShapeInfo().GetShape().back());
    Tokens next;
    for (const size_t place : last_real) {
      const float* scores = logits.GetTensorData<float>() + place * vocabulary;
      next.push_back(std::max_element(scores, scores + vocabulary) - scores);
    }
    return next;
  }

 private:
  Ort::Value run(std::array<Tokens, 3>& inputs) {
    const std::vector<std::string> input_names = session_.GetInputNames();
    const std::vector<std::string> output_names = session_.GetOutputNames();
    Ort::IoBinding binding(session_);
    for (size_t i = 0; i < inputs.size(); ++i) {
      const std::array<int64_t, 2> shape{rows_, std::ssize(inputs[i]) / rows_};
      binding.BindInput(input_names[i].c_str(),
                        Ort::Value::CreateTensor<int64_t>(allocator_.GetInfo(), inputs[i].data(), inputs[i].size(),
                                                          shape.data(), shape.size()));
    }
    binding.BindOutput(output_names[0].c_str(), allocator_.GetInfo());
    for (size_t i = 0; i < past_.size(); ++i) {
      binding.BindInput(input_names[3 + i].c_str(), past_[i]);
      if (cache_ == Cache::OneBuffer) {
        binding.BindOutput(output_names[1 + i].c_str(), past_[i]);
      } else {
        binding.BindOutput(output_names[1 + i].c_str(), allocator_.GetInfo());
      }
    }
    session_.Run(Ort::RunOptions(), binding);
    std::vector<Ort::Value> outputs = binding.GetOutputValues();
    if (cache_ == Cache::Growing) std::move(outputs.begin() + 1, outputs.end(), past_.begin());
    return std::move(outputs[0]);
  }

  Ort::Session session_;
  Ort::AllocatorWithDefaultOptions allocator_;
  int64_t rows_;
  Cache cache_;
  std::vector<Ort::Value> past_;
  std::vector<Tokens> masks_;
};

std::vector<Tokens> generate(const std::string& model, std::vector<Tokens> rows, Cache cache = Cache::Growing) {
  Generator generator(model, std::ssize(rows), cache);
  std::vector<Tokens> generated(rows.size());
  while (generated[0].size() < new_tokens) {
    for (size_t row = 0; const int64_t token : generator.step(rows)) {
      generated[row].push_back(token);
      rows[row++] = {token};
    }
  }
  return generated;
}

std::string fused(const std::string& original, const List<std::string>& assume) {
  const Optimized result = Optimized::from_bytes(original, {.feeds = {}, .assume = assume});
  REQUIRE(result.report.count(assume.empty() ? "attention" : "gqa") + result.report.kept.size() > 0);
  return result.bytes;
}

}  // namespace

TEST_CASE("a fused decoder generates the original's tokens") {
  const std::string name = GENERATE("llama", "qwen3_dynamo", "llama_opset23", "gpt2");
  INFO(name);
  const std::string original = read_file(fixture(name));
  const Tokens longer{5, 31, 17, 8, 22};
  const std::vector<Tokens> alone{generate(original, {longer})[0], generate(original, {{12, 3, 27}})[0]};
  REQUIRE(alone[0] != alone[1]);

  CHECK(generate(fused(original, {}), {longer, {padding, padding, 12, 3, 27}}) == alone);
  const std::string fastest = fused(original, {"right-padding"});
  const std::vector<Tokens> prompts{longer, {12, 3, 27, padding, padding}};
  CHECK(generate(fastest, prompts) == alone);
  CHECK(generate(fastest, prompts, Cache::OneBuffer) == alone);
}

TEST_CASE("a batched chat of two turns has the original's tokens") {
  const std::string original = read_file(fixture(GENERATE("llama", "qwen3_dynamo", "gpt2")));
  const auto chat = [](const std::string& model) {
    Generator generator(model, 2, Cache::Growing);
    const Tokens first = generator.step({{5, 31, 17, 8}, {padding, padding, 12, 3}});
    const Tokens second = generator.step({{first[0], padding, 9}, {first[1], 27, 4}});
    return std::vector{first, second, generator.step({{second[0]}, {second[1]}})};
  };
  CHECK(chat(fused(original, {})) == chat(original));
}

TEST_CASE("a model that counts positions from its past's length can share one buffer too") {
  const std::string original =
      bytes_of(R"((int64[B,S] input_ids, int64[B,T] attention_mask, int64[B,S] position_ids, float[B,1,P,8] pk,
      float[B,1,P,8] pv) => (float[B,S,40] logits, float[B,1,?,8] ck, float[B,1,?,8] cv)
      <float[40,8] words = random, float[40,8] places = random, float[8,40] out = random, int64 i0 = {0}, int64 i1 = {1}, int64 i2 = {2},
       int64[1] second = {1}, int64[2] middle = {1, 2}, float zero = {0}, float hidden = {-1e30}> {
      s = Shape(input_ids) n = Gather(s, i1) sp = Shape(pk) past = Gather(sp, i2) total = Add(past, n) at = Range(past, total, i1)
      w = Gather(words, input_ids) e = Gather(places, at) x = Add(w, e) q = Unsqueeze(x, second) v = Neg(q)
      ck = Concat<axis = 2>(pk, q) cv = Concat<axis = 2>(pv, v) kt = Transpose<perm = [0, 1, 3, 2]>(ck) scores = MatMul(q, kt)
      column = Range(i0, total, i1) row = Unsqueeze(at, second) causal = LessOrEqual(column, row)
      flags = Cast<to = 9>(attention_mask) real = Unsqueeze(flags, middle) visible = And(causal, real)
      masked = Where(visible, scores, hidden) p = Softmax(masked) o = MatMul(p, cv) h = Squeeze(o, second) logits = MatMul(h, out) })");
  const std::vector<Tokens> expected = generate(original, {{5, 31, 17}});
  REQUIRE(std::set(expected[0].begin(), expected[0].end()).size() > 4);
  CHECK(generate(fused(original, {"right-padding"}), {{5, 31, 17}}, Cache::OneBuffer) == expected);
}
