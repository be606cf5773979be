#pragma once
// Assignments to slices, such as `y[..., 0::2] = a` and `y[..., 1::2] = b`, which exporters write as ScatterND.

#include <graft/analysis/elements.hpp>
#include <graft/core.hpp>

namespace graft::rules {

namespace detail::algebra {

/// `count` entries of one axis, `step` apart, and all of the other axes.
struct Assignment {
  Value updates;
  size_t axis = 0;
  int64_t start = 0;
  int64_t step = 1;
  int64_t count = 0;
};

inline std::optional<Assignment> assignment_of(Value result) {
  const auto found = match<Op<"ScatterND", Any, Var<"indices">, Var<"updates">>>(result);
  if (!found || !scatter_assigns(result->producer())) return std::nullopt;
  Value indices = found->value<"indices">();
  const Shape block = sub_shape(indices->shape(), 0, indices->rank() - 1);
  Assignment assigned{found->value<"updates">()};
  while (assigned.axis < block.size() && block[assigned.axis] == result->shape().at(assigned.axis)) ++assigned.axis;
  if (indices->dim(-1) != std::ssize(block) || assigned.axis == block.size()) return std::nullopt;
  assigned.count = block[assigned.axis].constant().value_or(0);
  Shape part = result->shape();
  part[assigned.axis] = assigned.count;
  if (assigned.count == 0 || assigned.updates->shape() != part) return std::nullopt;

  Elements elements;
  std::optional<Ints> first_two;
  const bool is_even = elements.all([&] {
    const Shape index = elements.index_within(block);
    const auto target = [&](Shape at, size_t axis) {
      at.push_back(static_cast<int64_t>(axis));
      return elements.at({indices, at}).as_integer().value_or(Dim::unknown_integer());
    };
    Ints own;
    for (Shape at = index; std::ssize(own) < 2;) {
      at[assigned.axis] = std::min(std::ssize(own), assigned.count - 1);
      own.push_back(target(at, assigned.axis).constant().value_or(-1));
    }
    if (!first_two) first_two = own;
    assigned.start = own[0];
    assigned.step = assigned.count > 1 ? own[1] - own[0] : 0;
    for (size_t axis = 0; axis < block.size(); ++axis) {
      const Dim expected = axis == assigned.axis ? index[axis] * assigned.step + assigned.start : index[axis];
      if (!elements.proves_equal(target(index, axis), expected)) return false;
    }
    return own == first_two && own[0] >= 0;
  });
  return is_even ? std::optional(assigned) : std::nullopt;
}

/// The assignments that end in `result`, in the order of their starts, if they are as many entries as their axis has.
inline List<Assignment> assignments_of(Value result) {
  List<Assignment> parts;
  int64_t count = 0;
  for (Value next = result;
       const auto part = next == result || next->uses().size() == 1 ? assignment_of(next) : std::nullopt;
       next = next->producer()->input(0)) {
    if (parts.push_back(*part).axis != parts[0].axis) break;
    count += part->count;
    if (result->shape()[part->axis] != count) continue;
    std::sort(parts.begin(), parts.end(), [](const Assignment& a, const Assignment& b) { return a.start < b.start; });
    return parts;
  }
  return {};
}

struct Assigned : Op<"ScatterND", Op<"ScatterND", Rest<>, Ignore<>>, Rest<>, Ignore<>> {};

}  // namespace detail::algebra

struct ScattersAsConcat : Rule<"scatters-as-concat", detail::algebra::Assigned> {
  static constexpr std::string_view summary =
      "Concatenates or interleaves the slices that are assigned to fill an axis";
  static constexpr Stage stage = Stage::Clean;

  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    const auto parts = detail::algebra::assignments_of(m.root());
    if (parts.empty()) Builder::decline();
    // The dynamo exporter moves the axis to the front. In the order that the parts had before, its Transposes cancel.
    const bool is_moved = match<Op<"Transpose", Any>>(parts[0].updates).has_value();
    const Ints moved = is_moved ? permutation_of(parts[0].updates->producer()) : all_axes(m.root()->rank());
    const Ints order = inverse_permutation(moved);
    const int64_t axis = moved[parts[0].axis];
    bool follow = true;
    bool alternate = true;
    Values inputs;
    for (int64_t end = 0; const auto& part : parts) {
      follow = follow && part.start == std::exchange(end, end + part.count) && (part.step == 1 || part.count == 1);
      alternate = alternate && part.start == std::ssize(inputs) && part.step == std::ssize(parts) &&
                  part.count == parts[0].count;
      inputs.push_back(b.transpose(part.updates, order));
    }
    if (follow) return b.transpose(b.op("Concat", inputs, {{"axis", axis}}), moved);
    if (!alternate) Builder::decline();
    Shape whole = inputs[0]->shape();
    whole[static_cast<size_t>(axis)] = m.root()->shape()[parts[0].axis];
    for (Value& input : inputs) input = b.op("Unsqueeze", {input}, {{"axes", Ints{axis + 1}}});
    return b.transpose(b.reshape(b.op("Concat", inputs, {{"axis", axis + 1}}), whole), moved);
  }
};

}  // namespace graft::rules
