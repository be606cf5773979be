#pragma once

#include <graft/core.hpp>

namespace graft::rules {

namespace detail::positions {

/// Whether the axes are non-negative, so they stay the same once the table's width is appended.
inline bool slices_leading_axes(Value positions) {
  const auto axes = attribute(positions->producer(), "axes");
  return !axes || (axes->kind != Attribute::Kind::Opaque &&
                   std::all_of(axes->ints.begin(), axes->ints.end(), [](int64_t axis) { return axis >= 0; }));
}

struct Lookup : Op<"Gather", Shaped<Const<"table">, "_ _">,
                   Var<"first", Where<Op<"Slice", Const<"positions">, Rest<>>, slices_leading_axes>>, Attr<"axis", 0>> {
};

}  // namespace detail::positions

///   0, 1, 2, ... ── Slice ── Gather(table)   =>   table ── Slice
struct PositionTable : Rule<"position-table", detail::positions::Lookup> {
  static constexpr std::string_view summary = "Slices a table of position embeddings in place of looking its rows up";
  static constexpr Stage stage = Stage::Weights;

  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    Value table = m.value<"table">();
    const Tensor& positions = m.tensor<"positions">();
    if (table->uses().size() > 1 || table->dim(0) != static_cast<int64_t>(positions.count()) ||
        positions.values<int64_t>() != all_axes(positions.count()))
      Builder::decline();
    Ints shape = positions.shape();
    shape.push_back(m.tensor<"table">().shape()[1]);
    Node slice = m.node<"first">();
    Values inputs = slice->inputs();
    inputs[0] = b.weight(m.tensor<"table">().reshaped(shape), {table});
    return b.op("Slice", inputs, slice->attributes);
  }
};

}  // namespace graft::rules
