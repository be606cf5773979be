#include "support/optimized.hpp"

using namespace graft;
using namespace graft::test;

TEST_CASE("a channels-last network keeps one Transpose at each end") {
  const Optimized result =
      Optimized::from_text(R"((float[B,6,6,3] x) => (y) <float[4,3,3,3] w1 = random, float[4,4,1,1] w2 = random,
      float[2,8,1,1] w3 = random, float[4] b = random, int64[8] pads = {0, 0, 0, 0, 0, 1, 1, 0}> {
      p = Pad(x, pads) t1 = Transpose<perm = [0, 3, 1, 2]>(p) c1 = Conv(t1, w1) l1 = Transpose<perm = [0, 2, 3, 1]>(c1)
      a = Add(l1, b) r = Relu(a) t2 = Transpose<perm = [0, 3, 1, 2]>(r) c2 = Conv(t2, w2) l2 = Transpose<perm = [0, 2, 3, 1]>(c2)
      m = ReduceMean<axes = [1, 2]>(l2) g = Sigmoid(m) gated = Mul(l2, g) sum = Add(r, gated) both = Concat<axis = 3>(sum, r)
      t3 = Transpose<perm = [0, 3, 1, 2]>(both) c3 = Conv(t3, w3) y = Transpose<perm = [0, 2, 3, 1]>(c3) })");
  CHECK(result.ops() == "Transpose Conv Relu Conv ReduceMean Sigmoid Mul Add Concat Conv Transpose");
}

TEST_CASE("a Transpose stays where moving it would make more") {
  const Optimized result =
      Optimized::from_text("(float[2,3] x) => (a, b) { t = Transpose(x) r = Relu(t) a = Exp(r) b = Neg(r) }");
  CHECK(result.report.fired.empty());
}

TEST_CASE("a reduction makes a Transpose unnecessary") {
  CHECK(Optimized::from_text(R"((float[B,4,5,6] x) => (y) { t = Transpose<perm = [0, 2, 3, 1]>(x) r = Relu(t)
      y = ReduceMean<axes = [1, 2], keepdims = 0>(r) })")
            .ops() == "Relu ReduceMean");
}
