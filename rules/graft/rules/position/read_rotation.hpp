#pragma once

#include <graft/analysis/elements.hpp>
#include <graft/rules/position/rotation.hpp>

namespace graft::rules {

namespace detail::rotary {

struct LaneMove : Either<ReshapeStep, Op<"Neg", Inner>, Op<"Slice", Inner, Rest<>>, Op<"Split", Inner, Rest<>>,
                         Op<"Split", Inner, Rest<>, Output<1>>, Op<"Gather", Inner, Const<>>,
                         Op<"Concat", Inner, Rest<>>, Where<FloatCastStep, is_upcast>> {};

template <Name table>
struct Product : Each<"products", Op<"Mul", Repeat<LaneMove, Var<"x">, 0, 9>, Var<table>>> {};

struct Sum : Either<Op<"Add", Product<"cos">, Product<"sin">>, Op<"Sub", Product<"cos">, Product<"sin">>> {};

/// The result has as many elements as `x`, or may have if no table broadcasts it.
inline bool mixes_lanes_in_place(const Captures& found) {
  bool mixes = false;
  for (Node node : found.nodes()) mixes = mixes || node->is("Concat") || node->is("Gather");
  const Shape& before = found.value("x")->shape();
  const Shape& after = found.root()->shape();
  bool may_fit = before.size() == after.size();
  for (size_t axis = 0; may_fit && axis < before.size(); ++axis)
    may_fit = after[axis] == before[axis] ||
              (!after[axis].is_constant() && broadcast(after[axis], before[axis]) == after[axis]);
  return mixes && found.values("products")[0]->rank() >= 3 && (may_fit || product(before) == product(after));
}

/// Only the rough structure: two products of one value's lanes. The rule works out where each lane goes.
struct Spelled : Where<Repeat<Either<ReshapeStep, Op<"Concat", Inner, Rest<>>>, Maybe<FloatCastStep, Sum>, 0, 4>,
                       mixes_lanes_in_place, "the lanes of one value, swapped in place"> {};

// Before `by_token`, a Rotation's `x` may have any leading axes. Its tables have those, or ones, and then `pairs`.

/// Sums and products are multiplied out, so that equal formulas compare equal however they are grouped.
/// A Cast counts only if it rounds more than `type` does.
inline Dim polynomial(const Element& element, ElementType type) {
  const std::string_view op = element.op();
  if (op == "Cast" && can_represent(element.place.value->type(), type)) return polynomial(element.operands[0], type);
  if (op == "Neg") return 0 - polynomial(element.operands[0], type);
  if (op != "Add" && op != "Sub" && op != "Mul") return element.as_integer().value_or(Dim::named(element.text()));
  const Dim a = polynomial(element.operands[0], type);
  const Dim b = polynomial(element.operands[1], type);
  return op == "Mul" ? a * b : a + b * (op == "Add" ? 1 : -1);
}

/// Proves that `result` has the rotation's elements in row-major order, in any shape. `source` has those of `r.x` in
/// the same way, unless it `is_moved` or broadcast to that.
/// It does not look into the `opaque` values.
inline bool computes(Value result, Value source, bool is_moved, const Rotation& r, const Values& opaque, Builder& b) {
  const Shape leading = sub_shape(r.x->shape(), 0, r.x->rank() - 1);
  const Dim pairs = r.cos->dim(-1);
  Value cos = b.expand(r.cos, joined(leading, {pairs}));
  Value sin = b.expand(r.sin, joined(leading, {pairs}));
  Value turned = b.reshape(result, r.x->shape());
  const bool is_in_order = !is_moved && product(source->shape()) == product(r.x->shape());
  const auto of_source = [&](const Place& place) { return Element{.place = {source, {place.offset()}}}; };
  Elements elements;
  elements.given = [&](const Place& place) {
    if (opaque.contains(place.value)) return std::optional(Element{.place = place});
    return place.value == source ? std::optional(of_source(place)) : std::nullopt;
  };
  return elements.all([&] {
    const Shape token = elements.index_within(leading);
    const auto at = [&](Value value, const Dim& lane) {
      const Place place{value, joined(token, {lane})};
      return polynomial(value == r.x && is_in_order ? of_source(place) : elements.at(place), result->type());
    };
    if (const Dim rest = r.x->dim(-1) - pairs * 2; rest != 0) {
      const Dim lane = pairs * 2 + elements.index_below(rest);
      if (at(turned, lane) != at(r.x, lane)) return false;
    }
    const Dim pair = elements.index_below(pairs);
    const Dim first = r.interleaved ? pair * 2 : pair;
    const Dim second = first + (r.interleaved ? 1 : pairs);
    const Shape in{at(r.x, first), at(r.x, second), at(cos, pair), at(sin, pair)};
    return at(turned, first) == in[0] * in[2] - in[1] * in[3] && at(turned, second) == in[1] * in[2] + in[0] * in[3];
  });
}

/// DeepSeek reads each pair from neighbouring lanes, and writes it to the two halves.
inline Value even_lanes_first(Value x, Builder& b) {
  Ints order = all_axes(x->rank() + 1);
  std::swap(order[x->rank() - 1], order.back());
  const Shape pairs = joined(sub_shape(x->shape(), 0, x->rank() - 1), {divide(x->dim(-1), 2), 2});
  return b.reshape(b.transpose(b.reshape(x, pairs), order), x->shape());
}

/// A table may have an entry for each lane or for each pair, and the lanes may be split over two axes, as pairs.
inline Rotation read_spelled(const Match<Spelled>& m, Builder& b) {
  Value source = m.value<"x">();
  const Values products = m.values<"products">();
  const bool as_pairs = products[0]->rank() > 3 && products[0]->dim(-1) == 1;
  Shape leading = sub_shape(products[0]->shape(), 0, products[0]->rank() - (as_pairs ? 2 : 1));
  b.require(products[1]->rank() > leading.size(), "its two products differ in shape");
  Value x = source;
  if (product(source->shape()) != product(m.root()->shape())) {
    const Shape tail = sub_shape(source->shape(), std::min(leading.size(), source->rank()));
    b.require(!tail.empty() && m.root()->rank() > leading.size() && product(tail).is_constant() &&
                  product(sub_shape(m.root()->shape(), leading.size())) == product(tail),
              "its tables may broadcast {} to {}", to_string(source->shape()), to_string(m.root()->shape()));
    leading = sub_shape(m.root()->shape(), 0, leading.size());
    x = b.expand(source, joined(leading, tail));
  }
  const int64_t lanes = divide(product(x->shape()), product(leading)).constant().value_or(0);
  x = b.cast(x, products[0]->type());
  const auto flattened = [&](Value table, Value product_with) {
    Shape shape = padded_to(table->shape(), product_with->rank());
    if (!shape.back().is_constant()) {  // it has an entry for each lane, or one for all
      shape.back() = product_with->dim(-1);
      table = b.expand(table, shape);
    }
    return b.reshape(table, joined(sub_shape(shape, 0, leading.size()), {product(sub_shape(shape, leading.size()))}));
  };
  Value cos = flattened(m.value<"cos">(), products[0]);
  Value sin = flattened(m.value<"sin">(), products[1]);
  // The proof assumes that the tables broadcast to `leading`, and would be vacuous if they did not.
  for (size_t axis = 0; axis < leading.size(); ++axis) {
    const Dim whole = broadcast(broadcast(cos->shape()[axis], sin->shape()[axis]), leading[axis]);
    b.require(b.simplest(whole) == leading[axis], "its two products differ in shape");
  }
  const int64_t width = cos->dim(-1) == sin->dim(-1) ? cos->dim(-1).constant().value_or(0) : 0;
  for (Value signed_sin : {sin, b.op("Neg", {sin})}) {  // some models rotate the other way
    for (const auto& [pairs, interleaved] :
         {std::pair{width / 2, false}, {width / 2, true}, {width, false}, {width, true}}) {
      if (pairs == 0 || pairs > lanes / 2 || product(leading) * lanes != product(x->shape())) continue;
      const auto half = [&](Value table) {
        return b.slice(table, -1, interleaved ? 1 : pairs, pairs, interleaved ? 2 : 1);
      };
      Rotation r{b.reshape(x, joined(leading, {lanes})), half(cos), half(signed_sin), interleaved};
      // Only a table with an entry for each lane has to show how it is made, to prove that a pair shares its angle.
      const Values opaque =
          pairs == width ? Values{without_reshapes(m.value<"cos">()), without_reshapes(m.value<"sin">())} : Values{};
      if (!opaque.empty() && computes(m.root(), source, false, r, opaque, b)) return r;
      if (computes(m.root(), source, false, r, {}, b)) return r;
      if (interleaved || pairs * 2 != lanes) continue;
      r.x = even_lanes_first(r.x, b);
      if (computes(m.root(), source, true, r, {}, b)) return r;
    }
  }
  b.refuse("it does not turn pairs of lanes, each by one angle");
}

inline Rotation read_standard(Node node, Builder& b) {
  Value x = node->input(0);
  b.require(x->rank() == 3 || x->rank() == 4, node, "its input has rank {}", x->rank());
  const int64_t heads = int_attribute(node, "num_heads", 0);
  const int64_t heads_axis = x->rank() == 4 ? 1 : 2;
  if (x->rank() == 3) x = b.reshape(x, {x->dim(0), x->dim(1), heads, divide(x->dim(2), heads)});
  const int64_t partial = int_attribute(node, "rotary_embedding_dim", 0);
  Value positions = input_named(node, "position_ids");
  b.require(!positions || positions->rank() == 2, node, "its position_ids are no matrix");
  const auto table = [&](Value stored) {
    b.require(stored->rank() == (positions ? 2U : 3U), node, "a table has rank {}", stored->rank());
    b.require(stored->dim(-1) * 2 == (partial > 0 ? partial : x->dim(3)),
              "its tables are not half as wide as it turns");
    Value rows = positions ? b.op("Gather", {stored, positions}) : stored;
    return b.op("Unsqueeze", {rows}, {{"axes", Ints{heads_axis}}});
  };
  return {x, table(node->input(1)), table(node->input(2)), int_attribute(node, "interleaved", 0) != 0};
}

/// Transposes the operands to Rotation's layout. Returns the permutation, which is its own inverse.
inline Ints by_token(Rotation& r, Builder& b) {
  const Shape shape = r.x->shape();
  // The operators do not need the number of heads if they rotate all lanes.
  const bool turns_all = r.cos->dim(-1) * 2 == shape.back();
  const auto is_heads = [&](int64_t axis) {
    return r.cos->dim(axis) == 1 && r.sin->dim(axis) == 1 &&
           (r.x->dim(axis).is_constant() || (turns_all && shape.size() == 4));
  };
  const bool heads_last = is_heads(-2) && (r.x->dim(-2) != 1 || !is_heads(-3));
  const bool heads_first = !heads_last && is_heads(-3);
  b.require(shape.size() == 3 || (shape.size() == 4 && (heads_first || heads_last)),
            "its heads differ in their angles");
  const Ints order = heads_first ? Ints{0, 2, 1, 3} : all_axes(4);
  for (Value* part : {&r.x, &r.cos, &r.sin}) {
    Shape own = (*part)->shape();
    if (!heads_first && !heads_last) own.insert(own.end() - 1, 1);
    *part = b.transpose(b.reshape(*part, padded_to(own, 4)), order);
  }
  return order;
}

}  // namespace detail::rotary

/// A rotation as any exporter spells it out, or as the standard's operator.
struct RotaryPattern : Either<detail::rotary::Spelled, Op<"RotaryEmbedding", Rest<>>> {};

/// Proves that the match is a rotation, and returns its replacement. `write` emits the rotation itself.
inline Value replace_rotation(const Match<RotaryPattern>& m, const std::function<Value(Rotation&, Builder&)>& write,
                              Builder& b) {
  using namespace detail::rotary;
  Node root = m.root()->producer();
  Rotation rotation =
      root->is("RotaryEmbedding") ? read_standard(root, b) : read_spelled(Match<Spelled>(m.captures()), b);
  rotation.result = m.root();
  const Ints order = by_token(rotation, b);
  return b.reshape(b.transpose(b.cast(write(rotation, b), m.root()->type()), order), m.root()->shape());
}

}  // namespace graft::rules
