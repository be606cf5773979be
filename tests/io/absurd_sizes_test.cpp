// A small file may declare any size. No rule may count up to one, or allocate by it.

#include <graft/optimize/optimize.hpp>

#include "support/models.hpp"
#include "support/shipped_rules.hpp"

using namespace graft;
using namespace graft::test;

namespace {

std::string first_refusal(const std::string& text, const char* target, int opset = 17) {
  Model model = model_of(text, opset);
  return optimize(model, shipped_rules(), find_target(target)).refused.at(0).reason;
}

}  // namespace

TEST_CASE("the search for repeated keys does not count down from an absurd number of heads") {
  Model model = model_of(R"((float[1,4611686018427387904,1,1] q, float[1,4611686018427387904,1,1] k) => (y) {
      logits = MatMul(q, k) p = Softmax<axis = -1>(logits) y = MatMul(p, k) })");
  optimize(model, shipped_rules(), find_target("onnx"));
  CHECK(first_node(model, "Attention")->find_attribute("kv_num_heads")->as_int() == int64_t{1} << 62);
}

TEST_CASE("no packed bias is made for an absurd width") {
  const std::string text = R"((float[1,2,2] x, float[1,2,9223372036854775806] v) => (y) <float[2] bias = {1, 2}> {
      q = Add(x, bias) y = com.microsoft.MultiHeadAttention<num_heads = 2>(q, x, v) })";
  CHECK(first_refusal(text, "ort-cpu") == "a computed tensor would have an impossible size");
}

TEST_CASE("no gain is made for an absurd number of channels") {
  const std::string text = R"((float[1,1342177280,1,1] x) => (y) <float[1] one = {1}, float[1] zero = {0}> {
      y = GroupNormalization<num_groups = 134217728>(x, one, zero) })";
  CHECK(first_refusal(text, "ort-cuda", 18) == "it has more than 1048576 channels");
}
