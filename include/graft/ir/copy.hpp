#pragma once

#include <graft/ir/model.hpp>
#include <graft/ir/size_relations.hpp>

namespace graft {

namespace detail {

/// Copies a model, or parts of one within it. A value that was not copied stands for itself.
class ModelCopier {
 public:
  Model copy(const Model& from) {
    keeps_ids_ = true;
    Model to;
    to.ir_version = from.ir_version;
    to.source_files = from.source_files;
    to.assumptions = from.assumptions;
    to.promised_sizes = from.promised_sizes;
    to.needed_release = from.needed_release;
    to.padding_unspecified = from.padding_unspecified;
    to.passthrough = from.passthrough;
    for (const Function& function : from.functions) {
      bodies_[function.body.get()] =
          to.functions.push_back({function.domain, function.name, function.defaults}).body.get();
    }
    main_ = &to.graph();
    copy(from.graph(), to.graph());
    for (size_t i = 0; i < from.functions.size(); ++i) copy(*from.functions[i].body, *to.functions[i].body);
    return to;
  }

  void copy(const Graph& from, Graph& to) {
    to.name = from.name;
    to.is_function = from.is_function;
    to.opsets = from.opsets;
    to.passthrough = from.passthrough;
    to.infer_node = from.infer_node;
    to.size_relations = std::make_shared<SizeRelations>(relations_of(from));
    const Graph* outer = to.is_function ? main_ : to.parent();
    to.size_relations->outer = outer ? outer->size_relations : nullptr;
    for (const Values& values : {from.initializers(), from.inputs()}) {
      for (Value value : values) {
        if (!values_.contains(value)) copy(value, to.edit(to.adopt(std::make_unique<ValueData>())));
      }
    }
    for (Value input : from.inputs()) to.add_input(twin(input));
    copy(from.nodes(), to);
    for (size_t i = 0; i < from.outputs().size(); ++i) to.add_output(twin(from.outputs()[i]), from.output_slots[i]);
  }

  List<Node> copy(const List<Node>& originals, Graph& to) {
    List<Node> nodes;
    for (Node original : originals) nodes.push_back(copy_unconnected(original, to));
    for (size_t i = 0; i < nodes.size(); ++i) {
      for (size_t index = 0; Value input : originals[i]->inputs()) to.set_input(nodes[i], index++, twin(input));
      for (Attribute& attribute : to.edit(nodes[i]).attributes) {
        for (auto& nested : attribute.graphs) {
          const auto original = std::exchange(nested, to.new_subgraph(nodes[i]));
          copy(*original, *nested);
        }
      }
    }
    return nodes;
  }

  Value twin(Value value) const {
    const Value* found = values_.find(value);
    return found ? *found : value;
  }
  void set_twin(Value value, Value copy) { values_[value] = copy; }

 private:
  void copy(Value from, ValueData& to) {
    to.name = from->name;
    to.facts = from->facts;
    to.declared = from->declared;
    to.declaration = from->declaration;
    to.tensor = from->tensor;
    to.sparse_tensor = from->sparse_tensor;
    to.pinned = from->pinned;
    to.provenance = from->provenance;
    values_[from] = &to;
  }

  /// Copies a node without its inputs and subgraphs, which may refer to values that are not copied yet.
  Node copy_unconnected(Node from, Graph& graph) {
    auto node = graph.stage_node(from->op, {}, from->attributes, from->outputs().size());
    if (keeps_ids_) node->id_ = from->id_;
    node->name = from->name;
    node->callee = bodies_.contains(from->callee) ? bodies_[from->callee] : from->callee;
    node->provenance = from->provenance;
    node->written_as = from->written_as;
    node->passthrough = from->passthrough;
    node->kept_shapes = from->kept_shapes;
    for (size_t index = 0; index < from->outputs().size(); ++index) {
      if (from->output(index)) {
        copy(from->output(index), graph.edit(node->output(index)));
      } else {
        node->omit_output(index);
      }
    }
    return graph.adopt(std::move(node));
  }

  bool keeps_ids_ = false;
  const Graph* main_ = nullptr;
  Map<Value, Value> values_;
  Map<const Graph*, Graph*> bodies_;
};

}  // namespace detail

/// A deep copy of `model`. The two share their weights, which are immutable, and their nodes have the same ids.
inline Model copy_of(const Model& model) { return detail::ModelCopier().copy(model); }

/// Starts tracking, in `Provenance::origins`, which of the model's current nodes each later node stands for. Names
/// cannot do that: they may be missing or duplicated.
inline void track_origins(Model& model) {
  for (Graph* graph : model.graphs()) {
    for (Node node : graph->nodes()) graph->edit(node).provenance.origins = {node->id()};
  }
}

}  // namespace graft
