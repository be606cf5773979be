#pragma once

#include <graft/rules/lower/choose.hpp>
#include <graft/rules/lower/rotary_embedding.hpp>
#include <graft/rules/position/read_rotation.hpp>

namespace graft::rules {

///   x ─┬──────────────────────── Mul(cos) ─┐
///      └─ swap and negate lanes ── Mul(sin) ── Add   =>   x ── RotaryEmbedding
struct Rotary : Rule<"rotary", RotaryPattern> {
  static constexpr std::string_view summary = "Fuses a rotary position embedding into RotaryEmbedding";
  static constexpr Stage stage = Stage::Recognize;
  static constexpr std::string_view description = Rotation::name;
  static constexpr std::string_view needs = "RotaryEmbedding or RotaryEmbedding-23";

  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    using namespace detail::rotary;
    const auto lowering = choose_lowering<Rotation>(
        b.target(), {{"RotaryEmbedding-23", {"RotaryEmbedding", as_standard_rotary}},
                     {"RotaryEmbedding", {"com.microsoft::RotaryEmbedding", as_onnx_runtime_rotary}}});
    if (m.root()->producer()->is(lowering.op)) Builder::decline();
    return replace_rotation(m, lowering.write, b);
  }
};

}  // namespace graft::rules
