#pragma once
// Recognises grouped key and value heads (repeat_kv), and a KV cache that new tokens extend.

#include <graft/analysis/copies.hpp>
#include <graft/rules/attention/sdpa.hpp>

namespace graft::rules::detail::attention {

/// Keys or values, `[batch, heads, length, size]`. `fresh` has those after the past, or all of them if there is none.
struct Sequence {
  Value fresh = nullptr;
  Value past = nullptr;
  /// The model's concatenation of the two, perhaps with batch and heads on one axis.
  Value present = nullptr;
};

struct Keys {
  int64_t heads;
  Sequence key;
  Sequence value;

  /// With `grouped`, undoes repeats to find the fewest key heads. The past is not split off yet.
  Keys(const Sdpa& a, bool grouped, Builder& b) : heads(a.heads), key{a.key}, value{a.value} {
    constexpr int64_t most_repeats = 4096;  // the head count comes from the file, and may be absurd
    for (int64_t repeats = std::min(a.heads, most_repeats); grouped && repeats > 1 && heads == a.heads; --repeats) {
      const auto unrepeated = [&](Value x) -> Value {
        const auto found = without_repeats(b.expand(x, {x->dim(0), a.heads, x->dim(2), x->dim(3)}), 1, repeats);
        return found ? b.transpose(b.reshape(found->value, found->shape), found->permutation) : nullptr;
      };
      Value k = a.heads % repeats == 0 ? unrepeated(a.key) : nullptr;
      Value v = k ? unrepeated(a.value) : nullptr;
      if (v) std::tie(heads, key.fresh, value.fresh) = std::tuple(a.heads / repeats, k, v);
    }
  }

  /// For an operator that extends the KV cache itself, which it can only if neither keys nor values may broadcast.
  void split_off_past(const Sdpa& a, Builder& b) {
    const Sequence k = with_cache(key.fresh, a, b);
    const Sequence v = with_cache(value.fresh, a, b);
    if (k.past && v.past && k.present != v.present) std::tie(key, value) = std::tuple(k, v);
  }

  /// Whether keys and values are a past and new entries that an earlier layer has joined, as in Gemma 3n.
  bool are_borrowed(const Sdpa& a, const Builder& b) const {
    const auto is_extended = [&](Value all) {
      const auto found = match<Op<"Concat", Any, Var<"fresh">, Attr<"axis", 2>>>(all);
      return found && all->type() == a.precision && all->shape() == Shape{a.batch, heads, a.keys(), a.head_size()} &&
             found->value<"fresh">()->dim(2) == a.queries && !b.can_replace(all, {a.query, a.bias});
    };
    return !is_cached() && is_extended(key.fresh) && is_extended(value.fresh);
  }

  bool is_cached() const { return key.past != nullptr; }

  /// A prefill-only model has no past, and outputs its keys and values as the present.
  void take_outputs(const Sdpa& a, const Builder& b) {
    const auto is_present = [&](Value x) {
      return x->is_output() && x->type() == a.precision &&
             x->shape() == Shape{a.batch, heads, a.queries, a.head_size()} &&
             match<Op<"Transpose", Any, Attr<"perm", 0, 2, 1, 3>>>(x) && b.can_replace(x, {a.query, a.bias});
    };
    if (is_cached() || key.fresh == value.fresh || !is_present(key.fresh) || !is_present(value.fresh)) return;
    key.present = key.fresh;
    value.present = value.fresh;
  }

  /// Key and value as `[batch, length, heads · size]`.
  Values merged(const Sdpa& a, Builder& b) const {
    const Dim length = is_cached() ? a.queries : a.keys();
    return {merge_heads(key.fresh, heads, length, a, b), merge_heads(value.fresh, heads, length, a, b)};
  }

  /// Whether the model has them as `[batch, heads, length, size]` without a Transpose, as it would a KV cache.
  bool are_held_by_head() const {
    struct Transposed : Repeat<Either<ReshapeStep, Op<"Expand", Inner, Any>>, Op<"Transpose", Any>> {};
    return !is_cached() && heads > 1 && !match<Transposed>(key.fresh) && !match<Transposed>(value.fresh);
  }

  /// Key and value as `[batch, heads, length, size]`.
  Values by_head(const Sdpa& a, Builder& b) const {
    Values parts;
    for (Value x : {key.fresh, value.fresh}) {
      Value whole = parts.push_back(b.expand(b.cast(x, a.precision), {a.batch, heads, a.keys(), x->dim(3)}));
      if (whole->producer() && whole->producer()->is("Expand") && !x->shape().contains(1))
        b.note("keys or values are copied in case they broadcast; --assume equal-names may rule that out");
    }
    return parts;
  }

  /// Returns the operator's first output. Its outputs 1 and 2 replace the present key and value.
  Value emit(const char* op, const NamedInputs& inputs, size_t outputs, Attributes attributes, const Sdpa& a,
             Builder& b) const {
    // The operators read a scale of 0 as "the default", and tiled kernels assume that scaling preserves which logit is
    // largest.
    b.require(a.scale > 0 && std::isnormal(static_cast<float>(a.scale)), a.scaled_by,
              "the scale is {}, and must be positive", static_cast<float>(a.scale));
    attributes.push_back({"scale", a.scale});
    if (a.softcap > 0) attributes.push_back({"softcap", a.softcap});
    const Values results = b.op_with_outputs(op, inputs, is_cached() ? 3 : outputs, attributes);
    for (size_t part = 1; part < 3 && key.present; ++part) {
      Value old = (part == 1 ? key : value).present;
      b.replace(old, old->rank() == 4 ? results[part] : b.reshape(results[part], old->shape()));
    }
    return results[0];
  }

 private:
  Sequence with_cache(Value all, const Sdpa& a, Builder& b) const {
    struct Cache : Repeat<ReshapeStep, Var<"present", Op<"Concat", Var<"past">, Var<"fresh">, Attr<"axis", -2>>>> {};
    const auto found = match<Cache>(all);
    if (!found || all->type() != a.precision || all->shape() != Shape{a.batch, heads, a.keys(), all->dim(3)}) return {};
    Value past = found->value<"past">();
    Value present = found->value<"present">();
    const Dim old_length = a.keys() - a.queries;
    const bool fits = present->rank() == 4 ? present->shape() == all->shape() : present->dim(-1) == all->dim(3);
    if (!fits || b.simplest(past->dim(-2)) != old_length || present->dim(-2) != a.keys() ||
        !b.can_replace(present, {a.query, a.bias}))
      return {};
    const auto shaped = [&](Value x, const Dim& length) { return b.reshape(x, {a.batch, heads, length, all->dim(3)}); };
    return {shaped(found->value<"fresh">(), a.queries), shaped(past, old_length), present};
  }
};

}  // namespace graft::rules::detail::attention
