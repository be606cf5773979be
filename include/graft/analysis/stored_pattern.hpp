#pragma once
// Finds structure in a constant tensor, so that it can be read at a symbolic index.

#include <graft/analysis/cases.hpp>
#include <graft/ir/recipes.hpp>

namespace graft::detail {

/// Describes the sub-tensor that remains once the constant entries of an index have been applied.
class StoredPattern {
 public:
  StoredPattern() = default;
  StoredPattern(const Tensor& tensor, const Shape& index) {
    constexpr size_t most_scanned = size_t{1} << 26U;
    if (!tensor.is_readable() || tensor.count() == 0 || tensor.count() > most_scanned) return;
    const Bytes bytes = tensor.read();
    const Ints strides = strides_of(tensor.shape());
    Part part{tensor.type(), bytes.data()};
    for (size_t axis = 0; axis < index.size(); ++axis) {
      if (const auto fixed = index[axis].constant()) {
        if (*fixed < 0 || *fixed >= tensor.shape()[axis]) return;
        part.start += *fixed * strides[axis];
        continue;
      }
      axes_.push_back(axis);
      part.shape.push_back(tensor.shape()[axis]);
      part.strides.push_back(strides[axis]);
    }
    drop_idle_axes(part);
    if (axes_.empty()) {
      bands_.push_back({0, part.at(0)});
    } else if (!(is_integer(tensor.type()) && find_steps(part)) && !find_bands(part)) {
      find_repeats(part);
    }
  }

  /// For a band matrix, such as a mask: the element depends only on `column - row`, and there are a few bands at most.
  std::optional<double> number_at(const Shape& index, Cases& cases) const {
    if (bands_.empty()) return std::nullopt;
    size_t band = bands_.size() - 1;
    if (band == 0) return bands_[0].value;
    const Dim beyond = index[axes_.back()] - (axes_.size() > 1 ? index[axes_[axes_.size() - 2]] : 0);
    while (band > 0 && !cases.not_negative(beyond - bands_[band].from)) --band;
    return bands_[band].value;
  }

  /// For a tensor of indices: the element is affine in the index, though along the last axis each value may repeat.
  std::optional<Dim> integer_at(Shape index, Cases& cases) const {
    const auto parts = steps_.empty() ? std::nullopt : cases.divide_index(index[axes_.back()], rest_);
    if (!parts) return std::nullopt;
    index[axes_.back()] = parts->first;
    Dim sum = first_;
    for (size_t i = 0; i < axes_.size(); ++i) sum = sum + index[axes_[i]] * steps_[i];
    return sum;
  }

  /// For a table whose rows have each entry twice, in two halves or interleaved: the index of the first copy.
  Shape first_copy(Shape index, Cases& cases) const {
    if (distance_ == 0) return index;
    Dim& column = index[axes_.back()];
    const auto parts = cases.divide_index(column, 2);
    if (distance_ == 1 && parts) column = parts->first * 2;
    if (distance_ > 1 && cases.not_negative(column - distance_)) column = column - distance_;
    return index;
  }

 private:
  struct Band {
    int64_t from;
    double value;
  };

  struct Part {
    ElementType type;
    const std::byte* bytes;
    int64_t start = 0;
    Ints shape{};
    Ints strides{};

    double at(int64_t offset) const { return load_element<double>(type, bytes, static_cast<size_t>(start + offset)); }

    bool all(const std::function<bool(const Ints& index, int64_t offset)>& test) const {
      Ints index(shape.size());
      for (int64_t offset = 0; test(index, offset);) {
        size_t axis = shape.size();
        for (; axis > 0 && ++index[axis - 1] == shape[axis - 1]; --axis)
          offset -= (std::exchange(index[axis - 1], 0) - 1) * strides[axis - 1];
        if (axis == 0) return true;
        offset += strides[axis - 1];
      }
      return false;
    }
  };

  void drop_idle_axes(Part& part) {
    for (size_t axis = axes_.size(); axis-- > 0;) {
      const auto repeats = [&](const Ints& index, int64_t offset) {
        return index[axis] == 0 || part.at(offset) == part.at(offset - part.strides[axis]);
      };
      if (!part.all(repeats)) continue;
      axes_.erase(&axes_[axis]);
      part.shape.erase(&part.shape[axis]);
      part.strides.erase(&part.strides[axis]);
    }
  }

  bool find_steps(const Part& part) {
    const double first = part.at(0);
    while (rest_ < part.shape.back() && part.at(rest_ * part.strides.back()) == first) ++rest_;
    const auto rest_along = [&](size_t axis) { return axis + 1 == axes_.size() ? rest_ : 1; };
    List<double> steps;
    for (size_t axis = 0; axis < axes_.size(); ++axis)
      steps.push_back(rest_along(axis) < part.shape[axis] ? part.at(rest_along(axis) * part.strides[axis]) - first : 0);
    const auto fits = [&](const Ints& index, int64_t offset) {
      double expected = first;
      for (size_t axis = 0; axis < index.size(); ++axis) {
        const int64_t taken = index[axis] / rest_along(axis);
        expected += steps[axis] * static_cast<double>(taken);
      }
      return std::abs(expected) < 0x1p31 && part.at(offset) == expected;
    };
    if (!part.all(fits)) return false;
    first_ = static_cast<int64_t>(first);
    for (const double step : steps) steps_.push_back(static_cast<int64_t>(step));
    return true;
  }

  bool find_bands(const Part& part) {
    constexpr size_t most_bands = 3;
    const size_t rank = part.shape.size();
    const int64_t rows = rank > 1 ? part.shape[rank - 2] : 1;
    const auto on_diagonal = [&](int64_t beyond) {
      return part.at(beyond < 0 ? -beyond * part.strides[rank - 2] : beyond * part.strides.back());
    };
    List<Band> bands;
    for (int64_t beyond = 1 - rows; beyond < part.shape.back() && bands.size() <= most_bands; ++beyond) {
      if (bands.empty() || bands.back().value != on_diagonal(beyond)) bands.push_back({beyond, on_diagonal(beyond)});
    }
    const auto fits = [&](const Ints& index, int64_t offset) {
      return part.at(offset) == on_diagonal(index.back() - (rank > 1 ? index[rank - 2] : 0));
    };
    if (bands.size() <= most_bands && part.all(fits)) bands_ = bands;
    return !bands_.empty();
  }

  void find_repeats(const Part& part) {
    if (part.shape.back() % 2 != 0) return;
    for (const int64_t distance : {int64_t{1}, part.shape.back() / 2}) {
      const auto fits = [&](const Ints& index, int64_t offset) {
        const bool is_copy = distance == 1 ? index.back() % 2 == 1 : index.back() >= distance;
        return !is_copy || part.at(offset) == part.at(offset - distance * part.strides.back());
      };
      if (distance_ == 0 && part.all(fits)) distance_ = distance;
    }
  }

  List<size_t> axes_;  // the axes with a symbolic index along which the tensor varies
  List<Band> bands_;
  int64_t first_ = 0;
  Ints steps_;
  int64_t rest_ = 1;
  int64_t distance_ = 0;
};

}  // namespace graft::detail
