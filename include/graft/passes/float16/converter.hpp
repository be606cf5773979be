#pragma once

#include <graft/analysis/shape_inference.hpp>
#include <graft/passes/float16/ranges.hpp>

namespace graft::detail::half {

/// Applies a plan. It makes all decisions first, because the plan reads the types that it changes.
class Converter {
 public:
  Converter(Model& model, const Plan& plan, RangeGuard& guard) : model_(&model) {
    for (Graph* graph : model.graphs()) {
      graphs_[graph] = graph;
      List<Node> nodes = graph->nodes();
      nodes.push_back(graph->exit());
      Values made = graph->inputs();
      for (Node node : nodes) {
        made.append(node->outputs());
        for (size_t index = 0; index < node->inputs().size(); ++index) {
          const Use use{node, index};
          const bool fills = node->is("ConstantOfShape") && is_float32(node->output()) && !depends_on_caller(node);
          if (fills || (is_float32(node->input(index)) && !takes_any_type(node)))
            reads_.push_back({use, fills ? plan.is_half(node) : plan.is_half(use), guard.shrinks(use)});
        }
      }
      for (Value value : made) {
        if (is_float32(value) && plan.is_half(value)) halves_.push_back(value);
      }
    }
  }

  void run() {
    for (Value value : halves_) retype(value);
    for (const Read& read : reads_) {
      Graph& graph = *graphs_[read.use.node->graph()];
      if (read.use.node->is("ConstantOfShape")) {
        set_attribute(read.use.node, {"value", for_reader(fill_of(read.use.node), read).reshaped({1})});
        continue;
      }
      graph.set_input(read.use.node, read.use.index, as_read(read.use.node->input(read.use.index), read));
      if (read.use.node->is_exit() && read.is_half) retype(graph.output_slots[read.use.index].declared);
    }
    ShapeInference::run(*model_, true);
  }

 private:
  struct Read {
    Use use;
    bool is_half;
    bool shrinks;
  };

  static void retype(Facts& facts) {
    if (facts.type == ElementType::Float32) facts.type = ElementType::Float16;
  }

  void retype(Value value) {
    ValueData& data = graphs_[value->graph()]->edit(value);
    retype(data.facts);
    retype(data.declared);
    if (data.tensor) data.tensor = halved(*data.tensor);
    if (value->producer() && value->producer()->is("Cast"))
      set_attribute(value->producer(), {"to", ElementType::Float16});
  }

  void set_attribute(Node node, Attribute attribute) {
    NodeData& data = graphs_[node->graph()]->edit(node);
    if (const Attribute* old = node->find_attribute(attribute.name)) data.attributes.erase(old);
    data.attributes.push_back(std::move(attribute));
  }

  static Tensor for_reader(const Tensor& tensor, const Read& read) {
    if (!read.is_half && !read.shrinks) return tensor;
    const Tensor half = halved(tensor, read.shrinks ? mask_fill : 0);
    return read.is_half ? half : converted(half, ElementType::Float32);
  }

  /// All uses of one kind share one constant or Cast, which is placed in the value's own graph.
  Value as_read(Value value, const Read& read) {
    const ElementType type = read.is_half ? ElementType::Float16 : ElementType::Float32;
    if (value->type() == type && !read.shrinks) return value;
    Value& twin = twins_[value][(read.is_half ? 2 : 0) + (read.shrinks ? 1 : 0)];
    if (twin) return twin;
    Graph& graph = *graphs_[value->graph()];
    if (value->constant() && value->constant()->has_bytes()) {
      twin = graph.add_constant(for_reader(*value->constant(), read));
      graph.edit(twin).name = value->name;
      graph.edit(twin).provenance = value->provenance;
    } else {
      graph.import_domain("", std::max<int64_t>(model_->graph().opset(), 9));
      twin = graph.add_node("Cast", {value}, {{"to", type}})->output();
      graph.edit(twin).name = fmt::format("{}.{}", value->name.empty() ? "cast" : value->name, name_of(type));
    }
    return twin;
  }

  Model* model_;
  std::unordered_map<const Graph*, Graph*> graphs_;
  List<Read> reads_;
  Values halves_;
  Map<Value, std::array<Value, 4>> twins_;  // one for each kind of Read
};

}  // namespace graft::detail::half
