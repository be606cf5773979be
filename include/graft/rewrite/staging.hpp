#pragma once
// The nodes that a rule makes, and how they enter the graph. The driver's guarantees about one rewrite live here.

#include <graft/analysis/liveness.hpp>
#include <graft/analysis/size_writer.hpp>
#include <graft/ir/traversal.hpp>
#include <graft/match/captures.hpp>
#include <graft/support/map.hpp>
#include <graft/targets/release.hpp>

namespace graft::detail {

inline std::string scope_of(const List<Node>& nodes) {
  List<std::string> scopes;
  for (Node node : nodes) {
    if (scopes.empty() || scopes.back() != node->provenance.scope) scopes.push_back(node->provenance.scope);
  }
  return common_scope(scopes);
}

inline Node earliest_producer(const Values& values) {
  Node earliest = values[0]->producer();
  for (Value value : values) {
    if (value->producer()->position() < earliest->position()) earliest = value->producer();
  }
  return earliest;
}

/// A refusal that the driver may lift by raising the opset.
class OpsetTooOld : public Refusal {
 public:
  OpsetTooOld(int64_t needed, int64_t actual, std::string_view why)
      : Refusal("{}, which needs opset {} and not {}", why, needed, actual), version(needed) {}

  int64_t version;
};

class Staging final : public NodeSink {
 public:
  /// Operators up to `highest_opset` may be staged, though the model's opset must be raised before they can enter.
  Staging(Graph& graph, const Captures& match, int64_t highest_opset)
      : graph_(&graph), match_(&match), highest_opset_(std::max(highest_opset, graph.opset())) {}

  /// What the rule has to tell if it fires.
  List<std::string> notes;
  List<std::string> assumptions;
  bool padding_unspecified = false;
  Release needed_release;

  const Graph& graph() const override { return *graph_; }
  const Captures& match() const { return *match_; }
  int64_t needed_opset() const { return needed_opset_; }
  const Values& replaced() const { return replaced_; }
  const Values& replacements() const { return replacements_; }

  List<Node> nodes() const {
    List<Node> staged;
    for (const auto& node : nodes_) staged.push_back(node.get());
    return staged;
  }

  NodeData& stage(std::string op, Values inputs, const Attributes& attributes, size_t outputs) {
    if (op.empty()) throw Bug("a new node needs an operator");
    Attributes kept;
    kept.reserve(attributes.size());
    for (const Attribute& attribute : attributes) {
      if (!attribute.graphs.empty()) throw Refusal("a rule cannot make a node with a nested graph");
      const auto index = input_for_attribute(op, attribute.name, graph_->opset());
      if (!index) {
        kept.push_back(attribute);
        continue;
      }
      inputs.resize(std::max(inputs.size(), *index + 1));
      inputs[*index] = make_constant(attribute_as_input(op, attribute, inputs[0]));
    }
    while (!inputs.empty() && !inputs.back()) inputs.pop_back();
    NodeData& node = *nodes_.push_back(graph_->stage_node(std::move(op), inputs, std::move(kept), outputs));
    needed_opset_ = std::max(needed_opset_, first_opset(node.op));
    if (needed_opset_ > highest_opset_)
      throw Refusal("{} does not exist in the model's opset, {}", node.op, graph_->opset());
    if (node.is("Reshape") && node.find_attribute("allowzero") && graph_->opset() < 14)
      throw OpsetTooOld(14, graph_->opset(), "a size of a Reshape may be 0");
    graph_->root().infer_node(*graph_, &node);
    return node;
  }

  ValueData& stage(Tensor tensor) { return *constants_.push_back(graph_->stage_constant(std::move(tensor))); }

  Value make_node(std::string op, Values inputs, Attributes attributes) override {
    return stage(std::move(op), std::move(inputs), attributes, 1).output();
  }
  Value make_constant(Tensor tensor) override { return &stage(std::move(tensor)); }

  bool is_staged(Value value) const {
    for (const auto& node : nodes_) {
      if (node.get() == value->producer()) return true;
    }
    return false;
  }

  /// For a staged value whose facts the rule knows better than inference does.
  void set_shape(Value value, const Shape& shape) { graph_->edit(value).facts.shape = shape; }

  /// A staged value has no uses yet, but may already be the replacement of another value.
  void replace(Value old_value, Value new_value) {
    if (!old_value || !new_value) throw Bug("the rule gave no replacement");
    check_facts(old_value->facts, new_value->facts);
    if (old_value == new_value) return;
    if (is_staged(old_value)) {
      for (Value& replacement : replacements_) replacement = replacement == old_value ? new_value : replacement;
      return;
    }
    if (!old_value->producer() || old_value->graph() != graph_ || replaced_.contains(old_value))
      throw Refusal("{:?} cannot be replaced here", old_value->name);
    replaced_.push_back(old_value);
    replacements_.push_back(new_value);
  }

  /// Throws, and changes nothing in the graph, if `results` cannot take the place of the roots.
  void finish(const Values& results) {
    const Values& roots = match_->roots();
    if (results.size() != roots.size()) throw Bug("the rule gave {} values for {} roots", results.size(), roots.size());
    for (size_t i = 0; i < roots.size(); ++i) replace(roots[i], results[i]);
    if (replaced_.empty()) throw Refusal("the rule changed nothing");
    if (depends(replacements_, replaced_))
      throw Refusal("the replacement depends on what it replaces, which would make a cycle");
  }

  /// Searches upstream for one of `sources`, or for the node that this graph is nested in. Positions never decrease
  /// along an edge, so the search ends at the nodes that lie before those.
  bool depends(Values pending, const Values& sources) const {
    Node first_source = earliest_producer(sources);
    Set<Node> seen;
    while (!pending.empty()) {
      Value value = pending.pop_back();
      if (!value) continue;
      if (!graph_->sees(value->graph()))
        throw Refusal("the replacement reads {:?}, which is out of scope", value->name);
      Node producer = value->producer();
      Node barrier = first_source;
      while (barrier->graph() != value->graph()) barrier = barrier->graph()->owner();
      if (sources.contains(value) || (producer == barrier && value->graph() != graph_)) return true;
      if (!producer || !seen.add(producer)) continue;
      if (is_staged(value) || producer->position() >= barrier->position()) pending.append(dependencies(producer));
    }
    return false;
  }

  /// Returns the nodes to put on the worklist. With `respells`, the new nodes only spell the root in another way,
  /// so they take its name, and messages name it for them.
  List<Node> commit(bool respells) {
    Node root = match_->root()->producer();
    const List<Node> matched = match_->nodes();
    const size_t position = earliest_producer(replaced_)->position();

    const List<Node> made = adopt(replacements_, position);
    List<Node> touched = made;
    bool ordered = true;
    const auto precedes = [&](Value value) {
      return !value || !value->producer() || value->graph() != graph_ || value->producer()->position() <= position;
    };
    for (Node node : made) {
      for (Value input : node->inputs()) ordered = ordered && precedes(input);
    }
    for (size_t i = 0; i < replaced_.size(); ++i) {
      // TorchScript stores equal weights once, and keeps the other names on Identity nodes.
      if (root->is("Identity") && replacements_[i]->constant() && !replaced_[i]->is_output())
        graph_->edit(replacements_[i]).provenance.add_sources({{replaced_[i]->name}, {}, {}});
      for (const Use& use : replaced_[i]->uses()) touched.push_back(use.node);
      if (made.contains(replacements_[i]->producer())) graph_->inherit(replacements_[i], replaced_[i]);
      graph_->replace_uses(replaced_[i], replacements_[i]);
      ordered = ordered && precedes(replacements_[i]);
    }
    for (Node node : respells ? made : List<Node>{}) name_after(graph_->edit(node), root);
    const List<Node> erased = erase_unread(*graph_, replaced_, matched);
    if (!respells && !made.empty()) {
      const Provenance provenance = provenance_of(matched, erased);
      for (Node node : made) label(graph_->edit(node), provenance);
    }
    if (!ordered) sort_nodes(*graph_);
    return touched;
  }

 private:
  static void check_facts(const Facts& old_facts, const Facts& new_facts) {
    if (old_facts.type != new_facts.type && old_facts.type != ElementType::Unknown &&
        new_facts.type != ElementType::Unknown) {
      throw Refusal("the replacement is {}, not {}", name_of(new_facts.type), name_of(old_facts.type));
    }
    if (!old_facts.shape || !new_facts.shape) return;
    bool fits = old_facts.shape->size() == new_facts.shape->size();
    for (size_t axis = 0; fits && axis < old_facts.shape->size(); ++axis) {
      fits = !are_unequal((*old_facts.shape)[axis], (*new_facts.shape)[axis]);
    }
    if (!fits)
      throw Refusal("the replacement has shape {}, not {}", to_string(*new_facts.shape), to_string(*old_facts.shape));
  }

  /// Moves what the replacements need into the graph.
  List<Node> adopt(Values needed, size_t position) {
    List<uint8_t> wanted(nodes_.size());
    for (size_t i = nodes_.size(); i-- > 0;) {
      for (Value output : nodes_[i]->outputs())
        wanted[i] = wanted[i] != 0 || (output && needed.contains(output)) ? 1 : 0;
      if (wanted[i] != 0) needed.append(nodes_[i]->inputs());
    }
    for (auto& constant : constants_) {
      if (needed.contains(constant.get())) graph_->adopt(std::move(constant));
    }
    List<Node> adopted;
    for (size_t i = 0; i < nodes_.size(); ++i) {
      if (wanted[i] == 0) continue;
      if (!nodes_[i]->domain().empty()) graph_->import_domain(nodes_[i]->domain(), 1);
      adopted.push_back(graph_->adopt(std::move(nodes_[i]), position));
    }
    return adopted;
  }

  static Provenance provenance_of(const List<Node>& matched, const List<Node>& erased) {
    Provenance provenance{{}, scope_of(matched), {}};
    for (Node node : matched) provenance.add_sources(node->provenance);
    for (Node node : erased) {
      if (!matched.contains(node) && !node->is("Constant") && node->output() && is_float(node->output()->type()))
        provenance.add_sources(node->provenance);
    }
    return provenance;
  }

  /// A copy of a node keeps its own provenance. Nodes that only compute sizes get none.
  static void label(NodeData& node, const Provenance& provenance) {
    if (!node.provenance.is_empty() || (node.output() && node.output()->facts.elements)) return;
    node.provenance = provenance;
    node.name = provenance.scope.empty() ? std::string(node.op_type())
                                         : fmt::format("/{}/{}", provenance.scope, node.op_type());
  }

  Graph* graph_;
  const Captures* match_;
  int64_t highest_opset_;
  int64_t needed_opset_ = 0;
  Values replaced_;
  Values replacements_;
  List<std::unique_ptr<NodeData>> nodes_;
  List<std::unique_ptr<ValueData>> constants_;
};

}  // namespace graft::detail
