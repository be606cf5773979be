#pragma once
// Attention sinks, as in gpt-oss: each head has one more logit, which takes part in the Softmax and has no value.

#include <graft/rules/attention/keys.hpp>
#include <graft/rules/attention/spelled_pattern.hpp>

namespace graft::rules::detail::attention {

/// `[heads]`, or null if the match has no sinks.
inline Value read_sinks(const Match<Spelled>& m, const Sdpa& a, Builder& b) {
  Value column = m.maybe<"sinks">();
  if (!column) return nullptr;
  Value kept = m.maybe<"kept">();
  Value logits = m.maybe<"extended">()->producer()->input(0);
  Elements elements;
  const auto keeps_keys = [&] {
    const Shape index = elements.index_within(kept->shape());
    const auto source = elements.source_of({kept, index});
    return source && source->index == index;
  };
  b.require(column->dim(-1) == 1 && kept->shape() == logits->shape() && elements.all(keeps_keys), kept->producer(),
            "it does not drop just the column that was appended to the logits");

  const auto stored =
      match<Repeat<Either<Op<"Expand", Inner, Any>, Where<FloatCastStep, is_upcast>>, Const<"stored">>>(column);
  Node blamed = m.maybe<"extended">()->producer();
  if (!stored || logits->rank() != 4 || logits->dim(1) != a.heads)
    b.refuse(blamed, "it does not append a constant for each head");
  const Ints shape = to_ints(padded_to(stored->value<"stored">()->shape(), 4)).value_or(Ints{});
  const List<double> numbers = stored->tensor<"stored">().values<double>();
  const auto of_head = [&](int64_t head) { return numbers.at(static_cast<size_t>(head % shape[1] * shape[2])); };
  b.require(!numbers.empty(), blamed, "it appends nothing");
  for (int64_t index = 0; const double number : numbers) {
    constexpr double largest = 1000;  // far above any bias that hides a key
    b.require(number == of_head(index++ / shape[2]), blamed, "its sinks differ among the queries of a head");
    b.require(std::abs(number) <= largest, blamed, "a sink is {}", number);
  }
  List<double> sinks;
  while (std::ssize(sinks) < a.heads) sinks.push_back(of_head(std::ssize(sinks)));
  return b.constant(Tensor::of(a.precision, {a.heads}, sinks));
}

/// The same attention for an operator without sinks: one more key and value of zeros, with the sink as its bias.
inline Sdpa with_sink_key(Sdpa a, Value sinks, Builder& b) {
  const Keys keys(a, true, b);
  const Dim length = a.keys();
  const auto extended = [&](Value x) {
    const Dim& rows = x->dim(0);
    const Dim& size = x->dim(3);
    Value padded =
        b.op("Pad", {b.expand(x, {rows, keys.heads, length, size})}, {{"pads", Ints{0, 0, 0, 0, 0, 0, 1, 0}}});
    Value groups = b.reshape(padded, {rows, keys.heads, 1, length + 1, size});
    return b.reshape(b.expand(groups, {rows, keys.heads, a.heads / keys.heads, length + 1, size}),
                     {rows, a.heads, length + 1, size});
  };
  Value bias = a.bias ? a.bias : b.scalar(a.precision, 0);
  const Dim rows = a.bias ? a.bias->dim(0) : 1;
  Value column = b.cast(b.reshape(sinks, {1, a.heads, 1, 1}), bias->type());
  a.bias = b.op("Concat",
                {b.expand(bias, {rows, a.heads, a.queries, length}), b.expand(column, {rows, a.heads, a.queries, 1})},
                {{"axis", 3}});
  a.mask = {};
  a.key = extended(keys.key.fresh);
  a.value = extended(keys.value.fresh);
  return a;
}

}  // namespace graft::rules::detail::attention
