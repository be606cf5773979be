#pragma once
// Nodes that pass their input on.

#include <graft/rewrite/clean_rewrite.hpp>
#include <graft/schema/shapes/movement.hpp>

namespace graft::cleanup {

namespace detail {

using namespace graft::detail;

using X = Var<"x">;

inline Value first_input(Value result) { return result->producer()->input(0); }

inline bool has_integers(Value value) { return is_integer(value->type()); }

inline bool keeps_type(Value result) {
  return result->type() != ElementType::Unknown && result->type() == first_input(result)->type();
}

inline bool takes_everything(Value result) {
  if (!result->has_shape() || !first_input(result)->has_shape()) return false;
  const Shape& shape = first_input(result)->shape();
  for (size_t axis = 0; axis < std::min(shape.size(), result->rank()); ++axis) {
    if (are_unequal(shape[axis], result->shape()[axis])) return false;
  }
  for (size_t axis = 0; const SliceRange& range : slice_ranges(result->producer())) {
    if (range.start != 0 || range.step != 1 || range.count != shape[axis++]) return false;
  }
  return true;
}

inline bool pads_nothing(Value result) {
  const Ints pads = required_attribute(result->producer(), "pads").as_ints();
  return pads == Ints(pads.size());
}

inline bool has_unread_mask(Value result) {
  Value mask = result->producer()->output(1);
  return !mask || mask->uses().empty();
}

/// Adding a float zero is no identity: it turns -0 into 0.
using Zero = Where<Scalar<0>, has_integers, "an integer">;

using TimesOne = Op<"Mul|Div", X, Scalar<1>>;
using PlusZero = Op<"Add|Sub", X, Zero>;
using OnePart = Op<"Concat", X, Ignore<"axis">>;
using SameType = Where<Op<"Cast|CastLike", X, Optional<>, Ignore<>>, keeps_type, "the type of its input">;
using WholeSlice = Where<Op<"Slice", X, Rest<>>, takes_everything, "all of its input">;
using EmptyPad = Where<Op<"Pad", X, Rest<>, Ignore<"mode">>, pads_nothing, "pads of 0">;
using Inference = Where<Op<"Dropout", X, Optional<>, Optional<Scalar<0>>, Opset<7>, Ignore<"seed">>, has_unread_mask,
                        "an unread mask">;

}  // namespace detail

struct DropIdentity : CleanRewrite<"drop-identity", "Removes an Identity", Op<"Identity", detail::X>, detail::X> {};
struct DropConcat : CleanRewrite<"drop-concat", "Removes a Concat of one part", detail::OnePart, detail::X> {};
struct DropTimesOne : CleanRewrite<"drop-times-one", "Removes a factor or divisor of 1", detail::TimesOne, detail::X> {
};
struct DropPlusZero : CleanRewrite<"drop-plus-zero", "Removes an integer term of 0", detail::PlusZero, detail::X> {};
struct DropCast : CleanRewrite<"drop-cast", "Removes a Cast to the same type", detail::SameType, detail::X> {};
struct DropSlice : CleanRewrite<"drop-slice", "Removes a Slice that takes everything", detail::WholeSlice, detail::X> {
};
struct DropPad : CleanRewrite<"drop-pad", "Removes a Pad that adds nothing", detail::EmptyPad, detail::X> {};
struct DropDropout
    : CleanRewrite<"drop-dropout", "Removes a Dropout that is not training", detail::Inference, detail::X> {};

}  // namespace graft::cleanup
