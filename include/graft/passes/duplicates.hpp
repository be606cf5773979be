#pragma once

#include <graft/ir/model.hpp>
#include <graft/ir/table.hpp>
#include <graft/schema/shape_rules.hpp>

namespace graft {

namespace detail {

inline void append_bytes(std::string& key, const void* bytes, size_t size) {
  key += std::to_string(size) + ':';
  if (size > 0) key.append(static_cast<const char*>(bytes), size);
}

/// Equal for equal tensors; only the first bytes are read.
inline std::string tensor_key(const Tensor& tensor) {
  std::string key = std::to_string(static_cast<int>(tensor.type())) + ',';
  append_bytes(key, tensor.shape().data(), tensor.rank() * sizeof(int64_t));
  return key + tensor.prefix();
}

inline void merge_duplicate_constants(Graph& graph) {
  Table<Values> alike;
  for (Value value : graph.initializers()) {
    if (value->constant() && value->constant()->has_bytes() && !value->uses().empty())
      alike[tensor_key(*value->constant())].push_back(value);
  }
  for (const Values& group : alike.entries()) {
    Table<Value> firsts;
    for (size_t i = 0; group.size() > 1 && i < group.size(); ++i) {
      const Tensor& tensor = *group[i]->constant();
      const Bytes bytes = tensor.read();
      const std::string hash = std::to_string(std::hash<std::string_view>()(bytes.text()));
      if (firsts.add(hash, group[i]) || firsts[hash]->constant()->read().text() != bytes.text()) continue;
      if (!group[i]->facts.elements && tensor.count() > 1)
        graph.edit(firsts[hash]).provenance.merge(group[i]->provenance);
      graph.replace_uses(group[i], firsts[hash]);
    }
  }
}

/// Equal exactly for nodes that compute the same; empty for a node that must stay by itself.
inline std::string node_key(Node node) {
  if (!is_known(node) || is_random(node)) return {};
  std::string key = node->op + '(';
  for (Value output : node->outputs()) key += output ? '1' : '0';
  append_bytes(key, static_cast<const void*>(node->inputs().data()), node->inputs().size() * sizeof(uintptr_t));
  // Two layers with equal weights stay two, so that an adapter can change one.
  if ((node->is("MatMul") || node->is("Gemm") || node->op.ends_with("Conv")) && node->input(1) &&
      node->input(1)->constant())
    append_bytes(key, node->provenance.scope.data(), node->provenance.scope.size());
  List<std::string> attributes;
  for (const Attribute& attribute : node->attributes) {
    if (attribute.kind == Attribute::Kind::Opaque || !attribute.graphs.empty()) return {};
    std::string& text = attributes.push_back(fmt::format("{:?}", attribute.name));
    append_bytes(text, attribute.ints.data(), attribute.ints.size() * sizeof(int64_t));
    append_bytes(text, attribute.floats.data(), attribute.floats.size() * sizeof(float));
    for (const std::string& value : attribute.strings) append_bytes(text, value.data(), value.size());
    for (const Tensor& tensor : attribute.tensors) {
      if (!tensor.has_bytes() || tensor.prefix().size() < tensor.byte_size()) return {};
      text += tensor_key(tensor);
    }
  }
  std::sort(attributes.begin(), attributes.end());
  for (const std::string& attribute : attributes) key += attribute;
  return key;
}

inline void merge_duplicate_nodes(Graph& graph) {
  Table<Node> firsts;
  for (Node node : graph.nodes()) {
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
