#pragma once
// The nodes that a rule makes, and how they enter the graph. The driver's guarantees about one rewrite live here.

#include <graft/analysis/kept_shapes.hpp>
#include <graft/analysis/liveness.hpp>
#include <graft/analysis/size_writer.hpp>
#include <graft/rewrite/functions.hpp>
#include <graft/rewrite/leftovers.hpp>
#include <graft/rewrite/nested_graphs.hpp>
#include <graft/schema/arity.hpp>
#include <graft/schema/valid_nodes.hpp>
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

/// Thrown to leave a match without a refusal.
struct Declined {
  /// Set by `keep`: why the site is left unchanged.
  std::string reason{};
};

class Staging final : public NodeSink {
 public:
  /// Operators up to `highest_opset` may be staged, though the model's opset must be raised before they can enter.
  Staging(Model& model, Graph& graph, const Captures& match, int64_t highest_opset)
      : model_(&model), graph_(&graph), match_(&match), highest_opset_(std::max(highest_opset, graph.opset())) {}

  /// What the rule has to tell if it fires.
  List<std::string> notes;
  List<std::string> assumptions;
  bool padding_unspecified = false;
  Release needed_release;
  /// The written attributes that the rule's body has read or waived.
  List<const Attribute*> attribute_reads;

  const Graph& graph() const override { return *graph_; }
  const Captures& match() const { return *match_; }
  const List<Node>& matched() const {
    if (matched_.empty()) matched_ = match_->nodes();
    return matched_;
  }
  int64_t needed_opset() const { return needed_opset_; }
  const Values& replaced() const { return replaced_; }
  const Values& replacements() const { return replacements_; }

  List<Node> nodes() const {
    List<Node> staged;
    for (const auto& node : nodes_) {
      if (node) staged.push_back(node.get());
    }
    return staged;
  }

  NodeData& stage(std::string op, Values inputs, const Attributes& attributes, size_t outputs) {
    if (op.empty()) throw Bug("a new node needs an operator");
    Graph* const callee = model_->functions.empty() ? nullptr : find_function(*model_, op);
    const auto has_it = [&](Node node) { return node->op == op; };
    if (!callee && !op.starts_with(verbatim_mark) && !find_schema(op) &&
        std::none_of(matched().begin(), matched().end(), has_it))
      check_operator_name(op);
    op = std::string(without_mark(op));
    Attributes kept;
    kept.reserve(attributes.size());
    for (const Attribute& attribute : attributes) {
      if (attribute.name == "allowzero" && op == "Reshape" && attribute.ints == Ints{1} && graph_->opset() < 14)
        throw OpsetTooOld(14, graph_->opset(), "a size of a Reshape may be 0");
      if (!callee && !check_attribute(op, attribute, graph_->opset())) continue;
      const auto index = input_for_attribute(op, attribute.name, graph_->opset());
      if (!index) {
        kept.push_back(attribute);
        continue;
      }
      if (attribute.kind == Attribute::Kind::Opaque) throw NotKnown("{} is known only at run time", attribute.name);
      inputs.resize(std::max(inputs.size(), *index + 1));
      inputs[*index] = make_constant(attribute_as_input(op, attribute, inputs[0]));
    }
    while (!inputs.empty() && !inputs.back()) inputs.pop_back();
    NodeData& node = *nodes_.push_back(graph_->stage_node(std::move(op), inputs, std::move(kept), outputs));
    node.callee = callee;
    nested_.give_to(node, *graph_);
    needed_opset_ = std::max(needed_opset_, first_opset(node.op));
    if (needed_opset_ > highest_opset_)
      throw Refusal("{} does not exist in the model's opset, {}", node.op, graph_->opset());
    infer(node);
    return node;
  }

  /// A graph for an attribute. What `fill` stages goes into it.
  std::shared_ptr<Graph> stage_graph(const List<Facts>& inputs, const std::function<Values(const Values&)>& fill) {
    std::shared_ptr<Graph> nested = nested_.open(*graph_);
    for (const Facts& facts : inputs)
      nested->edit(nested->add_input(fmt::format("argument{}", nested->inputs().size()), facts)).facts = facts;
    Graph* const outer = std::exchange(graph_, nested.get());
    try {
      const Values results = fill(nested->inputs());
      if (results.contains(nullptr)) throw Bug("a result of a nested graph is null");
      adopt(results, SIZE_MAX);
      for (Value result : results)
        nested->add_output(result, {fmt::format("result{}", nested->outputs().size()), {}, {result->type()}});
    } catch (...) {
      graph_ = outer;
      throw;
    }
    graph_ = outer;
    return nested;
  }

  /// A call of a function that computes the roots as the matched nodes do.
  NodeData& stage_call(const std::string& op, const Values& first_arguments) {
    if (Outliner::is_within(*graph_, *model_, op)) throw Declined();
    if (new_function_) throw Bug("a match can be outlined only once");
    const Values& roots = match_->roots();
    Outliner outliner(matched(), roots, first_arguments);
    Graph* const known = outliner.take_name(*model_, op);
    NodeData& call =
        *nodes_.push_back(graph_->stage_node(operator_of(outliner.function), outliner.arguments, {}, roots.size()));
    call.callee = known ? known : new_function_.emplace(std::move(outliner.function)).body.get();
    for (size_t index = 0; index < roots.size(); ++index) graph_->edit(call.output(index)).facts = roots[index]->facts;
    for (Node node : matched()) ignore_attributes(node);
    return call;
  }

  void ignore_attributes(Node node) {
    for (const Attribute& attribute : node->attributes) attribute_reads.push_back(&attribute);
  }

  ValueData& stage(Tensor tensor) { return *constants_.push_back(graph_->stage_constant(std::move(tensor))); }

  Value make_node(std::string op, Values inputs, Attributes attributes) override {
    return stage(std::move(op), std::move(inputs), attributes, 1).output();
  }
  Value make_constant(Tensor tensor) override { return &stage(std::move(tensor)); }

  bool is_staged(Value value) const {
    for (const auto& node : nodes_) {
      if (node && node.get() == value->producer()) return true;
    }
    return false;
  }

  /// For a staged value whose facts the rule knows better than inference does.
  void set_shape(Value value, const Shape& shape) { graph_->edit(value).facts.shape = shape; }

  void declare(Value value, const Facts& facts) {
    if (!value || !is_staged(value)) throw Bug("only the result of a new node can be declared");
    check_facts(facts, value->facts);
    if (facts.type != ElementType::Unknown) graph_->edit(value).facts.type = facts.type;
    if (facts.shape) set_shape(value, *facts.shape);
  }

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
  void finish(Values results, bool may_recompute) {
    const Values& roots = match_->roots();
    while (results.size() > roots.size() && results.contains(nullptr))  // the omitted outputs of a whole node
      results.erase(std::find(results.begin(), results.end(), nullptr));
    if (results.size() != roots.size()) throw Bug("the rule gave {} values for {} roots", results.size(), roots.size());
    for (size_t i = 0; i < roots.size(); ++i) replace(roots[i], results[i]);
    if (std::all_of(replaced_.begin(), replaced_.end(), [](Value value) { return value->uses().empty(); })) {
      if (!replaced_.empty() || roots[0]->uses().empty()) throw Declined();
      throw Refusal("the rule changed nothing");
    }
    if (depends(replacements_, replaced_) && makes_cycle())
      throw Refusal("the replacement depends on what it replaces, which would make a cycle");
    if (!Leftovers::are_possible(*match_)) return;
    Values needed = replacements_;
    const List<Node> made = needed_nodes(needed);
    const Leftovers leftovers(*match_, replaced_, replacements_, made);
    leftovers.refuse_dropped_attributes(attribute_reads, nodes());
    Node product = leftovers.recomputed_product();
    if (product && !may_recompute) throw NodeError(product, "it has another reader, and would be computed twice");
    if (product) notes.push_back(fmt::format("{} has another reader, and is now computed twice", product->describe()));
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
    const size_t position = earliest_producer(replaced_)->position();

    const List<Node> made = adopt(replacements_, position);
    enter_model(made);
    List<Node> touched = made;
    bool ordered = true;
    const auto precedes = [&](Value value) {
      return !value || !value->producer() || value->graph() != graph_ || value->producer()->position() <= position;
    };
    for (Node node : made) {
      for (Value input : node->inputs()) ordered = ordered && precedes(input);
      ordered = ordered && node->subgraphs().empty();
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
    for (Value value : uninferred_) {
      if (made.contains(value->producer())) keep_facts(value);
    }
    for (Node node : respells ? made : List<Node>{}) name_after(graph_->edit(node), root);
    const List<Node> erased = erase_unread(*graph_, replaced_, matched());
    erase_unread(*graph_, replacements_);  // those of unread outputs
    if (!respells && !made.empty()) {
      const Provenance provenance = provenance_of(matched(), erased);
      for (Node node : made) label(graph_->edit(node), provenance);
    }
    if (!ordered) sort_nodes(*graph_);
    return touched;
  }

 private:
  /// A replacement may read another value that is replaced, and then reads that one's replacement. This removes the
  /// replacements that wait for no other, until none or only a cycle is left.
  bool makes_cycle() const {
    Values waiting = replaced_;
    for (size_t before = 0; !waiting.empty() && waiting.size() != before;) {
      before = waiting.size();
      for (size_t index = 0; index < replaced_.size(); ++index) {
        if (replaced_.contains(replacements_[index])) return true;
        if (waiting.contains(replaced_[index]) && !depends({replacements_[index]}, waiting))
          waiting.erase(std::find(waiting.begin(), waiting.end(), replaced_[index]));
      }
    }
    return !waiting.empty();
  }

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

  void infer(NodeData& node) {
    // An attribute of ONNX Runtime's that the record lacks makes the node an unknown operator, as on loading.
    const OperatorSchema* schema = schema_of(&node);
    const auto is_beyond = [&](const Attribute& attribute) { return !schema->attribute(attribute.name); };
    if (schema && std::any_of(node.attributes.begin(), node.attributes.end(), is_beyond)) node.op.insert(0, "::");
    check_arity(&node);
    check_new_node(&node);
    graph_->root().infer_node(*graph_, &node);
    for (Value output : node.outputs()) {
      if (!output->has_shape() && !node.callee && node.subgraphs().empty()) uninferred_.push_back(output);
    }
  }

  /// Makes the facts that a value has from what it replaces, or from `declare`, outlast the next inference.
  void keep_facts(Value value) {
    NodeData& node = graph_->edit(value->producer());
    if (value->has_shape()) node.kept_shapes = KeptShapes::of(&node);
    if (!node.kept_shapes.empty() || !is_known(&node))
      graph_->edit(value).declared = {value->type(), value->facts.shape};
  }

  /// The staged nodes of the current graph that `needed` depend on, in their order. It adds their inputs to `needed`.
  List<Node> needed_nodes(Values& needed) const {
    List<Node> found;
    for (size_t i = nodes_.size(); i-- > 0;) {
      Node node = nodes_[i].get();
      const auto is_needed = [&](Value output) { return output && needed.contains(output); };
      if (node && node->graph() == graph_ && std::any_of(node->outputs().begin(), node->outputs().end(), is_needed))
        needed.append(dependencies(found.push_back(node)));
    }
    std::reverse(found.begin(), found.end());
    return found;
  }

  /// Moves what these values need into the current graph.
  List<Node> adopt(Values needed, size_t position) {
    const List<Node> adopted = needed_nodes(needed);
    for (auto& constant : constants_) {
      if (constant && constant->graph() == graph_ && needed.contains(constant.get()))
        graph_->adopt(std::move(constant));
    }
    for (size_t next = 0; auto& node : nodes_) {
      if (next == adopted.size() || node.get() != adopted[next]) continue;
      graph_->adopt(std::move(node), position);
      ++next;
    }
    return adopted;
  }

  /// Gives the model what the adopted nodes need: their domains, their nested graphs and their function.
  void enter_model(List<Node> nodes) {
    constexpr int64_t first_ir_with_functions = 8;
    List<Graph*> entered;
    for (size_t next = 0; next < nodes.size(); ++next) {
      Node node = nodes[next];
      if (!node->domain().empty()) graph_->import_domain(node->domain(), 1);
      for (Graph* nested : node->subgraphs()) nodes.append(entered.push_back(nested)->nodes());
      if (node->callee) forget_facts(*node->callee);
      if (!new_function_ || node->callee != new_function_->body.get()) continue;
      model_->functions.push_back(std::move(*new_function_));
      new_function_.reset();
      model_->ir_version = std::max(model_->ir_version, first_ir_with_functions);
    }
    if (!nested_.empty()) nested_.keep_only(entered);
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

  Model* model_;
  Graph* graph_;  // that of the match, or the nested one that is being filled
  const Captures* match_;
  mutable List<Node> matched_;
  int64_t highest_opset_;
  int64_t needed_opset_ = 0;
  Values replaced_;
  Values replacements_;
  List<std::unique_ptr<NodeData>> nodes_;  // null once adopted; so is a constant
  List<std::unique_ptr<ValueData>> constants_;
  Values uninferred_;
  std::optional<Function> new_function_;
  NestedGraphs nested_;  // last, since it unlinks from the staged values
};

}  // namespace graft::detail
