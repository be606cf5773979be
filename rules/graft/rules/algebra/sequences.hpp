#pragma once
// Sequences with constant positions, which exporters write for `split`, `unbind` and lists. No shape passes through
// them, so nothing after one can be fused.

#include <numeric>

#include <graft/rules/algebra/operands.hpp>

namespace graft::rules {

namespace detail::algebra {

struct Position : Var<"position", Scalar<>> {};
struct SplitPart
    : Op<"SequenceAt", Op<"SplitToSequence", X, Optional<Const<"split">>, AttrVar<"axis">, AttrVar<"keepdims">>,
         Position> {};
struct Constructed : Op<"SequenceConstruct", Rest<Each<"parts">>> {};

/// The sizes of the parts. `split` has them, or the size of all but the last, or is null for parts of 1.
inline Ints part_sizes(Value split, const Dim& length, const Builder& b) {
  constexpr int64_t most_parts = 1 << 16;
  if (split && split->rank() > 0) return split->constant()->values<int64_t>();
  const int64_t size = split ? split->constant()->values<int64_t>().at(0) : 1;
  b.require(length.is_constant() && size > 0 && divide(length, size) < most_parts, "the number of parts is not fixed");
  Ints sizes;
  for (int64_t left = length.constant().value_or(0); left > 0; left -= size) sizes.push_back(std::min(left, size));
  return sizes;
}

}  // namespace detail::algebra

/// `slices-as-split` later makes one Split of the Slices.
struct SplitSequence : Rule<"split-sequence", detail::algebra::SplitPart> {
  static constexpr std::string_view summary = "Slices a value in place of taking a part of its SplitToSequence";
  static constexpr Stage stage = Stage::Clean;

  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    Value x = m.value<"x">();
    const auto axis = static_cast<int64_t>(normal_axis(m.attribute<"axis">().as_int(), x->rank()));
    const bool squeezes = m.attribute<"keepdims">().as_int() == 0;
    b.require(!squeezes || !m.maybe<"split">(), "runtimes differ on keepdims beside a split");
    const auto position = static_cast<int64_t>(m.scalar<"position">());
    if (squeezes && !x->dim(axis).is_constant())
      return b.op("Gather", {x, b.reshape(m.value<"position">(), {})}, {{"axis", axis}});
    const Ints sizes = detail::algebra::part_sizes(m.maybe<"split">(), x->dim(axis), b);
    const size_t part = normal_axis(position, sizes.size());
    Value slice = b.slice(x, axis, std::accumulate(sizes.begin(), sizes.begin() + part, int64_t{0}), sizes[part]);
    return squeezes ? b.op("Squeeze", {slice}, {{"axes", {axis}}}) : slice;
  }
};

struct PickFromSequence
    : Rule<"pick-from-sequence", Op<"SequenceAt", detail::algebra::Constructed, detail::algebra::Position>> {
  static constexpr std::string_view summary = "Takes a part of a SequenceConstruct directly";
  static constexpr Stage stage = Stage::Clean;

  static Value rewrite(const Match<Pattern>& m, Builder& /*b*/) {
    const Values parts = m.values<"parts">();
    return parts[normal_axis(static_cast<int64_t>(m.scalar<"position">()), parts.size())];
  }
};

struct ConcatSequence
    : CleanRewrite<"concat-sequence", "Concatenates the parts of a SequenceConstruct directly",
                   Op<"ConcatFromSequence", detail::algebra::Constructed, AttrVar<"axis">, Attr<"new_axis", 0>>,
                   Op<"Concat", Rest<Each<"parts">>, AttrVar<"axis">>> {};

}  // namespace graft::rules
