// Random graphs, with mutations, before and after `optimize` in ONNX Runtime.
// GRAFT_SEEDS=FIRST,COUNT runs others, and GRAFT_SEEDS_TO=FOLDER keeps them, as the model fuzzer starts from them.

#include <map>
#include <regex>

#include <graft/optimize/optimize.hpp>

#include "differential/attention.hpp"
#include "differential/plumbing.hpp"
#include "support/models.hpp"
#include "support/processes.hpp"
#include "support/runtime.hpp"
#include "support/shipped_rules.hpp"

using namespace graft;
using namespace graft::test;

namespace {

using Tally = std::map<std::string, size_t>;

struct Case {
  std::string text;
  int opset;
  Target target;
  List<std::string> assumptions;
};

/// Equal sizes let a mutant with swapped axes run, and unequal ones show a fusion that swaps them.
Feed feed_for(Sketch& s, const std::string& text) {
  const bool is_square = s.random.chance(0.4);
  const int64_t batch = is_square ? 4 : s.random.between(1, 2);
  const int64_t queries = is_square ? 4 : s.random.pick<int64_t>({1, 3, 5});
  const int64_t past = s.random.between(0, 4);
  const bool has_context = text.find("context") != std::string::npos;
  const int64_t keys = has_context ? 4 : queries + (text.find("past_key") != std::string::npos ? past : 0);
  Feed feed{{{"B", batch}, {"S", queries}, {"P", past}, {"T", keys}}};
  for (int64_t i = 0; i < batch * keys; ++i) feed.values["attention_mask"].push_back(s.random.chance(0.75) ? 1 : 0);
  return feed;
}

/// What a caller may pass although the names of the axes suggest otherwise.
Feed hostile(Feed feed, Sketch& s) {
  feed.values["attention_mask"] = s.random.pick(List<std::vector<double>>{{0}, {1, 0, 0}, {1, 2, 0, -1, 1}});
  if (s.random.chance(0.3)) {
    feed.sizes[s.random.pick<std::string>({"B", "S", "T"})] = 0;
    return feed;
  }
  const auto [input, axes] = s.random.pick(s.inputs());
  for (const std::string& axis : axes) {
    const bool is_open = feed.sizes.contains(axis);
    const int64_t usual = is_open ? feed.sizes[axis] : std::stoll(axis);
    feed.shapes[input].push_back(is_open && s.random.chance(0.5) ? s.random.pick<int64_t>({1, 1, 1, 2, 6}) : usual);
  }
  return feed;
}

/// In a process of its own, as some invalid models crash ONNX Runtime.
bool gives_numbers(const std::string& bytes, const Feed& feed) {
  const pid_t child = in_child([&] {
    ::close(STDERR_FILENO);
    for (const Array& output : run_model(bytes, feed)) {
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
bool is_exact_with_small_bias(const Case& subject, const Feed& feed, const std::string& result) {
  const auto& [text, opset, target, assumptions] = subject;
  const std::string original = bytes_of(std::regex_replace(text, std::regex(R"(\{-(\d\d?)\d{3}\})"), "{-$1}"), opset);
  Model model = from_bytes(original);
  optimize(model, shipped_rules(), target, assumptions);
  return ops_of(model.graph()) == ops_of(from_bytes(result).graph()) &&
         error_of_rewrite(original, to_bytes(model), feed) <= float32_tolerance;
}

/// Whether the original is about as far from its own float64 form, as where it divides by nearly zero.
bool is_rounding(double error, const Case& subject, const Feed& feed) try {
  const auto& [text, opset, target, assumptions] = subject;
  std::string precise = edited(text, "float", "double");
  if (precise.find("to = 1>") != std::string::npos) precise = edited(precise, "to = 1>", "to = 11>");
  return error < 4 * runner_error(bytes_of(text, opset), bytes_of(precise, opset), feed);
} catch (const Error&) {
  return false;
}

/// ONNX Runtime takes an empty part of any shape into a Concat. The standard and our runner do not.
bool has_misfit_part(const std::string& original, const Feed& feed) try {
  runner_error(original, original, feed);
  return false;
} catch (const Error& error) {
  return std::string_view(error.what()).find("a part") != std::string_view::npos;
}

/// Returns whether the original runs, so that there was something to compare.
bool compare_in_one_runtime(const Case& subject, const std::string& result, const Feed& feed, Tally& tally) {
  const std::string original = bytes_of(subject.text, subject.opset);
  if (!gives_numbers(original, feed) || has_misfit_part(original, feed)) return false;
  INFO(fmt::format("{}, {}, {}, runtime {}", feed.sizes, feed.shapes, feed.values, fmt::underlying(feed.runtimes[0])));
  double error = INFINITY;
  try {
    error = error_of_rewrite(original, result, feed);
  } catch (const std::exception& failure) {
    const bool is_stated_limit = subject.text.find("local.Body") != std::string::npos && !feed.shapes.empty() &&
                                 std::string_view(failure.what()).find("re-use buffer") != std::string_view::npos;
    if (!is_stated_limit) FAIL_CHECK(failure.what());
    ++tally["a function's buffers are shared by name"];
    return false;
  }
  if (error > float32_tolerance && std::isfinite(error) &&
      ((error < 1e-3 && is_exact_with_small_bias(subject, feed, result)) || is_rounding(error, subject, feed))) {
    ++tally["rounding decides"];
    return false;
  }
  CHECK(error <= float32_tolerance);
  return true;
}

/// Returns its usual feed. Random plumbing often does not fit together, and is then drawn again.
Feed draw(Sketch& s, uint64_t seed) {
  const std::array<void (*)(Sketch&), 3> layers{sketch_norms, sketch_lora, sketch_image_block};
  for (int attempt = 0;; ++attempt) {
    if (seed % 3 == 0) AttentionSketch(s).draw();
    if (seed % 3 == 1) PlumbingSketch(s).draw();
    if (seed % 3 == 2) layers[seed / 3 % 3](s);
    s.is_function = s.random.chance(0.15);
    const Feed feed = feed_for(s, s.text());
    if (seed % 3 != 1 || attempt == 8 || gives_numbers(bytes_of(s.text(), s.opset), feed)) return feed;
    s = Sketch(s.random.next());
  }
}

void compare_on(uint64_t seed, Tally& tally) {
  Sketch s(seed);
  const Feed usual = draw(s, seed);
  const bool names_release = s.random.chance(0.3);
  const Case subject{
      s.random.chance(0.25) ? s.text() : mutated(s, usual), s.opset,
      names_release ? find_target("ort-cpu@1.32") : s.random.pick(builtin_targets()),
      names_release && s.random.chance(0.6) ? List<std::string>{"equal-names", "non-empty"} : List<std::string>{}};
  INFO(fmt::format("seed {}, opset {}, {} {}\n{}", seed, s.opset, subject.target.name, subject.assumptions,
                   subject.text));
  const std::string original = bytes_of(subject.text, s.opset);
  if (const char* folder = std::getenv("GRAFT_SEEDS_TO")) write_file(fmt::format("{}/{}", folder, seed), original);
  Model model = from_bytes(original);
  const Report report = optimize(model, shipped_rules(), subject.target, subject.assumptions);
  CHECK_FALSE(model.padding_unspecified);
  INFO("became " << ops_of(model.graph()));
  const std::string result = to_bytes(model);
  const auto compare = [&](Feed feed, Runtime runtime) {
    feed.runtimes = {names_release ? Runtime::Newest : runtime};
    return compare_in_one_runtime(subject, result, feed, tally);
  };
  for (size_t index = 0; subject.assumptions.empty() && index < 4; ++index)
    tally["hostile"] += compare(hostile(usual, s), index % 2 == 0 ? Runtime::Oldest : Runtime::Newest) ? 1U : 0U;
  if (!compare(usual, Runtime::Oldest) || !compare(usual, Runtime::Newest)) return;
  ++tally["compared"];
  tally["mutated"] += subject.text == s.text() ? 0U : 1U;
  tally["functions"] += s.is_function ? 1U : 0U;
  tally["raised"] += model.graph().opset() > s.opset ? 1U : 0U;
  for (const Report::Event& event : report.fired) ++tally[event.rule];
}

}  // namespace

TEST_CASE("random graphs keep their answers in both releases of ONNX Runtime, on hostile inputs too") {
  const char* chosen = std::getenv("GRAFT_SEEDS");
  const std::string seeds = chosen ? chosen : "0,210";
  const uint64_t first = std::stoull(seeds);
  const uint64_t count = std::stoull(seeds.substr(seeds.find(',') + 1));
  Tally tally;
  for (uint64_t seed = first; seed < first + count; ++seed) compare_on(seed, tally);
  fmt::print("{}\n", tally);
  CHECK(tally["compared"] >= count * 9 / 10);
  CHECK(tally["hostile"] >= count);
  for (const char* kind : {"attention", "gqa", "lora-merge", "layer-norm", "rms-norm", "functions", "raised"}) {
    INFO(kind);
    CHECK(tally[kind] >= std::max<size_t>(count / 400, 1));
  }
}
