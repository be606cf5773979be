#pragma once

#include <graft/pattern/leaves.hpp>
#include <graft/pattern/operators.hpp>

namespace graft {

inline constexpr int64_t any_input = -1;

/// One step of a Path: a node with this operator, and the input through which the path continues.
/// A name captures the node's output.
template <Name op, int64_t input = any_input, Name name = "">
struct Parent {
  static_assert(input >= any_input, "graft: an input index is 0 or more, or any_input");

  template <class Next>
  struct Step {
    static constexpr detail::Term term = [] {
      detail::Term step = detail::node_term(detail::Term::Kind::Parent, op.view(), detail::value_parts<Next>());
      step.low = input;
      return step;
    }();
    static_assert(detail::has_known_names<term>());
  };
  template <class Next>
  static consteval const detail::Term& then() {
    if constexpr (name.view().empty()) {
      return Step<Next>::term;
    } else {
      return Var<name, Step<Next>>::term;
    }
  }
};

/// Operators from a root towards the inputs. The last step may be any pattern instead of a Parent.
template <class... Steps>
struct Path : Any {};

template <class First, class... Steps>
struct Path<First, Steps...> {
  static_assert(sizeof...(Steps) == 0 || !detail::HasTerm<First>,
                "graft: only the last step of a Path may be a pattern");
  static constexpr detail::Term term = [] {
    if constexpr (detail::HasTerm<First>) {
      return First::term;
    } else {
      return First::template then<Path<Steps...>>();
    }
  }();
};

}  // namespace graft
