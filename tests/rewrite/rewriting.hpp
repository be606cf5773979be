#pragma once
// Applies rules to a model in ONNX text, and checks what must always hold.

#include <graft/core.hpp>

#include "support/models.hpp"
#include "support/runtime.hpp"

namespace graft::test {

struct DoubleNeg : Op<"Neg", Op<"Neg", Var<"x">>> {};
struct DropDoubleNeg : Rewrite<"double-neg", DoubleNeg, Var<"x">> {};

using Body = Value (*)(const Match<DoubleNeg>&, Builder&);

template <Body body>
struct With : Rule<"test", DoubleNeg> {
  static Value rewrite(const Match<DoubleNeg>& m, Builder& b) { return body(m, b); }
};

inline constexpr const char* negations = "(float[2,3] x) => (float[2,3] y) { a = Neg(x) b = Neg(a) y = Exp(b) }";

/// Applies the rules, and checks that the result is valid and gives the same answers.
template <class... Rules>
Model rewritten(const std::string& text, int opset = 17) {
  Model model = model_of(text, opset);
  const Report report = rewrite<Rules...>(model);
  INFO((report.refused.empty() ? "" : report.refused[0].reason));
  CHECK_FALSE(report.fired.empty());
  CHECK_NOTHROW(check_with_onnx(to_bytes(model)));
  for (const double condition : {0.0, 1.0}) {
    CHECK(difference(bytes_of(text, opset), to_bytes(model), {.values = {{"c", {condition}}}}) <= float32_tolerance);
  }
  return model;
}

/// Why the rule refused; the model must be as it was.
template <class R>
std::string refusal(const std::string& text = negations, int opset = 17) {
  Model model = model_of(text, opset);
  const std::string before = to_bytes(model);
  const size_t readers = model.graph().inputs()[0]->uses().size();
  const Report report = rewrite<R>(model);
  const bool unchanged = to_bytes(model) == before && model.graph().inputs()[0]->uses().size() == readers;
  CHECK(unchanged);
  CHECK(report.fired.empty());
  REQUIRE(report.refused.size() == 1);
  return report.refused[0].reason;
}

}  // namespace graft::test
