#pragma once
// Proves that a value only rearranges an earlier one, whichever operators do the copying.

#include <graft/analysis/elements.hpp>

namespace graft {

/// `value`, reshaped to `shape` and then transposed by `permutation`.
struct Rearranged {
  Value value = nullptr;
  Shape shape{};
  Ints permutation{};
};

/// Recognises a repeat_interleave: if `x` has each entry of an earlier value `repeats` times in a row along `axis`,
/// returns `x` without the repeats. The earlier value may have the axes in any order that leaves axis 0 first. If they
/// are in the same order, its dynamic sizes may also broadcast to those of `x`.
inline std::optional<Rearranged> without_repeats(Value x, size_t axis, int64_t repeats) {
  Shape fewer = x->shape();
  fewer.at(axis) = divide(fewer.at(axis), repeats);
  Shape unit(fewer.size());
  unit[axis] = 1;
  const auto arranged = [](const Shape& entries, const Ints& permutation) {
    Shape result(entries.size());
    for (size_t i = 0; i < entries.size(); ++i) result[static_cast<size_t>(permutation[i])] = entries[i];
    return result;
  };
  const Dim count = product(fewer);
  Elements elements;
  Rearranged found;
  const auto lies_at = [&](const Place& place, const Shape& index) {
    Ints order = found.value ? found.permutation : all_axes(fewer.size());
    do {
      const Shape shape = arranged(fewer, order);
      const Dim surplus = place.offset() - detail::offset_in(shape, arranged(index, order));
      const auto entries_off = divide_exactly(surplus, detail::offset_in(shape, arranged(unit, order)));
      if (!entries_off || !elements.proves_equal(*entries_off, 0)) continue;
      if (!found.value) found = {place.value, shape, order};
      return place.value == found.value;
    } while (!found.value && std::next_permutation(order.begin() + 1, order.end()));
    return false;
  };
  const auto broadcasts_to = [&](const Place& place, const Shape& index) {
    const Shape& shape = place.value->shape();
    bool fits = shape.size() == fewer.size() && (!found.value || found.value == place.value);
    for (size_t i = 0; fits && i < shape.size(); ++i) {
      const bool may_stretch = !shape[i].is_constant() || (i != axis && !fewer[i].is_constant());
      fits = (shape[i] == fewer[i] || may_stretch) &&
             (elements.proves_equal(place.index[i], index[i]) || (may_stretch && elements.proves_equal(shape[i], 1)));
      if (fits && shape[i] != fewer[i] && !elements.proves_equal(shape[i], 1))
        fits = elements.proves_equal(shape[i], fewer[i]);
    }
    if (fits) found = {place.value, shape, all_axes(shape.size())};
    return fits;
  };
  const bool is_proven = elements.all([&] {
    const Shape index = elements.index_within(fewer);
    std::optional<Place> place = Place{x, index};
    place->index[axis] = index[axis] * repeats + elements.index_below(repeats);
    while (place && !(product(place->value->shape()) == count ? lies_at(*place, index) : broadcasts_to(*place, index)))
      place = elements.source_of(*place);
    return place.has_value();
  });
  return is_proven && found.value ? std::optional(found) : std::nullopt;
}

/// Whether `parts` are, in order, the pieces of `whole` along its last axis, each cut by a single Slice or Split.
inline bool is_cut_into(Value whole, const Values& parts) {
  Elements elements;
  return elements.all([&] {
    Dim start = 0;
    for (Value part : parts) {
      Shape index = elements.index_within(part->shape());
      const auto source = elements.source_of({part, index});
      const Shape leading = sub_shape(part->shape(), 0, part->rank() - 1);
      if (!source || source->value != whole || whole->shape() != joined(leading, {whole->dim(-1)})) return false;
      index.back() = index.back() + std::exchange(start, start + part->dim(-1));
      if (source->index != index) return false;
    }
    return whole->dim(-1) == start;
  });
}

}  // namespace graft
