#pragma once

#include <graft/ir/node.hpp>

namespace graft {

namespace detail {
class SizeRelations;
}  // namespace detail

struct OpsetImport {
  std::string domain;
  int64_t version = 0;
};

/// A main graph, a function body, or a subgraph. Subgraphs refer to outer values directly, so a captured value has an
/// ordinary Use. Every change needs a mutable Graph, which rules are never given.
class Graph {
 public:
  /// An output's name and declaration belong to its slot, whichever value fills it.
  struct OutputSlot {
    std::string name;
    std::string declaration;
    /// If it has no type, an output of the main graph is saved with the facts of its value.
    Facts declared{};
  };

  std::string name;
  /// Whether it is the body of a model-local function.
  bool is_function = false;
  /// Of a main graph or function; nested graphs use those of their root.
  List<OpsetImport> opsets;
  List<OutputSlot> output_slots;
  /// Serialised fields that the library does not interpret.
  std::string passthrough;
  /// Infers the facts of a new node. `infer_shapes` sets it on each root graph, so that a translation unit with rules
  /// need not compile the shape rules.
  void (*infer_node)(Graph&, Node) = nullptr;

  /// The size relations that inference has proven. They still hold after the nodes that implied them are rewritten.
  std::shared_ptr<detail::SizeRelations> size_relations;

  Graph() { exit_.graph_ = this; }
  Graph(const Graph&) = delete;
  Graph(Graph&&) = delete;
  Graph& operator=(const Graph&) = delete;
  Graph& operator=(Graph&&) = delete;
  ~Graph() = default;

  const Values& inputs() const { return inputs_; }
  const Values& outputs() const { return exit_.inputs(); }
  /// The pseudo-node that reads the outputs.
  Node exit() const { return &exit_; }
  /// A snapshot, so the graph may change while it is walked. New nodes come last until `sort_nodes`.
  List<Node> nodes() const;
  /// Constants, and inputs that have a default.
  Values initializers() const;

  /// The node that this graph is an attribute of.
  Node owner() const { return owner_; }
  Graph* parent() const { return owner_ ? owner_->graph_ : nullptr; }
  Graph& root() { return parent() ? parent()->root() : *this; }
  const Graph& root() const { return parent() ? parent()->root() : *this; }
  /// Whether values of `other` are in scope in this graph.
  bool sees(const Graph* other) const { return other == this || (parent() && parent()->sees(other)); }
  /// 0 when the domain is not imported.
  int64_t opset(std::string_view domain = "") const;
  void import_domain(std::string_view domain, int64_t version);

  /// Mutable access. The call marks the object dirty for the next clean-up, so do not keep the reference past that.
  // NOLINTBEGIN(readability-convert-member-functions-to-static)
  NodeData& edit(Node node) {
    data_of(node).inferred_from_ = 0;
    return data_of(node);
  }
  ValueData& edit(Value value) {
    ++data_of(value).edits_;
    return data_of(value);
  }
  // NOLINTEND(readability-convert-member-functions-to-static)

  /// Creates a detached node or constant, which does not affect the graph until it is adopted.
  std::unique_ptr<NodeData> stage_node(std::string op, const Values& inputs, Attributes attributes = {},
                                       size_t outputs = 1);
  std::unique_ptr<ValueData> stage_constant(Tensor tensor);
  Node adopt(std::unique_ptr<NodeData> node, size_t position = SIZE_MAX);
  Value adopt(std::unique_ptr<ValueData> value);

  Node add_node(std::string op, const Values& inputs, Attributes attributes = {}, size_t outputs = 1) {
    return adopt(stage_node(std::move(op), inputs, std::move(attributes), outputs));
  }
  Value add_constant(Tensor tensor) { return adopt(stage_constant(std::move(tensor))); }
  /// Also turns an initializer of this graph into an input with a default.
  Value add_input(Value initializer);
  Value add_input(std::string input_name, Facts declared);
  /// Removes inputs that have a default; they remain as initializers.
  void remove_inputs(const Values& initializers);
  /// Makes these inputs the only ones, in this order. Nothing may read the others.
  void keep_inputs(const Values& kept);
  void add_output(Value value, OutputSlot slot);
  void clear_outputs();
  /// An empty graph for an attribute of `owner`.
  std::shared_ptr<Graph> new_subgraph(Node owner);
  /// Hands a subgraph over to another node of this graph.
  void set_owner(Graph& nested, Node owner) const { nested.owner_ = owner->graph() == this ? owner : nested.owner_; }
  /// False if no node here has ever had a subgraph, which saves a search.
  bool may_have_subgraphs() const { return may_have_subgraphs_; }

  /// Grows the node's inputs if need be.
  void set_input(Node node, size_t index, Value value);
  void set_inputs(Node node, const Values& inputs);
  void replace_uses(Value old_value, Value new_value);
  /// Gives a new value the name, declaration and facts of the one that it is about to replace.
  void inherit(Value heir, Value original);
  /// Unlinks a node and its subgraphs. Returns the values that lost a use. Handles stay valid until `compact`.
  Values erase(Node node);
  /// Moves the nodes and constants of a nested graph into this one.
  void absorb(Graph& nested);
  /// Whether the nodes are known to be in topological order, with increasing positions.
  bool is_sorted() const { return is_sorted_; }
  /// `order` lists all nodes that are not erased, in topological order.
  void reorder(const List<Node>& order);
  /// Renumbers the nodes, so that each position is a unique index below `position_limit()`, sorted or not.
  void number_nodes();
  size_t position_limit() const { return nodes_.size(); }
  /// Frees erased nodes and unused constants.
  void compact();

 private:
  friend class detail::Freshness;

  // NOLINTBEGIN(cppcoreguidelines-pro-type-const-cast)
  static NodeData& data_of(Node node) { return const_cast<NodeData&>(*node); }
  static ValueData& data_of(Value value) { return const_cast<ValueData&>(*value); }
  // NOLINTEND(cppcoreguidelines-pro-type-const-cast)
  static uint64_t hash_of_edge(const NodeData& node, size_t index) {
    return detail::mixed(detail::mixed(detail::mixed(0, &node), index), node.inputs_[index]);
  }
  static void link(NodeData& node, size_t index);
  static void unlink(NodeData& node, size_t index);

  List<std::unique_ptr<NodeData>> nodes_;
  List<std::unique_ptr<ValueData>> free_values_;  // those without a producer
  Values inputs_;
  NodeData exit_;
  Node owner_ = nullptr;
  size_t erased_count_ = 0;
  uint64_t wiring_ = 0;  // the sum of a hash for each node and edge
  bool may_have_subgraphs_ = false;
  bool is_sorted_ = true;
};

inline List<Node> Graph::nodes() const {
  List<Node> live(nodes_.size());
  size_t count = 0;
  for (const auto& node : nodes_) {
    if (erased_count_ == 0 || !node->erased_) live[count++] = node.get();
  }
  live.truncate(count);
  return live;
}

inline Values Graph::initializers() const {
  Values values;
  for (const auto& value : free_values_) {
    if (value->tensor || !value->sparse_tensor.empty()) values.push_back(value.get());
  }
  return values;
}

inline int64_t Graph::opset(std::string_view domain) const {
  for (const OpsetImport& import : root().opsets) {
    if (import.domain == domain) return import.version;
  }
  return 0;
}

inline void Graph::import_domain(std::string_view domain, int64_t version) {
  if (opset(domain) == 0) root().opsets.push_back({std::string(domain), version});
}

inline std::unique_ptr<NodeData> Graph::stage_node(std::string op, const Values& inputs, Attributes attributes,
                                                   size_t outputs) {
  auto node = std::make_unique_for_overwrite<NodeData>();
  node->op = std::move(op);
  node->attributes = std::move(attributes);
  node->inputs_.append(inputs);
  node->graph_ = this;
  for (size_t index = 0; index < outputs; ++index) {
    if (index > 0) node->further_outputs_.push_back(std::make_unique<ValueData>());
    ValueData& output = node->owned_output(index);
    output.producer_ = node.get();
    output.output_index_ = index;
    output.graph_ = this;
    node->outputs_.push_back(&output);
  }
  return node;
}

inline std::unique_ptr<ValueData> Graph::stage_constant(Tensor tensor) {
  auto value = std::make_unique<ValueData>();
  value->facts = Facts::of(tensor);
  value->tensor = std::move(tensor);
  value->graph_ = this;
  return value;
}

inline Node Graph::adopt(std::unique_ptr<NodeData> node, size_t position) {
  node->position_ = std::min(position, nodes_.size());
  if (position < nodes_.size()) is_sorted_ = false;
  wiring_ += detail::mixed(0, node.get());
  node->use_slots_.resize(node->inputs_.size());
  for (size_t index = 0; index < node->inputs_.size(); ++index) link(*node, index);
  return nodes_.push_back(std::move(node)).get();
}

inline Value Graph::adopt(std::unique_ptr<ValueData> value) {
  value->graph_ = this;
  return free_values_.push_back(std::move(value)).get();
}

inline Value Graph::add_input(Value initializer) {
  edit(initializer).is_input_ = true;
  return inputs_.push_back(initializer);
}

inline Value Graph::add_input(std::string input_name, Facts declared) {
  auto value = std::make_unique<ValueData>();
  value->name = std::move(input_name);
  value->declared = std::move(declared);
  return add_input(adopt(std::move(value)));
}

inline void Graph::remove_inputs(const Values& initializers) {
  for (Value value : initializers) edit(value).is_input_ = !value->tensor;
  for (Value input : std::exchange(inputs_, {})) {
    if (input->is_input_) inputs_.push_back(input);
  }
}

inline void Graph::keep_inputs(const Values& kept) {
  for (Value input : std::exchange(inputs_, kept)) edit(input).is_input_ = kept.contains(input);
}

inline void Graph::add_output(Value value, OutputSlot slot) {
  set_input(&exit_, output_slots.size(), value);
  output_slots.push_back(std::move(slot));
}

inline void Graph::clear_outputs() {
  for (size_t index = 0; index < output_slots.size(); ++index) unlink(exit_, index);
  exit_.inputs_.truncate(0);
  output_slots = {};
}

inline std::shared_ptr<Graph> Graph::new_subgraph(Node owner) {
  if (owner->graph() != this) throw Error("{} is not in this graph", owner->describe());
  may_have_subgraphs_ = true;
  auto graph = std::make_shared<Graph>();
  graph->owner_ = owner;
  return graph;
}

inline void Graph::link(NodeData& node, size_t index) {
  if (!node.inputs_[index]) return;
  if (Node producer = node.inputs_[index]->producer_) {
    Node reader = &node;
    while (reader && reader->graph_ != producer->graph_) reader = reader->graph_->owner_;
    if (!reader || (!reader->is_exit() && producer->position_ >= reader->position_))
      producer->graph_->is_sorted_ = false;
  }
  node.graph_->wiring_ += hash_of_edge(node, index);
  auto& uses = data_of(node.inputs_[index]).uses_;
  node.use_slots_[index] = uses.size();
  uses.push_back({&node, index});
}

inline void Graph::unlink(NodeData& node, size_t index) {
  if (!node.inputs_[index]) return;
  node.graph_->wiring_ -= hash_of_edge(node, index);
  auto& uses = data_of(std::exchange(node.inputs_[index], nullptr)).uses_;
  const size_t slot = node.use_slots_[index];
  uses[slot] = uses.back();
  data_of(uses[slot].node).use_slots_[uses[slot].index] = slot;
  uses.pop_back();
}

inline void Graph::set_input(Node node, size_t index, Value value) {
  NodeData& data = edit(node);
  if (index >= data.inputs_.size()) {
    data.inputs_.resize(index + 1);
    data.use_slots_.resize(index + 1);
  }
  unlink(data, index);
  data.inputs_[index] = value;
  link(data, index);
}

inline void Graph::set_inputs(Node node, const Values& inputs) {
  for (size_t index = 0; index < std::max(inputs.size(), node->inputs().size()); ++index)
    set_input(node, index, index < inputs.size() ? inputs[index] : nullptr);
  edit(node).inputs_.truncate(inputs.size());
}

inline void Graph::replace_uses(Value old_value, Value new_value) {
  // It will be saved with the output's declaration, and a second run must not know more than this one.
  if (new_value->producer() && !new_value->declared.shape && old_value->declared.shape && old_value->is_output() &&
      new_value->graph() == old_value->graph()) {
    edit(new_value).declared = old_value->declared;
  }
  for (const auto uses = old_value->uses_; const Use& use : uses) set_input(use.node, use.index, new_value);
}

inline void Graph::inherit(Value heir, Value original) {
  ValueData& value = edit(heir);
  value.name = original->name;
  value.declaration = original->declaration;
  value.declared = original->declared;
  if (value.constant()) return;
  // Downstream facts are expressed in the original's symbols.
  if (original->type() != ElementType::Unknown) value.facts.type = original->type();
  if (original->has_shape()) value.facts = {value.type(), original->facts.shape, original->facts.elements};
}

inline Values Graph::erase(Node node) {
  Values released;
  List<Node> pending;
  for (; node; node = pending.empty() ? nullptr : pending.pop_back()) {
    NodeData& data = edit(node);
    data.erased_ = true;
    ++data.graph_->erased_count_;
    data.graph_->wiring_ -= detail::mixed(0, node);
    for (size_t index = 0; index < data.inputs_.size(); ++index) {
      if (data.inputs_[index]) released.push_back(data.inputs_[index]);
      unlink(data, index);
    }
    if (!data.graph_->may_have_subgraphs_) continue;
    for (const Graph* nested : data.subgraphs()) {
      for (Node inner : nested->nodes()) pending.push_back(inner);
      pending.push_back(nested->exit());
    }
  }
  return released;
}

inline void Graph::absorb(Graph& nested) {
  is_sorted_ = false;
  erased_count_ += std::exchange(nested.erased_count_, 0);
  for (auto& node : std::exchange(nested.nodes_, {})) {
    node->graph_ = this;
    for (size_t index = 0; index < node->outputs_.size(); ++index) node->owned_output(index).graph_ = this;
    nodes_.push_back(std::move(node));
  }
  for (auto& value : std::exchange(nested.free_values_, {})) adopt(std::move(value));
}

inline void Graph::number_nodes() {
  for (size_t index = 0; index < nodes_.size(); ++index) nodes_[index]->position_ = index;
}

inline void Graph::reorder(const List<Node>& order) {
  number_nodes();
  List<std::unique_ptr<NodeData>> sorted;
  sorted.reserve(nodes_.size());
  for (Node node : order) sorted.push_back(std::move(nodes_[std::exchange(data_of(node).position_, sorted.size())]));
  for (auto& erased : nodes_) {
    if (erased) sorted.push_back(std::move(erased));
  }
  nodes_ = std::move(sorted);
  is_sorted_ = true;
}

inline void Graph::compact() {
  size_t live = 0;
  for (size_t index = 0; erased_count_ > 0 && index < nodes_.size(); ++index) {
    if (nodes_[index]->erased_) continue;
    nodes_[index]->position_ = live;
    std::swap(nodes_[live++], nodes_[index]);
  }
  if (std::exchange(erased_count_, 0) > 0) nodes_.truncate(live);
  live = 0;
  for (auto& value : free_values_) {
    if (!value->uses_.empty() || !value->constant()) std::swap(free_values_[live++], value);
  }
  free_values_.truncate(live);
}

}  // namespace graft
