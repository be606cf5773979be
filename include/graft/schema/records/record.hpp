#pragma once
// How the shipped records are written, and the reasons that many give for a missing column.

#include <graft/schema/standard_signatures.hpp>

namespace graft::detail::records {

/// Completes the generated signatures of these standard operators, in all opsets. The record's parameters only give
/// roles to those of the same name.
inline void standard(std::string_view ops, const OperatorSchema& record) {
  const auto set_roles = [](List<Parameter>& parameters, const List<Parameter>& roles) {
    for (Parameter& parameter : parameters) {
      for (const Parameter& given : roles) parameter.role = given.name == parameter.name ? given.role : parameter.role;
    }
  };
  for (const std::string_view op : words_of(ops)) {
    List<OperatorSchema>* versions = operator_registry().find(op);
    if (!versions) throw Bug("the standard has no operator {}", op);
    for (OperatorSchema& schema : *versions) {
      if (schema.shape || !schema.gaps.shape.empty()) throw Bug("{} has two records", op);
      set_roles(schema.inputs, record.inputs);
      set_roles(schema.outputs, record.outputs);
      schema.traits = record.traits;
      schema.shape = record.shape;
      schema.float16 = record.float16;
      schema.can_fold = record.can_fold;
      schema.gaps = record.gaps;
    }
  }
}

inline constexpr std::string_view rare = "it is rare in deployed models";
inline constexpr std::string_view not_tensors = "it works on sequences, optionals or strings";
inline constexpr std::string_view discontinuous =
    "it jumps, so rounding its input can change its result by a whole step";
inline constexpr std::string_view needs_precision = "float16 is too coarse for its arguments or its sums";
inline constexpr std::string_view quantizes = "its floats are those that the quantizer calibrated";
inline constexpr std::string_view fused_by_back_ends =
    "back ends look for it, and its result is larger than its inputs";
inline constexpr std::string_view runtimes_differ = "runtimes differ in its edge cases";
inline constexpr std::string_view random_result = "its result differs from run to run";
inline constexpr std::string_view needs_example = "its inputs constrain each other, so a rule for it brings an example";

}  // namespace graft::detail::records
