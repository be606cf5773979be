#pragma once

#include <graft/rules/attention.hpp>
#include <graft/rules/gqa_operator.hpp>

namespace graft::rules {

namespace detail::attention {

struct AfterPast
    : Repeat<Either<ReshapeStep, Op<"Transpose", Inner>, Op<"Expand", Inner, Any>>, Op<"Concat", Given, Any>> {};

struct OwnProjection
    : Repeat<Either<ReshapeStep, Op<"Transpose", Inner>>, Either<Op<"MatMul", Any, Any>, Op<"Add", Any, Const<>>>> {};

/// A quick look that spares a UNet's blocks a second reading: several queries, no mask, and fresh values for each head.
inline bool is_no_decoder(const Match<Pattern>& m) {
  Value v = m.maybe<"v">();
  for (Value step : m.values<"chain">()) {
    if (step->producer()->is("Add") || step->producer()->is("Sub") || step->producer()->is("Where")) return false;
  }
  return v && !m.maybe<"flipped">() && v->has_shape() && m.root()->has_shape() && m.root()->dim(-2) != 1 &&
         leading_axes(v) == leading_axes(m.root()) && match<OwnProjection>(v);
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
    if (is_no_decoder(m)) Builder::decline();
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
    b.require(self, keys.key.fresh->producer(),
              "the keys are not provably a past of shape [batch, heads, length, size] and one for each query");
    b.require(a.mask.causal, a.masked_by, "the mask does not provably hide every later key");
    b.require(a.mask.rest != MaskMeaning::Rest::Other || !may_hide_all(a.bias, a.logits(), hiding_bias(a.precision)),
              a.masked_by, "a query may see no key, and then averages over the later ones too");
    b.require(a.value->dim(3) == a.head_size(), "the values differ from the keys in size");
    b.require(!a.bias || a.mask.rest != MaskMeaning::Rest::Other || holds(a.precision, a.bias->type()),
              "the bias is more precise than the keys");
    keys.take_outputs(a, b);
    return emit_gqa(a, keys, b);
  }
};

}  // namespace graft::rules
