#pragma once

#include <graft/analysis/elements.hpp>
#include <graft/core.hpp>
#include <graft/ir/named_sizes.hpp>
#include <graft/ir/recipes.hpp>

namespace graft::rules {

namespace detail::recurrence {

struct Extended : Var<"all", Op<"Concat", Shaped<Var<"past">, "_ C P">, Shaped<Var<"x">, "_ C S">, Attr<"axis", 2>>> {};

struct Depthwise : Op<"Conv", Extended, Shaped<Const<"weight">, "C 1 K">, Optional<Var<"bias">>, Attr<"strides", 1>,
                      Attr<"dilations", 1>, Attr<"auto_pad", "NOTSET">, As<"conv">> {};

struct Cut : Op<"Slice", Inner, Rest<>, Ignore<>> {};

/// Slices keep the columns of the new tokens. An activation may come between them.
struct ShortConv
    : Maybe<Cut,
            Repeat<Either<Cut, Var<"activation", Op<"com.microsoft::QuickGelu", Inner, Ignore<>>>>, Depthwise, 0, 3>> {
};

/// -1 for an open size. A numeral counts as fixed: the operator checks its state's length, so another one is an error
/// and never a wrong answer.
inline int64_t declared_length(const Dim& length) {
  return length.constant().value_or(numeral_of(length).value_or(-1));
}

/// Whether `part` has `count` columns of `whole`, from `first` on. Between them are Slices and activations.
inline bool has_columns(Value part, Value whole, const Dim& first, const Dim& count, const Dim& past) {
  Elements elements;
  return elements.all([&] {
    if (const int64_t length = declared_length(past); length >= 0) {
      elements.assume(past - length);
      elements.assume(length - past);
    }
    if (!elements.equal(part->dim(2), count) || sub_shape(part->shape(), 0, 2) != sub_shape(whole->shape(), 0, 2))
      return false;
    Shape index = elements.index_within(part->shape());
    std::optional<Place> place = Place{part, index};
    while (place && place->value != whole) {
      Node node = place->value->producer();
      place = node->is("Slice") ? elements.source_of(*place) : Place{node->input(0), place->index};
    }
    index[2] = index[2] + first;
    for (size_t axis = 0; place && axis < index.size(); ++axis) {
      if (!elements.proves_equal(place->index[axis], index[axis])) return false;
    }
    return place.has_value();
  });
}

}  // namespace detail::recurrence

///   past, x ── Concat ─┬─ depthwise Conv ── Slice   =>   past, x ── CausalConvWithState ─┬─
///                      └─ Slice ── present                                               └─ present
///
/// A SiLU stays outside: the operator's own is several times slower.
struct CausalConv : Rule<"causal-conv", detail::recurrence::ShortConv> {
  static constexpr std::string_view summary = "Fuses a short causal convolution and its state";
  static constexpr Stage stage = Stage::Pack;
  static constexpr std::string_view needs = "CausalConvWithState";

  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    using namespace detail::recurrence;
    Node conv = m.node<"conv">();
    Value x = m.value<"x">();
    const Tensor& weight = m.tensor<"weight">();
    const int64_t channels = weight.shape()[0];
    const int64_t window = weight.shape()[2] - 1;
    const int64_t declared = declared_length(m.dim<"P">());
    const int64_t length = declared < 0 ? window : declared;
    if (length < window || window == 0 || int_attribute(conv, "group", 1) != channels ||
        m.root() == m.maybe<"activation">())
      Builder::decline();
    const Ints pads = ints_attribute(conv, "pads", {0, 0});
    const Dim first = (declared < 0 ? m.dim<"P">() : length) - window + pads.at(0);
    b.require((declared >= 0 || (pads == Ints{0, 0} && m.dim<"S">() == 1)) &&
                  has_columns(m.root(), conv->output(), first, m.dim<"S">(), m.dim<"P">()),
              "it does not provably keep one column for each new token");
    b.require_target(needs, x->type(), length, "a state of length");

    // A state may be longer than the window needs. The older columns get taps of 0, or are cut off if their number is
    // open.
    const Tensor zeros = strided(Tensor::scalar(weight.type(), 0), {channels, 1, length - window}, {0, 0, 0});
    Value taps =
        length > window ? b.weight(concatenated({zeros, weight}, 2), {m.value<"weight">()}) : m.value<"weight">();
    Value past = m.value<"past">();
    if (declared < 0) past = b.op("Slice", {past, b.sizes({-window}), b.sizes({INT64_MAX}), b.sizes({2})});
    const Values results =
        b.op_with_outputs("com.microsoft::CausalConvWithState",
                          {{"input", x}, {"weight", taps}, {"bias", m.maybe<"bias">()}, {"past_state", past}}, 2);
    for (const Use& use : m.value<"all">()->uses()) {
      Value present = use.node->is("Slice") && declared >= 0 ? use.node->output() : nullptr;
      if (present && has_columns(present, m.value<"all">(), m.dim<"S">(), length, m.dim<"P">()) &&
          b.can_replace(present, {x, past, m.maybe<"bias">()}))
        b.replace(present, results[1]);
    }
    return m.maybe<"activation">() ? b.copy(m.maybe<"activation">()->producer(), 0, results[0]) : results[0];
  }
};

}  // namespace graft::rules
