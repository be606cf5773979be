#pragma once
// Common variations between exporters, built from the other combinators.

#include <graft/pattern/choice.hpp>
#include <graft/pattern/constraints.hpp>
#include <graft/pattern/op.hpp>
#include <graft/pattern/roots.hpp>

namespace graft {

namespace detail {

template <Name name, int64_t exponent>
struct Factor {
  static constexpr Term term{.kind = Term::Kind::Factor, .name = name.view(), .low = exponent};
};

inline bool casts_floats(Value result) {
  return is_float(result->type()) && is_float(result->producer()->input(0)->type());
}

inline bool has_one_reader(Value value) { return value->uses().size() == 1; }

}  // namespace detail

/// `Pattern`, if nothing else reads its value. Its node then goes with the match, and is not computed twice.
template <class Pattern>
struct Unshared : Where<Pattern, detail::has_one_reader, "a result with no other reader"> {};

/// A predicate for the result of a Cast: whether it is from one float type to another that represents every value.
inline bool is_upcast(Value cast) { return can_represent(cast->type(), cast->producer()->input(0)->type()); }

/// A step: Mul or Div by a finite, non-zero float constant. `Match::factor<name>()` is the product of all such steps.
template <Name name>
struct ScaleStep : Either<Op<"Mul", detail::Factor<name, 1>, Inner>, Op<"Div", Inner, detail::Factor<name, -1>>> {};

/// A step: a Cast from one float type to another.
struct FloatCastStep : Where<Op<"Cast", Inner, Ignore<>>, detail::casts_floats, "a Cast between float types"> {};

/// A step that keeps the elements in their order and changes the shape.
struct ReshapeStep : Either<Op<"Reshape", Inner, Rest<>>, Op<"Squeeze", Inner, Rest<>>, Op<"Unsqueeze", Inner, Rest<>>,
                            Op<"Flatten", Inner, Ignore<"axis">>> {};

/// `Pattern` under any run of constant factors.
template <Name name, class Pattern>
struct Scaled : Repeat<ScaleStep<name>, Pattern> {};

/// `Pattern` under any run of Casts between float types. A Cast may round: the rule decides whether that matters.
template <class Pattern>
struct FloatCasts : Repeat<FloatCastStep, Pattern> {};

}  // namespace graft
