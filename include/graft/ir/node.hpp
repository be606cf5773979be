#pragma once
// Nodes and values. They refer to each other, and only their Graph changes the edges.

#include <atomic>

#include <graft/ir/attribute.hpp>
#include <graft/ir/dim.hpp>
#include <graft/ir/provenance.hpp>
#include <graft/support/small_list.hpp>

namespace graft {

class NodeData;
class ValueData;
namespace detail {
class Freshness;
class ModelCopier;
class Walk;

/// While a rule runs, `find_attribute` lists here what it has found. See AttributeReads.
inline constinit thread_local List<const Attribute*>* attribute_reads = nullptr;
}  // namespace detail

/// Read-only handles. A null Value is an omitted optional input or output.
using Node = const NodeData*;
using Value = const ValueData*;
using Values = List<Value>;

/// What is known about a value before the model runs.
struct Facts {
  /// `elements` is kept for tensors up to this size.
  static constexpr size_t most_elements = 64;

  ElementType type = ElementType::Unknown;
  std::optional<Shape> shape{};
  /// The contents of a small integer or bool tensor, such as a shape.
  std::optional<Shape> elements{};

  static Facts of(const Tensor& tensor) {
    Facts facts{tensor.type(), to_shape(tensor.shape())};
    if (tensor.is_readable() && !is_float(tensor.type()) && tensor.count() <= most_elements) {
      const Bytes bytes = tensor.read();
      for (size_t index = 0; Dim& element : facts.elements.emplace(tensor.count()))
        element = detail::load_element<int64_t>(tensor.type(), bytes.data(), index++);
    }
    return facts;
  }

  bool operator==(const Facts&) const = default;
};

/// Input `index` of `node`.
struct Use {
  Node node;
  size_t index;
};

/// What a refusal blames: a node, or one of its inputs. For an input that the clean-up folded into a constant,
/// `explain` names the node that computed it.
struct Culprit {
  Node node = nullptr;
  std::optional<size_t> input;

  // NOLINTBEGIN(google-explicit-constructor): a Node or a Use converts to a Culprit
  Culprit(Node at_fault = nullptr) : node(at_fault) {}
  Culprit(const Use& use) : node(use.node), input(use.index) {}
  // NOLINTEND(google-explicit-constructor)
};

/// A Refusal that blames one node. The message does not name the node, since the report prefixes it.
class NodeError : public Refusal {
 public:
  template <class... Args>
  NodeError(const Culprit& at_fault, fmt::format_string<Args...> message, Args&&... args)
      : Refusal(message, std::forward<Args>(args)...), culprit(at_fault) {}

  Culprit culprit;
};

namespace detail {

class UnknownShape : public NotKnown {
 public:
  UnknownShape(Value shapeless, const std::string& name)
      : NotKnown("the shape of {:?} is unknown", name), value(shapeless) {}

  Value value;
};

}  // namespace detail

class ValueData {
 public:
  ValueData() = default;
  ValueData(const ValueData&) = delete;
  ValueData& operator=(const ValueData&) = delete;
  ~ValueData() = default;

  // Here and in NodeData, the hot fields come last, so that they share cache lines with the edges.
  std::string name;
  /// The declared type and shape, which are also what is saved. Only an input's type, rank and fixed sizes are trusted.
  Facts declared;
  /// The file's ValueInfoProto, serialised without its name.
  std::string declaration;
  /// A sparse initializer, serialised.
  std::string sparse_tensor;
  /// Set for weights. A computed value's provenance is its producer's.
  Provenance provenance;
  /// The contents of a constant, or the default of an input.
  std::optional<Tensor> tensor;
  /// Inferred; see `infer_shapes`.
  Facts facts;
  /// Marks an initializer that something outside the graph refers to by name, such as training information.
  bool pinned = false;

  /// Unique within the process; unlike an address, it is never reused.
  uint64_t id() const { return id_; }
  Node producer() const { return producer_; }
  size_t output_index() const { return output_index_; }
  const Graph* graph() const { return graph_; }
  /// The use list: nodes, nodes in subgraphs, and `Graph::exit()` for a graph output.
  const List<Use>& uses() const { return uses_.list(); }
  bool is_input() const { return is_input_; }
  bool is_output() const;

  /// The contents; null unless it is a constant that no caller can override.
  const Tensor* constant() const { return tensor && !is_input_ && !pinned ? &*tensor : nullptr; }
  /// The element of a one-element constant.
  std::optional<double> scalar() const { return constant() ? constant()->only_value() : std::nullopt; }

  ElementType type() const { return facts.type; }
  bool has_shape() const { return facts.shape.has_value(); }
  /// Throws when not even the rank is known.
  const Shape& shape() const {
    if (!facts.shape) throw_unknown_shape();
    return *facts.shape;
  }
  size_t rank() const { return shape().size(); }
  /// A negative axis counts from the end.
  const Dim& dim(int64_t axis) const {
    const int64_t index = axis < 0 ? axis + std::ssize(shape()) : axis;
    if (index < 0 || index >= std::ssize(shape())) throw OutOfRange("{:?} has no axis {}", name, axis);
    return shape()[static_cast<size_t>(index)];
  }

 private:
  friend class Graph;
  friend class NodeData;
  friend class detail::Freshness;

  [[noreturn, gnu::noinline]] void throw_unknown_shape() const { throw detail::UnknownShape(this, name); }

  static inline std::atomic<uint64_t> last_id = 0;

  uint64_t id_ = ++last_id;
  bool is_input_ = false;
  uint32_t edits_ = 0;
  Node producer_ = nullptr;
  detail::SmallList<Use, 2> uses_;
  Graph* graph_ = nullptr;
  size_t output_index_ = 0;
};

class NodeData {
 public:
  std::string name;
  Provenance provenance;
  /// For a node that the clean-up made: the `describe()` of the original node. It is not saved.
  std::string written_as;
  /// Serialised fields that the library does not interpret.
  std::string passthrough;
  /// For a node that a rule made and inference cannot follow: the shapes of its results. See kept_shapes.hpp.
  std::string kept_shapes;
  /// The body of the model-local function that this node calls.
  Graph* callee = nullptr;
  Attributes attributes;
  /// `Relu` in the default domain, `com.microsoft::Gelu` elsewhere. A leading `::` marks a node that has a known
  /// operator's name but must not be treated as that operator.
  std::string op;

  /// Forced inline: in a translation unit as large as a rewriter, the compiler's inlining budget runs out before this.
  [[gnu::always_inline]] bool is(std::string_view qualified_op) const {
    return op.size() == qualified_op.size() && std::memcmp(op.data(), qualified_op.data(), qualified_op.size()) == 0;
  }
  std::string_view domain() const {
    const size_t separator = op.rfind("::");
    const std::string_view prefix = std::string_view(op).substr(0, separator == std::string::npos ? 0 : separator);
    return prefix.starts_with("::") ? prefix.substr(2) : prefix;
  }
  std::string_view op_type() const {
    const size_t separator = op.rfind("::");
    return std::string_view(op).substr(separator == std::string::npos ? 0 : separator + 2);
  }

  const Values& inputs() const { return inputs_.list(); }
  const Values& outputs() const { return outputs_.list(); }
  /// Null if it is omitted.
  Value input(size_t index) const { return index < inputs_.size() ? inputs_[index] : nullptr; }
  Value output(size_t index = 0) const { return index < outputs_.size() ? outputs_[index] : nullptr; }

  /// The attribute as written; `graft::attribute` also knows the defaults.
  const Attribute* find_attribute(std::string_view key) const {
    for (const Attribute& attribute : attributes) {
      if (attribute.name != key) continue;
      if (detail::attribute_reads) detail::attribute_reads->push_back(&attribute);
      return &attribute;
    }
    return nullptr;
  }
  List<Graph*> subgraphs() const {
    List<Graph*> graphs;
    for (const Attribute& attribute : attributes) {
      for (const auto& graph : attribute.graphs) graphs.push_back(graph.get());
    }
    return graphs;
  }

  NodeId id() const { return id_; }
  const Graph* graph() const { return graph_; }
  bool is_erased() const { return erased_; }
  bool is_exit() const { return op.empty(); }
  /// Never decreases along an edge, once the graph is sorted.
  size_t position() const { return position_; }

  /// For messages: `Softmax "/attn/Softmax"`.
  std::string describe() const {
    if (!written_as.empty()) return written_as;
    const bool by_output = name.empty() && output();
    return detail::escaped(op_type()) + (by_output ? " of \"" : " \"") +
           detail::escaped(by_output ? output()->name : name) + '"';
  }

  /// Only for a node that is not in a graph yet.
  void omit_output(size_t index) { outputs_.at(index) = nullptr; }

 private:
  friend class Graph;
  friend class detail::Freshness;
  friend class detail::ModelCopier;
  friend class detail::Walk;

  static inline std::atomic<NodeId> last_id = 0;

  ValueData& owned_output(size_t index) { return index == 0 ? first_output_ : *further_outputs_[index - 1]; }

  NodeId id_ = ++last_id;
  bool erased_ = false;
  detail::SmallList<Value, 3> inputs_;
  detail::SmallList<Value, 1> outputs_;
  Graph* graph_ = nullptr;
  size_t position_ = 0;
  uint64_t inferred_from_ = 0;              // see Freshness
  detail::SmallList<size_t, 3> use_slots_;  // index in each input's use list, for O(1) unlinking
  List<std::unique_ptr<ValueData>> further_outputs_;
  ValueData first_output_;
};

namespace detail {

/// Marks a node that the clean-up made as standing for `original`.
inline void name_after(NodeData& made, Node original) {
  made.name = original->name;
  made.written_as = original->describe();
  made.provenance.merge(original->provenance);
}

/// `[2,4] from Transpose "t"`
inline std::string shape_and_origin(Value value) {
  return fmt::format("{} from {}", to_string(value->shape()),
                     value->producer() ? value->producer()->describe() : fmt::format("{:?}", value->name));
}

/// Records the written attributes that are read on this thread while it lives. An outer one takes precedence.
class AttributeReads {
 public:
  explicit AttributeReads(List<const Attribute*>& log) : is_outermost_(attribute_reads == nullptr) {
    if (is_outermost_) attribute_reads = &log;
  }
  AttributeReads(const AttributeReads&) = delete;
  AttributeReads& operator=(const AttributeReads&) = delete;
  ~AttributeReads() {
    if (is_outermost_) attribute_reads = nullptr;
  }

 private:
  bool is_outermost_;
};

}  // namespace detail

inline bool ValueData::is_output() const {
  for (const Use& use : uses_) {
    if (use.node->is_exit()) return true;
  }
  return false;
}

}  // namespace graft
