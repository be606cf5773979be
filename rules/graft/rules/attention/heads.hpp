#pragma once
// Normalises the operands of attention's two MatMuls to `[batch, heads, rows, columns]`.

#include <graft/rules/attention/sdpa.hpp>

namespace graft::rules::detail::attention {

/// The axes before the last two.
inline Shape leading_axes(Value value) { return sub_shape(value->shape(), 0, value->rank() - 2); }

inline Ints last_axes_swapped(size_t rank) {
  Ints permutation = all_axes(rank);
  std::swap(permutation.at(rank - 2), permutation.at(rank - 1));
  return permutation;
}

struct Rearrangement
    : Either<Each<"views", Either<ReshapeStep, Op<"Transpose", Inner>>>, Where<FloatCastStep, is_upcast>> {};

struct Operand {
  Value value;
  double scale = 1;
  Culprit negated_by{};
};

/// The operand without the upcasts, and optionally the scale factors, that lie among its views. The views that split
/// and merge the heads then cancel, so the fused operator reads the projection directly.
template <class Step>
Operand bare(Value operand, Builder& b) {
  const auto found = match<Repeat<Step, Var<"source">>>(operand);
  if (!found) return {operand};
  Value value = found->template value<"source">();
  for (Values views = found->template values<"views">(); !views.empty();)
    value = b.copy(views.pop_back()->producer(), 0, value);
  Operand result{value, found->captures().factor("scale")};
  for (Node step : found->nodes()) {
    for (size_t index = 0; index < 2 && (step->is("Mul") || step->is("Div")); ++index) {
      if (step->input(index)->scalar().value_or(0) < 0) result.negated_by = Use{step, index};
    }
  }
  return result;
}

inline bool has_several_heads(const Captures& captures) { return captures.dim("N").constant() > 1; }

struct FoldedHeads : Where<Either<View<Any, "B S (N H) -> (B N) S H">, View<Any, "S B (N H) -> (B N) S H">,
                                  View<Any, "(B S) (N H) -> (B N) S H">, View<Any, "B S N H -> (B N) S H">,
                                  View<Any, "B N S H -> (B N) S H">>,
                           has_several_heads> {};

/// Any split of the leading axes into batch and heads gives the same result; this finds the model's own.
inline int64_t count_heads(const Shape& leading, const Values& operands) {
  if (leading.size() > 1)  // grouped heads may have two axes
    return std::max<int64_t>(product(sub_shape(leading, 1)).constant().value_or(leading.back().constant().value_or(1)),
                             1);
  for (Value operand : operands) {
    const auto folded = match<FoldedHeads>(operand);
    if (folded && folded->dim<"B">() * folded->dim<"N">() == leading[0])
      return folded->dim<"N">().constant().value_or(1);
  }
  return 1;
}

/// Replaces the axes `leading`, over which `value` broadcasts, by exactly two: batch and heads.
inline Value per_head(Value value, const Shape& leading, const Sdpa& a, Builder& b) {
  const Shape shape = padded_to(value->shape(), leading.size() + 2);
  const Shape matrix = sub_shape(shape, leading.size());
  if (leading == Shape{a.batch, a.heads}) return b.reshape(value, shape);
  if (product(sub_shape(shape, 0, leading.size())) == 1) return b.reshape(value, joined({1, 1}, matrix));
  if (leading[0] == a.batch && product(sub_shape(shape, 1, leading.size())) == 1)
    return b.reshape(value, joined({shape[0], 1}, matrix));
  return b.reshape(b.expand(value, joined(leading, matrix)), joined({a.batch, a.heads}, matrix));
}

/// Refuses Q and K that are split as (heads, size) and (size, heads): their product is not attention.
inline void require_same_split(const Sdpa& a, const Builder& b) {
  using HeadMajor = View<Any, "B S (N H) -> B N S H">;
  using LaneMajor = View<Any, "B S (H N) -> B N S H">;
  const auto require_like = [&](Value usual, Value other, const char* usual_name, const char* other_name) {
    const auto odd = match<LaneMajor>(other);
    if (!odd || match<HeadMajor>(other) || !match<HeadMajor>(usual)) return;
    b.refuse(odd->nodes().back(),
             "{} is split into heads in another order than {}: as (size, heads), not (heads, size)", other_name,
             usual_name);
  };
  require_like(a.query, a.key, "Q", "K");
  require_like(a.key, a.query, "K", "Q");
}

}  // namespace graft::rules::detail::attention
