#pragma once

#include <graft/analysis/elements.hpp>
#include <graft/rewrite/builder.hpp>

namespace graft {

/// A symbolic index, and the size of its range.
struct TableAxis {
  Dim index;
  Dim size;
};

namespace detail {

/// Each subexpression's result broadcasts to `[rows, columns]`, and is null if it cannot be built.
struct Tabulator {
  TableAxis row;
  TableAxis column;
  Builder* b;
  int uses_of_row = 0;

  Value build(const Element& element, ElementType type) {
    if (element.number) return b->scalar(type, *element.number);
    if (element.integer) {
      ++uses_of_row;
      return element.integer == row.index ? b->cast(b->range(0, row.size, {row.size, 1}), type) : nullptr;
    }
    if (element.operands.empty()) return element.place.value->constant() ? stored(element.place) : nullptr;
    const ElementType result = element.place.value->type();
    Values operands;
    for (const Element& operand : element.operands) {
      if (!operands.push_back(build(operand, result))) return nullptr;
    }
    if (element.op() == "Cast") return b->cast(operands[0], result);
    return b->op(std::string(element.op() == "MatMul" ? "Mul" : element.op()), operands);
  }

  Value stored(const Place& place) {
    const int64_t columns = column.size.constant().value_or(0);
    Value part = place.value;
    Shape shape{1, 1};
    for (int64_t axis = 0; const Dim& index : place.index) {
      const int64_t step = (index - column.index).is_constant() ? 1 : 2;
      if (index == row.index && shape == Shape{1, 1}) {
        shape[0] = part->dim(axis);
        ++uses_of_row;
      } else if (const auto fixed = index.constant()) {
        part = b->slice(part, axis, *fixed, 1);
      } else if (const auto first = (index - column.index * step).constant(); first && shape[1] == 1 && columns > 1) {
        part = b->slice(part, axis, *first, columns, step);
        shape[1] = columns;
      } else {
        return nullptr;
      }
      ++axis;
    }
    return b->reshape(part, shape);
  }
};

}  // namespace detail

/// Builds nodes that evaluate a formula for every row and column. The formula may read constants, and must use the row
/// exactly once. If it looks the row up in a stored table, the result has that table's rows instead. Null for any other
/// formula.
inline Value tabulate(const Element& formula, ElementType type, const TableAxis& row, const TableAxis& column,
                      Builder& b) {
  detail::Tabulator tabulator{row, column, &b};
  Value table = tabulator.build(formula, type);
  return table && tabulator.uses_of_row == 1 && table->rank() == 2 && table->dim(1) == column.size ? table : nullptr;
}

}  // namespace graft
