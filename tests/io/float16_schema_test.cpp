#include <onnx/defs/schema.h>

#include <graft/passes/float16/operators.hpp>

#include "support/models.hpp"

TEST_CASE("the standard allows float16 wherever the conversion puts it") {
  using namespace graft::detail::half;
  size_t checked = 0;
  for (const onnx::OpSchema& schema : onnx::OpSchemaRegistry::get_all_schemas_with_history()) {
    for (const Row& row : rows) {
      if (!schema.domain().empty() || !operators_of(row).contains(schema.Name())) continue;
      if (schema.since_version() == 1 && (schema.Name() == "Split" || schema.Name() == "Tile"))
        continue;  // before opset 7
      INFO(schema.Name() << " of opset " << schema.since_version());
      // What shares a type with a converted place must be converted too.
      std::map<std::string, bool> converts;
      const auto check = [&](const onnx::OpSchema::FormalParameter& place, bool is_converted) {
        const auto allows = [&](const char* type) {
          return std::ranges::any_of(place.GetTypes(), [&](const std::string* allowed) { return *allowed == type; });
        };
        if (!allows("tensor(float)")) return;
        CHECK((!is_converted || allows("tensor(float16)")));
        CHECK(converts.try_emplace(place.GetTypeStr(), is_converted).first->second == is_converted);
        ++checked;
      };
      for (size_t i = 0; i < schema.inputs().size(); ++i) {
        check(schema.inputs()[i], row.has_input(i));
      }
      // A node whose further outputs are read is not converted.
      check(schema.outputs()[0], row.has_output(0));
    }
  }
  CHECK(checked > 500);
}
