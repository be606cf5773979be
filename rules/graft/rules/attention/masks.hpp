#pragma once
// Attention masks: values that are added to the logits, or that replace them.

#include <graft/rules/attention/heads.hpp>
#include <graft/rules/attention/right_padding.hpp>

namespace graft::rules::detail::attention {

/// One Add, Sub or Where on the logits.
struct Mask {
  Node node;
  /// The addend, or the condition.
  Value value;
  /// The leading axes that it broadcasts over.
  Shape leading;
  /// The factor that an addend is scaled by before it reaches Softmax.
  double factor = 1;
  /// For a Where: what Softmax sees in place of a masked logit, and which value of the condition masks it.
  double fill = 0;
  bool hides_where_true = false;

  bool selects() const { return node->is("Where"); }
};

inline constexpr double swallows_any_logit = -1e30;

/// Lowers a fill value until it absorbs any logit that is added to it. A fully masked row attends to its highest fills,
/// so they keep their order.
inline double lowered_fill(double fill, const List<Mask>& masks) {
  List<double> higher;
  for (const Mask& mask : masks) {
    if (mask.selects() && mask.fill > fill && !higher.contains(mask.fill)) higher.push_back(mask.fill);
  }
  return std::min(fill, swallows_any_logit * static_cast<double>(higher.size() + 1));
}

/// With an additive mask too, fills cannot be lowered: which is higher is known only at run time. So each fully masked
/// row is made to attend uniformly to its highest entries.
inline Value with_hidden_rows_levelled(Value bias, Builder& b) {
  const auto number = [&](double value) { return b.scalar(bias->type(), value); };
  Value top = row_maxima(bias, b);
  Value is_hidden = b.op("And", {b.op("Not", {b.op("Greater", {top, number(hiding_bias(bias->type()))})}),
                                 b.op("Greater", {top, number(swallows_any_logit)})});
  Value levelled = b.op("Where", {b.op("Less", {bias, top}), number(-HUGE_VAL), number(swallows_any_logit)});
  return b.op("Where", {is_hidden, levelled, bias});
}

/// No float16 number absorbs a logit, so a fully masked row gets a query of zeros, which makes its logits equal.
inline Value with_hidden_queries_zeroed(const Sdpa& a, Builder& b) {
  const Ints by_token{0, 2, 1, 3};  // in this layout the transposes cancel
  Value sees_a_key = b.op("Greater", {row_maxima(a.bias, b), b.scalar(a.bias->type(), hiding_bias(a.precision))});
  Value zero = b.scalar(a.query->type(), 0);
  return b.transpose(b.op("Where", {b.transpose(sees_a_key, by_token), b.transpose(a.query, by_token), zero}),
                     by_token);
}

/// Combines `masks`, which come innermost first, into one bias of `type` or wider, and analyses its meaning.
inline void add_masks(const List<Mask>& masks, ElementType type, Sdpa& a, Builder& b) {
  List<Mask> effective;
  bool adds = false;
  for (const Mask& mask : masks) {
    type = common_float(type, mask.node->output()->type());
    if (!mask.selects() && uniform_number(mask.value) == 0.0) continue;
    effective.push_back(mask);
    adds = adds || !mask.selects();
  }
  const bool half = type == ElementType::Float16;
  bool leaves_logits = false;
  a.bias = nullptr;
  for (const Mask& mask : effective) {
    Value term = per_head(mask.value, mask.leading, a, b);
    if (!mask.selects()) {
      term = b.scale(b.cast(term, type), mask.factor);
      a.bias = a.bias ? b.op("Add", {a.bias, term}) : term;
      continue;
    }
    b.require(mask.fill <= hiding_bias(a.precision), mask.node, "it puts {} in place of a logit, which no bias can do",
              mask.fill);
    // Adding a fill equals replacing the logit by it, even in a fully masked row, if the fill absorbs the logit.
    // float16 has no such number, and there the sum must not overflow.
    double fill = adds ? mask.fill : lowered_fill(mask.fill, masks);
    if (half) fill = std::isinf(mask.fill) ? mask.fill : std::max(mask.fill, finite_hiding_bias(type));
    leaves_logits = leaves_logits || fill > swallows_any_logit;
    Value shown = a.bias ? a.bias : b.scalar(type, 0);
    Value hidden = b.scalar(type, fill);
    a.bias = mask.hides_where_true ? b.op("Where", {term, hidden, shown}) : b.op("Where", {term, shown, hidden});
  }
  a.mask = exact_mask_meaning(a.bias, a.logits(), hiding_bias(a.precision));
  if ((!half && !leaves_logits) || !may_see_no_key(a.bias, a.logits(), hiding_bias(a.precision))) return;
  if (!half) {
    a.bias = with_hidden_rows_levelled(a.bias, b);
    return;
  }
  const bool zeroes = leaves_logits && !b.may_assume(right_padding);
  if (zeroes) a.query = with_hidden_queries_zeroed(a, b);
  if (!zeroes || effective.size() > 1)
    b.leave_padding_unspecified("in float16, a query that sees no key gets what the runtime's rounding leaves");
}

}  // namespace graft::rules::detail::attention
