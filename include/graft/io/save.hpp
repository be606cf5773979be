#pragma once

#include <graft/io/model_writer.hpp>
#include <graft/io/output_file.hpp>

namespace graft {

struct SaveOptions {
  /// Put the weights in `<path>.data`. A model over 2 GB is always saved that way.
  bool external_data = false;
  /// Another name for that file, in the same folder.
  std::string data_name{};
};

namespace detail {

inline void write_message(const MessageWriter& message, OutputFile& file) {
  for (const MessageWriter::Piece& piece : message.pieces()) {
    file.write(piece.bytes);
    if (piece.then) file.write(*piece.then);
  }
}

inline bool reads_file(const Model& model, const std::filesystem::path& path) {
  for (const std::string& source : model.source_files) {
    if (same_file(source, path)) return true;
  }
  return false;
}

/// Never a file of the input.
inline std::filesystem::path data_path_for(const Model& model, const std::filesystem::path& path,
                                           const SaveOptions& options) {
  const std::filesystem::path name = options.data_name;
  if (name.has_parent_path() || (!name.empty() && name == path.filename()))
    throw Error("the weights cannot go to {:?}", options.data_name);
  std::string data_path = name.empty() ? path.string() + ".data" : (path.parent_path() / name).string();
  for (int i = 1; reads_file(model, data_path); ++i) data_path = fmt::format("{}.{}.data", path.string(), i);
  return data_path;
}

inline void save_with_external_data(const Model& model, const std::filesystem::path& path, const SaveOptions& options) {
  constexpr size_t smallest_external = 1024;  // ONNX Runtime needs shapes and such inline
  const std::filesystem::path data_path = data_path_for(model, path, options);
  OutputFile file(path);
  OutputFile data(data_path);
  size_t end = 0;
  const auto externalize = [&](const Tensor& tensor, MessageWriter& proto) {
    if (tensor.byte_size() < smallest_external) return false;
    // Large tensors start where any system can map them.
    const size_t alignment = tensor.byte_size() >= (size_t{1} << 20U) ? 65536 : 4096;
    const size_t offset = (end + alignment - 1) / alignment * alignment;
    data.pad_to(offset);
    data.write(tensor);
    end = offset + tensor.byte_size();
    add_entry(proto, field::Tensor::external_data, "location", data_path.filename().string());
    add_entry(proto, field::Tensor::external_data, "offset", std::to_string(offset));
    add_entry(proto, field::Tensor::external_data, "length", std::to_string(tensor.byte_size()));
    proto.integer(field::Tensor::data_location, field::external_location);
    return true;
  };
  const MessageWriter message = ModelWriter(externalize).write(model);
  if (message.size() > largest_message) throw Error("the model is larger than 2 GB even without its weights");
  write_message(message, file);
  file.finish();
  if (end > 0) {
    data.finish();
    // An earlier output must never be seen with the new data. The input cannot be: its data has another name.
    if (std::filesystem::exists(data_path) && !reads_file(model, path)) std::filesystem::remove(path);
    data.commit();
  }
  file.commit();
}

inline MessageWriter with_inline_weights(Model& model) {
  for (Graph* graph : model.graphs()) sort_nodes(*graph);
  return ModelWriter().write(model);
}

}  // namespace detail

/// The file appears whole or not at all. `path` may be the file that the model was loaded from.
inline void save(Model& model, const std::filesystem::path& path, const SaveOptions& options = {}) {
  if (detail::reads_file(model, path) && !same_file(path, model.source_files[0])) {
    throw Error("cannot write {:?}: it holds the weights of the input", path.string());
  }
  const detail::MessageWriter message = detail::with_inline_weights(model);
  if (options.external_data || message.size() >= detail::largest_message) {
    detail::save_with_external_data(model, path, options);
    return;
  }
  OutputFile file(path);
  detail::write_message(message, file);
  file.commit();
}

/// The bytes of a ModelProto with all weights inside.
inline std::string serialize(Model& model) {
  const detail::MessageWriter message = detail::with_inline_weights(model);
  if (message.size() >= detail::largest_message) throw Error("a model over 2 GB can only be saved to a file");
  std::string bytes;
  bytes.reserve(message.size());
  for (const detail::MessageWriter::Piece& piece : message.pieces()) {
    bytes += piece.bytes;
    if (piece.then) bytes += piece.then->read().text();
  }
  return bytes;
}

}  // namespace graft
