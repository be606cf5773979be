#pragma once

#include <cctype>

#include <graft/passes/raise_opset.hpp>

namespace graft::detail {

/// Copies the subgraph that some values of a Draft depend on into a new model, and names the unnamed values.
class Extractor {
 public:
  /// The roots are the model's first outputs. Unused node outputs, such as a KV cache, follow.
  static Model run(const Values& roots) {
    Extractor extractor;
    Model& model = extractor.model_;
    Graph& graph = model.graph();
    graph.name = "generated";
    graph.opsets = roots.at(0)->graph()->opsets;
    model.ir_version = ir_version_of(graph.opset());
    for (Value root : roots) {
      Value output = extractor.copy(root);
      graph.add_output(output, {output->name, {}});
    }
    for (Node node : graph.nodes()) {
      for (Value output : node->outputs()) {
        if (output->uses().empty()) graph.add_output(output, {output->name, {}});
      }
    }
    assume_equal_names(model);  // the generator chose the names
    return std::move(model);
  }

 private:
  Value copy(Value value) {
    if (!value) return nullptr;
    if (const Value* known = copies_.find(value)) return *known;
    Graph& graph = model_.graph();
    if (value->constant()) return adopt(value, graph.add_constant(*value->constant()), "const");
    if (value->is_input()) return adopt(value, graph.add_input("", value->declared), "input");
    Node node = value->producer();
    Values inputs;
    for (Value input : node->inputs()) inputs.push_back(copy(input));
    Node twin = graph.add_node(node->op, inputs, node->attributes, node->outputs().size());
    if (!node->domain().empty()) graph.import_domain(node->domain(), 1);
    std::string stem(node->op_type());
    for (char& letter : stem) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    for (Value output : node->outputs()) adopt(output, twin->output(output->output_index()), stem);
    return twin->output(value->output_index());
  }

  Value adopt(Value original, Value twin, const std::string& stem) {
    std::string name = original->name;
    while (name.empty() || !names_.add(name)) name = fmt::format("{}{}", stem, ++counts_[stem]);
    model_.graph().edit(twin).name = name;
    copies_.add(original, twin);
    return twin;
  }

  Model model_;
  Map<Value, Value> copies_;
  Set<std::string> names_;
  Map<std::string, size_t> counts_;
};

}  // namespace graft::detail
