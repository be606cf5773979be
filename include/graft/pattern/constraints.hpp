#pragma once
// Conditions on the value that a pattern matches: its shape, its layout, or anything else.

#include <type_traits>

#include <graft/pattern/checks.hpp>

namespace graft {

namespace detail {
template <Name text>
inline constexpr ShapeSpec shape_spec_of{text.view()};
}  // namespace detail

/// The value provably has this shape: `"B S (N H)"`, `"... 3*D"`, `"_ S+P 64"`. A letter used twice is the same size.
template <class Pattern, Name shape>
struct Shaped {
  static_assert(detail::shape_spec_of<shape>.valid && !detail::shape_spec_of<shape>.has_arrow,
                "graft: malformed shape string");
  static constexpr detail::Term term{.kind = detail::Term::Kind::Shaped,
                                     .name = shape.view(),
                                     .parts = detail::value_parts<Pattern>(),
                                     .shapes = &detail::shape_spec_of<shape>};
};

/// Any chain of Reshape, Transpose, Squeeze, Unsqueeze, Flatten and Expand around `Pattern` that moves the indices
/// this way: `"B S (N H) -> B N S H"`. A letter that is only on the right is a broadcast.
template <class Pattern, Name movement>
struct View {
  static_assert(detail::shape_spec_of<movement>.valid && detail::shape_spec_of<movement>.has_arrow,
                "graft: malformed shape string; a View reads \"source -> result\"");
  static_assert(detail::shape_spec_of<movement>.is_movement(),
                "graft: a View may only group, split, reorder and add letters, each once a side");
  static constexpr detail::Term term{.kind = detail::Term::Kind::View,
                                     .name = movement.view(),
                                     .parts = detail::value_parts<Pattern>(),
                                     .shapes = &detail::shape_spec_of<movement>};
};

/// Matches if `predicate` holds. One that takes a Value is called on this value at once; one that takes `Captures&` is
/// called when the whole pattern has matched. An Error, such as from an unknown shape, counts as false.
/// A near miss says that it expected `wanted`, or gives the message of a NodeError that the predicate throws.
template <class Pattern, auto predicate, Name wanted = "">
struct Where {
  static constexpr bool takes_value = std::is_convertible_v<decltype(predicate), bool (*)(Value)>;
  static_assert(takes_value || std::is_convertible_v<decltype(predicate), bool (*)(const Captures&)>,
                "graft: a predicate is bool(Value) or bool(const Captures&)");
  static constexpr detail::Term term = [] {
    detail::Term where{
        .kind = detail::Term::Kind::Where, .name = wanted.view(), .parts = detail::value_parts<Pattern>()};
    if constexpr (takes_value) {
      where.on_value = predicate;
    } else {
      where.on_captures = predicate;
    }
    return where;
  }();
};

/// Matches as `Pattern` does. `check_rule` mostly builds one of the samples in its place: they spell out what a
/// predicate or the rule's body looks for, and chance would not make.
template <class Pattern, class... Samples>
struct SuchAs {
  static_assert(sizeof...(Samples) > 0, "graft: SuchAs needs a sample");
  static_assert(((detail::has_inner(Samples::term, false) == detail::has_inner(Pattern::term, false)) && ...),
                "graft: a sample has an Inner if its pattern does");
  static constexpr detail::Term term = [] {
    detail::Term sampled = *detail::value_parts<Pattern>()[0];
    sampled.samples = detail::value_parts<Samples...>();
    return sampled;
  }();
};

}  // namespace graft
