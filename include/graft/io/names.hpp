#pragma once

#include <graft/ir/graph.hpp>
#include <graft/ir/table.hpp>

namespace graft::detail {

/// Hands out names that are unique here and in every outer pool.
class NamePool {
 public:
  explicit NamePool(const NamePool* outer = nullptr) : outer_(outer) {}

  bool claim(const std::string& name) {
    return !name.empty() && !(outer_ && outer_->is_taken(name)) && taken_.add(name);
  }

  std::string unique(const std::string& base) {
    std::string name = base;
    while (!claim(name)) name = fmt::format("{}_{}", base, ++suffixes_[base]);
    return name;
  }

 private:
  bool is_taken(const std::string& name) const { return taken_.find(name) || (outer_ && outer_->is_taken(name)); }

  const NamePool* outer_;
  Table<size_t> taken_;
  Table<size_t> suffixes_;
};

/// The names under which one graph is saved. The IR needs none, so this is the only place that keeps them unique:
/// inputs and outputs choose first, then values that have a name, then the rest.
class GraphNames {
 public:
  GraphNames(const Graph& graph, const GraphNames* outer) : outer_(outer), pool_(outer ? &outer->pool_ : nullptr) {
    Values values = graph.initializers();
    names_.reserve(values.size() + 2 * graph.position_limit());
    for (Value input : graph.inputs()) name(input) = pool_.unique(input->name);
    name_outputs(graph);
    NamePool node_pool;
    List<Node> renamed;
    for (Node node : graph.nodes()) {
      for (Value output : node->outputs()) {
        if (output) values.push_back(output);
      }
      name(node) = node->name;
      if (!node->name.empty() && !node_pool.claim(node->name)) renamed.push_back(node);
    }
    for (Node node : renamed) name(node) = node_pool.unique(node->name);
    for (Value value : values) {
      if (name(value).empty() && pool_.claim(value->name)) name(value) = value->name;
    }
    for (Value value : values) {
      if (name(value).empty()) name(value) = pool_.unique(value->name.empty() ? invent(value) : value->name);
    }
  }

  /// Of a node or value; empty for one that is left out.
  const std::string& of(const void* entity) const {
    static const std::string none;
    if (!entity) return none;
    if (const std::string* found = names_.find(address_key(entity))) return *found;
    if (!outer_) throw Error("a value is read outside the graph that defines it");
    return outer_->of(entity);
  }
  /// Where it differs from the name of the value in that place, an Identity has to join the two.
  const std::string& of_output(size_t index) const { return output_names_[index]; }

 private:
  std::string& name(const void* entity) { return names_[address_key(entity)]; }

  void name_outputs(const Graph& graph) {
    Table<std::string> chosen;  // an output may be listed twice
    for (size_t index = 0; index < graph.outputs().size(); ++index) {
      Value value = graph.outputs()[index];
      const std::string& wanted = graph.output_slots[index].name;
      const bool local = value->graph() == &graph;
      const bool own_name = local && value->name == wanted;
      std::string& output = chosen[wanted];
      if (output.empty()) output = own_name && value->is_input() ? name(value) : pool_.unique(wanted);
      if ((local && value->producer()) || (own_name && value->pinned)) names_.add(address_key(value), output);
      output_names_.push_back(output);
    }
  }

  std::string invent(Value value) const {
    Node producer = value->producer();
    if (!producer) return "constant";
    return (producer->name.empty() ? std::string(producer->op_type()) : of(producer)) + "_output";
  }

  const GraphNames* outer_;
  NamePool pool_;
  Table<std::string> names_;
  List<std::string> output_names_;
};

}  // namespace graft::detail
