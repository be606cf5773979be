#pragma once

#include <algorithm>
#include <cstdint>
#include <string>

#include <graft/support/list.hpp>

namespace graft {

/// A node id that is never reused within the process. Only a copy of the model has the same ids.
using NodeId = uint64_t;

/// Where one weight lies in a packed one: `width` entries of the last axis from `offset` on, repeating every `period`.
struct PackedSlice {
  std::string source;
  std::string scope;
  int64_t offset = 0;
  int64_t width = 0;
  int64_t period = 0;

  bool operator==(const PackedSlice&) const = default;
};

namespace detail {

/// The longest common prefix of these module paths. Empty paths are ignored.
inline std::string common_scope(const List<std::string>& scopes) {
  std::string common;  // ends in a dot
  for (const std::string& scope : scopes) {
    if (scope.empty()) continue;
    const std::string path = scope + '.';
    if (common.empty()) common = path;
    while (!path.starts_with(common))
      common.resize(std::string_view(common).substr(0, common.size() - 1).rfind('.') + 1);
    if (common.empty()) return {};
  }
  return common.substr(0, common.size() - 1);
}

/// Only the latest entries are searched for duplicates, so that merging thousands of nodes stays linear.
template <class T>
void append_new(List<T>& list, const List<T>& more) {
  constexpr std::ptrdiff_t searched = 256;
  for (const T& entry : more) {
    if (std::find(list.end() - std::min(std::ssize(list), searched), list.end(), entry) == list.end())
      list.push_back(entry);
  }
}

}  // namespace detail

/// What a node or weight was in the model as its exporter wrote it.
struct Provenance {
  /// Names of the nodes or weights that it stands for, the principal one first.
  List<std::string> sources;
  /// The module, such as `mid_block.attentions.0.to_q`.
  std::string scope;
  List<PackedSlice> slices;
  /// The ids of the nodes that it stands for, the principal one first. Empty until `track_origins`, and never saved.
  List<NodeId> origins{};
  /// For a weight: a factor has been folded into it, so an adapter for its source no longer fits.
  bool is_rescaled = false;

  bool is_empty() const { return sources.empty() && origins.empty(); }

  void add_sources(const Provenance& other) {
    detail::append_new(sources, other.sources);
    detail::append_new(origins, other.origins);
    is_rescaled = is_rescaled || other.is_rescaled;
  }

  /// Combines the provenance of two nodes or weights that become one.
  void merge(const Provenance& other) {
    add_sources(other);
    if (scope != other.scope) scope = detail::common_scope({scope, other.scope});
    for (const PackedSlice& slice : other.slices) slices.push_back(slice);
  }

  bool operator==(const Provenance&) const = default;
};

}  // namespace graft
