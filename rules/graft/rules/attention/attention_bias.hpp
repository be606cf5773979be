#pragma once

#include <graft/core.hpp>
#include <graft/ir/recipes.hpp>

namespace graft::rules {

namespace detail::biases {

struct Tokens : Shaped<Any, "_ _ _"> {};
struct Attention : Op<"com.microsoft::MultiHeadAttention", Tokens, Tokens, Tokens, Absent, Rest<>> {};
struct Projection : Op<"Add", Shaped<Var<"x">, "_ _ C">, Shaped<Const<"bias">, "C">> {};

}  // namespace detail::biases

///   Q ── Add(bias) ─┐
///   K ── Add(bias) ── MultiHeadAttention   =>   Q, K, V, the three biases ── MultiHeadAttention
///   V ── Add(bias) ─┘
struct AttentionBias : Rule<"attention-bias", detail::biases::Attention> {
  static constexpr std::string_view summary = "Moves the biases of the projections into MultiHeadAttention";
  static constexpr Stage stage = Stage::Pack;
  static constexpr std::string_view follows = "pack-kv";
  static constexpr std::string_view needs = "MultiHeadAttention/bias";

  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    Values inputs = m.root()->producer()->inputs();
    List<Tensor> parts;
    Values sources;
    List<PackedSlice> slices;
    int64_t offset = 0;
    for (size_t index = 0; index < 3; ++index) {
      const int64_t width = inputs[index]->dim(2).constant().value_or(0);
      if (width == 0) Builder::decline();
      Tensor& part = parts.push_back(strided(Tensor::scalar(m.root()->type(), 0), {width}, {0}));
      const auto biased =
          inputs[index]->uses().size() == 1 ? match<detail::biases::Projection>(inputs[index]) : std::nullopt;
      if (biased) {
        Value bias = sources.push_back(biased->value<"bias">());
        const List<std::string>& names = bias->provenance.sources;
        slices.push_back(
            {names.empty() ? bias->name : names[0], inputs[index]->producer()->provenance.scope, offset, width});
        part = *bias->constant();
        inputs[index] = biased->value<"x">();
      }
      offset += width;
    }
    if (sources.empty()) Builder::decline();
    b.require_target(needs, m.root()->type());
    for (PackedSlice& slice : slices) slice.period = offset;
    Value biases = b.weight(concatenated(parts, 0), sources, slices);
    return b.redo_root({{"query", inputs[0]}, {"key", inputs[1]}, {"value", inputs[2]}, {"bias", biases}});
  }
};

}  // namespace graft::rules
