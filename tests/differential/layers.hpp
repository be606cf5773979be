#pragma once
// Linear layers with LoRA branches, and normalisations, in the spellings of several exporters.

#include <numbers>

#include "differential/sketch.hpp"

namespace graft::test {

using Name = Sketch::Name;

inline Name product_with_weight(Sketch& s, const Name& x, int64_t from, int64_t to) {
  return s.op("MatMul", {x, s.random.chance(0.3) ? s.transpose(s.weight({to, from}), {1, 0}) : s.weight({from, to})});
}

inline Name linear(Sketch& s, const Name& x, int64_t from, int64_t to, int64_t branches) {
  Name y = product_with_weight(s, x, from, to);
  if (s.random.chance(0.5)) y = s.commuted("Add", y, s.weight({to}));
  for (; branches > 0; --branches) {
    const int64_t rank = s.random.between(1, 3);
    Name low = product_with_weight(s, s.random.chance(0.15) ? s.scaled(x, 0.8) : x, from, rank);
    if (s.random.chance(0.15)) low = s.scaled(low, 2);
    Name delta = product_with_weight(s, low, rank, to);
    y = s.commuted("Add", y, s.random.chance(0.7) ? s.scaled(delta, s.random.real(-1, 2)) : delta);
  }
  return y;
}

inline Name activation(Sketch& s, const Name& x) {
  if (s.random.chance(0.4))
    return s.commuted("Mul", x, s.op("Sigmoid", {s.random.chance(0.5) ? s.scaled(x, 1.702) : x}));
  Name gate = s.op("Erf", {s.scaled(x, 1 / std::numbers::sqrt2)});
  if (s.random.chance(0.4)) {
    Name cubic = s.commuted("Mul", s.op("Pow", {x, s.scalar(3)}), s.scalar(0.044715));
    gate = s.op("Tanh", {s.commuted("Mul", s.commuted("Add", x, cubic), s.scalar(0.7978845608))});
  }
  return s.scaled(s.commuted("Mul", x, s.commuted("Add", gate, s.scalar(1))), 0.5);
}

/// LayerNorm or RMSNorm over the last axis.
inline Name norm(Sketch& s, Name x, int64_t width) {
  if (s.opset >= 17 && s.random.chance(0.2))
    return s.op("LayerNormalization", {x, s.weight({width}, 0.5, 1), s.weight({width})}, "axis = -1, epsilon = 0.01");
  const bool centred = s.random.chance(0.5);
  if (centred) x = s.op("Sub", {x, s.reduce("ReduceMean", x)});
  Name square = s.random.chance(0.7) ? s.op("Pow", {x, s.scalar(2)}) : s.op("Mul", {x, x});
  Name epsilon = s.scalar(s.random.pick<double>({1e-6, 1e-5, 0.1}));
  Name root = s.op("Sqrt", {s.commuted("Add", s.reduce("ReduceMean", square), epsilon)});
  Name y = s.op("Div", {x, root});
  if (s.random.chance(0.5))
    y = s.commuted("Mul", x, s.random.chance(0.5) ? s.op("Reciprocal", {root}) : s.op("Div", {s.scalar(1), root}));
  if (s.random.chance(0.85)) y = s.commuted("Mul", y, s.weight({width}, 0.5, 1));
  return s.random.chance(centred ? 0.8 : 0.1) ? s.commuted("Add", y, s.weight({width})) : y;
}

inline void sketch_norms(Sketch& s) {
  const auto width = s.random.pick<int64_t>({4, 6, 16});
  Name x =
      s.input(fmt::format("float[{}{}]", s.random.pick<std::string>({"B,S,", "B,", "B,S,2,", "4,4,"}), width), "x");
  Name sum = s.random.chance(0.6) ? s.commuted("Add", x, linear(s, x, width, width, 0)) : x;
  Name y = norm(s, sum, width);
  if (s.random.chance(0.5)) y = activation(s, linear(s, y, width, width, 0));
  s.output(s.random.chance(0.5) ? s.commuted("Add", y, sum) : y);
}

/// GroupNorm as PyTorch exports it, between convolutions that may have LoRA branches.
inline void sketch_image_block(Sketch& s) {
  constexpr int64_t channels = 64;
  const auto convolve = [&](const Name& x, int64_t from, int64_t to, int64_t side) {
    return s.op("Conv", {x, s.weight({to, from, side, side}, 0.3)}, side == 3 ? "pads = [1, 1, 1, 1]" : "");
  };
  const auto side = s.random.pick<int64_t>({1, 3});
  Name x = s.input("float[B,2,S,4]", "x");
  Name y = convolve(x, 2, channels, side);
  if (s.random.chance(0.5)) y = s.commuted("Add", y, s.scaled(convolve(convolve(x, 2, 2, side), 2, channels, 1), 0.7));
  if (s.random.chance(0.4)) y = s.commuted("Add", y, convolve(x, 2, channels, 1));
  const auto groups = s.random.pick<int64_t>({2, 8, 32});
  const double spread = s.random.chance(0.8) ? 0 : 0.2;
  Name normed = s.op("InstanceNormalization",
                     {s.reshape(y, {0, groups, -1}), s.weight({groups}, spread, 1), s.weight({groups}, spread)},
                     "epsilon = 0.01");
  y = s.commuted("Mul", s.op("Reshape", {normed, s.op("Shape", {y})}), s.weight({channels, 1, 1}, 0.5, 1));
  y = s.commuted("Add", y, s.weight({channels, 1, 1}));
  s.output(convolve(s.random.chance(0.7) ? activation(s, y) : y, channels, 2, 1));
}

inline void sketch_lora(Sketch& s) {
  const auto from = s.random.pick<int64_t>({3, 4, 8});
  const auto to = s.random.pick<int64_t>({4, 8});
  const bool is_matrix = s.random.chance(0.4);
  Name x = s.input(fmt::format("float[B,{}{}]", is_matrix ? "" : "S,", from), "x");
  if (!is_matrix) return s.output(linear(s, linear(s, x, from, to, s.random.between(1, 2)), to, to, 1));
  Name base = s.op("Gemm", {x, s.weight({to, from}), s.weight({to})}, "transB = 1, alpha = 1.0, beta = 1.0");
  Name low = s.op("Gemm", {x, s.weight({2, from})}, "transB = 1, alpha = 2.0");
  s.output(s.commuted("Add", base, s.scaled(product_with_weight(s, low, 2, to), 0.5)));
}

}  // namespace graft::test
