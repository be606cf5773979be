#pragma once

#include <graft/rewrite/clean_rewrite.hpp>

namespace graft::cleanup {

namespace detail {

inline bool has_plain_type(Value value) { return is_arithmetic(value->type()); }

/// A Cast's other attributes concern only float8 and smaller types.
template <class Pattern>
struct OfPlainType : Where<Pattern, has_plain_type, "a result of a known, plain type"> {};

using Widened = Where<Op<"Cast", Var<"x">, Ignore<>>, is_upcast, "a Cast to a wider float type">;

template <Name name, class Pattern>
struct OneCast : Rule<name, OfPlainType<Pattern>> {
  static constexpr Stage stage = Stage::Clean;

  static Value rewrite(const Match<OfPlainType<Pattern>>& m, Builder& b) {
    return b.cast(m.template value<"x">(), m.root()->type());
  }
};

}  // namespace detail

struct CastLikeAsCast : detail::OneCast<"cast-like", Op<"CastLike", Var<"x">, Any, Ignore<>>> {
  static constexpr std::string_view summary = "Writes CastLike as Cast";
};

struct SkipUpcast : detail::OneCast<"skip-upcast", Op<"Cast", detail::Widened, Ignore<>>> {
  static constexpr std::string_view summary = "Casts from the value before a lossless Cast";
  static constexpr std::string_view follows = "drop-cast";
};

}  // namespace graft::cleanup
