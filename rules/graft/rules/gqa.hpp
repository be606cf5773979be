#pragma once

#include <graft/rules/attention.hpp>
#include <graft/rules/gqa_rotary.hpp>

namespace graft::rules {

namespace detail::attention {

inline constexpr std::string_view right_padding = "right-padding";

inline bool is_given(Value value) { return value->is_input(); }

struct AfterPast : Repeat<Either<ReshapeStep, Op<"Transpose", Inner>, Op<"Expand", Inner, Any>>,
                          Op<"Concat", Where<Any, is_given>, Any>> {};

/// Dynamic quantisation takes its range from every position, the padded ones too.
inline bool is_quantized_next(Value value, int depth = 0) {
  for (const Use& use : value->uses()) {
    if (use.node->op_type().starts_with("DynamicQuantize")) return true;
    if (depth < 8 && is_view(use.node) && is_quantized_next(use.node->output(), depth + 1)) return true;
  }
  return false;
}

/// Whether all that becomes of `value` ends in the match; `value` itself may be an output.
inline bool ends_in(const List<Node>& matched, Value value, int depth = 0) {
  constexpr int deepest = 8;
  for (const Use& use : value ? value->uses() : List<Use>{}) {
    if (matched.contains(use.node) || use.node->is("Shape") || (use.node->is_exit() && depth == 0)) continue;
    if (use.node->is_exit() || depth == deepest) return false;
    for (Value output : use.node->outputs()) {
      if (!ends_in(matched, output, depth + 1)) return false;
    }
  }
  return true;
}

/// With lengths, a short row's new entries land in other slots, so only the caller may see the cache.
inline bool can_take_lengths(const Sdpa& a, const Keys& keys, const List<Node>& matched) {
  if (a.mask.rest != MaskMeaning::Rest::Padding) return false;
  Node root = a.result->producer();
  for (Value present : {keys.key.present, keys.value.present, root->output(1), root->output(2)}) {
    if (!ends_in(matched, present)) return false;
  }
  return !keys.is_cached() || (keys.key.past->is_input() && keys.value.past->is_input());
}

/// Refuses with all that stands in the way, and what would lift it.
inline void require_gqa(const Sdpa& a, bool has_bias, bool could_take_lengths, const Builder& b) {
  const Target& target = b.target();
  std::string missing;
  if (!target.runs("GroupQueryAttention", a.precision)) {
    missing = fmt::format("; it takes no {}", name_of(a.precision));
    if (target.runs("GroupQueryAttention", ElementType::Float16)) missing += " (export the model in float16)";
  }
  if (a.softcap > 0 && !target.runs("GroupQueryAttention/softcap")) missing += "; it has no soft cap";
  if (has_bias && !target.runs("GroupQueryAttention/bias"))
    missing += could_take_lengths ? "; it takes no mask (--assume right-padding needs none)" : "; it takes no mask";
  b.require(missing.empty(), "GroupQueryAttention is not exact on {}{}", target.name, missing);
  b.require_target("GroupQueryAttention", a.precision, a.head_size());
  if (has_bias) b.require_target("GroupQueryAttention/bias", a.precision);
  if (a.softcap > 0) b.require_target("GroupQueryAttention/softcap", a.precision);
}

/// `[batch, keys or more]`: whether a key is a real token.
inline Value real_tokens(const MaskMeaning& mask, Builder& b) {
  return mask.only_ones ? b.op("Equal", {mask.padding, b.scalar(mask.padding->type(), 1)})
                        : b.cast(mask.padding, ElementType::Bool);
}

/// Finite, so that a padded query leaves no NaN in the cache. It is not expanded along the keys, so the operator
/// refuses a mask that is too short.
inline Value padding_bias(const Sdpa& a, Builder& b) {
  Value real = real_tokens(a.mask, b);
  if (real->dim(1) != a.keys()) real = b.op("Slice", {real, b.sizes({0}), b.sizes({a.keys()}), b.sizes({1})});
  Value bias = b.op("Where", {real, b.scalar(a.precision, 0), b.scalar(a.precision, finite_hiding_bias(a.precision))});
  return b.op("Expand", {b.op("Unsqueeze", {bias}, {{"axes", Ints{1, 2}}}), b.sizes({a.queries, 1})});
}

inline Value emit_gqa(Sdpa a, const Keys& keys, const List<Node>& matched, Builder& b) {
  using enum MaskMeaning::Rest;
  constexpr ElementType int32 = ElementType::Int32;
  const bool could_take_lengths = can_take_lengths(a, keys, matched);
  const bool assumed = (could_take_lengths || a.mask.rest == Nothing) && b.assume(right_padding);
  const bool takes_lengths = assumed && could_take_lengths;
  b.require(a.mask.rest == Nothing || takes_lengths || !is_quantized_next(a.result),
            "it changes padded positions, which set the range of the quantisation after it");
  require_gqa(a, a.mask.rest != Nothing && !takes_lengths, could_take_lengths, b);

  // The past's own length means nothing once it is a buffer with room to spare.
  const Dim total = takes_lengths && keys.is_cached() ? a.mask.padding->dim(1) : a.keys();
  Value longest = b.cast(b.sizes({total}), int32);
  // Otherwise every row passes for full, which no real token of a first prompt can tell.
  const bool uneven = takes_lengths && b.target().runs("GroupQueryAttention/uneven-rows");
  Value lengths = uneven
                      ? b.op("ReduceSum", {b.cast(real_tokens(a.mask, b), int32)}, {{"axes", Ints{1}}, {"keepdims", 0}})
                      : longest;
  Value last = b.expand(b.op("Sub", {lengths, b.scalar(int32, 1)}), {a.batch});
  if (a.mask.rest != Other) a.bias = nullptr;
  Value bias = a.mask.rest == Padding && !takes_lengths ? padding_bias(a, b) : full_bias(a, b);

  Values inputs = merged_inputs(a, keys, b);
  inputs.append({keys.key.past, keys.value.past, last, longest, nullptr, nullptr, nullptr, bias});
  Attributes attributes{{"num_heads", a.heads}, {"kv_num_heads", keys.heads}, {"scale", checked_scale(a, b)}};
  if (a.mask.window > 0) attributes.push_back({"local_window_size", a.mask.window});
  if (a.softcap > 0) attributes.push_back({"softcap", a.softcap});
  rotate_inside(inputs, attributes, a, total, assumed, b);

  if (a.mask.rest != Nothing) b.note(std::string(padded_outputs));
  if (keys.is_cached() && a.batch != 1 && a.queries != 1) {
    b.note(
        "ONNX Runtime refuses several new tokens after a past (chunked prefill) in a batch of more than one row; "
        "--skip gqa gives MultiHeadAttention, which has no such limit");
  }
  if (keys.is_cached() && !takes_lengths && b.may_assume(right_padding))
    b.note("the lengths cannot come from a padding mask, so past and present cannot be one buffer");
  if (keys.is_cached() && takes_lengths && !uneven)
    b.note(fmt::format("on {}, a step with a past must have no padding in any row", b.target().name));
  return as_result(keys.emit("com.microsoft::GroupQueryAttention", inputs, 3, attributes, b), a, b);
}

}  // namespace detail::attention

///   Q ── rotary ───────────────────────┐                               Q, K, V ─┐
///   K ── rotary ── Concat ── repeat ── attention with a causal mask  =>  past ── GroupQueryAttention ── present
///   V ──────────── Concat ── repeat ───┘                               lengths ─┘
struct Gqa : Rule<"gqa", detail::attention::Pattern> {
  static constexpr std::string_view summary = "Fuses a decoder's attention and its cache into GroupQueryAttention";
  static constexpr std::string_view needs = "GroupQueryAttention";
  static constexpr std::string_view assumption = detail::attention::right_padding;

  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    using namespace detail::attention;
    Sdpa a;
    try {
      a = read_attention(m, b);
    } catch (const Error&) {
      Builder::decline();  // the attention rule gives the same reason
    }
    Keys keys(a, true, b);
    const bool decoder_like = keys.is_cached() || keys.heads != a.heads || match<AfterPast>(a.value);
    const bool plain = a.mask.rest != MaskMeaning::Rest::Padding && a.mask.window == 0 && a.softcap == 0 &&
                       !match<Rotated>(merge_heads(a.query, a.heads, a.queries, a, b));
    const bool self = keys.key.fresh->dim(2) == a.queries;
    if (!decoder_like && (!a.mask.causal || plain || !self)) Builder::decline();  // MultiHeadAttention says it all

    b.require(self || a.key->type() == a.precision, "it is computed in {}, and its cache is {}", name_of(a.precision),
              name_of(a.key->type()));
    b.require(self, "the keys are not provably a past of shape [batch, heads, length, size] and one for each query");
    b.require(a.mask.causal, "the mask does not provably hide every later key");
    b.require(a.value->dim(3) == a.head_size(), "the values differ from the keys in size");
    b.require(!a.bias || a.mask.rest != MaskMeaning::Rest::Other || holds(a.precision, a.bias->type()),
              "the bias is more precise than the keys");
    keys.take_outputs(a, b);
    return emit_gqa(a, keys, m.nodes(), b);
  }
};

}  // namespace graft::rules
