#pragma once
// Shape strings, parsed at compile time.
//
//   shape  = axis { " " axis }          "B S (N H)"
//   axis   = "_" | "..." | sum          one axis of any size; any number of axes
//   sum    = term { ("+" | "-") term }  "S+P", "3*D", "(2 H + 1)"
//   term   = factor { "*" factor }      in parentheses, a space multiplies too
//   factor = name | number

#include <array>
#include <cstdint>
#include <string_view>

namespace graft::detail {

/// A fixed-capacity list for constant expressions. Adding to a full one only sets `overflowed`.
template <class T, size_t Capacity>
struct Bounded {
  std::array<T, Capacity> items{};
  size_t count = 0;
  bool overflowed = false;

  constexpr void add(const T& item) {
    overflowed = overflowed || count == Capacity;
    if (!overflowed) items[count++] = item;
  }
  constexpr const T* begin() const { return items.data(); }
  constexpr const T* end() const { return items.data() + count; }
};

struct SizeTerm {
  int64_t coefficient = 1;
  Bounded<std::string_view, 4> names;
};

struct AxisSpec {
  Bounded<SizeTerm, 3> terms;  // none for `_` and `...`
  bool ellipsis = false;
};

using AxisSpecs = Bounded<AxisSpec, 8>;

constexpr int count_name(const AxisSpecs& axes, std::string_view name) {
  int count = 0;
  for (const AxisSpec& axis : axes) {
    for (const SizeTerm& term : axis.terms) {
      for (const std::string_view other : term.names) count += other == name ? 1 : 0;
    }
  }
  return count;
}

class ShapeParser {
 public:
  constexpr explicit ShapeParser(std::string_view text) : rest_(text) {}

  constexpr AxisSpecs axes() {
    AxisSpecs axes;
    int ellipses = 0;
    skip_spaces();
    while (valid_ && !rest_.empty()) {
      AxisSpec axis;
      if (take("...")) {
        axis.ellipsis = true;
        valid_ = ++ellipses == 1;
      } else if (!take("_")) {
        const bool grouped = take("(");
        axis = sum(grouped);
        valid_ = valid_ && (!grouped || take(")"));
      }
      axes.add(axis);
      valid_ = valid_ && !axes.overflowed && (skip_spaces() || rest_.empty());
    }
    return axes;
  }
  constexpr bool valid() const { return valid_; }

 private:
  static constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
  static constexpr bool is_letter(char c) { return (c >= 'A' && c <= 'Z') || (c >= 'a' && c <= 'z'); }
  constexpr char next() const { return rest_.empty() ? '\0' : rest_[0]; }

  constexpr bool take(std::string_view token) {
    const bool found = rest_.starts_with(token);
    if (found) rest_.remove_prefix(token.size());
    return found;
  }
  constexpr bool skip_spaces() {
    const bool found = next() == ' ';
    while (next() == ' ') rest_.remove_prefix(1);
    return found;
  }

  constexpr void factor(SizeTerm& term) {
    constexpr size_t most_digits = 9;
    const bool number = is_digit(next());
    size_t length = 0;
    while (length < rest_.size() && (is_digit(rest_[length]) || (!number && is_letter(rest_[length])))) ++length;
    valid_ = valid_ && length > 0 && (!number || length <= most_digits);
    int64_t value = 0;
    for (size_t i = 0; valid_ && number && i < length; ++i) value = value * 10 + (rest_[i] - '0');
    if (number) {
      term.coefficient *= value;
    } else {
      term.names.add(rest_.substr(0, length));
    }
    rest_.remove_prefix(length);
  }

  constexpr AxisSpec sum(bool grouped) {
    AxisSpec axis;
    SizeTerm term;
    while (valid_) {
      if (grouped) skip_spaces();
      factor(term);
      const bool spaced = grouped && skip_spaces();
      if (take("*") || (spaced && (is_letter(next()) || is_digit(next())))) continue;
      axis.terms.add(term);
      valid_ = valid_ && !term.names.overflowed && !axis.terms.overflowed;
      term = {.coefficient = next() == '-' ? -1 : 1, .names = {}};
      if (!take("+") && !take("-")) break;
    }
    return axis;
  }

  std::string_view rest_;
  bool valid_ = true;
};

/// A shape, or for a View the two sides of `source -> result`.
struct ShapeSpec {
  AxisSpecs source;
  AxisSpecs result;
  bool has_arrow = false;
  bool valid = false;

  constexpr explicit ShapeSpec(std::string_view text) {
    size_t arrow = 0;
    while (arrow < text.size() && !text.substr(arrow).starts_with("->")) ++arrow;
    has_arrow = arrow < text.size();
    ShapeParser before(text.substr(0, has_arrow ? arrow : 0));
    ShapeParser after(text.substr(has_arrow ? arrow + 2 : 0));
    source = before.axes();
    result = after.axes();
    valid = before.valid() && after.valid();
  }

  /// Whether each axis is 1 or a product of names, no name is repeated on a side, and the result has every source name.
  constexpr bool is_movement() const {
    for (const AxisSpecs* side : {&source, &result}) {
      for (const AxisSpec& axis : *side) {
        if (axis.terms.count != 1 || axis.terms.items[0].coefficient != 1) return false;
        for (const std::string_view name : axis.terms.items[0].names) {
          if (count_name(source, name) > 1 || count_name(result, name) != 1) return false;
        }
      }
    }
    return true;
  }
};

}  // namespace graft::detail
