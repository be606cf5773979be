#pragma once
// Reads the standard's Attention operator, in the subset on which its versions and the runtimes agree.

#include <graft/rules/attention/right_padding.hpp>
#include <graft/rules/attention/sdpa.hpp>

namespace graft::rules::detail::attention {

struct Standard : Op<"Attention", Rest<>> {};

/// Input 0, 1 or 2 as `[batch, heads, length, size]`.
inline Value split_input(Node node, size_t input, Builder& b) {
  Value x = node->input(input);
  if (x->rank() == 4) return x;
  const int64_t heads = required_attribute(node, input == 0 ? "q_num_heads" : "kv_num_heads").as_int();
  return b.transpose(b.reshape(x, {x->dim(0), x->dim(1), heads, divide(x->dim(2), heads)}), {0, 2, 1, 3});
}

/// The keys (1) or values (2) appended to their past, with each head repeated for its query heads.
inline Value attended(Node node, size_t part, int64_t heads, Builder& b) {
  Value x = split_input(node, part, b);
  if (Value past = input_named(node, part == 1 ? "past_key" : "past_value"))
    x = b.op("Concat", {past, x}, {{"axis", 2}});
  if (node->output(part)) b.replace(node->output(part), x);
  const Shape& s = x->shape();
  x = b.expand(b.reshape(x, {s[0], s[1], 1, s[2], s[3]}), {s[0], s[1], divide(heads, s[1]), s[2], s[3]});
  return b.reshape(x, {s[0], heads, s[2], s[3]});
}

/// For a fully masked row, ONNX Runtime 1.24 gives the mean of the values or NaN, and 1.32 gives zeros.
inline void settle_hidden_rows(Sdpa& a, Builder& b) {
  const double lowest = a.precision == ElementType::Float16 ? -65504 : std::numeric_limits<float>::lowest();
  if (!may_see_no_key(a.bias, a.logits(), lowest)) return;
  const auto replace_low = [&](double number) {
    Value is_low = b.op("LessOrEqual", {a.bias, b.scalar(a.precision, lowest)});
    a.bias = b.op("Where", {is_low, b.scalar(a.precision, number), a.bias});
  };
  if (b.may_assume(right_padding) && mask_meaning(a.bias, a.logits(), hiding_bias(a.precision)).padding) {
    b.assume(right_padding);
    b.leave_padding_unspecified();
    return replace_low(finite_hiding_bias(a.precision));  // so that no NaN gets into the cache
  }
  if (!b.uses("Attention/zeros", a.precision)) {
    Builder::keep(fmt::format("a query may see no key, and releases differ in what it then gets; {}",
                              b.target().tested.empty() ? "--assume right-padding may rule that out"
                                                        : "a target that names its release, as in --target "
                                                          "ort-cpu@1.32, or --assume right-padding settles that"));
  }
  replace_low(-HUGE_VAL);
  a.guarded = a.keeps_nan = true;
}

inline void require_ranks(Node node, const Builder& b) {
  const auto require_rank = [&](const char* name, size_t least, size_t most) {
    Value input = input_named(node, name);
    if (input)
      b.require(input->rank() >= least && input->rank() <= most, node, "its {} has rank {}", name, input->rank());
  };
  for (const char* name : {"Q", "K", "V"}) require_rank(name, 3, 4);
  for (const char* name : {"past_key", "past_value"}) require_rank(name, 4, 4);
  require_rank("attn_mask", 1, 4);
}

inline Sdpa read_standard(Node node, Builder& b) {
  require_ranks(node, b);
  b.require(!input_named(node, "nonpad_kv_seqlen"), "runtimes differ in what nonpad_kv_seqlen means");
  b.require(!node->output(3) || node->output(3)->uses().empty(), "its logits or probabilities must be kept");
  if (int_attribute(node, "left_window_size", -1) != -1 || int_attribute(node, "right_window_size", -1) != -1)
    Builder::keep("it has a window");
  Sdpa a;
  a.query = split_input(node, 0, b);
  a.batch = a.query->dim(0);
  a.heads = a.query->dim(1).constant().value_or(0);
  b.require(a.heads > 0, "the number of heads is not known");
  a.queries = a.query->dim(2);
  a.key = attended(node, 1, a.heads, b);
  a.value = attended(node, 2, a.heads, b);
  b.require(a.head_size().is_constant() || node->find_attribute("scale"), node,
            "its scale follows from an open head size");
  a.scale = float_attribute(node, "scale", 1 / std::sqrt(a.head_size().constant().value_or(0)));
  a.softcap = std::max(float_attribute(node, "softcap", 0), 0.0);
  a.result = node->output();
  if (node->input(0)->rank() == 3) a.result_order = {0, 1, 2, 3};
  a.precision = common_float(a.query->type(), a.value->type());

  const bool causal = int_attribute(node, "is_causal", 0) != 0;
  Value mask = input_named(node, "attn_mask");
  b.require(a.softcap == 0 || (!mask && !causal), "runtimes differ in whether its soft cap or its mask comes first");
  Value shown = b.scalar(a.precision, 0);
  if (mask) {
    b.require(b.opset() < 24 || b.simplest(mask->dim(-1)) == a.keys(), "its mask may be shorter than its keys");
    a.bias = b.reshape(mask, padded_to(mask->shape(), 4));
    a.bias = mask->type() == ElementType::Bool ? b.op("Where", {a.bias, shown, b.scalar(a.precision, -HUGE_VAL)})
                                               : b.cast(a.bias, a.precision);
  }
  if (causal) {
    b.require(node->input(1)->dim(-2) == a.queries,
              "runtimes differ in what is_causal means for more keys than queries");
    Value positions = b.range(a.keys() - a.queries, a.keys(), {1, 1, a.queries, 1});
    Value ahead = b.op("Greater", {b.range(0, a.keys(), {a.keys()}), positions});
    a.bias = b.op("Where", {ahead, b.scalar(a.precision, -HUGE_VAL), a.bias ? a.bias : shown});
  }
  settle_hidden_rows(a, b);
  a.mask = exact_mask_meaning(a.bias, a.logits(), hiding_bias(a.precision));
  return a;
}

}  // namespace graft::rules::detail::attention
