#pragma once

#include <graft/rules/attention/read_attention.hpp>
#include <graft/rules/lower/choose.hpp>
#include <graft/rules/lower/multi_head_attention.hpp>
#include <graft/rules/lower/standard_attention.hpp>

namespace graft::rules {

///   Q ── views, scale ──┐
///   K ── views, scale ── MatMul ── scale, masks ── Softmax ── NaN guard ──┐        Q ─┐
///   V ── views ───────────────────────────────────────────────────────── MatMul  =>  K ─ MultiHeadAttention
///                                                                                    V ─┘
struct Attention : Rule<"attention", AttentionPattern> {
  static constexpr std::string_view summary = "Fuses attention into MultiHeadAttention, or the standard's Attention";
  static constexpr Stage stage = Stage::Fuse;
  static constexpr std::string_view follows = "gqa";
  static constexpr std::string_view description = Sdpa::name;
  static constexpr std::string_view needs = "MultiHeadAttention or Attention-23";
  static constexpr std::string_view assumption = detail::attention::non_empty;
  static constexpr std::string_view promise = "attention never gets an empty tensor";
  static constexpr std::string_view fused_ops =
      "Attention com.microsoft::Attention com.microsoft::GroupQueryAttention com.microsoft::MultiHeadAttention";
  static constexpr bool is_essential = true;

  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    using namespace detail::attention;
    const auto lowering = choose_lowering<Sdpa>(
        b.target(), {{"Attention-23", {"Attention", as_standard_attention}},
                     {"MultiHeadAttention", {"com.microsoft::MultiHeadAttention", as_multi_head_attention}}});
    if (m.root()->producer()->is(lowering.op)) Builder::decline();
    Sdpa a = read_attention(m, b);
    b.require(!(b.may_be_zero(a.head_size()) || b.may_be_zero(a.value->dim(3))) || b.assume(non_empty),
              "its heads may have a size of 0, which the operator refuses; --assume non-empty gives that up");
    if (a.bias && a.mask.rest != MaskMeaning::Rest::Nothing) a.precision = common_float(a.precision, a.bias->type());
    Value fused = lowering.write(a, b);
    return as_result(fused, a, b);
  }
};

}  // namespace graft::rules
