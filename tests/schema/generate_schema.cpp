// Prints include/graft/schema/standard_operators.inc from the onnx library's schemas. A test compares the two.

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <onnx/defs/schema.h>

#include <map>
#include <set>
#include <string>
#include <vector>

namespace {

using Versions = std::map<int, onnx::OpSchema>;

std::string signature(const onnx::OpSchema& schema) {
  uint32_t optional = 0;
  for (size_t index = 0; index < 32 && !schema.inputs().empty(); ++index) {
    const auto& input = schema.inputs()[std::min(index, schema.inputs().size() - 1)];
    if (input.GetOption() == onnx::OpSchema::Optional) optional |= 1U << index;
  }
  const auto limit = [](int most) { return most == INT32_MAX ? -1 : most; };
  return fmt::format("{}, {}, {:#x}, {}, {}", schema.min_input(), limit(schema.max_input()), optional,
                     schema.min_output(), limit(schema.max_output()));
}

/// The input that took over from an attribute, or -1.
int replacing_input(const onnx::OpSchema& schema, const std::string& attribute) {
  const std::map<std::string, std::string> renamed{{"k", "K"}, {"value", "constant_value"}};
  const std::string name = renamed.contains(attribute) ? renamed.at(attribute) : attribute;
  for (int index = 0; const auto& input : schema.inputs()) {
    if (input.GetName() == name) return index;
    ++index;
  }
  return -1;
}

/// The end of an AttributeRow, or nothing when this version needs none.
std::string attribute_fields(const onnx::OpSchema& schema, const std::string& name) {
  if (!schema.attributes().contains(name)) {
    const int input = replacing_input(schema, name);
    return input < 0 ? "" : fmt::format("Attribute::Kind::Opaque, \"\", {}", input);
  }
  const onnx::AttributeProto& value = schema.attributes().at(name).default_value;
  const auto fields = [](const char* kind, const auto& text) {
    return fmt::format("Attribute::Kind::{}, \"{}\"", kind, text);
  };
  switch (value.type()) {
    case onnx::AttributeProto::INT: return fields("Int", value.i());
    case onnx::AttributeProto::FLOAT: return fields("Float", value.f());
    case onnx::AttributeProto::STRING: return fields("String", value.s());
    case onnx::AttributeProto::INTS: return fields("IntList", fmt::to_string(fmt::join(value.ints(), ",")));
    case onnx::AttributeProto::FLOATS: return fields("FloatList", fmt::to_string(fmt::join(value.floats(), ",")));
    case onnx::AttributeProto::STRINGS: return fields("StringList", fmt::to_string(fmt::join(value.strings(), ",")));
    default: return "";
  }
}

void add_operator_rows(const std::string& op, const Versions& versions, std::vector<std::string>& rows) {
  std::string previous;
  for (const auto& [since, schema] : versions) {
    const std::string current = signature(schema);
    if (std::exchange(previous, current) != current)
      rows.push_back(fmt::format("{{\"{}\", {}, {}}}", op, since, current));
  }
}

void add_attribute_rows(const std::string& op, const Versions& versions, int newest, std::vector<std::string>& rows) {
  std::set<std::string> names;
  for (const auto& [since, schema] : versions) {
    for (const auto& [name, attribute] : schema.attributes()) names.insert(name);
  }
  for (const std::string& name : names) {
    for (auto first = versions.begin(); first != versions.end();) {
      const std::string fields = attribute_fields(first->second, name);
      const int since = first->first;
      while (first != versions.end() && attribute_fields(first->second, name) == fields) ++first;
      const int last = first == versions.end() ? newest : first->first - 1;
      if (!fields.empty()) rows.push_back(fmt::format(R"({{"{}", "{}", {}, {}, {}}})", op, name, since, last, fields));
    }
  }
}

}  // namespace

int main() {
  std::map<std::string, Versions> operators;
  for (const onnx::OpSchema& schema : onnx::OpSchemaRegistry::get_all_schemas_with_history()) {
    if (schema.domain().empty()) operators[schema.Name()].emplace(schema.since_version(), schema);
  }
  const int newest = onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map().at("").second;
  std::vector<std::string> operator_rows;
  std::vector<std::string> attribute_rows;
  std::set<std::string> attribute_names;
  for (const auto& [op, versions] : operators) {
    add_operator_rows(op, versions, operator_rows);
    add_attribute_rows(op, versions, newest, attribute_rows);
    for (const auto& [name, attribute] : versions.rbegin()->second.attributes())
      attribute_names.insert(fmt::format("{}.{}", op, name));
  }
  fmt::print("// Written by tests/schema/generate_schema.cpp from the schemas of the onnx library. Do not edit.\n\n");
  fmt::print("inline constexpr int newest_opset = {};\n\n", newest);
  fmt::print("inline constexpr std::array<OperatorRow, {}> operator_rows{{{{\n    {},\n}}}};\n\n", operator_rows.size(),
             fmt::join(operator_rows, ",\n    "));
  fmt::print("inline constexpr std::array<AttributeRow, {}> attribute_rows{{{{\n    {},\n}}}};\n",
             attribute_rows.size(), fmt::join(attribute_rows, ",\n    "));
  std::string lines = " ";
  for (size_t length = 0; const std::string& name : attribute_names) {
    if (length += name.size() + 1; length > 110) lines += "\"\n    \"";
    if (length > 110) length = name.size() + 1;
    lines += name + ' ';
  }
  fmt::print("\ninline constexpr std::string_view newest_attributes =\n    \"{}\";\n", lines);
}
