// Takes each rule of the cookbook through check_rule.
#include <catch2/catch_template_test_macros.hpp>

#include <graft/graft.hpp>
#include <graft/testing.hpp>

#include "cookbook.hpp"

using namespace cookbook;
using namespace graft::testing;

namespace {

List<Tensor> dense_relu(Node /*node*/, const List<Tensor>& inputs) {
  const List<double> x = inputs[0].values<double>();
  const List<double> w = inputs[1].values<double>();
  const Ints shape{inputs[0].shape()[0], inputs[1].shape()[1]};
  const auto width = static_cast<size_t>(shape[1]);
  const size_t depth = w.size() / width;
  List<double> y(count_elements(shape).value_or(0));
  for (size_t i = 0; i < y.size(); ++i) {
    for (size_t k = 0; k < depth; ++k) y[i] += x[i / width * depth + k] * w[k * width + i % width];
    y[i] = y[i] < 0 ? 0 : y[i];
  }
  return {Tensor::of(inputs[0].type(), shape, y)};
}

}  // namespace

TEMPLATE_TEST_CASE("a rule of the cookbook is exact", "", LogSoftmax, TransposeIntoGemm, PadIntoConv, SinkPastUnary,
                   SinkPastBinary, SlicesAsSplit, JoinProjections, JoinTerms, SplitAsSlices, LowerLayerNorm,
                   GroupQuantized, OutlineSwish, WhereAsIf, DequantizeWeight) {
  const RuleCheck check = check_rule<TestType>();
  INFO(check);
  CHECK(check.passed());
  CHECK(check.generated.compared >= 24);
}

TEST_CASE("an operator without a record is checked with its kernel") {
  Device device = open_device();
  device.define("npu::DenseRelu", dense_relu);
  CHECK(check_rule<DenseOnNpu>({.device = device}));
}
