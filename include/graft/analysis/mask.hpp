#pragma once
// Analyses an additive attention mask: whether it is causal, has a sliding window, or masks padding.

#include <graft/analysis/elements.hpp>

namespace graft {

/// Queries align with the last keys: of `S` queries and `T` keys, query `i` has position `T - S + i`.
struct MaskMeaning {
  enum class Rest : uint8_t { Nothing, Padding, Other };

  /// No query sees a key after its own position.
  bool causal = false;
  /// The sliding window: a query sees at most this many keys, its own included. 0 for no limit.
  int64_t window = 0;
  /// What the bias does to the keys that `causal` and `window` leave visible.
  Rest rest = Rest::Other;
  /// With `Rest::Padding`: the graph input, `[batch, keys or more]`, whose zeros hide a key from every query.
  Value padding = nullptr;
  /// Whether only a 1 in `padding` makes a key visible, rather than any nonzero value.
  bool only_ones = false;
};

/// A bias this low masks a key out. A logit large enough to make up for it would be so large that its own rounding
/// error decides the result.
inline double hiding_bias(ElementType logits) { return logits == ElementType::Float16 ? -3e4 : -1e9; }

/// A bias that masks a key out, and stays finite when a logit is added.
inline double finite_hiding_bias(ElementType logits) { return logits == ElementType::Float16 ? -0x1p15 : -1e30; }

namespace detail {

inline bool could_be_padding(Value value) {
  return value->is_input() && !value->graph()->parent() && value->has_shape() && value->rank() == 2;
}

/// An upper bound on how many possible padding inputs `bias` depends on. The search is bounded, as it runs per layer.
inline size_t most_padding_inputs(Value bias) {
  constexpr size_t most_visits = 256;
  Values reached{bias};
  size_t count = 0;
  for (size_t next = 0; next < reached.size(); ++next) {
    if (could_be_padding(reached[next])) ++count;
    Node node = reached[next]->producer();
    if (!node || node->is("Shape") || node->is("Size")) continue;
    for (Value input : node->inputs()) {
      if (input && !reached.contains(input)) reached.push_back(input);
      if (reached.size() > most_visits) return SIZE_MAX;
    }
  }
  return count;
}

class MaskReader {
 public:
  MaskReader(Value bias, Shape logits, double hiding) : bias_(bias), logits_(std::move(logits)), hiding_(hiding) {}

  /// Assumes that a padding input has a 0 or 1 for every key, and that a masking bias absorbs any bias added to it.
  MaskReader& trust_padding() {
    elements_.swallowing = hiding_;
    elements_.given = [this](const Place& place) { return read(place); };
    if (bias_) find_padding();
    return *this;
  }

  MaskMeaning run() {
    meaning_.causal = throughout(Keys::Ahead, [&](const Element& bias) { return hides(bias); });
    if (meaning_.causal) find_window();
    if ((!bias_ && !meaning_.causal) || shown_for(Token::Any)) {
      meaning_.rest = MaskMeaning::Rest::Nothing;
    } else if (meaning_.padding && is_padding()) {
      meaning_.rest = MaskMeaning::Rest::Padding;
    }
    if (meaning_.rest != MaskMeaning::Rest::Padding) meaning_.padding = nullptr;
    return meaning_;
  }

  bool shows_own_key() {
    const auto shown = [&](const Element& bias) { return bias.number && *bias.number > hiding_; };
    const auto has_own_key = [&] { return elements_.proves(logits_[3] - logits_[2]); };
    return elements_.all(has_own_key) && throughout(Keys::Own, shown);
  }

  bool may_hide_all() {
    const auto shown_or_infinite = [&](const Element& bias) { return !hides(bias) || std::isinf(*bias.number); };
    return !throughout(Keys::Own, shown_or_infinite, Token::One);
  }

  size_t cases_examined() const { return elements_.serial(); }

 private:
  enum class Keys : uint8_t { Visible, Own, Ahead, BeyondWindow };
  /// The assumed value of the padding input at the key.
  enum class Token : uint8_t { Any, Zero, One, Larger };

  bool hides(const Element& bias) const { return bias.number && *bias.number <= hiding_; }
  Dim distance() const { return logits_[3] - logits_[2] + index_[2] - index_[3]; }

  bool throughout(Keys keys, const std::function<bool(const Element&)>& test, Token token = Token::Any) {
    token_ = token;
    return elements_.all([&] {
      index_ = elements_.index_within(logits_);
      larger_ = Dim::unknown() + 2;
      if (meaning_.padding) elements_.assume(meaning_.padding->dim(1) - logits_[3]);
      if (keys == Keys::Ahead) elements_.assume(-1 - distance());
      if (keys == Keys::BeyondWindow) elements_.assume(distance() - meaning_.window);
      if (keys == Keys::Own) {  // as a formula, so that an opaque function of a position is the same for both
        index_[3] = index_[3] + distance();
        elements_.assume(index_[3]);
      }
      if (keys == Keys::Visible && meaning_.causal) elements_.assume(distance());
      if (keys == Keys::Visible && meaning_.window > 0) elements_.assume(meaning_.window - 1 - distance());
      if (!bias_) return test({0});
      Shape own = index_;
      for (size_t axis = 0; axis < own.size(); ++axis) {
        const Dim& size = bias_->shape().at(axis);
        if (size == 1 || (!elements_.proves_equal(size, logits_[axis]) && elements_.equal(size, 1))) own[axis] = 0;
        if (own[axis] != 0) elements_.assume(size - logits_[axis]);
      }
      return test(elements_.at({bias_, own}));
    });
  }

  std::optional<Element> read(const Place& place) {
    Value input = place.value;
    if (!could_be_padding(input)) return std::nullopt;
    if (!inputs_.contains(input)) inputs_.push_back(input);
    const bool own_row = input->dim(0) == 1 || elements_.proves_equal(place.index[0], index_[0]) ||
                         elements_.proves_equal(input->dim(0), 1);
    if (input != meaning_.padding || !own_row || !elements_.proves_equal(place.index[1], index_[3]))
      return std::nullopt;
    read_at_key_ = true;
    if (token_ == Token::Any) return std::nullopt;
    return Element::of(token_ == Token::Larger ? larger_ : token_ == Token::One ? 1 : 0);
  }

  /// An input that is read at the key's column is assumed to have a column for every key, though the model might also
  /// run with a single, broadcast column. Each input is tried as soon as it is found, to avoid exploring the remaining
  /// cases.
  void find_padding() {
    const size_t most = most_padding_inputs(bias_);
    for (size_t tried = 0;; ++tried) {
      meaning_.padding = nullptr;
      const auto none_is_new = [&](const Element& = {}) { return inputs_.size() == tried; };
      if (none_is_new() && tried < most) throughout(Keys::Visible, none_is_new);
      if (none_is_new()) return;
      Value input = inputs_[tried];
      const Dim lack = logits_[3] - input->dim(1);
      if (lack != 0 && (lack.at_least(0) || input->dim(1) == 1)) continue;
      meaning_.padding = input;
      throughout(Keys::Visible, [&](const Element&) { return !read_at_key_; });
      if (read_at_key_) return;
    }
  }

  /// Each path condition on the distance from query to key gives a candidate width.
  void find_window() {
    Ints candidates;
    const auto collect = [&](const Element&) {
      for (const Dim& condition : elements_.conditions()) {
        const int64_t width = (distance() - condition).constant().value_or(0);
        if (width > 0 && !candidates.contains(width)) candidates.push_back(width);
      }
      return true;
    };
    throughout(Keys::Visible, collect, Token::One);
    std::sort(candidates.begin(), candidates.end());
    for (const int64_t width : candidates) {
      meaning_.window = width;
      if (throughout(Keys::BeyondWindow, [&](const Element& bias) { return hides(bias); })) return;
    }
    meaning_.window = 0;
  }

  bool shown_for(Token token) {
    return throughout(Keys::Visible, [](const Element& bias) { return bias.number == 0.0; }, token);
  }

  /// A mask can also be derived from token ids, so integers above 1 must all leave their key visible, or none may.
  bool is_padding() {
    const auto hidden = [&](const Element& bias) { return hides(bias); };
    if (!shown_for(Token::One) || !throughout(Keys::Visible, hidden, Token::Zero)) return false;
    if (!is_integer(meaning_.padding->type()) || shown_for(Token::Larger)) return true;
    meaning_.only_ones = true;
    return throughout(Keys::Visible, [&](const Element& bias) { return !bias.number || hides(bias); }, Token::Larger);
  }

  Value bias_;
  Shape logits_;
  double hiding_;
  Elements elements_;
  MaskMeaning meaning_;
  Shape index_;
  Values inputs_;
  Token token_ = Token::Any;
  Dim larger_;
  bool read_at_key_ = false;
};

/// A lower bound on the elements of `value`. It follows sums, and nodes that select among constants.
inline double lower_bound(Value value, int depth = 0) {
  constexpr int deepest = 10;
  constexpr size_t most_scanned = size_t{1} << 24U;
  if (const Tensor* tensor = value->constant(); tensor && tensor->is_readable() && tensor->count() <= most_scanned) {
    const List<float> numbers = tensor->values<float>();
    return numbers.empty() ? 0 : *std::min_element(numbers.begin(), numbers.end());
  }
  Node node = value->producer();
  if (!node || depth == deepest || !is_float(value->type())) return -HUGE_VAL;
  const auto of_input = [&](size_t index) { return lower_bound(node->input(index), depth + 1); };
  if (node->is("Where")) return std::min(of_input(1), of_input(2));
  if (node->is("Add")) return rounded_to(value->type(), of_input(0) + of_input(1));
  if (node->is("Cast") && is_float(node->input(0)->type())) return rounded_to(value->type(), of_input(0));
  return is_view(node) || node->is("Slice") || node->is("Gather") || node->is("Tile") ? of_input(0) : -HUGE_VAL;
}

}  // namespace detail

/// `bias` has rank 4 and is added to logits of shape `[batch, heads, queries, keys]`; null stands for zeros. A bias of
/// `hiding` or less masks its key out, whatever else is added. What cannot be proven is `Rest::Other`. The result
/// assumes that a padding input contains only zeros and ones, and has a column for every key.
inline MaskMeaning mask_meaning(Value bias, const Shape& logits, double hiding) {
  if (!bias && logits[2] != 1) return {.rest = MaskMeaning::Rest::Nothing};
  return detail::MaskReader(bias, logits, hiding).trust_padding().run();
}

/// Like `mask_meaning`, but valid for all inputs, so it never finds `Rest::Padding`.
inline MaskMeaning exact_mask_meaning(Value bias, const Shape& logits, double hiding) {
  if (!bias && logits[2] != 1) return {.rest = MaskMeaning::Rest::Nothing};
  return detail::MaskReader(bias, logits, hiding).run();
}

/// Whether the bias is computed from anything that could be a padding mask.
inline bool may_hold_padding(Value bias) { return detail::most_padding_inputs(bias) > 0; }

/// Whether a row may be fully masked: for some input, all of a query's biases are `hiding` or less.
inline bool may_see_no_key(Value bias, const Shape& logits, double hiding) {
  return bias && !(detail::lower_bound(bias) > hiding) && !detail::MaskReader(bias, logits, hiding).shows_own_key();
}

/// Whether a finite bias may mask even the own key of a query that is not padding. Softmax then averages over all keys.
/// The arguments are those of `mask_meaning`.
inline bool may_hide_all(Value bias, const Shape& logits, double hiding) {
  return bias && detail::MaskReader(bias, logits, hiding).trust_padding().may_hide_all();
}

}  // namespace graft
