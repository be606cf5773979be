#pragma once
// Prints a graph as readable text, one node per line.

#include <graft/ir/model.hpp>
#include <graft/match/mismatch.hpp>
#include <graft/support/map.hpp>
#include <graft/tensor/named_tensors.hpp>

namespace graft::detail {

class GraphPrinter {
 public:
  std::string print(const Graph& graph, size_t most_nodes) {
    std::string text;
    for (Value input : graph.inputs()) text += fmt::format("input {}: {}\n", name(input), type_text(input));
    const List<Node> nodes = graph.nodes();
    for (size_t index = 0; index < std::min(nodes.size(), most_nodes); ++index) text += line(nodes[index]);
    if (nodes.size() > most_nodes) text += fmt::format("and {} more nodes\n", nodes.size() - most_nodes);
    return text + fmt::format("output {} (opset {})\n", names(graph.outputs()), graph.opset());
  }

 private:
  static std::string escaped(std::string_view text) {
    const std::string quoted = fmt::format("{:?}", text);
    return quoted.substr(1, quoted.size() - 2);
  }

  static std::string type_text(Value value) {
    return std::string(name_of(value->type())) + (value->has_shape() ? to_string(value->shape()) : "");
  }

  /// A small constant is printed as its value.
  std::string name(Value value) {
    constexpr size_t most_shown = 6;
    if (!value) return {};
    if (const Tensor* tensor = value->constant(); tensor && tensor->is_readable()) {
      const bool shown =
          is_float(tensor->type()) ? tensor->count() == 1 : tensor->count() <= most_shown && tensor->rank() < 2;
      if (!shown) return fmt::format("{}: {}", own_name(value), type_text(value));
      List<std::string> entries;
      if (is_float(tensor->type())) entries.push_back(number_text(tensor->values<double>().at(0), tensor->type()));
      for (const int64_t number : is_float(tensor->type()) ? Ints{} : tensor->values<int64_t>())
        entries.push_back(std::to_string(number));
      const size_t brackets = tensor->count() == 1 ? tensor->rank() : 1;
      return std::string(brackets, '[') + comma_separated(entries) + std::string(brackets, ']');
    }
    return own_name(value);
  }

  std::string own_name(Value value) {
    if (!value->name.empty()) return escaped(value->name);
    unnamed_.add(value, unnamed_.size());
    return fmt::format("%{}", unnamed_[value]);
  }

  std::string names(const Values& values) {
    std::string text;
    for (size_t index = 0; index < values.size(); ++index) text += (index > 0 ? ", " : "") + name(values[index]);
    return text;
  }

  std::string line(Node node) {
    if (node->output() && node->output()->constant()) return {};
    List<std::string> attributes;
    for (const Attribute& attribute : node->attributes)
      attributes.push_back(fmt::format("{} = {}", escaped(attribute.name), attribute_text(attribute)));
    const std::string inputs = names(node->inputs());
    return fmt::format("{} = {}{}({}): {}\n", names(node->outputs()), escaped(node->op),
                       attributes.empty() ? "" : '<' + comma_separated(attributes) + '>', inputs,
                       node->output() ? type_text(node->output()) : "");
  }

  Map<Value, size_t> unnamed_;
};

inline std::string graph_text(const Model& model, size_t most_nodes = 80) {
  return GraphPrinter().print(model.graph(), most_nodes);
}

/// A line for each input, and for each constant that `graph_text` shows by its name.
inline std::string numbers_text(const Model& model, NamedTensors tensors) {
  constexpr size_t most_shown = 24;
  for (Value value : model.graph().initializers()) {
    if (const Tensor* tensor = value->constant(); tensor && is_float(value->type()) && tensor->count() > 1)
      tensors.push_back({value->name, *tensor});
  }
  std::string text;
  for (const auto& [name, tensor] : tensors) {
    List<std::string> entries;
    const size_t shown = tensor.is_readable() ? std::min(tensor.count(), most_shown) : 0;
    for (size_t index = 0; index < shown; ++index) {
      entries.push_back(is_float(tensor.type()) ? number_text(tensor.values<double>(index, 1)[0], tensor.type())
                                                : std::to_string(tensor.values<int64_t>(index, 1)[0]));
    }
    if (shown < tensor.count()) entries.push_back("...");
    text += fmt::format("{}: {}{} = {{{}}}\n", escaped(name), tensor.type(), tensor.shape(), comma_separated(entries));
  }
  return text;
}

}  // namespace graft::detail
