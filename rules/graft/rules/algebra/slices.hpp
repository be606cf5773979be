#pragma once

#include <graft/rules/algebra/operands.hpp>

namespace graft::rules {

namespace detail::algebra {

/// What a Slice takes of one axis.
struct Cut {
  int64_t axis;
  int64_t start;
  int64_t end;
  int64_t step;
};

/// Declines unless the lists are constants.
inline List<Cut> cuts_of(Node slice) {
  const auto list = [&](const char* name, const Ints& otherwise) {
    const auto found = attribute(slice, name);
    if (found && found->kind == Attribute::Kind::Opaque) Builder::decline();
    return found ? found->ints : otherwise;
  };
  const Ints starts = list("starts", {});
  const Ints ends = list("ends", {});
  const Ints axes = list("axes", all_axes(starts.size()));
  const auto steps =
      slice->input(4) ? to_ints(slice->input(4)->facts.elements.value_or(Shape{})) : Ints(starts.size(), 1);
  if (!slice->input(0)->has_shape() || !steps || steps->size() != starts.size() || ends.size() != starts.size() ||
      axes.size() != starts.size())
    Builder::decline();
  List<Cut> cuts;
  for (size_t i = 0; i < starts.size(); ++i)
    cuts.push_back(
        {static_cast<int64_t>(normal_axis(axes[i], slice->input(0)->rank())), starts[i], ends[i], (*steps)[i]});
  return cuts;
}

/// With bounds that count from the front, and lie within the axis if its size is fixed. Declines where that takes a
/// size that is not, or the step is negative.
inline Cut from_the_front(Cut cut, Value source) {
  constexpr int64_t farthest = INT32_MAX;
  const auto size = source->dim(cut.axis).constant();
  if (cut.step < 1 || cut.step > farthest || (!size && (cut.start < 0 || cut.end < 0))) Builder::decline();
  for (int64_t* bound : {&cut.start, &cut.end})
    *bound = std::clamp<int64_t>(*bound < 0 ? *bound + size.value_or(0) : *bound, 0, size.value_or(farthest));
  return cut;
}

inline Cut composed(const Cut& inner, const Cut& outer) {
  return {inner.axis, inner.start + outer.start * inner.step, std::min(inner.end, inner.start + outer.end * inner.step),
          inner.step * outer.step};
}

struct Slices : Op<"Slice", Var<"part", Unshared<Op<"Slice", X, Rest<>>>>, Rest<>> {};

struct Piece : Op<"Slice", Inner, Rest<>, AttrVar<"axes">> {};

}  // namespace detail::algebra

struct MergeSlices : Rule<"merge-slices", detail::algebra::Slices> {
  static constexpr std::string_view summary = "Makes a Slice of a Slice one";
  static constexpr Stage stage = Stage::Lower;

  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    using namespace detail::algebra;
    List<Cut> cuts = cuts_of(m.node<"part">());
    for (const Cut& outer : cuts_of(m.root()->producer())) {
      Cut* inner = std::find_if(cuts.begin(), cuts.end(), [&](const Cut& cut) { return cut.axis == outer.axis; });
      if (inner == cuts.end()) {
        cuts.push_back(outer);
      } else {
        *inner = composed(from_the_front(*inner, m.value<"x">()), from_the_front(outer, m.value<"part">()));
      }
    }
    const auto all = [&](int64_t Cut::* field) {
      Ints numbers;
      for (const Cut& cut : cuts) numbers.push_back(cut.*field);
      return numbers;
    };
    Values inputs{m.value<"x">()};
    if (all(&Cut::step) != Ints(cuts.size(), 1))
      inputs.append({nullptr, nullptr, nullptr, b.constant(Tensor::of(all(&Cut::step)))});
    return b.op("Slice", inputs, {{"starts", all(&Cut::start)}, {"ends", all(&Cut::end)}, {"axes", all(&Cut::axis)}});
  }
};

struct SlicesAsSplit : Rule<"slices-as-split", Readers<detail::algebra::Piece, Var<"x">>> {
  static constexpr std::string_view summary = "Makes one Split of the Slices that divide an axis among them";
  static constexpr Stage stage = Stage::Lower;
  static constexpr std::string_view follows = "merge-slices";

  static Values rewrite(const Match<Pattern>& m, Builder& b) {
    using namespace detail::algebra;
    Value x = m.value<"x">();
    List<Cut> pieces;
    for (Value piece : m.roots()) {
      const List<Cut> cuts = cuts_of(piece->producer());
      if (cuts.size() != 1 || cuts[0].step != 1 || x->facts.elements || x->constant()) Builder::decline();
      pieces.push_back(from_the_front(cuts[0], x));
    }
    Ints sizes;
    List<size_t> places(pieces.size());
    int64_t end = 0;
    while (sizes.size() < pieces.size()) {
      const Cut* next =
          std::find_if(pieces.begin(), pieces.end(), [&](const Cut& cut) { return cut.start == end && cut.end > end; });
      if (next == pieces.end()) Builder::decline();
      places[static_cast<size_t>(next - pieces.begin())] = sizes.size();
      end += sizes.push_back(next->end - end);
    }
    if (x->dim(pieces[0].axis) != end) Builder::decline();
    const Values outputs = b.op_with_outputs("Split", {x}, sizes.size(), {{"axis", pieces[0].axis}, {"split", sizes}});
    Values results;
    for (const size_t place : places) results.push_back(outputs[place]);
    return results;
  }
};

}  // namespace graft::rules
