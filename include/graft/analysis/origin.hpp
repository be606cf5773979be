#pragma once
// Maps an output element of a data-movement operator to the input element that it is copied from.

#include <graft/analysis/cases.hpp>
#include <graft/analysis/layout.hpp>

namespace graft {

namespace detail {

/// The row-major offset of `index` in `shape`.
inline Dim offset_in(const Shape& shape, const Shape& index) {
  Dim sum = 0;
  for (size_t axis = 0; axis < index.size(); ++axis) sum = sum * shape.at(axis) + index[axis];
  return sum;
}

}  // namespace detail

/// One element of a value. The index may be symbolic, and lies within the value's shape.
struct Place {
  Value value = nullptr;
  Shape index{};

  Dim offset() const { return detail::offset_in(value->shape(), index); }
};

namespace detail {

class Origin {
 public:
  /// Evaluates an element of a tensor of indices or bounds.
  using IntegerAt = std::function<Dim(const Place&)>;

  Origin(const Place& place, Cases& cases, IntegerAt integer_at)
      : output_(place.value),
        node_(place.value->producer()),
        index_(place.index),
        cases_(&cases),
        integer_at_(std::move(integer_at)) {}

  /// Nullopt if the producer does more than move data. Throws Error if a shape or attribute is not known.
  std::optional<Place> find() {
    if (!node_ || !is_standard(node_) || node_->inputs().empty()) return std::nullopt;
    if (is_reshape(node_)) return reshaped();
    if (node_->is("Expand")) return operand(0);
    if (node_->is("Transpose")) return transposed();
    if (node_->is("Tile")) return tiled();
    if (node_->is("Slice")) return sliced();
    if (node_->is("Split")) return split();
    if (node_->is("Concat")) return concatenated();
    if (node_->is("Gather")) return gathered();
    if (node_->is("GatherElements")) return gathered_element();
    if (node_->is("GatherND") && int_attribute(node_, "batch_dims", 0) == 0) return gathered_nd();
    if (node_->is("ScatterND")) return scattered();
    return std::nullopt;
  }

  /// The element that a broadcasting operator reads from this input. Assumes that the model runs, so each input size is
  /// the output's or 1.
  Place operand(size_t input) {
    const Shape& shape = node_->input(input)->shape();
    if (shape.size() > index_.size() || node_->find_attribute("broadcast")) throw Error("it does not broadcast");
    const size_t skipped = index_.size() - shape.size();
    Shape own = sub_shape(index_, skipped);
    for (size_t axis = 0; axis < own.size(); ++axis) {
      const Dim& whole = output_->shape()[skipped + axis];
      if (shape[axis] == whole || (shape[axis] != 1 && cases_->proves_equal(shape[axis], whole))) continue;
      if (cases_->equal(shape[axis], 1)) {
        own[axis] = 0;
      } else {
        cases_->assume(shape[axis] - whole);
        cases_->assume(whole - shape[axis]);
      }
    }
    return {node_->input(input), own};
  }

 private:
  Value data() const { return node_->input(0); }
  size_t axis() const { return normal_axis(int_attribute(node_, "axis", 0), data()->rank()); }

  /// An index into an axis of the data that is no polynomial of `offset`, but is the same whenever that is.
  Dim some_index(const Dim& offset, size_t axis) {
    return cases_->index_for(fmt::format("{} {} {}", node_->id(), axis, offset.text()), data()->shape()[axis]);
  }

  /// Axes are paired from the right, in the smallest groups with equal products.
  Place reshaped() {
    const Shape& from = data()->shape();
    const Shape& to = output_->shape();
    Shape own(from.size());
    size_t next = to.size();
    for (size_t end = from.size(); end > 0;) {
      size_t first = end - 1;
      Dim size = from[first];
      Dim covered = 1;
      Dim offset = 0;
      while (size != covered && (first > 0 || next > 0)) {
        if (first > 0 && (next == 0 || divide_exactly(covered, size))) {
          size = size * from[--first];
        } else {
          offset = offset + index_[--next] * covered;
          covered = covered * to[next];
        }
      }
      bool known = true;
      while (--end > first) {
        const auto parts = known ? cases_->divide_index(offset, from[end]) : std::nullopt;
        known = parts.has_value();
        own[end] = parts ? parts->second : some_index(offset, end);
        if (parts) offset = parts->first;
      }
      own[first] = known ? offset : some_index(offset, first);
    }
    return {data(), own};
  }

  Place transposed() const {
    Shape own(index_.size());
    for (size_t axis = 0; const int64_t from : permutation_of(node_))
      own.at(static_cast<size_t>(from)) = index_.at(axis++);
    return {data(), own};
  }

  Place tiled() {
    Shape own = index_;
    for (size_t axis = 0; axis < own.size(); ++axis) {
      const Dim& size = data()->shape().at(axis);
      if (size == output_->shape()[axis]) continue;
      const auto parts = cases_->divide_index(own[axis], size);
      own[axis] = parts ? parts->second : some_index(own[axis], axis);
    }
    return {data(), own};
  }

  Dim from_the_start(const Dim& index, const Dim& size) { return cases_->not_negative(index) ? index : index + size; }

  Place sliced() {
    Value computed = node_->input(1);
    const Ints written = computed ? Ints{} : required_attribute(node_, "starts").as_ints();
    const auto count = computed ? computed->dim(0).constant() : std::ssize(written);
    if (!count) throw Error("the slice is not known");
    const Ints axes = ints_attribute(node_, "axes", all_axes(static_cast<size_t>(*count)));
    const Ints steps = slice_steps(node_, axes.size());
    if (std::ssize(axes) != *count || steps.size() != axes.size()) throw Error("the slice is not known");
    Shape own = index_;
    for (size_t i = 0; i < axes.size(); ++i) {
      const size_t axis = normal_axis(axes[i], own.size());
      const Dim& size = data()->shape().at(axis);
      Dim start = from_the_start(computed ? integer_at_({computed, {static_cast<int64_t>(i)}}) : written[i], size);
      if (!cases_->not_negative(start)) start = 0;
      if (steps[i] < 0 && cases_->not_negative(start - size)) start = size - 1;
      own[axis] = start + own[axis] * steps[i];
      cases_->assume(size - 1 - own[axis]);
    }
    return {data(), own};
  }

  Place split() const {
    Shape own = index_;
    for (size_t part = 0; part < output_->output_index(); ++part) {
      if (!node_->output(part)) throw Error("the split is not known");
      own.at(axis()) = own.at(axis()) + node_->output(part)->shape().at(axis());
    }
    return {data(), own};
  }

  Place concatenated() {
    Shape own = index_;
    Dim& position = own.at(axis());
    for (size_t part = 0; part + 1 < node_->inputs().size(); ++part) {
      const Dim beyond = position - node_->input(part)->dim(static_cast<int64_t>(axis()));
      if (!cases_->not_negative(beyond)) return {node_->input(part), own};
      position = beyond;
    }
    return {node_->inputs().back(), own};
  }

  /// The index stored at `place` in input 1. It is assumed to be in range, since the model would fail otherwise.
  Dim lookup(const Shape& place, size_t data_axis) {
    const Dim& size = data()->dim(static_cast<int64_t>(data_axis));
    Dim position = from_the_start(integer_at_({node_->input(1), place}), size);
    cases_->assume(position);
    cases_->assume(size - 1 - position);
    return position;
  }

  Place gathered() {
    const size_t end = axis() + node_->input(1)->rank();
    Shape own = sub_shape(index_, 0, axis());
    own.push_back(lookup(sub_shape(index_, axis(), end), axis()));
    return {data(), joined(own, sub_shape(index_, end))};
  }

  Place gathered_element() {
    Shape own = index_;
    own.at(axis()) = lookup(index_, axis());
    return {data(), own};
  }

  Place gathered_nd() {
    const auto depth = node_->input(1)->dim(-1).constant();
    if (!depth) throw Error("the indices are not known");
    const size_t leading = node_->input(1)->rank() - 1;
    Shape own;
    while (std::ssize(own) < *depth)
      own.push_back(lookup(joined(sub_shape(index_, 0, leading), {std::ssize(own)}), own.size()));
    return {data(), joined(own, sub_shape(index_, leading))};
  }

  /// Handles only the export of `x[:a, :b] = y`, in which each update goes to its own index.
  std::optional<Place> scattered() {
    const Shape block = sub_shape(node_->input(1)->shape(), 0, node_->input(1)->rank() - 1);
    if (node_->input(1)->dim(-1) != std::ssize(block) || !scatter_assigns(node_)) return std::nullopt;
    for (const Dim& size : block) {
      if (!cases_->not_negative(size - 1)) return Place{data(), index_};
    }
    const Shape any = cases_->index_within(block);
    for (size_t axis = 0; axis < any.size(); ++axis) {
      const Dim target = integer_at_({node_->input(1), joined(any, {static_cast<int64_t>(axis)})});
      if (!cases_->proves_equal(target, any[axis])) return std::nullopt;
    }
    for (size_t axis = 0; axis < block.size(); ++axis) {
      if (cases_->not_negative(index_.at(axis) - block[axis])) return Place{data(), index_};
    }
    return Place{node_->input(2), index_};
  }

  Value output_;
  Node node_;
  Shape index_;
  Cases* cases_;
  IntegerAt integer_at_;
};

}  // namespace detail

}  // namespace graft
