#pragma once

#include <graft/ir/traversal.hpp>

namespace graft {

/// The assumption that input axes with the same name have the same size. Shape inference honours it.
inline constexpr std::string_view equal_names = "equal-names";

struct SizePromises {
  List<std::pair<Dim, Dim>> equal;
  Shape nonzero;
};

/// A model-local function. Its opsets and uninterpreted fields are stored in `body`.
struct Function {
  std::string domain;
  std::string name;
  /// Default values of its attributes.
  Attributes defaults;
  std::unique_ptr<Graph> body = std::make_unique<Graph>();
};

class Model {
 public:
  int64_t ir_version = 0;
  List<Function> functions;
  /// The file that it was loaded from, then its external data files.
  List<std::string> source_files;
  /// The assumptions about its inputs that rewrites relied on, such as `right-padding`. They are saved as metadata.
  List<std::string> assumptions;
  /// The size constraints that a rule's assumption implies, for the duration of one `optimize`.
  SizePromises promised_sizes;
  /// The runtime release that a rewrite needs, such as `1.32`, if newer than the target's oldest. Saved as metadata.
  std::string needed_release;
  /// Whether a rewrite may have changed the outputs at padded tokens. It is saved as metadata.
  bool padding_unspecified = false;
  /// Serialised fields that the library does not interpret.
  std::string passthrough;

  Graph& graph() { return *graph_; }
  const Graph& graph() const { return *graph_; }

  /// The main graph and the bodies of the functions, each followed by the graphs nested in it.
  List<Graph*> graphs() {
    List<Graph*> all = detail::graphs_within(*graph_);
    for (const Function& function : functions) {
      for (Graph* graph : detail::graphs_within(*function.body)) all.push_back(graph);
    }
    return all;
  }

  List<const Graph*> graphs() const {
    const List<Graph*> all = const_cast<Model*>(this)->graphs();  // NOLINT(*-const-cast): nothing is changed
    return {all.begin(), all.end()};
  }

  size_t count_nodes() const {
    size_t count = 0;
    for (const Graph* graph : graphs()) count += graph->nodes().size();
    return count;
  }

 private:
  std::unique_ptr<Graph> graph_ = std::make_unique<Graph>();
};

}  // namespace graft
