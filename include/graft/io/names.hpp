#pragma once

#include <graft/ir/graph.hpp>
#include <graft/ir/walk.hpp>
#include <graft/support/map.hpp>

namespace graft::detail {

/// Hands out names that are unique here and in every outer pool.
class NamePool {
 public:
  explicit NamePool(const NamePool* outer = nullptr) : outer_(outer) {}

  void reserve(size_t count) {
    constexpr size_t long_name = 96;
    taken_.reserve(count, long_name);
  }

  bool claim(const std::string& name) {
    return !name.empty() && !(outer_ && outer_->is_taken(name)) && taken_.add(name);
  }

  std::string unique(const std::string& base) {
    std::string name = base;
    while (!claim(name)) name = fmt::format("{}_{}", base, ++suffixes_[base]);
    return name;
  }

 private:
  bool is_taken(const std::string& name) const { return taken_.contains(name) || (outer_ && outer_->is_taken(name)); }

  const NamePool* outer_;
  Set<std::string> taken_;
  Map<std::string, size_t> suffixes_;
};

/// The names under which one graph is saved. The IR does not rely on names, so only this class makes them unique: graph
/// inputs and outputs have priority, then named values, then the rest.
class GraphNames {
 public:
  GraphNames(const Graph& graph, const GraphNames* outer)
      : outer_(outer), pool_(outer ? &outer->pool_ : nullptr), places_(graph.position_limit()) {
    const Values initializers = graph.initializers();
    pool_.reserve(initializers.size() + places_.size());
    for (Value input : graph.inputs()) name(input) = keep(pool_.unique(input->name));
    name_outputs(graph);
    Values unnamed;
    const auto claim_name = [&](Value value) {
      Name& chosen = name(value);
      if (!chosen && pool_.claim(value->name)) chosen = &value->name;
      if (!chosen) unnamed.push_back(value);
    };
    for (Value value : initializers) claim_name(value);
    NamePool node_pool;
    node_pool.reserve(places_.size());
    List<Node> renamed;
    for (Node node : Walk(graph)) {
      name(node) = &node->name;
      if (!node->name.empty() && !node_pool.claim(node->name)) renamed.push_back(node);
      for (Value output : node->outputs()) {
        if (output) claim_name(output);
      }
    }
    for (Node node : renamed) name(node) = keep(node_pool.unique(node->name));
    for (Value value : unnamed) name(value) = keep(pool_.unique(value->name.empty() ? invent(value) : value->name));
  }

  const std::string& of(Node node) const {
    const Place* place = place_of(node);
    return place ? *place->name : other(node);
  }
  /// Empty for an omitted optional value.
  const std::string& of(Value value) const {
    static const std::string none;
    if (!value) return none;
    const Place* place = value->output_index() == 0 ? place_of(value->producer()) : nullptr;
    if (place && place->first_output) return *place->first_output;
    return outer_ && !others_.find(value) ? outer_->of(value) : other(value);
  }
  /// If it differs from the name of the output's value, the writer must add an Identity.
  const std::string& of_output(size_t index) const { return output_names_[index]; }

 private:
  /// Most names point to the model's own strings.
  using Name = const std::string*;
  /// Indexed by node position, so access is sequential. A hash table would miss the cache at each node of a large
  /// graph.
  struct Place {
    Node node = nullptr;
    Name name = nullptr;
    Name first_output = nullptr;
  };

  const Place* place_of(Node node) const {
    const bool has_place = node && node->position() < places_.size() && places_[node->position()].node == node;
    return has_place ? &places_[node->position()] : nullptr;
  }
  /// Null if another node has that position, as it may before the graph is sorted.
  Place* take_place(Node node) {
    if (!node || node->position() >= places_.size()) return nullptr;
    Place& place = places_[node->position()];
    if (!place.node) place.node = node;
    return place.node == node ? &place : nullptr;
  }
  Name& name(Node node) {
    Place* place = take_place(node);
    return place ? place->name : others_[node];
  }
  Name& name(Value value) {
    Place* place = value->output_index() == 0 ? take_place(value->producer()) : nullptr;
    return place ? place->first_output : others_[value];
  }
  const std::string& other(const void* entity) const {
    const Name* found = others_.find(entity);
    if (!found) throw Error("a value is read outside the graph that defines it");
    return **found;
  }
  Name keep(std::string made) { return made_.push_back(std::make_unique<std::string>(std::move(made))).get(); }

  void name_outputs(const Graph& graph) {
    Map<std::string, std::string> chosen;  // an output may be listed twice
    for (size_t index = 0; index < graph.outputs().size(); ++index) {
      Value value = graph.outputs()[index];
      const std::string& wanted = graph.output_slots[index].name;
      const bool local = value->graph() == &graph;
      const bool own_name = local && value->name == wanted;
      std::string& output = chosen[wanted];
      if (output.empty()) output = own_name && value->is_input() ? of(value) : pool_.unique(wanted);
      const bool takes_it = (local && value->producer()) || (own_name && value->pinned);
      if (takes_it && !name(value)) name(value) = keep(output);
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
  List<Place> places_;
  Map<const void*, Name> others_;
  List<std::unique_ptr<std::string>> made_;
  List<std::string> output_names_;
};

}  // namespace graft::detail
