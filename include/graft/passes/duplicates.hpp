#pragma once

#include <graft/ir/model.hpp>
#include <graft/ir/table.hpp>
#include <graft/schema/shape_rules.hpp>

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

inline Bytes piece_at(const Tensor& tensor, size_t offset, size_t size) {
  return tensor.read(offset, std::min(size, tensor.byte_size() - offset));
}

/// Of the first `hashed` bytes, which is enough to keep the comparisons few.
inline size_t hash_of(const Tensor& tensor) {
  constexpr size_t hashed = size_t{1} << 20U;
  return std::hash<std::string_view>()(piece_at(tensor, 0, hashed).text());
}

inline bool have_equal_bytes(const Tensor& a, const Tensor& b) {
  const size_t piece = std::max(a.piece_size(), b.piece_size());
  bool equal = a.byte_size() == b.byte_size();
  for (size_t offset = 0; equal && offset < a.byte_size(); offset += piece)
    equal = piece_at(a, offset, piece).text() == piece_at(b, offset, piece).text();
  return equal;
}

inline void merge_duplicate_constants(Graph& graph) {
  Table<Values> alike;
  for (Value value : graph.initializers()) {
    if (const Tensor* tensor = value->constant(); tensor && tensor->has_bytes() && !value->uses().empty())
      alike[type_and_shape(*tensor) + std::to_string(tensor->fingerprint())].push_back(value);
  }
  for (const Values& group : alike.entries()) {
    Table<Values> kept;
    for (size_t i = 0; group.size() > 1 && i < group.size(); ++i) {
      const Tensor& tensor = *group[i]->constant();
      Values& candidates = kept[std::to_string(hash_of(tensor))];
      const Value* twin = candidates.begin();
      while (twin != candidates.end() && !have_equal_bytes(*(*twin)->constant(), tensor)) ++twin;
      if (twin == candidates.end()) {
        candidates.push_back(group[i]);
        continue;
      }
      if (!group[i]->facts.elements && tensor.count() > 1) graph.edit(*twin).provenance.merge(group[i]->provenance);
      graph.replace_uses(group[i], *twin);
    }
  }
}

/// Equal exactly for nodes that compute the same; empty for a node that must stay by itself.
inline std::string node_key(Node node) {
  if (!is_known(node) || is_random(node)) return {};
  std::string key;
  key.reserve(128);
  key.append(node->op).push_back('(');
  for (Value output : node->outputs()) key += output ? '1' : '0';
  append_bytes(key, static_cast<const void*>(node->inputs().data()), node->inputs().size() * sizeof(uintptr_t));
  // Two layers with equal weights stay two, so that an adapter can change one.
  if ((node->is("MatMul") || node->is("Gemm") || node->op.ends_with("Conv")) && node->input(1) &&
      node->input(1)->constant())
    append_bytes(key, node->provenance.scope.data(), node->provenance.scope.size());
  List<std::string> attributes;
  for (const Attribute& attribute : node->attributes) {
    if (attribute.kind == Attribute::Kind::Opaque || !attribute.graphs.empty()) return {};
    std::string& text = attributes.push_back({});
    text.reserve(128);
    append_bytes(text, attribute.name.data(), attribute.name.size());
    append_bytes(text, attribute.ints.data(), attribute.ints.size() * sizeof(int64_t));
    append_bytes(text, attribute.floats.data(), attribute.floats.size() * sizeof(float));
    for (const std::string& value : attribute.strings) append_bytes(text, value.data(), value.size());
    for (const Tensor& tensor : attribute.tensors) {
      if (!tensor.has_bytes() || tensor.byte_size() > 64) return {};
      text.append(type_and_shape(tensor)).append(tensor.read().text());
    }
  }
  std::sort(attributes.begin(), attributes.end());
  for (const std::string& attribute : attributes) key += attribute;
  return key;
}

/// A twin reads the same values, once the nodes before it are merged.
inline bool may_have_twin(Node node) {
  for (Value input : node->inputs()) {
    if (input && input->uses().size() == 1 && !input->producer()) return false;
  }
  return true;
}

inline void merge_duplicate_nodes(Graph& graph) {
  Table<Node> firsts;
  for (Node node : graph.nodes()) {
    if (!may_have_twin(node)) continue;
    const std::string key = node_key(node);
    if (key.empty() || firsts.add(key, node)) continue;
    Node first = firsts[key];
    if (node->output() && !node->output()->facts.elements) graph.edit(first).provenance.merge(node->provenance);
    for (size_t index = 0; index < node->outputs().size(); ++index) {
      if (node->output(index)) graph.replace_uses(node->output(index), first->output(index));
    }
    graph.erase(node);
  }
}

}  // namespace detail

/// Within each graph, keeps one of equal constants and one of nodes that compute the same. Random and unknown
/// operators are never merged. A weight is read in full only if another has its type, shape and first bytes.
inline void remove_duplicates(Model& model) {
  for (Graph* graph : model.graphs()) {
    sort_nodes(*graph);
    detail::merge_duplicate_constants(*graph);
    detail::merge_duplicate_nodes(*graph);
  }
}

}  // namespace graft
