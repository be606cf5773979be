#pragma once
// What a model consists of, for `inspect`, `diff` and the summary of `optimize`.

#include <filesystem>
#include <map>

#include <graft/explain/coverage.hpp>
#include <graft/ir/model.hpp>

namespace graft {

struct Inventory {
  /// An input or output, as the file declares it.
  struct Port {
    std::string name;
    std::string type;
    /// As `[B,3,?,?]`; empty if not even the rank is declared.
    std::string shape;

    bool operator==(const Port&) const = default;
  };

  struct Weights {
    size_t tensors = 0;
    size_t elements = 0;
    size_t bytes = 0;
  };

  using Counts = std::map<std::string, size_t>;

  int64_t ir_version = 0;
  /// Of the model's file and its external data; 0 for a model that was not loaded from one.
  size_t file_bytes = 0;
  std::map<std::string, int64_t> opsets;
  /// Less those that have a default, which count as weights.
  List<Port> inputs;
  List<Port> outputs;
  size_t nodes = 0;
  size_t functions = 0;
  /// In all graphs and functions.
  Counts operators;
  /// The same for each module, with `*` for the indices in its path.
  std::map<std::string, Counts> modules;
  /// Initializers and Constant nodes, by type.
  std::map<std::string, Weights> weights;
};

namespace detail {

inline size_t size_of_files(const List<std::string>& paths) {
  size_t bytes = 0;
  for (const std::string& path : paths) {
    std::error_code error;
    const auto size = std::filesystem::file_size(path, error);
    bytes += error ? 0 : size;
  }
  return bytes;
}

inline Inventory::Port port_of(const std::string& name, const Facts& declared) {
  std::string sizes;
  for (const Dim& size : declared.shape.value_or(Shape{})) {
    const std::string text = size.is_constant() ? size.text() : name_of_size(size);
    sizes += (sizes.empty() ? "" : ",") + (text.empty() ? "?" : text);
  }
  return {name, std::string(name_of(declared.type)), declared.shape ? '[' + sizes + ']' : ""};
}

/// Only the file's size, the nodes and the operators.
inline Inventory totals_of(const Model& model) {
  Inventory totals;
  totals.file_bytes = size_of_files(model.source_files);
  for (const Graph* graph : model.graphs()) {
    for (Node node : graph->nodes()) {
      ++totals.nodes;
      ++totals.operators[node->op.starts_with("::") ? node->op.substr(2) : node->op];
    }
  }
  return totals;
}

}  // namespace detail

/// It reads no weight.
inline Inventory inventory_of(const Model& model) {
  const Graph& main = model.graph();
  Inventory all = detail::totals_of(model);
  all.ir_version = model.ir_version;
  for (const OpsetImport& import : main.opsets)
    all.opsets[import.domain.empty() ? "ai.onnx" : import.domain] = import.version;
  for (Value input : main.inputs()) {
    if (!input->tensor) all.inputs.push_back(detail::port_of(input->name, input->declared));
  }
  for (const Graph::OutputSlot& slot : main.output_slots)
    all.outputs.push_back(detail::port_of(slot.name, slot.declared));
  all.functions = model.functions.size();
  for (const Graph* graph : model.graphs()) {
    Values stored = graph->initializers();
    for (Node node : graph->nodes()) {
      ++all.modules[detail::without_indices(node->provenance.scope)][std::string(node->op_type())];
      if (node->is("Constant")) stored.push_back(node->output());
    }
    for (Value value : stored) {
      if (!value || !value->tensor) continue;
      Inventory::Weights& weights = all.weights[std::string(name_of(value->tensor->type()))];
      weights = {weights.tensors + 1, weights.elements + value->tensor->count(),
                 weights.bytes + value->tensor->byte_size()};
    }
  }
  return all;
}

}  // namespace graft
