// Tests of a pattern and its rule, to copy for your own.
#include <catch2/catch_test_macros.hpp>

#include <graft/graft.hpp>
#include <graft/io/text.hpp>
#include <graft/testing.hpp>

#include "fold_batch_norm.hpp"

using namespace graft;
using namespace graft::testing;
using example::ConvBatchNorm;
using example::FoldBatchNorm;

namespace {

Model model_with(const std::string& nodes) {
  return parse(R"(<ir_version: 10, opset_import: ["": 17]>
      g (float[N,1,H,W] x) => (y)
      <float[2,1,1,2] w = {1, -2, 0.5, 3}, float[2] b = {0.25, -1},
       float[2] gamma = {2, -0.5}, float[2] beta = {1, 3}, float[2] mean = {-1, 2}, float[2] variance = {4, 0.01}>
      {)" + nodes +
               "}");
}

const char* const plain =
    "c = Conv<pads = [0, 1, 0, 1]>(x, w, b) y = BatchNormalization(c, gamma, beta, mean, variance)";

}  // namespace

TEST_CASE("the pattern takes a norm that reads the convolution itself") {
  CHECK_THAT(model_with(plain), HasPattern<ConvBatchNorm>(1));
  CHECK_THAT(model_with("c = Conv(x, w) r = Relu(c) y = BatchNormalization(r, gamma, beta, mean, variance)"),
             !HasPattern<ConvBatchNorm>());
}

TEST_CASE("one convolution is left, and gives the same answers") {
  Model model = model_with(plain);
  CHECK_THAT(model, Fires<FoldBatchNorm>(1));
  optimize(model, rule_set<FoldBatchNorm>());
  CHECK(model.count_nodes() == 1);
  const Model original = model_with(plain);
  CHECK_THAT(model, AnswersLike(original));
}

TEST_CASE("a convolution with a second reader is refused") {
  CHECK_THAT(model_with("c = Conv(x, w) n = BatchNormalization(c, gamma, beta, mean, variance) y = Add(c, n)"),
             Refuses<FoldBatchNorm>("the convolution's result"));
}

TEST_CASE("the rule is exact on generated graphs, and on mutants of an example") {
  CHECK(check_rule<FoldBatchNorm>({.examples = {model_with(plain)}}));
}
