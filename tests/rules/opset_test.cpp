#include <catch2/generators/catch_generators.hpp>

#include <graft/rules/opset/convert_opset.hpp>
#include <graft/testing/check_rule.hpp>

#include "support/models.hpp"
#include "support/runtime.hpp"

using namespace graft;
using namespace graft::test;

namespace {

std::string with_weights(const std::string& body) {
  return R"((float[B,4,5,6] x) => (y) <float[6] g = random, float[4] c = random, int64[1] one = {1}, float[4] twice = {1, 1, 2, 2},
      float[8,3] table = random, int64[1,5] at = {0, 1, 2, 3, 7}, int64[1] zero = {0}> {)" +
         body + "}";
}

}  // namespace

TEST_CASE("a model goes down to opset 11 and up again with its answers") {
  const std::string body = GENERATE(
      "y = LayerNormalization<axis = -1, epsilon = 0.1>(x, g, g)", "y = RMSNormalization(x, g)",
      "y = GroupNormalization<num_groups = 2>(x, c, c)", "a = Gelu(x) y = Gelu<approximate = \"tanh\">(a)",
      "a = HardSwish(x) m = Mish(a) y = Celu<alpha = 2.0>(m)", "a = Softmax<axis = 1>(x) y = LogSoftmax(a)",
      "a = Trilu<upper = 0>(x) y = Trilu(a)", "a = ReduceSum(x, one) b = ReduceMax(a, zero) y = Squeeze(b, one)",
      "a, b = Split<axis = 2, num_outputs = 2>(x) y = Concat<axis = 2>(b, a)", "y = Resize(x, , twice)",
      "s = Shape<start = -4, end = 1>(x) y = Cast<to = 1>(s)", "k = GreaterOrEqual(x, g) y = Where(k, x, g)",
      "y = Attention<is_causal = 1>(x, x, x)",
      "f = Slice(x, zero, one) r = ReduceMax(f, zero) y = RotaryEmbedding<interleaved = 1>(r, table, table, at)");
  INFO(body);
  const std::string original = bytes_of(with_weights(body), 23);
  Model model = from_bytes(original);
  for (const int64_t version : {17, 11, 21, 25}) {
    rules::convert_opset(model, version);
    CHECK(model.graph().opset() == version);
    CHECK_NOTHROW(check_with_onnx(to_bytes(model)));
    CHECK(difference(original, to_bytes(model)) <= float32_tolerance);
  }
}

TEST_CASE("what cannot be lowered is named, and the model stays as it was") {
  Model model =
      model_of(R"((float[B,3] x, int64[1] axes, int64[2] shape) => (a, b, c, d) { a = ReduceSum(x, axes) b = Gelu(x)
      i = Cast<to = 6>(x) c = BitwiseNot(i) d = Reshape<allowzero = 1>(x, shape) })",
               20);
  const std::string before = to_bytes(model);
  CHECK_THROWS_WITH(rules::convert_opset(model, 12),
                    ContainsSubstring(R"(ReduceSum of "a": its axes is known only at run time)") &&
                        ContainsSubstring(R"(BitwiseNot of "c": it came with opset 18)") &&
                        ContainsSubstring("a size may be 0") && !ContainsSubstring("Gelu"));
  CHECK((to_bytes(model) == before));
}

TEST_CASE("the rules that lower operators pass check_rule") {
  for (const AnyRule& rule : rules::detail::opset::lowerings_for(lowest_converted_opset)) {
    testing::CheckOptions options{.graphs = 8, .targets = {find_target("ort-cpu@1.32")}};
    options.non_finite = rule.name != "lower-attention";  // see docs/limits.md
    if (rule.name == "lower-shape")
      options.examples = {model_of("(float[B,S,3] x) => (y) { y = Shape<start = 1>(x) }")};
    if (rule.name == "lower-split")
      options.examples = {model_of("(float[B,5] x) => (a, b) { a, b = Split<axis = 1, num_outputs = 2>(x) }", 18)};
    CHECK(testing::check_rule(rule, options));
  }
}
