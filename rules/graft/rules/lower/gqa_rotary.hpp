#pragma once
// Folds two RotaryEmbedding nodes into GroupQueryAttention, which indexes its tables by a token's KV cache slot.

#include <graft/rewrite/tabulate.hpp>
#include <graft/rules/attention/right_padding.hpp>
#include <graft/rules/attention/sdpa.hpp>

namespace graft::rules::detail::attention {

struct Rotated : Op<"com.microsoft::RotaryEmbedding", Var<"x">, Each<"tables">, Each<"tables">, Each<"tables">> {};

/// A table of what each token reads from `table`, for all positions up to `total`; null unless that depends on the
/// position alone. With `trusted` and right padding, an input with an integer for each new token is assumed to be its
/// position.
inline Value by_position(Value table, Value rows, const Sdpa& a, const Dim& total, bool trusted, Builder& b) {
  const Dim position = Dim::unknown();
  const Dim lane = Dim::unknown();
  const Dim token = position - (a.keys() - a.queries);
  Dim row;
  Elements elements;
  elements.given = [&](const Place& place) {
    Value input = place.value;
    if (!trusted || !b.may_assume(right_padding) || !input->is_input() || !is_integer(input->type()) ||
        input->rank() != 2)
      return std::optional<Element>();
    if (!input->dim(1).is_constant()) elements.assume(input->dim(1) - a.queries);  // not broadcast over tokens
    const bool is_position =
        (place.index[0] == row || place.index[0] == 0) && elements.proves_equal(place.index[1], token);
    return is_position && b.assume(right_padding) ? std::optional(Element::of(position)) : std::nullopt;
  };
  List<Element> formulas;
  const bool found = elements.all([&] {
    row = elements.index_below(a.batch);
    for (const Dim& bound : {token, a.queries - 1 - token, table->dim(1) - 1 - lane}) elements.assume(bound);
    const auto entry = elements.at({rows, rows->rank() == 2 ? Shape{row, token} : Shape{0}}).as_integer();
    if (entry) formulas.push_back(elements.at({table, {rows->rank() == 2 ? *entry : *entry + token, lane}}));
    return entry && formulas.back().text() == formulas[0].text();
  });
  if (!found || formulas.empty()) return nullptr;
  return tabulate(formulas[0], table->type(), {position, total}, {lane, table->dim(1)}, b);
}

/// If it is exact to do so, removes the rotation from query and key, and gives the operator its tables and attributes.
inline void rotate_inside(NamedInputs& inputs, Attributes& attributes, const Sdpa& a, const Dim& total, bool trusted,
                          Builder& b) {
  const auto q = match<Rotated>(inputs["query"]);
  const auto k = match<Rotated>(inputs["key"]);
  if (!q || !k || q->values<"tables">() != k->values<"tables">()) return;
  const Values tables = q->values<"tables">();  // the row of each token, cos, sin
  if (tables[1]->rank() != 2 || tables[2]->rank() != 2) return;
  const Dim width = tables[1]->dim(1) * 2;
  const int64_t interleaved = int_attribute(inputs["query"]->producer(), "interleaved", 0);
  for (Node node : {inputs["query"]->producer(), inputs["key"]->producer()}) {
    const int64_t partial = int_attribute(node, "rotary_embedding_dim", 0);
    const bool same_heads = a.head_size() * int_attribute(node, "num_heads", 0) == node->input(0)->dim(2);
    if (partial == 0 ? width != a.head_size() : width != partial || !same_heads) return;
    if (int_attribute(node, "interleaved", 0) != interleaved) return;
  }
  for (const Dim& size : {width, a.head_size()}) {
    if (!b.target().runs("GroupQueryAttention/rotary", a.precision, size)) return;
  }
  Value cos = by_position(tables[1], tables[0], a, total, trusted, b);
  Value sin = cos ? by_position(tables[2], tables[0], a, total, trusted, b) : nullptr;
  if (!sin) return;
  inputs["query"] = q->value<"x">();
  inputs["key"] = k->value<"x">();
  inputs["cos_cache"] = cos;
  inputs["sin_cache"] = sin;
  attributes.append({{"do_rotary", 1}, {"rotary_interleaved", interleaved}});
}

}  // namespace graft::rules::detail::attention
