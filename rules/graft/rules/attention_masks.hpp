#pragma once
// What is added to attention's logits, or put in their place.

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
};

inline constexpr double swallows_any_logit = -1e30;

/// A fill that swallows any logit. A row that is all hidden attends to its highest fills, so they keep their order.
inline double lowered_fill(double fill, const List<Mask>& masks) {
  List<double> higher;
  for (const Mask& mask : masks) {
    if (mask.selects() && mask.fill > fill && !higher.contains(mask.fill)) higher.push_back(mask.fill);
  }
  return std::min(fill, swallows_any_logit * static_cast<double>(higher.size() + 1));
}

/// Makes `masks`, which come innermost first, one bias of `type` or wider, and works out what that does.
inline void add_masks(const List<Mask>& masks, ElementType type, Sdpa& a, Builder& b) {
  bool swallows = true;
  bool adds = false;
  bool lowers = false;
  a.bias = nullptr;
  for (const Mask& mask : masks) type = common_float(type, mask.node->output()->type());
  for (const Mask& mask : masks) {
    Value term = per_head(mask.value, mask.leading, a, b);
    if (!mask.selects()) {
      if (uniform_number(term) == 0.0) continue;
      adds = true;
      term = b.scale(b.cast(term, type), mask.factor);
      a.bias = a.bias ? b.op("Add", {a.bias, term}) : term;
      continue;
    }
    b.require(mask.fill <= hiding_bias(a.precision), mask.node, "it puts {} in place of a logit, which no bias can do",
              mask.fill);
    // Adding equals replacing, even in a row that is all hidden, for a number that swallows the logit. float16 has
    // none.
    const bool half = type == ElementType::Float16;
    swallows = swallows && (!half || mask.fill <= swallows_any_logit);
    Value shown = a.bias ? a.bias : b.scalar(type, 0);
    const double fill = half ? mask.fill : lowered_fill(mask.fill, masks);
    lowers = lowers || fill < mask.fill;
    Value hidden = b.scalar(type, fill);
    a.bias = mask.hides_where_true ? b.op("Where", {term, hidden, shown}) : b.op("Where", {term, shown, hidden});
  }
  a.mask = mask_meaning(a.bias, a.logits(), hiding_bias(a.precision));
  // In float16, rounding decides what is left of the logits in a row that is all hidden. Fused kernels round less.
  const bool rounds = type == ElementType::Float16 && a.mask.rest != MaskMeaning::Rest::Nothing;
  if (rounds && (swallows || a.mask.rest == MaskMeaning::Rest::Padding)) b.leave_padding_unspecified();
  // An addend that hides keys too cannot be kept in order with the fills.
  if (lowers && adds && a.mask.rest != MaskMeaning::Rest::Nothing) b.leave_padding_unspecified();
  if (!swallows && a.mask.rest == MaskMeaning::Rest::Other) add_masks(masks, ElementType::Float32, a, b);
}

}  // namespace graft::rules::detail::attention
