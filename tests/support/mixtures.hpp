#pragma once
// One mixture of experts in each spelling, as ONNX text. Tokens are 4 wide, and each chooses 2 experts.

#include <fmt/format.h>

#include <string>

namespace graft::test {

inline constexpr const char* softmax_router =
    "p = Softmax(logits) best, chosen = TopK(p, k) sum = ReduceSum(best, last) weights = Div(best, sum)";

/// `body` makes `y` from `x`, `chosen` and `weights`.
inline std::string mixture(const std::string& constants, const std::string& body, int experts = 3) {
  return fmt::format(
      R"((float[T,4] x) => (float[T,4] y) <float[4,{0}] router = random, int64[1] k = {{2}}, int64[1] first = {{0}},
      int64[1] second = {{1}}, int64[1] last = {{-1}}, int64 two = {{2}}, int64[1] flat = {{-1}}, int64[2] column = {{-1, 1}},
      int64 experts = {{{0}}}, float zero = {{0}}, {1}> {{ logits = MatMul(x, router) {2} {3} }})",
      experts, constants, softmax_router, body);
}

/// From `gate{0}` and `up{0}` to `h{0}`.
inline std::string swiglu(const std::string& suffix = "") {
  return fmt::format(" s{0} = Sigmoid(gate{0}) a{0} = Mul(gate{0}, s{0}) h{0} = Mul(a{0}, up{0}) ", suffix);
}

inline std::string loop_experts(int experts = 3) {
  std::string constants = "int64[2] marks = {0, 1}";
  std::string body = R"(hot = OneHot(chosen, experts, marks) masks = Transpose<perm = [2, 1, 0]>(hot)
      listed = Reshape(weights, column) size = Shape(x) sum0 = ConstantOfShape(size))";
  for (int e = 0; e < experts; ++e) {
    constants += fmt::format(
        ", int64 e{0} = {{{0}}}, float[4,3] g{0} = random, float[4,3] u{0} = random, float[3,4] d{0} = random", e);
    body += fmt::format(R"(
      mask{0} = Gather(masks, e{0}) found{0} = NonZero(mask{0}) slots{0}, tokens{0} = Split(found{0})
      slot{0} = Reshape(slots{0}, flat) token{0} = Reshape(tokens{0}, flat) rows{0} = Gather(x, token{0})
      gate{0} = MatMul(rows{0}, g{0}) up{0} = MatMul(rows{0}, u{0}) {1} r{0} = MatMul(h{0}, d{0})
      row{0} = Mul(token{0}, two) at{0} = Add(row{0}, slot{0}) w{0} = Gather(listed, at{0}) term{0} = Mul(r{0}, w{0})
      to{0} = Reshape(token{0}, column) {2} = ScatterND<reduction = "add">(sum{0}, to{0}, term{0}))",
                        e, swiglu(std::to_string(e)), e + 1 == experts ? "y" : fmt::format("sum{}", e + 1));
  }
  return mixture(constants, body, experts);
}

inline constexpr const char* sparse_weights =
    "size = Shape(logits) zeros = ConstantOfShape(size) sparse = ScatterElements<axis = 1>(zeros, chosen, weights) ";

inline std::string dense_experts() {
  return mixture(R"(float[3,4,6] inner = random, float[3,1,6] inner_bias = random, float[3,3,4] down = random,
      float[3,1,4] down_bias = random, int64[2] thrice = {3, 1}, int64[3] stacked = {3, -1, 4}, int64[1] end = {6})",
                 sparse_weights + std::string(R"(copies = Tile(x, thrice) rows = Reshape(copies, stacked)
      product = MatMul(rows, inner) both = Add(product, inner_bias)
      gate = Slice(both, first, end, last, k) up = Slice(both, second, end, last, k))") +
                     swiglu() + R"(r = MatMul(h, down) results = Add(r, down_bias)
      by_expert = Transpose(sparse) factors = Unsqueeze(by_expert, last) terms = Mul(results, factors)
      y = ReduceSum<keepdims = 0>(terms, first))");
}

inline std::string gathered_experts() {
  return mixture(R"(float[3,6,4] inner = random, float[3,4,3] down = random, int64[3] twice = {1, 2, 1},
      int64[3] columns = {-1, 4, 1}, int64[3] pairs = {-1, 2, 4})",
                 R"(picks = Reshape(chosen, column) one = Unsqueeze(x, second) copies = Expand(one, twice)
      rows = Reshape(copies, columns) own = GatherND(inner, picks) both = MatMul(own, rows) gate, up = Split<axis = 1>(both))" +
                     swiglu() + R"(own_down = GatherND(down, picks) r = MatMul(own_down, h) results = Reshape(r, pairs)
      factors = Unsqueeze(weights, last) terms = Mul(results, factors) y = ReduceSum<keepdims = 0>(terms, second))");
}

inline std::string grouped_experts() {
  std::string constants = R"(int64[3] none = {0, 0, 0}, int64 i0 = {0}, int64 i1 = {1}, int64 end0 = {0},
      int64[3] pairs = {-1, 2, 4}, float[3,4] down_bias = random)";
  std::string body =
      R"(listed = Reshape(chosen, flat) count = Shape(listed) sorted, order = TopK<largest = 0>(listed, count)
      tokens = Div(order, two) rows = Gather(x, tokens) ones = Expand(i1, count)
      counts = ScatterElements<reduction = "add">(none, sorted, ones) ends = CumSum(counts, i0))";
  std::string later;
  for (int e = 0; e < 3; ++e) {
    constants += fmt::format(", int64 e{0} = {{{0}}}, float[4,6] w{0} = random, float[3,4] d{0} = random", e);
    body += fmt::format(
        " end{1} = Gather(ends, e{0}) run{0} = Range(end{0}, end{1}, i1) x{0} = Gather(rows, run{0}) "
        "both{0} = MatMul(x{0}, w{0})",
        e, e + 1);
    later += fmt::format(" h{0} = Gather(h, run{0}) r{0} = MatMul(h{0}, d{0})", e);
  }
  return mixture(constants, body + " both = Concat<axis = 0>(both0, both1, both2) gate, up = Split<axis = 1>(both)" +
                                swiglu() + later + R"( r = Concat<axis = 0>(r0, r1, r2) bias = Gather(down_bias, sorted)
      biased = Add(r, bias) unused, back = TopK<largest = 0>(order, count) restored = Gather(biased, back)
      results = Reshape(restored, pairs) factors = Unsqueeze(weights, last) terms = Mul(results, factors)
      y = ReduceSum<keepdims = 0>(terms, second))");
}

}  // namespace graft::test
