#pragma once
// Data flow through a whole model: along edges, and across graph boundaries through ports.

#include <unordered_set>

#include <graft/ir/model.hpp>
#include <graft/passes/float16/operators.hpp>

namespace graft::detail::half {

/// A place where a float32 value crosses a graph boundary. All its entries and exits must have the same type.
struct Port {
  List<Use> entries;
  Values exits;
  /// The If, Loop, Scan or calls; none for the model's inputs and outputs.
  List<Node> owners{};
  /// Set for an input or output of the model.
  std::string name{};
};

class Flow {
 public:
  explicit Flow(Model& model) {
    Graph& main = model.graph();
    add_nodes(main);
    for (const Function& function : model.functions) add_nodes(*function.body);
    for (Value input : main.inputs()) add({{}, {input}, {}, input->name});
    for (size_t index = 0; index < main.outputs().size(); ++index)
      add({{{main.exit(), index}}, {}, {}, main.output_slots[index].name});
    for (Node node : nodes_) add_control_ports(node);
    for (const Function& function : model.functions) add_function_ports(*function.body);
  }

  /// In topological order; a subgraph's nodes come before its owner.
  const List<Node>& nodes() const { return nodes_; }
  const List<Port>& ports() const { return ports_; }

  const Port* port_into(const Use& use) const { return port_at(entries_.find(use)); }
  const Port* port_out_of(Value value) const { return port_at(exits_.find(value)); }

  /// The transitive producers of `values`, as far as `passes` allows.
  std::unordered_set<Node> upstream(Values values, const std::function<bool(Node)>& passes,
                                    const std::function<void(const Port&)>& crossed = {}) const {
    std::unordered_set<Node> found;
    std::unordered_set<const Port*> seen;
    while (!values.empty()) {
      Value value = values.pop_back();
      if (!value) continue;
      if (const Port* port = port_out_of(value)) {
        if (port->owners.empty() || !seen.insert(port).second) continue;
        if (crossed) crossed(*port);
        for (const Use& entry : port->entries) values.push_back(entry.node->input(entry.index));
      } else if (Node node = value->producer(); node && passes(node) && found.insert(node).second) {
        values.append(node->inputs());
      }
    }
    return found;
  }

  /// The nodes that read the contents of `value`, directly or through ports.
  List<Node> readers(Value value, const std::function<void(const Port&)>& crossed = {}) const {
    List<Node> found;
    Values values{value};
    for (size_t next = 0; next < values.size(); ++next) {
      for (const Use& use : values[next]->uses()) {
        const Port* port = port_into(use);
        if (!port && !use.node->is_exit() && !is_one_of(use.node, {"Shape", "Size"})) found.push_back(use.node);
        if (port && crossed) crossed(*port);
        for (Value exit : port ? port->exits : Values{}) {
          if (!values.contains(exit)) values.push_back(exit);
        }
      }
    }
    return found;
  }

 private:
  const Port* port_at(const size_t* index) const { return index ? &ports_[*index] : nullptr; }

  void add_nodes(Graph& graph) {
    for (Node node : graph.nodes()) {
      for (Graph* nested : node->subgraphs()) add_nodes(*nested);
      deduce_float32(graph, nodes_.push_back(node));
    }
  }

  /// Adds no port if a type is unknown or not float32; those values stay as they are.
  void add(Port port) {
    Values exits;
    for (Value exit : port.exits) {
      if (exit && !is_float32(exits.push_back(exit))) return;
    }
    for (const Use& entry : port.entries) {
      if (!is_float32(entry.node->input(entry.index))) return;
    }
    port.exits = exits;
    for (Value exit : port.exits) exits_.add(exit, ports_.size());
    for (const Use& entry : port.entries) entries_.add(entry, ports_.size());
    ports_.push_back(std::move(port));
  }

  void add_control_ports(Node node) {
    const List<Graph*> graphs = node->subgraphs();
    if (node->is("If") && graphs.size() == 2) {
      for (size_t i = 0; i < node->outputs().size(); ++i)
        add({{{graphs[0]->exit(), i}, {graphs[1]->exit(), i}}, {node->output(i)}, {node}});
    }
    const bool is_loop = node->is("Loop");
    const bool is_scan = node->is("Scan") && node->graph()->opset() >= 9;
    if ((!is_loop && !is_scan) || graphs.size() != 1 || graphs[0]->inputs().size() != node->inputs().size()) return;
    const Graph& body = *graphs[0];
    const Attribute* scanned = node->find_attribute("num_scan_inputs");
    const int64_t others = is_loop ? 2 : scanned && scanned->ints.size() == 1 ? scanned->ints[0] : INT64_MAX;
    if (others < 0 || others > std::ssize(node->inputs())) return;
    const size_t carried = node->inputs().size() - static_cast<size_t>(others);
    const size_t first_input = is_loop ? 2 : 0;
    const size_t first_result = is_loop ? 1 : 0;
    for (size_t i = 0; i < carried; ++i) {
      add({{{node, first_input + i}, {body.exit(), first_result + i}},
           {body.inputs()[first_input + i], node->output(i)},
           {node}});
    }
    for (size_t i = carried; is_scan && i < node->inputs().size(); ++i) add({{{node, i}}, {body.inputs()[i]}, {node}});
    for (size_t i = carried; i < node->outputs().size(); ++i)
      add({{{body.exit(), first_result + i}}, {node->output(i)}, {node}});
  }

  void add_function_ports(const Graph& body) {
    List<Node> calls;
    for (Node node : nodes_) {
      if (node->callee == &body) calls.push_back(node);
    }
    for (size_t i = 0; !calls.empty() && i < body.inputs().size(); ++i) {
      Port port{{}, {body.inputs()[i]}, calls};
      for (Node call : calls) port.entries.push_back({call, i});
      add(port);
    }
    for (size_t i = 0; !calls.empty() && i < body.outputs().size(); ++i) {
      Port port{{{body.exit(), i}}, {}, calls};
      for (Node call : calls) port.exits.push_back(call->output(i));
      add(port);
    }
  }

  List<Node> nodes_;
  List<Port> ports_;
  Map<Use, size_t> entries_;  // indices into `ports_`
  Map<Value, size_t> exits_;
};

}  // namespace graft::detail::half
