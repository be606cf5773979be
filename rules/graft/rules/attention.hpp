#pragma once

#include <graft/rules/attention_masks.hpp>

namespace graft::rules {

namespace attention {

/// A plain matrix is a layer's weight: Linear, Softmax, Linear is no attention. An unknown rank is left to the rule.
inline bool is_batched(Value value) { return !value->has_shape() || value->rank() >= 3; }

struct Scores : Op<"MatMul", Var<"q", Where<Any, is_batched>>, Var<"k", Where<Any, is_batched>>> {};

struct LogitStep
    : Either<FloatCastStep, ReshapeStep, Op<"Mul", Inner, Any>, Op<"Div", Inner, Any>, Op<"Add", Inner, Any>,
             Op<"Sub", Inner, Any>, Op<"Where", Any, Inner, Any>, Op<"Where", Any, Any, Inner>> {};

struct Softmax : Op<"Softmax", Repeat<Each<"chain", LogitStep>, Each<"chain", Scores>, 0, 12>, Attr<"axis", -1>> {};

struct NanGuard : Op<"Where", Op<"IsNaN", Var<"unguarded">>, Scalar<0>, Var<"unguarded", Inner>> {};

struct Probabilities : Repeat<Each<"chain", Either<FloatCastStep, ReshapeStep, NanGuard>>, Each<"chain", Softmax>> {};

struct Pattern : Op<"MatMul", Probabilities, Var<"v", Where<Any, is_batched>>> {};

}  // namespace attention

///   Q ── views, scale ──┐
///   K ── views, scale ── MatMul ── scale, masks ── Softmax ── NaN guard ──┐        Q ─┐
///   V ── views ───────────────────────────────────────────────────────── MatMul  =>  K ─ MultiHeadAttention
///                                                                                    V ─┘
struct Attention : Rule<"attention", attention::Pattern> {
  static constexpr std::string_view summary = "Fuses scaled dot-product attention into MultiHeadAttention";

  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    using namespace attention;
    using ScaleOrView = Either<ScaleStep<"scale">, Rearrangement>;
    const Values chain = m.values<"chain">();
    const Logits logits(chain, m.root(), b);
    const Operand q = bare<ScaleOrView>(m.value<"q">(), b);
    const Operand k = bare<ScaleOrView>(m.value<"k">(), b);
    const Operand v = bare<Rearrangement>(m.value<"v">(), b);

    Sdpa a;
    const Shape leading = leading_axes(m.root());
    a.heads = count_heads(leading, {q.value, v.value});
    a.batch = divide(product(leading), a.heads);
    a.queries = m.root()->dim(-2);
    a.query = per_head(q.value, logits.leading, a, b);
    a.key = b.transpose(per_head(k.value, logits.leading, a, b), {0, 1, 3, 2});
    a.value = per_head(v.value, leading, a, b);
    require_same_split(a, b);
    a.scale = q.scale * k.scale * logits.scale;
    a.guarded = logits.guarded;
    a.result_type = m.root()->type();
    a.precision = common_float(chain.back()->type(), a.result_type);  // logits that were upcast stay so
    add_masks(logits.masks, a, b);
    return b.reshape(emit_attention(a, b), m.root()->shape());
  }
};

}  // namespace graft::rules
