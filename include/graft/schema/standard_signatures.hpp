#pragma once
// The inputs, outputs and attributes of the standard's operators, which are generated from the onnx package.

#include <charconv>

#include <graft/schema/operator_schema.hpp>
#include <graft/support/parse_real.hpp>
#include <graft/support/words.hpp>

namespace graft::detail {

/// An operator from opset `since` until its next row. The lists have spaces between their entries.
struct SignatureRow {
  const char* op;
  int since;
  /// `name:type`. The type is a number from ElementType, or a variable. That starts with `T` if it admits float32 and
  /// float16, and is empty where the entries of a variadic parameter differ in type. After a variable of an input comes
  /// `/` and Parameter::allowed_types in hexadecimal.
  const char* inputs;
  const char* outputs;
  /// `name:kind`, `name:kind!` if it is required, `name:kind=default` with commas in a list, or `name@input` for one
  /// that has become that input.
  const char* attributes;
};

#include <graft/schema/standard_signatures.inc>

template <class T>
T number_in(std::string_view text) {
  T number{};
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

inline List<Parameter> parse_parameters(std::string_view text) {
  List<Parameter> parameters;
  for (const std::string_view entry : words_of(text)) {
    const std::string name(entry.substr(0, entry.find(':')));
    std::string_view allowed = entry.substr(name.size() + 1);
    const std::string_view type = take_word(allowed, '/');
    Parameter& parameter =
        parameters.push_back({name.c_str(), type.starts_with('T') ? Parameter::Role::Data : Parameter::Role::Other});
    parameter.type = static_cast<ElementType>(number_in<int32_t>(type));
    if (parameter.type == ElementType::Unknown) parameter.type_variable = type;
    if (!allowed.empty()) std::from_chars(allowed.data(), allowed.data() + allowed.size(), parameter.allowed_types, 16);
  }
  return parameters;
}

inline AttributeSchema parse_attribute(std::string_view entry) {
  using enum Attribute::Kind;
  const size_t sign = entry.find_first_of(":@");
  AttributeSchema schema(std::string(entry.substr(0, sign)).c_str(), Opaque);
  if (entry[sign] == '@') {
    schema.input = number_in<size_t>(entry.substr(sign + 1));
    return schema;
  }
  const auto& kinds = attribute_kind_names;
  const size_t equals = std::min(entry.find_first_of("=!"), entry.size());
  const std::string_view kind = entry.substr(sign + 1, equals - sign - 1);
  schema.kind = static_cast<Attribute::Kind>(std::find(kinds.begin(), kinds.end(), kind) - kinds.begin());
  schema.is_required = entry.ends_with('!');
  if (equals == entry.size() || schema.is_required) return schema;
  Attribute& value = schema.default_value.emplace(Attribute{});
  value.name = schema.name;
  value.kind = schema.kind;
  for (const std::string_view text : words_of(entry.substr(equals + 1), ',')) {
    if (value.kind == Int || value.kind == IntList) {
      value.ints.push_back(number_in<int64_t>(text));
    } else if (value.kind == Float || value.kind == FloatList) {
      value.floats.push_back(static_cast<float>(parse_real(text).value_or(0)));
    } else {
      value.strings.push_back(std::string(text));
    }
  }
  return schema;
}

inline void add_standard_signatures() {
  for (const SignatureRow& row : signature_rows) {
    OperatorSchema& schema = operator_registry()[row.op].push_back({.name = row.op,
                                                                    .inputs = parse_parameters(row.inputs),
                                                                    .outputs = parse_parameters(row.outputs),
                                                                    .since = row.since});
    for (const std::string_view entry : words_of(row.attributes)) schema.attributes.push_back(parse_attribute(entry));
  }
}

}  // namespace graft::detail
