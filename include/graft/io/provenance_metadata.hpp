#pragma once
// Provenance in a file: what exporters leave in names and metadata, and the `graft.*` entries that we add.

#include <graft/io/fields.hpp>
#include <graft/io/wire.hpp>
#include <graft/ir/node.hpp>
#include <graft/support/parse_integer.hpp>

namespace graft::detail {

inline void add_entry(MessageWriter& message, int number, std::string_view key, std::string_view value) {
  MessageWriter entry;
  entry.reserve(key.size() + value.size() + 8);
  message.message(number, entry.text(field::Entry::key, key).text(field::Entry::value, value));
}

/// The dynamo exporter lists a node's modules, or their classes, and then the node: `['', 'a', 'a.b', 'linear']`.
/// Returns all but the last.
inline List<std::string_view> dynamo_modules(std::string_view node_passthrough, std::string_view key) {
  List<std::string_view> modules;
  if (node_passthrough.empty()) return modules;
  for (const std::string_view bytes : Message(node_passthrough).all(field::Node::metadata_props)) {
    Message entry(bytes);
    if (entry.view(field::Entry::key) != key || !modules.empty()) continue;
    std::string_view rest = entry.view(field::Entry::value);
    if (!rest.starts_with("['")) continue;
    rest.remove_prefix(2);
    constexpr std::string_view separator = "', '";
    for (size_t end = rest.find(separator); end != std::string_view::npos; end = rest.find(separator)) {
      modules.push_back(rest.substr(0, end));
      rest.remove_prefix(end + separator.size());
    }
  }
  return modules;
}

inline constexpr std::string_view dynamo_scopes_key = "pkg.torch.onnx.name_scopes";
inline constexpr std::string_view dynamo_classes_key = "pkg.torch.onnx.class_hierarchy";

/// TorchScript writes the node's name as `/a/b/MatMul`.
inline std::string exported_scope(const std::string& node_name, std::string_view node_passthrough) {
  if (const auto scopes = dynamo_modules(node_passthrough, dynamo_scopes_key); !scopes.empty())
    return std::string(scopes.back());
  const size_t end = node_name.rfind('/');
  if (end == std::string::npos || end == 0) return {};
  const size_t begin = node_name[0] == '/' ? 1 : 0;
  std::string scope = node_name.substr(begin, end - begin);
  for (size_t slash = scope.find('/'); slash != std::string::npos; slash = scope.find('/', slash)) scope[slash] = '.';
  return scope;
}

/// Exporters discard the names of weights, so a weight gets the module of its users.
inline std::string scope_of_readers(Value weight) {
  if (weight->uses().size() == 1) return weight->uses()[0].node->provenance.scope;
  List<std::string> scopes;
  for (const Use& use : weight->uses()) scopes.push_back(use.node->provenance.scope);
  return common_scope(scopes);
}

/// The provenance of a node or weight without `graft.*` entries.
inline Provenance implied_provenance(const std::string& name, std::string scope) {
  Provenance provenance{{}, std::move(scope), {}};
  provenance.sources.reserve(name.empty() ? 0 : 1);
  if (!name.empty()) provenance.sources.push_back(name);
  return provenance;
}

/// Removes the `graft.*` entries from a node or tensor, and parses them.
inline Provenance take_provenance(Message& message, int metadata) {
  Provenance provenance;
  message.take_if(metadata, [&](std::string_view bytes) {
    Message entry(bytes);
    const std::string_view key = entry.view(field::Entry::key);
    const std::string value = key.starts_with("graft.") ? entry.text(field::Entry::value) : "";
    const bool in_slice = key.starts_with("graft.slice.");
    if (in_slice && key.ends_with(".source")) provenance.slices.push_back({}).source = value;
    if (key == "graft.scope") {
      provenance.scope = value;
    } else if (key == "graft.rescaled") {
      provenance.is_rescaled = true;
    } else if (key.starts_with("graft.source.")) {
      provenance.sources.push_back(value);
    } else if (in_slice && !provenance.slices.empty()) {
      PackedSlice& slice = provenance.slices.back();
      if (key.ends_with(".scope")) slice.scope = value;
      if (key.ends_with(".offset")) slice.offset = parse_integer(value).value_or(0);
      if (key.ends_with(".width")) slice.width = parse_integer(value).value_or(0);
      if (key.ends_with(".period")) slice.period = parse_integer(value).value_or(0);
    } else {
      return false;
    }
    return true;
  });
  return provenance;
}

inline void put_provenance(MessageWriter& message, int metadata, const Provenance& provenance,
                           const Provenance& implied) {
  if (provenance.is_rescaled) add_entry(message, metadata, "graft.rescaled", "1");
  if (provenance == implied || provenance.sources.empty()) return;
  add_entry(message, metadata, "graft.scope", provenance.scope);
  for (size_t i = 0; i < provenance.sources.size(); ++i) {
    add_entry(message, metadata, fmt::format("graft.source.{}", i), provenance.sources[i]);
  }
  for (size_t i = 0; i < provenance.slices.size(); ++i) {
    const PackedSlice& slice = provenance.slices[i];
    const std::string prefix = fmt::format("graft.slice.{}.", i);
    add_entry(message, metadata, prefix + "source", slice.source);
    add_entry(message, metadata, prefix + "scope", slice.scope);
    add_entry(message, metadata, prefix + "offset", std::to_string(slice.offset));
    add_entry(message, metadata, prefix + "width", std::to_string(slice.width));
    add_entry(message, metadata, prefix + "period", std::to_string(slice.period));
  }
}

inline constexpr std::string_view assumptions_key = "graft.assume";
inline constexpr std::string_view release_key = "graft.release";
inline constexpr std::string_view unspecified_key = "graft.unspecified";
inline constexpr std::string_view kept_shapes_key = "graft.shapes";

/// Removes an entry from the metadata, and returns its comma-separated names.
inline List<std::string> take_names(Message& message, std::string_view key,
                                    int metadata = field::Model::metadata_props) {
  List<std::string> names;
  message.take_if(metadata, [&](std::string_view bytes) {
    Message entry(bytes);
    if (entry.view(field::Entry::key) != key) return false;
    for (std::string_view rest = entry.view(field::Entry::value); !rest.empty();) {
      const std::string& name = names.push_back(std::string(rest.substr(0, rest.find(", "))));
      rest.remove_prefix(std::min(name.size() + 2, rest.size()));
    }
    return true;
  });
  return names;
}

inline void put_names(MessageWriter& model, std::string_view key, const List<std::string>& names) {
  if (!names.empty()) add_entry(model, field::Model::metadata_props, key, comma_separated(names));
}

}  // namespace graft::detail
