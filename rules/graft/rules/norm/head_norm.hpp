#pragma once

#include <graft/core.hpp>

namespace graft::rules {

namespace detail::norms {

struct Heads : Shaped<Op<"Reshape", Shaped<Var<"x">, "... (N H)">, Any, Ignore<>>, "... H"> {};
struct NormOfHeads
    : Op<"SimplifiedLayerNormalization", Heads, Shaped<Var<"gamma">, "H">, Attr<"axis", -1>, AttrVar<"epsilon">> {};
struct MergedHeads : Shaped<Op<"Reshape", Unshared<NormOfHeads>, Any, Ignore<>>, "... (N H)"> {};

}  // namespace detail::norms

///   x ── Reshape ── RMSNorm ── Reshape   =>   x ── BranchwiseRMSNorm
struct HeadNorm : Rule<"head-norm", detail::norms::MergedHeads> {
  static constexpr std::string_view summary = "Normalises each head without the Reshapes around it";
  static constexpr Stage stage = Stage::Lower;
  static constexpr std::string_view needs = "BranchwiseRMSNorm";

  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    Value x = m.value<"x">();
    const int64_t heads = m.dim<"N">().constant().value_or(0);
    if (heads == 0 || x->type() != m.root()->type()) Builder::decline();
    b.require_target(needs, x->type());
    Value normal = b.op("com.microsoft::BranchwiseRMSNorm", {x, m.value<"gamma">()},
                        {{"num_branches", heads}, m.attribute<"epsilon">()});
    return b.reshape(normal, m.root()->shape());
  }
};

}  // namespace graft::rules
