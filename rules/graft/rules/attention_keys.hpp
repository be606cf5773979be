#pragma once
// Where attention's keys and values come from: fewer heads that are repeated, and a cache that new tokens extend.

#include <graft/rules/sdpa.hpp>

namespace graft::rules::detail::attention {

/// `x` is `[batch, heads, length, size]`. If each run of `repeats` heads is one head of an earlier value, however that
/// was copied, this is that value as `[batch, heads / repeats, length, size]`; else null.
inline Value before_repeating(Value x, int64_t repeats, Builder& b) {
  const Shape fewer{x->dim(0), divide(x->dim(1), repeats), x->dim(2), x->dim(3)};
  const auto ordered = [](const Shape& shape, const Ints& order) {
    Shape result(order.size());
    for (size_t axis = 0; axis < order.size(); ++axis) result[static_cast<size_t>(order[axis])] = shape[axis];
    return result;
  };
  for (const Ints& order : {Ints{0, 1, 2, 3}, Ints{0, 2, 1, 3}, Ints{0, 1, 3, 2}}) {
    Elements elements;
    Value source = nullptr;
    const bool found = elements.all([&] {
      const Shape own = elements.index_within(fewer);
      const auto offset = [&](const Shape& index) { return offset_in(ordered(fewer, order), ordered(index, order)); };
      const auto arrives = [&](const Place& place) {
        const auto heads_off = divide_exactly(place.offset() - offset(own), offset({0, 1, 0, 0}));
        return product(place.value->shape()) == product(fewer) && heads_off && elements.proves_equal(*heads_off, 0);
      };
      std::optional<Place> place = Place{x, {own[0], own[1] * repeats + elements.index_below(repeats), own[2], own[3]}};
      while (place && !arrives(*place)) place = elements.source_of(*place);
      if (place && !source) source = place->value;
      return place && place->value == source;
    });
    if (found && source) return b.transpose(b.reshape(source, ordered(fewer, order)), order);
  }
  return nullptr;
}

/// Keys or values, `[batch, heads, length, size]`. With a cache, `all` is `past` and then `fresh`.
struct Sequence {
  Value all = nullptr;
  Value fresh = nullptr;
  Value past = nullptr;
  /// The Concat that makes `all`, perhaps with batch and heads on one axis.
  Value present = nullptr;
};

struct Keys {
  int64_t heads;
  Sequence key;
  Sequence value;

  /// With `grouped`, the fewest heads that there are.
  Keys(const Sdpa& a, bool grouped, Builder& b) : heads(a.heads), key{a.key, a.key}, value{a.value, a.value} {
    const auto whole = [&](Value x) { return b.expand(x, {a.batch, a.heads, a.keys(), x->dim(3)}); };
    for (int64_t repeats = a.heads; grouped && repeats > 1 && heads == a.heads; --repeats) {
      Value k = a.heads % repeats == 0 ? before_repeating(whole(a.key), repeats, b) : nullptr;
      Value v = k ? before_repeating(whole(a.value), repeats, b) : nullptr;
      if (!v) continue;
      heads = a.heads / repeats;
      key = {k, k};
      value = {v, v};
    }
    const Sequence k = with_cache(key.all, a, b);
    const Sequence v = with_cache(value.all, a, b);
    if (!k.past || !v.past || k.present == v.present) return;
    key = k;
    value = v;
  }

  bool is_cached() const { return key.past != nullptr; }

  /// A model for the first prompt has no past, and gives its keys and values out as the present.
  void take_outputs(const Sdpa& a, const Builder& b) {
    const auto is_present = [&](Value x) {
      return x->is_output() && x->type() == a.precision &&
             x->shape() == Shape{a.batch, heads, a.queries, a.head_size()} &&
             match<Op<"Transpose", Any, Attr<"perm", 0, 2, 1, 3>>>(x) && b.can_replace(x, {a.query, a.bias});
    };
    if (is_cached() || key.all == value.all || !is_present(key.all) || !is_present(value.all)) return;
    key.present = key.all;
    value.present = value.all;
  }

  /// Makes an operator whose outputs 1 and 2, if it has them, take the place of the presents.
  Value emit(const char* op, const Values& inputs, size_t outputs, const Attributes& attributes, Builder& b) const {
    const Values results = b.op_with_outputs(op, inputs, is_cached() ? 3 : outputs, attributes);
    for (size_t part = 1; part < 3 && key.present; ++part) {
      const Sequence& old = part == 1 ? key : value;
      b.replace(old.present, old.present->rank() == 4 ? results[part] : b.reshape(results[part], old.present->shape()));
    }
    return results[0];
  }

 private:
  Sequence with_cache(Value all, const Sdpa& a, Builder& b) const {
    struct Cache : Repeat<ReshapeStep, Var<"present", Op<"Concat", Var<"past">, Var<"fresh">, Attr<"axis", -2>>>> {};
    const auto found = match<Cache>(all);
    if (!found || all->type() != a.precision || all->dim(0) != a.batch || all->dim(1) != heads) return {};
    Value past = found->value<"past">();
    Value present = found->value<"present">();
    const Dim old_length = a.keys() - a.queries;
    const bool fits = present->rank() == 4 ? present->shape() == all->shape() : present->dim(-1) == all->dim(3);
    if (!fits || past->dim(-2) != old_length || present->dim(-2) != a.keys() ||
        !b.can_replace(present, {a.query, a.bias}))
      return {};
    const auto shaped = [&](Value x, const Dim& length) { return b.reshape(x, {a.batch, heads, length, all->dim(3)}); };
    return {all, shaped(found->value<"fresh">(), a.queries), shaped(past, old_length), present};
  }
};

}  // namespace graft::rules::detail::attention
