#include <catch2/generators/catch_generators.hpp>

#include <graft/schema/attributes.hpp>

#include "support/optimized.hpp"
#include "support/recurrences.hpp"

using namespace graft;
using namespace graft::test;

namespace {

Optimized optimized(const std::string& text) {
  const Feed feed{.sizes = {{"B", 2}, {"P", 6}}, .runtimes = {Runtime::Newest}};
  Optimized result = Optimized::from_text(text, {.target = "ort-cpu@1.32", .feeds = {feed}, .assume = {"equal-names"}});
  CHECK(runner_error(result.bytes, result.bytes, feed) <= float32_tolerance);
  return result;
}

}  // namespace

TEST_CASE("a short convolution and its state become one node, and its SiLU stays outside") {
  CHECK(optimized(short_convolution).ops() == "CausalConvWithState");
  const std::string activated =
      edited(short_convolution, "y = Slice(causal,", "s = Sigmoid(causal) a = Mul(causal, s) y = Slice(a,");
  CHECK(optimized(activated).ops() == "CausalConvWithState QuickGelu");
  CHECK(Optimized::from_text(short_convolution).report.count("causal-conv") == 0);
}

TEST_CASE("a state of open length is cut to the window") {
  std::string text = edited(edited(short_convolution, "4,5] x", "4,1] x"), "4,3] past", "4,P] past");
  text = edited(edited(text, ", pads = [2, 2]", ""), "causal = Slice(c, start, eight, last)", "causal = Identity(c)");
  text = edited(text, "fresh = {-5}", "fresh = {-1}");
  CHECK(optimized(text).report.count("causal-conv") == 0);  // a long state would reach past the Slice's end
  CHECK(optimized(edited(text, "{1000}", "{9223372036854775807}")).report.count("causal-conv") == 1);
}

TEST_CASE("a convolution whose windows end elsewhere stays") {
  const auto [from, to] = GENERATE(table<std::string, std::string>({
      {"eight = {8}", "eight = {9}"},
      {"pads = [2, 2]", "pads = [1, 3]"},
      {"fresh = {-5}", "fresh = {-4}"},
      {"pads = [2, 2]", "pads = [2, 2], dilations = [2]"},
      {"4,3] past", "4,P] past"},
  }));
  CAPTURE(to);
  CHECK(optimized(edited(short_convolution, from, to)).report.count("causal-conv") == 0);
}

TEST_CASE("a state that is not the last columns is not the operator's") {
  const Optimized result =
      optimized(edited(short_convolution, "Slice(all, kept, end, last)", "Slice(all, start, kept, last)"));
  CHECK(result.report.count("causal-conv") == 1);
  CHECK_THAT(result.ops(), ContainsSubstring("Slice"));
}

TEST_CASE("one token of the gated delta rule becomes LinearAttention") {
  const auto [from, to] = GENERATE(table<std::string, std::string>({
      {"Div(q, two)", "Identity(q)"},
      {"float[B,4,1] g", "float[B,4,3] g"},
      {"float[B,4,1] beta", "float[4,1] beta"},
      {"update = Mul(key, row)", "update = MatMul(key, row)"},
      {"query = Unsqueeze(scaled, last) terms = Mul(state, query) y = ReduceSum<keepdims = 0>(terms, third)",
       "query = Unsqueeze(scaled, third) y = MatMul(query, state)"},
  }));
  CAPTURE(to);
  Optimized result = optimized(edited(delta_step, from, to));
  CHECK(count_ops(result.model, "LinearAttention") == 1);
  CHECK(count_ops(result.model, "Add") == 0);
}

TEST_CASE("repeated heads of queries and keys are passed once") {
  std::string text = edited(delta_step, "float[B,4,3] q, float[B,4,3] k", "float[B,2,1,3] q2, float[B,2,1,3] k2");
  text = edited(text, "float two =", "int64[4] twice = {1, 1, 2, 1}, int64[3] heads = {0, 4, 3}, float two =");
  Optimized result = optimized(edited(text, "e = Exp(g)",
                                      "qe = Expand(q2, twice) q = Reshape(qe, heads) "
                                      "ke = Expand(k2, twice) k = Reshape(ke, heads) e = Exp(g)"));
  CHECK(int_attribute(first_node(result.model, "LinearAttention"), "q_num_heads", 0) == 2);
}

TEST_CASE("another recurrence is not the delta rule") {
  const auto [from, to] = GENERATE(table<std::string, std::string>({
      {"products = Mul(decayed, key)", "other = Unsqueeze(q, last) products = Mul(decayed, other)"},
      {"products = Mul(decayed, key)", "products = Mul(past, key)"},
      {"Sub(v, recalled)", "Sub(recalled, v)"},
      {"float[B,4,1] beta", "float[B,4,2] beta"},
      {"e = Exp(g) decay = Unsqueeze(e, last)", "e = Exp(v) decay = Unsqueeze(e, third)"},
  }));
  CAPTURE(to);
  CHECK(optimized(edited(delta_step, from, to)).report.count("delta-rule") == 0);
}
