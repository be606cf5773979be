#pragma once
// Follows elements back through data movement, to prove which token and expert a row belongs to.

#include <graft/analysis/elements.hpp>
#include <graft/core.hpp>

namespace graft::rules::detail::experts {

inline bool is_made_by(Value value, std::string_view op) { return value->producer() && value->producer()->is(op); }

/// Skips reshapes, and the float Casts that round no more than a result of `type` does.
inline Value without_casts(Value value, ElementType type) {
  value = without_reshapes(value);
  const bool is_harmless = is_made_by(value, "Cast") && is_float(value->producer()->input(0)->type()) &&
                           is_float(value->type()) && (is_upcast(value) || can_represent(value->type(), type));
  return is_harmless ? without_casts(value->producer()->input(0), type) : value;
}

inline Dim count_of(Value value) { return product(value->shape()); }

/// The first place that `accepts`, from `start` towards the inputs.
inline std::optional<Place> trace(Elements& elements, const Place& start,
                                  const std::function<bool(const Place&)>& accepts) {
  std::optional<Place> place = start;
  while (place && !accepts(*place)) place = elements.source_of(*place);
  return place;
}

/// The value with `count` elements whose element at `offset` is copied to `start`; or null.
inline Value holder_of(Elements& elements, const Place& start, const Dim& offset, const Dim& count) {
  const auto found = trace(elements, start, [&](const Place& place) {
    return count_of(place.value) == count && elements.proves_equal(place.offset(), offset);
  });
  return found ? without_reshapes(found->value) : nullptr;
}

/// What `find` gives, if that is the same value in all cases; or null.
inline Value in_all_cases(const std::function<Value(Elements&)>& find) {
  Elements elements;
  Value found = nullptr;
  const bool is_same = elements.all([&] {
    Value value = find(elements);
    if (!found) found = value;
    return value && value == found;
  });
  return is_same ? found : nullptr;
}

inline bool is_integer_at(Elements& elements, const Place& place, const Dim& expected) {
  const auto found = elements.at(place).as_integer();
  return found && elements.proves_equal(*found, expected);
}

/// The row-major offset of all entries of an index but the last.
inline Dim row_of(const Place& place) {
  Dim row = 0;
  for (size_t axis = 0; axis + 1 < place.index.size(); ++axis)
    row = row * place.value->shape()[axis] + place.index[axis];
  return row;
}

/// Whether `factors` has one number for each row of `rows`, so that their product scales whole rows.
inline bool scales_rows(Value factors, Value rows) {
  return rows->rank() > 0 &&
         padded_to(factors->shape(), rows->rank()) == joined(sub_shape(rows->shape(), 0, rows->rank() - 1), {1});
}

/// The two operands of a Mul that scales whole rows.
struct Weighted {
  Value rows;
  Value factors;
};

inline std::optional<Weighted> as_weighted(Value product) {
  for (size_t side = 0; side < 2 && is_made_by(product, "Mul"); ++side) {
    const Weighted found{product->producer()->input(side), product->producer()->input(1 - side)};
    if (found.rows->shape() == product->shape() && scales_rows(found.factors, found.rows)) return found;
  }
  return std::nullopt;
}

}  // namespace graft::rules::detail::experts
