#pragma once

#include <graft/core.hpp>
#include <graft/ir/recipes.hpp>

namespace graft::rules {

namespace detail::biases {

struct AddedBias : Unshared<Op<"Add", Inner, Shaped<Const<"bias">, "C">>> {};
struct Tokens : Local<"x bias C", Maybe<AddedBias, Shaped<Var<"x">, "_ _ C">>> {};
struct Attention : Op<"com.microsoft::MultiHeadAttention", Tokens, Tokens, Tokens, Absent, Rest<>> {};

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
    List<Tensor> parts;
    Values sources;
    List<PackedSlice> slices;
    int64_t offset = 0;
    for (const auto& tokens : m.each<detail::biases::Tokens>()) {
      const int64_t width = tokens.dim<"C">().constant().value_or(0);
      if (width == 0) Builder::decline();
      Value bias = tokens.maybe<"bias">();
      parts.push_back(bias ? *bias->constant() : strided(Tensor::scalar(m.root()->type(), 0), {width}, {0}));
      if (bias) {
        const List<std::string>& names = sources.push_back(bias)->provenance.sources;
        slices.push_back(
            {names.empty() ? bias->name : names[0], tokens.root()->producer()->provenance.scope, offset, width});
      }
      offset += width;
    }
    if (sources.empty()) Builder::decline();
    b.require_target(needs, m.root()->type());
    for (PackedSlice& slice : slices) slice.period = offset;
    Value biases = b.weight(concatenated(parts, 0), sources, slices);
    const Values inputs = m.values<"x">();
    return b.redo_root({{"query", inputs[0]}, {"key", inputs[1]}, {"value", inputs[2]}, {"bias", biases}});
  }
};

}  // namespace graft::rules
