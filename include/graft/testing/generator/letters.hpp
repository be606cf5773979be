#pragma once
// Assigns sizes to the letters of shape strings, and generates the nodes that implement a View.

#include <range/v3/algorithm/find.hpp>

#include <graft/pattern/text.hpp>
#include <graft/testing/generator/draft.hpp>

namespace graft::detail {

class Letters {
 public:
  /// Returns a shape that matches the string. Unassigned letters get sizes that bring it close to `wanted`.
  Shape fit(const AxisSpecs& axes, const Shape& wanted, Draft& draft) {
    List<const AxisSpec*> spelled;  // null for an axis of the ellipsis
    for (const AxisSpec& axis : axes) {
      const size_t count = axis.ellipsis ? std::max(wanted.size() + 1, axes.count) - axes.count : 1;
      spelled.append(List<const AxisSpec*>(count, axis.terms.count > 0 ? &axis : nullptr));
    }
    Shape shape(spelled.size());
    // Axes that are a single letter go first, as they leave no freedom.
    for (const bool alone : {true, false}) {
      for (size_t axis = 0; axis < spelled.size(); ++axis) {
        const AxisSpec* spec = spelled[axis];
        if (alone != (!spec || (spec->terms.count == 1 && spec->terms.items[0].names.count <= 1))) continue;
        const size_t from_end = spelled.size() - axis;
        const Dim size = from_end == 1 && spec && !draft.spec.widths.empty() ? draft.random().pick(draft.spec.widths)
                         : from_end <= wanted.size()                         ? wanted[wanted.size() - from_end]
                         : axis == 0 && from_end > 1 && alone                ? draft.length()
                                                                             : draft.size();
        shape[axis] = spec ? solve(*spec, size, draft) : size;
      }
    }
    return shape;
  }

  /// Emits the Reshape, Transpose and Expand nodes that rearrange `source` as the string says. Every letter must
  /// already have a size.
  Value view(Value source, const ShapeSpec& movement, Draft& draft) const {
    const List<std::string_view> before = letters_of(movement.source);
    Shape split;
    for (const std::string_view letter : before) split.push_back(*find(letter));
    Ints order;
    Shape moved;
    Shape stretched;
    for (const std::string_view letter : letters_of(movement.result)) {
      const auto axis = ranges::find(before, letter) - before.begin();
      if (axis < std::ssize(before)) order.push_back(axis);
      moved.push_back(axis < std::ssize(before) ? *find(letter) : 1);
      stretched.push_back(*find(letter));
    }
    Value value = source;
    if (order != all_axes(order.size()))
      value = draft.add("Transpose", {draft.reshape(value, split)}, {{"perm", order}});
    if (moved != stretched) value = draft.add("Expand", {draft.reshape(value, moved), draft.sizes(stretched)});
    Shape result;
    for (const AxisSpec& axis : movement.result) result.push_back(evaluate(axis));
    return draft.reshape(value, result);
  }

  /// Forgets these letters, which stand between spaces, and returns the sizes that they had.
  Letters take(std::string_view names) {
    Letters taken;
    for (const auto& entry : std::exchange(sizes_, {}))
      (has_word(names, entry.first) ? taken : *this).sizes_.push_back(entry);
    return taken;
  }
  void add(const Letters& other) { sizes_.append(other.sizes_); }

 private:
  const Dim* find(std::string_view letter) const {
    for (const auto& [name, size] : sizes_) {
      if (name == letter) return &size;
    }
    return nullptr;
  }

  Dim evaluate(const AxisSpec& axis) const {
    Dim sum = 0;
    for (const SizeTerm& term : axis.terms) {
      Dim part = term.coefficient;
      for (const std::string_view name : term.names) part = part * *find(name);
      sum = sum + part;
    }
    return sum;
  }

  /// Guesses all free letters but the last, and solves for that.
  Dim solve(const AxisSpec& axis, const Dim& wanted, Draft& draft) {
    constexpr int guesses = 6;
    const size_t known = sizes_.size();
    for (int guess = 0; guess < guesses; ++guess) {
      sizes_.truncate(known);
      for (const SizeTerm& term : axis.terms) {
        for (const std::string_view name : term.names) {
          if (!find(name)) sizes_.push_back({name, 0});
        }
      }
      if (sizes_.size() == known) break;
      for (size_t index = known; index + 1 < sizes_.size(); ++index) sizes_[index].second = draft.size();
      Dim& last = sizes_.back().second;
      const Dim rest = evaluate(axis);
      last = 1;
      const auto solution = divide_exactly(wanted - rest, evaluate(axis) - rest);
      const bool solved = solution && solution->at_least(solution->is_constant() ? 1 : 0);
      last = solved ? *solution : draft.size();
      if (solved) break;
    }
    Dim size = evaluate(axis);
    if (size.constant().value_or(1) < 1) throw Error("a shape string gives the size {}", size.text());
    return size;
  }

  List<std::pair<std::string_view, Dim>> sizes_;
};

}  // namespace graft::detail
