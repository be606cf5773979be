#include <onnx/defs/schema.h>

#include <range/v3/algorithm/any_of.hpp>

#include <graft/schema/registry.hpp>

#include "support/models.hpp"

TEST_CASE("the standard allows float16 wherever the conversion puts it") {
  using namespace graft;
  size_t checked = 0;
  for (const onnx::OpSchema& schema : onnx::OpSchemaRegistry::get_all_schemas_with_history()) {
    const OperatorSchema* record =
        schema.domain().empty() ? find_schema(schema.Name(), schema.since_version()) : nullptr;
    if (!record || record->float16 == Float16Use::None) continue;
    INFO(schema.Name() << " of opset " << schema.since_version());
    // What shares a type with a converted place must be converted too.
    std::map<std::string, bool> converts;
    const auto check = [&](const onnx::OpSchema::FormalParameter& place, bool is_converted) {
      const auto allows = [&](const char* type) {
        return ranges::any_of(place.GetTypes(), [&](const std::string* allowed) { return *allowed == type; });
      };
      if (!allows("tensor(float)")) return;
      CHECK((!is_converted || allows("tensor(float16)")));
      CHECK(converts.try_emplace(place.GetTypeStr(), is_converted).first->second == is_converted);
      ++checked;
    };
    for (size_t i = 0; i < schema.inputs().size(); ++i) check(schema.inputs()[i], record->inputs.at(i).has_data_type());
    // A node whose further outputs are read is not converted.
    check(schema.outputs()[0], record->outputs[0].has_data_type());
  }
  CHECK(checked > 500);
}
