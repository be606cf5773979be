#pragma once
// The row types of standard_operators.inc, which tests/schema/generate_schema.py writes from the onnx package.

#include <graft/ir/attribute.hpp>

namespace graft::detail {

/// How an operator looks from opset `since` until its next row.
struct OperatorRow {
  const char* op;
  int since;
  int least_inputs;
  int most_inputs;  // -1: any number
  /// Bit `i` is set where input `i` may be left out. Higher inputs follow bit 31.
  uint32_t optional_inputs;
  int least_outputs;
  int most_outputs;  // -1: any number
  /// Of the first outputs: an ElementType; or `-1 - i` for that of input `i`; or 0 where the schema does not tell.
  std::array<int8_t, 4> output_types;
  const char* attributes;  // between spaces
};

/// In opsets `first` to `last`, an attribute has a default, or has become input `input`.
struct AttributeRow {
  const char* op;
  const char* name;
  int first;
  int last;
  Attribute::Kind kind;
  const char* text;  // the default, list entries between commas
  int input = -1;
};

}  // namespace graft::detail
