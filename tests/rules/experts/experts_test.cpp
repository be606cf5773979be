#include <catch2/generators/catch_generators.hpp>

#include <graft/optimize/optimize.hpp>

#include "support/mixtures.hpp"
#include "support/optimized.hpp"
#include "support/shipped_rules.hpp"

using namespace graft;
using namespace graft::test;

namespace {

/// Tokens of zeros tie all experts.
Setting on(const std::string& target) {
  Setting setting{.target = target, .feeds = {{{{"T", 7}}}, {{{"T", 1}}}, {{{"T", 2}}, {{"x", {0}}}}}};
  for (Feed& feed : setting.feeds) {
    if (target.ends_with("1.32")) feed.runtimes = {Runtime::Newest};
  }
  return setting;
}

/// What the mixture becomes, or why it stays.
std::string form_of(const std::string& text, const std::string& target = "ort-cpu@1.32") {
  Optimized result = Optimized::from_text(text, on(target));
  if (result.report.count("experts") == 0) return result.report.kept.empty() ? result.reasons() : "kept";
  if (count_ops(result.model, "MoE") == 0) return "sorted";
  CHECK(runner_error(result.bytes, result.bytes, on(target).feeds[0]) <= float32_tolerance);
  return count_ops(result.model, "Log") == 0 ? "MoE" : "MoE after the router";
}

std::string with_router(const std::string& text, const std::string& router) {
  return edited(text, softmax_router, router);
}

std::string any_spelling() { return GENERATE(loop_experts(), dense_experts(), gathered_experts(), grouped_experts()); }

}  // namespace

TEST_CASE("each spelling of a mixture becomes MoE, which takes over a Softmax router") {
  const std::string text = any_spelling();
  CHECK(form_of(text) == "MoE");
  CHECK(form_of(with_router(text, "best, chosen = TopK(logits, k) weights = Softmax(best)")) == "MoE");
  CHECK(form_of(with_router(text, "p = Softmax(logits) weights, chosen = TopK(p, k)")) == "MoE");
}

TEST_CASE("any other router keeps its nodes") {
  const std::string text = any_spelling();
  const std::string router = GENERATE(
      "p = Sigmoid(logits) n = Neg(logits) best, chosen = TopK(n, k) weights = GatherElements<axis = 1>(p, chosen)",
      "best, chosen = TopK(logits, k) weights = Relu(best)",
      "p = Softmax(logits) weights, chosen = TopK<largest = 0>(p, k)");
  CHECK(form_of(with_router(text, router)) == "MoE after the router");
}

TEST_CASE("without MoE, each expert runs only on its own tokens") {
  const std::string target = GENERATE("ort-cpu", "onnx");
  CHECK(form_of(dense_experts(), target) == "sorted");
  CHECK(form_of(gathered_experts(), target) == "sorted");
  CHECK(form_of(loop_experts(), target) == "kept");
  CHECK(form_of(grouped_experts(), target) == "kept");
  CHECK(form_of(dense_experts(), "tensorrt").empty());
}

TEST_CASE("no tokens at all stay no tokens") {
  Setting setting = on(GENERATE("ort-cpu", "ort-cpu@1.32"));
  // ONNX Runtime 1.24 crashes in the original's TopK.
  setting.feeds = {{.sizes = {{"T", 0}}, .runtimes = {Runtime::Newest}}};
  CHECK(Optimized::from_text(dense_experts(), setting).report.count("experts") == 1);
}

TEST_CASE("what MoE cannot compute is sorted") {
  CHECK(form_of(with_router(gathered_experts(), "weights, chosen = TopK(logits, k)")) == "sorted");
  CHECK(form_of(edited(dense_experts(), "Sigmoid(gate)", "Tanh(gate)")) == "sorted");
  // Llama 4 scales the input.
  std::string text = edited(dense_experts(), "by_expert = Transpose(sparse) factors = Unsqueeze(by_expert, last) ", "");
  text = edited(text, "rows = Reshape(copies, stacked)",
                "by_expert = Transpose(sparse) factors = Unsqueeze(by_expert, last) all = Reshape(copies, stacked) "
                "rows = Mul(all, factors)");
  text = edited(text, "terms = Mul(results, factors)", "terms = Identity(results)");
  CHECK_THAT(form_of(text), ContainsSubstring("does not provably give 0"));
  text = edited(text, "Add(product, inner_bias)", "Identity(product)");
  CHECK(form_of(edited(text, "Add(r, down_bias)", "Identity(r)")) == "sorted");
}

TEST_CASE("gpt-oss's clamps go into MoE only if it clamps alike") {
  std::string text =
      edited(dense_experts(), swiglu(),
             " g = Clip(gate, , top) u = Clip(up, low, top) t = Mul(g, alpha) s = Sigmoid(t) a = Mul(g, s) "
             "v = Add(u, alpha) h = Mul(v, a) ");
  text = edited(text, "float zero =", "float top = {0.5}, float low = {-0.5}, float alpha = {1.702}, float zero =");
  CHECK(form_of(text) == "MoE");
  CHECK(form_of(edited(text, "low = {-0.5}", "low = {-0.25}")) == "sorted");
  CHECK(form_of(edited(text, "Clip(gate, , top)", "Identity(gate)")) == "sorted");
}

TEST_CASE("an expert without a gate has one inner layer") {
  const auto [function, form] = GENERATE(table<std::string, std::string>(
      {{" h = Relu(gate) ", "MoE"}, {" s = Sigmoid(gate) h = Mul(gate, s) ", "MoE"}, {" h = Tanh(gate) ", "sorted"}}));
  CHECK(form_of(edited(dense_experts(), swiglu(), function)) == form);
}

TEST_CASE("gathered weights may be chosen twice, and from the end") {
  std::string text = with_router(
      gathered_experts(), "best, top = TopK(logits, k) half = Div(top, two) chosen = Neg(half) weights = Exp(best)");
  CHECK(form_of(text) == "MoE after the router");
  CHECK(form_of(text, "ort-cpu") == "sorted");
}

TEST_CASE("what only looks like a mixture is refused") {
  const auto [text, from, to, reason] = GENERATE(table<std::string, std::string, std::string, std::string>({
      {loop_experts(), "Gather(masks, e1)", "Gather(masks, e0)", "one turn for each expert"},
      {loop_experts(), "Gather(x, token1)", "Gather(x, slot0)", ""},
      {loop_experts(), "at1 = Add(row1, slot1)", "at1 = Identity(row1)", "those tokens' weights"},
      {loop_experts(), "Sigmoid(gate1)", "Tanh(gate1)", "another activation"},
      {loop_experts(), "marks = {0, 1}", "marks = {1, 0}", "the choices of one expert"},
      {dense_experts(), "ConstantOfShape(size)", "ConstantOfShape<value = float[1] {0.1}>(size)", "a weight of 0"},
      {dense_experts(), "by_expert = Transpose(sparse) factors = Unsqueeze(by_expert, last)",
       "shape = Constant<value_ints = [3, -1, 1]>() factors = Reshape(sparse, shape)", "not provably 0"},
      {dense_experts(), "rows = Reshape(copies, stacked)",
       "wide = Constant<value_ints = [1, 3]>() mixed = Tile(x, wide) rows = Reshape(mixed, stacked)",
       "the same tokens"},
      {gathered_experts(), "own_down = GatherND(down, picks)", "other = Neg(picks) own_down = GatherND(down, other)",
       "other experts"},
      {gathered_experts(), "one = Unsqueeze(x, second) copies = Expand(one, twice)",
       "both_ways = Constant<value_ints = [2, 1]>() copies = Tile(x, both_ways)", "the same row"},
      {grouped_experts(), "Div(order, two)", "Mod(order, two)", "its token's row"},
      {grouped_experts(), "Gather(h, run1) r1 = MatMul(h1, d1) h2 = Gather(h, run2)",
       "Gather(h, run2) r1 = MatMul(h1, d1) h2 = Gather(h, run1)", "the rows that chose expert 1"},
      {grouped_experts(), "Gather(down_bias, sorted)", "Gather(down_bias, listed)", "each expert's own"},
  }));
  CAPTURE(to);
  Setting setting = on("ort-cpu@1.32");
  setting.feeds.resize(reason.empty() ? 0 : 1);  // the one without a reason does not run
  const Optimized result = Optimized::from_text(edited(text, from, to), setting);
  CHECK(result.report.count("experts") == 0);
  CHECK_THAT(result.reasons(), ContainsSubstring(reason));
}

TEST_CASE("a loop over 512 experts becomes one node") {
  const TemporaryFolder folder;
  write_file(folder / "in.onnx", bytes_of(loop_experts(512)));
  const Outcome outcome = run_program("onnx-graft", {"optimize", folder / "in.onnx", "-o", folder / "out.onnx",
                                                     "--target", "ort-cpu@1.32", "--rules", "experts"});
  CHECK_THAT(outcome.out, ContainsSubstring("experts: fired 1\n") && ContainsSubstring(" -> 3\n"));
}
