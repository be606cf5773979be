#pragma once

#include <graft/core.hpp>

namespace graft::rules {

namespace detail::folding {

struct Padded : Op<"Pad", Var<"x">, Optional<>, Optional<Var<"fill", Scalar<>>>, AttrVar<"pads", "extra">,
                   Attr<"mode", "constant">, As<"pad">> {};
struct PaddedWindow : Either<Op<"Conv", Padded, Rest<>>, Op<"AveragePool|MaxPool", Padded>> {};

/// Whether no element can be below `fill`, so that it never is the maximum of a window.
inline bool is_at_least(Value value, double fill) {
  Node node = value->producer();
  if (node && node->is("Clip")) return node->input(1) && !node->input(2) && node->input(1)->scalar() >= fill;
  return node && fill <= 0 && (node->is("Relu") || node->is("Sigmoid") || node->is("HardSigmoid"));
}

/// Pooling refuses an empty image, and pads that are as wide as its window.
inline bool pooling_takes(Node pool, Value x, const Ints& pads, const Builder& b) {
  const Ints kernel = ints_attribute(pool, "kernel_shape", {});
  bool takes = 2 * kernel.size() == pads.size() && pool->outputs().size() == 1 &&
               int_attribute(pool, "ceil_mode", 0) == 0 &&
               ints_attribute(pool, "dilations", Ints(kernel.size(), 1)) == Ints(kernel.size(), 1);
  for (size_t index = 0; takes && index < pads.size(); ++index)
    takes = pads[index] < kernel[index % kernel.size()] && !b.may_be_zero(x->shape()[2 + index % kernel.size()]);
  return takes;
}

}  // namespace detail::folding

struct FoldPad : Rule<"fold-pad", detail::folding::PaddedWindow> {
  static constexpr std::string_view summary = "Moves a Pad into the pads of a Conv or pooling";
  static constexpr Stage stage = Stage::Lower;

  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    using namespace detail::folding;
    Node window = m.root()->producer();
    Value x = m.value<"x">();
    const Ints extra = m.attribute<"extra">().ints;  // the starts of all axes, then their ends
    const size_t rank = x->has_shape() ? x->rank() : 0;
    if (rank < 3 || extra.size() != 2 * rank || required_attribute(window, "auto_pad").as_string().starts_with("SAME"))
      Builder::decline();
    const Ints own = ints_attribute(window, "pads", Ints(2 * (rank - 2)));
    Ints pads = own;
    for (size_t index = 0; index < extra.size(); ++index) {
      const size_t axis = index % rank;
      if (extra[index] < 0 || (axis < 2 && extra[index] > 0) || pads.size() != 2 * (rank - 2)) Builder::decline();
      if (axis >= 2) pads[index / rank * (rank - 2) + axis - 2] += extra[index];
    }
    const double fill =
        m.maybe<"fill">() ? m.maybe<"fill">()->scalar().value_or(NAN) : float_attribute(m.node<"pad">(), "value", 0);
    if (window->is("MaxPool") ? !is_at_least(x, fill) : fill != 0) Builder::decline();
    if (!window->is("Conv") && !pooling_takes(window, x, pads, b)) Builder::decline();
    Attributes changed{{"pads", pads}, {"auto_pad", "NOTSET"}};
    if (window->is("AveragePool")) {
      if (b.opset() < 7 || (own != Ints(own.size()) && int_attribute(window, "count_include_pad", 0) == 0))
        Builder::decline();
      changed.push_back({"count_include_pad", 1});
    }
    return b.copy(window, {{"X", x}}, changed);
  }
};

}  // namespace graft::rules
