#pragma once

#include <graft/rules/layout/region.hpp>

namespace graft::rules {

namespace detail::layout {

struct ToLast : Op<"Transpose", Any, Attr<"perm", 0, 2, 3, 1>> {};
struct Between : Repeat<Either<Op<"Relu|Sigmoid", Inner>, Op<"Add|Mul", Inner, Either<Const<>, ToLast, Any>>,
                               Op<"Pad", Inner, Rest<>>, Op<"Concat", Inner, ToLast>, Op<"Split", Inner, Rest<>>,
                               Op<"ReduceMean|ReduceMax", Inner, Rest<>>>,
                        ToLast, 1> {};

struct Boundary
    : SuchAs<Op<"Transpose", Any>, Op<"Transpose", Between, Attr<"perm", 0, 3, 1, 2>>, Op<"Transpose", Between>> {};

}  // namespace detail::layout

///   Transpose ── Add ── Relu ── Transpose   =>   Add ── Relu
///
/// It decides for a whole region at once: moving a Transpose past one node at a time would multiply it at each fork.
struct CancelTransposes : Rule<"cancel-transposes", detail::layout::Boundary> {
  static constexpr std::string_view summary =
      "Gives the nodes between Transposes the order of axes that needs the fewest";
  static constexpr Stage stage = Stage::Layout;
  static constexpr std::string_view follows = "nhwc-conv";

  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    using namespace detail::layout;
    Node transpose = m.root()->producer();
    // `nhwc-conv` moves the Transposes of images on its target, and would move them back.
    if (!m.root()->has_shape() || (m.root()->rank() == 4 && b.target().runs("NhwcConv"))) Builder::decline();
    const Ints order = permutation_of(transpose);
    List<Region> regions;
    if (Node producer = transpose->input(0)->producer(); producer && producer->graph() == transpose->graph())
      regions.push_back({producer, order});
    for (const Use& use : m.root()->uses()) {
      if (use.node->graph() == transpose->graph()) regions.push_back({use.node, inverse_permutation(order)});
    }
    Region* best = std::find_if(regions.begin(), regions.end(), std::mem_fn(&Region::gains));
    if (best == regions.end()) Builder::decline();
    best->rebuild(b);
    return m.root();
  }
};

}  // namespace graft::rules
