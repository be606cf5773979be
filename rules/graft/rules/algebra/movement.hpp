#pragma once
// Concat, Gather and the scatters.

#include <graft/analysis/elements.hpp>
#include <graft/rules/algebra/operands.hpp>

namespace graft::rules {

namespace detail::algebra {

/// Lists of sizes have a canonical form of their own.
inline bool is_data(Value value) { return !value->facts.elements; }

struct InnerConcat : Each<"inner", Unshared<Op<"Concat", Rest<>, AttrVar<"axis">>>> {};
struct Concats
    : Where<Op<"Concat", Rest<Either<InnerConcat, Any>>, AttrVar<"axis">>, is_data, "more than a list of sizes"> {};

inline bool assigns_everything(Value result) {
  Value updates = result->producer()->input(2);
  if (updates->shape() != result->shape()) return false;
  Node node = result->producer();
  if (node->is("ScatterElements")) return result->dim(int_attribute(node, "axis", 0)) == 1 && scatter_assigns(node);
  Elements elements;
  return elements.all([&] {
    const Shape index = elements.index_within(result->shape());
    const auto source = elements.source_of({result, index});
    return source && source->value == updates && source->index == index;
  });
}

}  // namespace detail::algebra

struct MergeConcats : Rule<"merge-concats", detail::algebra::Concats> {
  static constexpr std::string_view summary = "Makes nested Concats on one axis one";
  static constexpr Stage stage = Stage::Lower;

  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    const Values inner = m.values<"inner">();
    if (inner.empty()) Builder::decline();
    Values parts;
    for (Value part : m.root()->producer()->inputs())
      parts.append(inner.contains(part) ? part->producer()->inputs() : Values{part});
    return b.copy(m.root()->producer(), parts);
  }
};

struct DropScatter : CleanRewrite<"drop-scatter", "Removes a scatter that assigns every element in order",
                                  Where<Op<"ScatterND|ScatterElements", Any, Any, Var<"updates">>,
                                        detail::algebra::assigns_everything, "all elements assigned">,
                                  Var<"updates">> {};

struct DropGather : Rule<"drop-gather", Op<"Gather", detail::algebra::Real<Var<"x">>, Scalar<0>, AttrVar<"axis">>> {
  static constexpr std::string_view summary = "Writes a Gather of an axis's only entry as a view";
  static constexpr Stage stage = Stage::Clean;

  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    Value x = m.value<"x">();
    if (!x->has_shape() || x->dim(m.attribute<"axis">().as_int()) != 1) Builder::decline();
    return b.reshape(x, m.root()->shape());
  }
};

}  // namespace graft::rules
