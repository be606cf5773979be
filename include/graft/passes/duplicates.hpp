#pragma once

#include <bit>

#include <graft/ir/model.hpp>
#include <graft/schema/registry.hpp>
#include <graft/support/map.hpp>

namespace graft {

namespace detail {

inline void append_bytes(std::string& key, const void* bytes, size_t size) {
  key.append(reinterpret_cast<const char*>(&size), sizeof size);
  if (size > 0) key.append(static_cast<const char*>(bytes), size);
}

inline std::string type_and_shape(const Tensor& tensor) {
  std::string key = std::to_string(static_cast<int>(tensor.type())) + ',';
  append_bytes(key, tensor.shape().data(), tensor.rank() * sizeof(int64_t));
  return key;
}

/// A hash of the first `hashed` bytes, which is enough to keep full comparisons rare.
inline std::string key_of_constant(Value value) {
  constexpr size_t hashed = size_t{1} << 20U;
  const Tensor& tensor = *value->constant();
  return tensor.byte_size() <= fingerprinted_bytes ? "" : std::to_string(hash_of(piece_at(tensor, 0, hashed).text()));
}

/// Finds duplicates in two levels: an expensive key is computed only for items that share a cheap hash.
template <class Handle>
class Twins {
 public:
  explicit Twins(size_t most_things) : slots_(std::bit_ceil(2 * most_things + 1)) {}

  /// The earlier items with the same key; the caller adds `thing` if it equals none of them. Null for the first item
  /// with its hash.
  List<Handle>* candidates(Handle thing, uint64_t hash, std::string (*key_of)(Handle)) {
    hash |= uint64_t{1} << 63U;
    size_t place = hash & (slots_.size() - 1);
    while (slots_[place].hash != 0 && slots_[place].hash != hash) place = (place + 1) & (slots_.size() - 1);
    Slot& slot = slots_[place];
    if (slot.hash == 0) {
      slot = {hash, thing};
      return nullptr;
    }
    const std::string cheap_key = std::to_string(hash) + ',';
    if (Handle first = std::exchange(slot.first, nullptr)) by_key_[cheap_key + key_of(first)].push_back(first);
    return &by_key_[cheap_key + key_of(thing)];
  }

 private:
  struct Slot {
    uint64_t hash = 0;       // 0 for an empty slot
    Handle first = nullptr;  // null once a second item has this hash
  };

  List<Slot> slots_;
  Map<std::string, List<Handle>> by_key_;
};

inline void merge_duplicate_constants(Graph& graph) {
  const Values initializers = graph.initializers();
  Twins<Value> twins(initializers.size());
  for (Value value : initializers) {
    const Tensor* tensor = value->constant();
    if (!tensor || !tensor->has_bytes() || value->uses().empty()) continue;
    uint64_t hash = mixed(tensor->fingerprint(), static_cast<uint64_t>(tensor->type()));
    for (const int64_t size : tensor->shape()) hash = mixed(hash, static_cast<uint64_t>(size));
    Values* candidates = twins.candidates(value, hash, key_of_constant);
    if (!candidates) continue;
    const Value* twin = candidates->begin();
    while (twin != candidates->end() && !are_equal(*(*twin)->constant(), *tensor)) ++twin;
    if (twin == candidates->end()) {
      candidates->push_back(value);
      continue;
    }
    if (!value->facts.elements && tensor->count() > 1) graph.edit(*twin).provenance.merge(value->provenance);
    graph.replace_uses(value, *twin);
  }
}

/// The CSE key: equal only for nodes that compute the same. A node that must not be merged gets a unique key.
inline std::string node_key(Node node) {
  // A back end fuses each DequantizeLinear into its one reader.
  if (!is_known(node) || has_trait(node, Trait::Random) || node->op_type() == "DequantizeLinear")
    return std::to_string(node->id());
  std::string key;
  key.reserve(128);
  key.append(node->op).push_back('(');
  for (Value output : node->outputs()) key += output ? '1' : '0';
  append_bytes(key, static_cast<const void*>(node->inputs().data()), node->inputs().size() * sizeof(uintptr_t));
  // Two modules' layers with equal weights are not merged, so that an adapter can change just one.
  if (has_trait(node, Trait::Layer) && node->input(1) && node->input(1)->constant())
    append_bytes(key, node->provenance.scope.data(), node->provenance.scope.size());
  List<std::string> attributes;
  for (const Attribute& attribute : node->attributes) {
    if (attribute.kind == Attribute::Kind::Opaque || !attribute.graphs.empty()) return std::to_string(node->id());
    std::string& text = attributes.push_back({});
    text.reserve(128);
    append_bytes(text, attribute.name.data(), attribute.name.size());
    append_bytes(text, attribute.ints.data(), attribute.ints.size() * sizeof(int64_t));
    append_bytes(text, attribute.floats.data(), attribute.floats.size() * sizeof(float));
    for (const std::string& value : attribute.strings) append_bytes(text, value.data(), value.size());
    for (const Tensor& tensor : attribute.tensors) {
      if (!tensor.has_bytes() || tensor.byte_size() > 64) return std::to_string(node->id());
      text.append(type_and_shape(tensor)).append(tensor.read().text());
    }
  }
  std::sort(attributes.begin(), attributes.end());
  for (const std::string& attribute : attributes) key += attribute;
  return key;
}

inline void merge_duplicate_nodes(Graph& graph) {
  Twins<Node> twins(graph.position_limit());
  for (Node node : Walk(graph)) {
    uint64_t hash = hash_of(node->op);
    for (Value input : node->inputs()) hash = mixed(hash, input);
    List<Node>* candidates = twins.candidates(node, hash, node_key);
    if (!candidates) continue;
    if (candidates->empty()) {
      candidates->push_back(node);
      continue;
    }
    Node first = candidates->back();
    if (node->output() && !node->output()->facts.elements) graph.edit(first).provenance.merge(node->provenance);
    for (size_t index = 0; index < node->outputs().size(); ++index) {
      if (node->output(index)) graph.replace_uses(node->output(index), first->output(index));
    }
    graph.erase(node);
  }
}

}  // namespace detail

/// Deduplicates constants and eliminates common subexpressions (CSE), within each graph. Random and unknown operators
/// are never merged. A weight is read in full only if another has its type, shape and first bytes.
inline void remove_duplicates(Model& model) {
  for (Graph* graph : model.graphs()) {
    sort_nodes(*graph);
    detail::merge_duplicate_constants(*graph);
    detail::merge_duplicate_nodes(*graph);
  }
}

}  // namespace graft
