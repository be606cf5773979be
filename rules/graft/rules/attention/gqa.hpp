#pragma once

#include <graft/rules/attention/read_attention.hpp>
#include <graft/rules/lower/group_query_attention.hpp>

namespace graft::rules {

namespace detail::attention {

struct AfterPast
    : Repeat<Either<ReshapeStep, Op<"Transpose", Inner>, Op<"Expand", Inner, Any>>, Op<"Concat", Given, Any>> {};

struct OwnProjection
    : Repeat<Either<ReshapeStep, Op<"Transpose", Inner>>, Either<Op<"MatMul", Any, Any>, Op<"Add", Any, Const<>>>> {};

/// A cheap pre-filter, so that a UNet's attention is not analysed twice: several queries, no mask, and values that are
/// projected afresh for each head.
inline bool is_no_decoder(const Match<AttentionPattern>& m) {
  Value v = m.maybe<"v">();
  const bool is_plain = m.values<"addend">().empty() && m.values<"subtrahend">().empty() &&
                        m.values<"fill">().empty() && !m.maybe<"unguarded">() && !m.maybe<"unshifted">();
  return is_plain && v && !m.maybe<"flipped">() && v->has_shape() && m.root()->has_shape() && m.root()->dim(-2) != 1 &&
         leading_axes(v) == leading_axes(m.root()) && match<OwnProjection>(v);
}

/// Whether GroupQueryAttention pays for self attention without a past or groups: it must be causal, and have padding, a
/// window, a soft cap or a rotary embedding.
inline bool gains(const Sdpa& a, Builder& b) {
  const bool may_pad = b.may_assume(right_padding) && a.mask.rest != MaskMeaning::Rest::Nothing;
  const MaskMeaning mask = may_pad ? mask_meaning(a.bias, a.logits(), hiding_bias(a.precision)) : a.mask;
  return mask.causal && (mask.padding || mask.window > 0 || a.softcap > 0 ||
                         match<Rotated>(merge_heads(a.query, a.heads, a.queries, a, b)));
}

/// The operator never attends to later keys. The original does in a fully masked row, unless their bias is -inf. So a
/// mask that is more than causal is exact only with -inf, or under `right-padding`.
/// Sinks take all the weight of such a row, so with them any mask is.
inline void settle_mask(Sdpa& a, bool has_sinks, Builder& b) {
  using enum MaskMeaning::Rest;
  if (a.mask.rest == Nothing || (has_sinks && a.mask.causal && !b.may_assume(right_padding))) return;
  if (!b.may_assume(right_padding)) {
    a.mask = exact_mask_meaning(a.bias, a.logits(), -HUGE_VAL);
    b.require(a.mask.causal || !may_hold_padding(a.bias), a.masked_by,
              "GroupQueryAttention is not exact for every padding mask; --assume right-padding allows it");
    b.require(
        !a.mask.causal || a.guarded || !may_see_no_key(a.bias, a.logits(), -HUGE_VAL), a.masked_by,
        "a query may see no key, and GroupQueryAttention then gives zeros for NaN; --assume right-padding allows it");
    return;
  }
  a.mask = mask_meaning(a.bias, a.logits(), hiding_bias(a.precision));
  b.require(!a.mask.causal || a.mask.rest != Other || !may_hide_all(a.bias, a.logits(), hiding_bias(a.precision)),
            a.masked_by, "a query may see no key, and then averages over the later ones too");
  b.assume(right_padding);
  b.leave_padding_unspecified();
}

}  // namespace detail::attention

///   Q ── rotary ───────────────────────┐                               Q, K, V ─┐
///   K ── rotary ── Concat ── repeat ── attention with a causal mask  =>  past ── GroupQueryAttention ── present
///   V ──────────── Concat ── repeat ───┘                               lengths ─┘
struct Gqa : Rule<"gqa", AttentionPattern> {
  static constexpr std::string_view summary = "Fuses a decoder's attention and its cache into GroupQueryAttention";
  static constexpr Stage stage = Stage::Fuse;
  static constexpr std::string_view needs = "GroupQueryAttention";
  static constexpr std::string_view assumption = detail::attention::right_padding;
  static constexpr std::string_view promise = detail::attention::right_padding_promise;
  static constexpr auto promised_sizes = detail::attention::right_padding_sizes;

  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    using namespace detail::attention;
    if (is_no_decoder(m)) Builder::decline();
    Sdpa a;
    Value sinks = nullptr;
    try {
      std::tie(a, sinks) = read_with_sinks(m, b);
    } catch (const Error&) {
      Builder::decline();  // the attention rule gives the same reason
    } catch (const Builder::Declined&) {
      Builder::decline();
    }
    Keys keys(a, true, b);
    keys.split_off_past(a, b);
    const bool borrows = keys.are_borrowed(a, b);
    const bool self = keys.is_cached() || borrows || a.keys() == a.queries;
    if (!keys.is_cached() && keys.heads == a.heads && !match<AfterPast>(a.value) && (!self || !(sinks || gains(a, b))))
      Builder::decline();  // MultiHeadAttention is enough

    b.require(self || a.key->type() == a.precision, "it is computed in {}, and its cache is {}", name_of(a.precision),
              name_of(a.key->type()));
    b.require(a.value->dim(3) == a.head_size(), "the values differ from the keys in size");
    const bool is_foreign =
        borrows || (!self && match<AfterPast>(a.value) && !b.can_replace(keys.key.fresh, {a.query, a.bias}));
    b.require(!is_foreign || b.target().runs("GroupQueryAttention/borrowed"),
              "it reads another layer's cache, which GroupQueryAttention cannot on {}", b.target().name);
    // The assumption would also show that the sizes of a past agree, so it is the better reason.
    if (!self && match<AfterPast>(a.value) && !b.may_assume(right_padding)) settle_mask(a, sinks != nullptr, b);
    b.require(self, keys.key.fresh->producer(),
              "the keys are not provably a past of shape [batch, heads, length, size] and one for each query");
    settle_mask(a, sinks != nullptr, b);
    b.require(a.mask.causal, a.masked_by, "the mask does not provably hide every later key");
    b.require(!a.bias || a.mask.rest != MaskMeaning::Rest::Other || can_represent(a.precision, a.bias->type()),
              "the bias is more precise than the keys");
    if (borrows) return emit_borrowing_gqa(a, keys, sinks, b);
    keys.take_outputs(a, b);
    return emit_gqa(a, keys, sinks, b);
  }
};

}  // namespace graft::rules
