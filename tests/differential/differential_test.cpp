// Random graphs, with mutations, before and after `optimize` in ONNX Runtime.
// GRAFT_SEEDS=FIRST,COUNT runs others, and GRAFT_SEEDS_TO=FOLDER keeps them, as the model fuzzer starts from them.

#include <map>
#include <regex>

#include <graft/rules/all.hpp>
#include <graft/tool/optimize.hpp>

#include "differential/attention.hpp"
#include "support/models.hpp"
#include "support/processes.hpp"
#include "support/runtime.hpp"

using namespace graft;
using namespace graft::test;

namespace {

using Tally = std::map<std::string, size_t>;

/// Equal sizes let a mutant with swapped axes run, and unequal ones show a fusion that swaps them.
Feed feed_for(Sketch& s, const std::string& text) {
  const bool is_square = s.random.chance(0.4);
  const int64_t batch = is_square ? 4 : s.random.between(1, 2);
  const int64_t queries = is_square ? 4 : s.random.pick<int64_t>({1, 3, 5});
  // ONNX Runtime's GroupQueryAttention refuses several tokens for several rows after a past.
  const int64_t past = batch > 1 && queries > 1 ? 0 : s.random.between(0, 4);
  const bool has_context = text.find("context") != std::string::npos;
  const int64_t keys = has_context ? 4 : queries + (text.find("past_key") != std::string::npos ? past : 0);
  Feed feed{{{"B", batch}, {"S", queries}, {"P", past}, {"T", keys}}};
  for (int64_t i = 0; i < batch * keys; ++i) feed.values["attention_mask"].push_back(s.random.chance(0.75) ? 1 : 0);
  return feed;
}

/// In a process of its own, as some invalid models crash ONNX Runtime.
bool gives_numbers(const std::string& bytes, const Feed& feed) {
  const pid_t child = in_child([&] {
    ::close(STDERR_FILENO);
    for (const Array& output : run_model(bytes, feed)) {
      if (output.values.empty()) throw Error("it has nothing to compare");
      if (!std::all_of(output.values.begin(), output.values.end(), [](double x) { return std::isfinite(x); }))
        throw Error("it overflows");
    }
  });
  return status_of(child) == 0;
}

/// Mutations are drawn again until ONNX Runtime runs the result. The last resort is the graph without any.
std::string mutated(Sketch& s, const Feed& feed) {
  for (int attempt = 0; attempt < 8; ++attempt) {
    Sketch mutant = s;
    mutant.random = detail::Random(s.random.next());
    for (int64_t count = s.random.between(1, 3); count > 0; --count) mutant.mutate();
    if (gives_numbers(bytes_of(mutant.text(), s.opset), feed)) return mutant.text();
  }
  return s.text();
}

/// A bias of -10,000 on every key leaves the logits three decimals. With -10, the same rewrite must be exact.
bool is_exact_with_small_bias(const std::string& text, int opset, const Feed& feed, const Target& target,
                              const Model& rewritten) {
  const std::string original = bytes_of(std::regex_replace(text, std::regex(R"(\{-(\d\d?)\d{3}\})"), "{-$1}"), opset);
  Model model = from_bytes(original);
  optimize(model, rules::all(), target);
  return ops_of(model.graph()) == ops_of(rewritten.graph()) &&
         error_of_rewrite(original, to_bytes(model), feed) <= float32_tolerance;
}

/// Whether the original is about as far from its own float64 form, as where it divides by nearly zero.
bool is_rounding(double error, const std::string& text, int opset, const Feed& feed) {
  std::string precise = edited(text, "float", "double");
  if (precise.find("to = 1>") != std::string::npos) precise = edited(precise, "to = 1>", "to = 11>");
  return error < 4 * runner_error(bytes_of(text, opset), bytes_of(precise, opset), feed);
}

/// ONNX Runtime takes an empty part of any shape into a Concat. The standard and our runner do not.
bool has_misfit_part(const std::string& original, const Feed& feed) try {
  runner_error(original, original, feed);
  return false;
} catch (const Error& error) {
  return std::string_view(error.what()).find("a part") != std::string_view::npos;
}

void compare_on(uint64_t seed, Tally& tally) {
  Sketch s(seed);
  const std::array<void (*)(Sketch&), 3> layers{sketch_norms, sketch_lora, sketch_image_block};
  seed % 2 == 0 ? AttentionSketch(s).draw() : layers[seed / 2 % 3](s);
  Feed feed = feed_for(s, s.text());
  const std::string text = s.random.chance(0.25) ? s.text() : mutated(s, feed);
  const Target target = s.random.pick(builtin_targets());
  INFO(fmt::format("seed {}, opset {}, {}, {}, {}\n{}", seed, s.opset, target.name, feed.sizes, feed.values, text));
  const std::string original = bytes_of(text, s.opset);
  if (const char* folder = std::getenv("GRAFT_SEEDS_TO")) write_file(fmt::format("{}/{}", folder, seed), original);
  Model model = from_bytes(original);
  const Report report = optimize(model, rules::all(), target);
  if (model.padding_unspecified) feed.values["attention_mask"] = {1};
  if (!gives_numbers(original, feed) || (feed.sizes["P"] == 0 && has_misfit_part(original, feed))) {
    ++tally["the original overflows or is invalid"];
    return;
  }
  INFO("became " << ops_of(model.graph()));
  double error = INFINITY;
  CHECK_NOTHROW(error = error_of_rewrite(original, to_bytes(model), feed));
  if (error > float32_tolerance && ((error < 1e-3 && is_exact_with_small_bias(text, s.opset, feed, target, model)) ||
                                    is_rounding(error, text, s.opset, feed))) {
    ++tally["rounding decides"];
    return;
  }
  CHECK(error <= float32_tolerance);
  ++tally["compared"];
  tally["mutated"] += text == s.text() ? 0U : 1U;
  for (const Report::Event& event : report.fired) ++tally[event.rule];
}

}  // namespace

TEST_CASE("random attention, normalisation and LoRA graphs keep their answers in ONNX Runtime") {
  const char* chosen = std::getenv("GRAFT_SEEDS");
  const std::string seeds = chosen ? chosen : "0,150";
  const uint64_t first = std::stoull(seeds);
  const uint64_t count = std::stoull(seeds.substr(seeds.find(',') + 1));
  Tally tally;
  for (uint64_t seed = first; seed < first + count; ++seed) compare_on(seed, tally);
  fmt::print("{}\n", tally);
  CHECK(tally["compared"] >= count * 9 / 10);
  for (const char* rule : {"attention", "gqa", "lora-merge", "layer-norm", "rms-norm"})
    CHECK(tally[rule] >= count / 100);
}
