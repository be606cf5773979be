#pragma once
// What is added to attention's logits, or put in their place.

#include <graft/analysis/mask.hpp>
#include <graft/rules/attention_heads.hpp>

namespace graft::rules::detail::attention {

/// One Add, Sub or Where on the logits.
struct Mask {
  Node node;
  /// The addend, or the condition.
  Value value;
  /// The leading axes that it broadcasts over.
  Shape leading;
  /// What multiplies an addend on its way to Softmax.
  double factor = 1;
  /// Of a Where: what Softmax sees in place of a hidden logit, and the condition under which it does.
  double fill = 0;
  bool hides_where_true = false;

  bool selects() const { return node->is("Where"); }

  /// As the bias that it amounts to.
  std::optional<Triangle> triangle(const Dim& queries, const Dim& keys) const {
    const auto found = triangle_of(value, queries, keys);
    if (!found) return std::nullopt;
    const auto as_bias = [&](double element) {
      if (!selects()) return element * factor;
      return (element != 0) == hides_where_true ? fill : 0;
    };
    return Triangle{as_bias(found->up_to_diagonal), as_bias(found->beyond_diagonal)};
  }
};

/// Whether a bias leaves a key without weight whatever its logit, short of one that nearly overflows.
inline bool hides(double bias, ElementType type) { return bias <= (type == ElementType::Float16 ? -3e4 : -1e30); }

/// `masks` come innermost first. Zeros are dropped, a lone causal mask becomes the flag, and the rest the bias.
inline void add_masks(const List<Mask>& masks, Sdpa& a, Builder& b) {
  const Dim keys = a.value->dim(2);
  List<Mask> active;
  for (const Mask& mask : masks) {
    const auto triangle = mask.triangle(a.queries, keys);
    const bool shows_the_past = triangle && triangle->up_to_diagonal == 0;
    if (shows_the_past && triangle->beyond_diagonal == 0) continue;
    a.causal = active.empty() && shows_the_past && a.queries == keys &&
               hides(triangle->beyond_diagonal, mask.node->output()->type());
    active.push_back(mask);
  }
  if (a.causal) return;
  for (const Mask& mask : active) a.precision = common_float(a.precision, mask.node->output()->type());
  for (const Mask& mask : active) {
    Value term = per_head(mask.value, mask.leading, a, b);
    if (!mask.selects()) {
      term = b.scale(b.cast(term, a.precision), mask.factor);
      a.bias = a.bias ? b.op("Add", {a.bias, term}) : term;
      continue;
    }
    // Adding equals replacing only for a number that swallows the logit.
    b.require(hides(mask.fill, ElementType::Float32), "{} puts {} in place of a logit, which no bias can do",
              mask.node->describe(), mask.fill);
    Value shown = a.bias ? a.bias : b.scalar(a.precision, 0);
    Value hidden = b.scalar(a.precision, mask.fill);
    a.bias = mask.hides_where_true ? b.op("Where", {term, hidden, shown}) : b.op("Where", {term, shown, hidden});
  }
}

}  // namespace graft::rules::detail::attention
