#pragma once
// Sdpa as ONNX Runtime's MultiHeadAttention.

#include <graft/rules/attention/keys.hpp>
#include <graft/rules/lower/empty_guard.hpp>
#include <graft/rules/lower/group_folding.hpp>

namespace graft::rules::detail::attention {

/// Whether it is a projected query on a cache that the caller gives, as in a decoding step's cross attention, and that
/// cache would be copied in case its batch broadcasts. The copy takes longer than the attention.
inline bool would_copy_given_cache(const Sdpa& a, const Keys& keys, const Builder& b) {
  struct Projected
      : Repeat<Either<ReshapeStep, Op<"Transpose", Inner>, Op<"Add", Inner, Const<>>>, Op<"MatMul", Any, Const<>>> {};
  const auto may_broadcast = [&](Value x) { return b.simplest(x->dim(0)) != b.simplest(a.batch); };
  return keys.are_held_by_head() && keys.key.fresh->is_input() && keys.value.fresh->is_input() &&
         (may_broadcast(keys.key.fresh) || may_broadcast(keys.value.fresh)) && match<Projected>(a.query);
}

inline Value as_multi_head_attention(Sdpa& a, Builder& b) {
  using Kernel = EmptyGuard::Kernel;
  require_no_soft_cap(a, b);
  b.require_target("MultiHeadAttention", a.precision, a.head_size());
  // Without a past, repeating the keys costs no more than folding.
  Keys keys(a, a.keys() != a.queries && b.target().runs("MultiHeadAttention/folded"), b);
  const bool folds = keys.heads != a.heads;
  const bool same_sizes = a.value->dim(3) == a.head_size();  // needed for a past, and for 4-D keys
  const bool takes_past = same_sizes && (!folds || b.target().runs("MultiHeadAttention/folded-past"));
  if (takes_past && !EmptyGuard(a, Kernel::Plain, b).is_needed()) keys.split_off_past(a, b);
  b.require(b.target().runs("MultiHeadAttention/copied-cache") || !would_copy_given_cache(a, keys, b),
            "each step would copy the keys and values in case they broadcast, which is slower on {}", b.target().name);
  Attributes attributes{{"num_heads", keys.heads}};
  const bool is_causal = take_causal_flag(a, !folds && (keys.is_cached() || a.keys() == a.queries));
  if (is_causal) attributes.push_back({"unidirectional", 1});

  const GroupFolding folding(a, keys.heads);
  const EmptyGuard guard(a, a.bias || keys.is_cached() ? Kernel::Plain : Kernel::Tiled, b);
  const Values kv = same_sizes && keys.are_held_by_head() ? keys.by_head(a, b) : keys.merged(a, b);
  const Values in = guard.widened({folding.query(b), kv[0], kv[1], folding.bias(b)}, b);
  const NamedInputs inputs{{"query", in[0]},
                           {"key", in[1]},
                           {"value", in[2]},
                           {"attention_bias", in[3]},
                           {"past_key", keys.key.past},
                           {"past_value", keys.value.past}};
  Value result = keys.emit("com.microsoft::MultiHeadAttention", inputs, 1, attributes, a, b);
  return folding.unfolded(guard.narrowed(result, folding.result_shape(), b), b);
}

}  // namespace graft::rules::detail::attention
