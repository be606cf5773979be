#pragma once
// Finds the external data files that a model refers to, without loading it.

#include <graft/io/fields.hpp>
#include <graft/io/mapped_file.hpp>
#include <graft/io/wire.hpp>
#include <graft/support/map.hpp>

namespace graft::detail {

/// The message types that can contain a tensor.
enum class Holder : uint8_t { Model, Training, Function, Graph, Node, Attribute, Tensor };

struct HolderField {
  Holder outer;
  int number;
  Holder inner;
};

inline constexpr auto holder_fields = std::to_array<HolderField>({
    {Holder::Model, field::Model::graph, Holder::Graph},
    {Holder::Model, field::Model::functions, Holder::Function},
    {Holder::Model, field::Model::training_info, Holder::Training},
    {Holder::Training, field::Training::initialization, Holder::Graph},
    {Holder::Training, field::Training::algorithm, Holder::Graph},
    {Holder::Function, field::Function::node, Holder::Node},
    {Holder::Function, field::Function::attribute_proto, Holder::Attribute},
    {Holder::Graph, field::Graph::node, Holder::Node},
    {Holder::Graph, field::Graph::initializer, Holder::Tensor},
    {Holder::Node, field::Node::attribute, Holder::Attribute},
    {Holder::Attribute, field::Attribute::t, Holder::Tensor},
    {Holder::Attribute, field::Attribute::tensors, Holder::Tensor},
    {Holder::Attribute, field::Attribute::g, Holder::Graph},
    {Holder::Attribute, field::Attribute::graphs, Holder::Graph},
});

/// The location of each external tensor in these messages.
inline Message::Views data_locations(
    const Message::Views& messages, Holder kind, const std::function<void(const char*)>& visit = [](const char*) {}) {
  Message::Views locations;
  List<std::pair<Holder, std::string_view>> pending;
  for (const std::string_view bytes : messages) pending.push_back({kind, bytes});
  while (!pending.empty()) {
    const auto [holder, bytes] = pending.pop_back();
    Message message(bytes, visit);
    for (const auto& [outer, number, inner] : holder_fields) {
      for (const std::string_view part : outer == holder ? message.all(number) : Message::Views{})
        pending.push_back({inner, part});
    }
    if (holder != Holder::Tensor) continue;
    for (const std::string_view part : message.all(field::Tensor::external_data)) {
      if (Message entry(part); entry.view(field::Entry::key) == "location")
        locations.push_back(entry.view(field::Entry::value));
    }
  }
  return locations;
}

/// Judges by the top-level fields only.
inline bool is_model_file(const ByteSource& file) try {
  const Message model(file.bytes.text(), PageTrail(file));
  return model.peek_integer(field::Model::ir_version) > 0 && !model.peek(field::Model::graph).empty();
} catch (const Error&) {
  return false;
}

/// The existing external data files of the model at `path`; none if that is not a model.
inline List<std::string> data_files_of(const std::filesystem::path& path) try {
  const ByteSource file = map_file(path);
  Set<std::string> seen;
  List<std::string> files;
  std::error_code missing;
  for (const std::string_view location : data_locations({file.bytes.text()}, Holder::Model, PageTrail(file))) {
    const std::filesystem::path data = path.parent_path() / std::filesystem::path(location).lexically_normal();
    if (seen.add(data.string()) && std::filesystem::exists(data, missing)) files.push_back(data.string());
  }
  return files;
} catch (const Error&) {
  return {};
}

}  // namespace graft::detail
