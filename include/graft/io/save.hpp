#pragma once

#include <graft/io/data_locations.hpp>
#include <graft/io/model_writer.hpp>
#include <graft/io/output_file.hpp>

namespace graft {

struct SaveOptions {
  /// Put the weights in `<path>.data`. A model over 2 GB is always saved that way.
  bool external_data = false;
  /// Another name for that file, in the same folder.
  std::string data_name{};
  Progress progress{};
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

/// Whether a model beside `path` needs the file `data`, as a renamed or copied earlier output does.
inline bool serves_another_model(const std::filesystem::path& data, const std::filesystem::path& path) {
  std::error_code ignored;
  if (!std::filesystem::exists(data, ignored)) return false;
  for (const auto& entry : std::filesystem::directory_iterator(folder_of(path), ignored)) {
    const std::filesystem::path name = entry.path().filename();
    if (name != path.filename() && name.native().find(".onnx") != std::string::npos &&
        has_weights_in(entry.path(), data.filename()))
      return true;
  }
  return false;
}

inline std::filesystem::path numbered_data_path(const std::filesystem::path& path, int number) {
  return fmt::format("{}.{}.data", path.string(), number);
}

/// Never a file that a model still needs once `path` is replaced.
inline std::filesystem::path data_path_for(const Model& model, const std::filesystem::path& path,
                                           const SaveOptions& options) {
  const std::filesystem::path name = options.data_name;
  if (name.has_parent_path() || (!name.empty() && name == path.filename()))
    throw Error("the weights cannot go to {:?}", options.data_name);
  // A link to the input is not the input, which stays when the link is replaced.
  const auto place = [](const std::filesystem::path& file) { return resolved(folder_of(file)) / file.filename(); };
  const bool replaces_input = !model.source_files.empty() && place(model.source_files[0]) == place(path);
  std::filesystem::path data =
      name.empty() ? std::filesystem::path(path.string() + ".data") : path.parent_path() / name;
  for (int i = 1; (!replaces_input && reads_file(model, data)) || serves_another_model(data, path); ++i)
    data = numbered_data_path(path, i);
  return data;
}

/// Shape inference cannot read external data, and it needs lists of integers such as the sizes of a Split.
inline bool stays_inline(const Tensor& tensor) {
  const bool may_be_sizes =
      tensor.rank() == 1 && (tensor.type() == ElementType::Int64 || tensor.type() == ElementType::Int32);
  return tensor.byte_size() < (may_be_sizes ? size_t{1} << 20U : 1024);
}

/// Writes the model with its weights in the file `name`, and those to `data` if it is given. Returns their size.
inline size_t write_external(const Model& model, const std::string& name, OutputFile& file, OutputFile* data) {
  size_t end = 0;
  const auto externalize = [&](const Tensor& tensor, MessageWriter& proto) {
    if (stays_inline(tensor)) return false;
    // Large tensors start where any system can map them.
    const size_t alignment = tensor.byte_size() >= (size_t{1} << 20U) ? 65536 : 4096;
    const size_t offset = (end + alignment - 1) / alignment * alignment;
    if (data) data->pad_to(offset);
    if (data) data->write(tensor);
    end = offset + tensor.byte_size();
    add_entry(proto, field::Tensor::external_data, "location", name);
    add_entry(proto, field::Tensor::external_data, "offset", std::to_string(offset));
    add_entry(proto, field::Tensor::external_data, "length", std::to_string(tensor.byte_size()));
    proto.integer(field::Tensor::data_location, field::external_location);
    return true;
  };
  const MessageWriter message = ModelWriter(externalize).write(model);
  if (message.size() > largest_message) throw Error("the model is larger than 2 GB even without its weights");
  write_message(message, file);
  file.finish();
  return end;
}

/// The data appears first, under a name that the model at `path` does not read.
inline void save_pair(const Model& model, const std::filesystem::path& path, const std::filesystem::path& data_path,
                      const Progress& progress) {
  std::error_code ignored;
  OutputFile file(path);
  OutputFile data(data_path, std::filesystem::exists(path, ignored));
  if (write_external(model, data_path.filename().string(), file, &data) == 0) return file.commit();
  data.finish(progress);
  data.commit();
  try {
    file.commit();
  } catch (const Error&) {
    std::filesystem::remove(data_path, ignored);
    throw;
  }
}

/// Two files cannot be replaced in one step. So where the old model reads the data file's name, the new one first gets
/// its weights under a spare name, and takes the proper one when that is free. Each step leaves a whole model.
inline void save_with_external_data(const Model& model, const std::filesystem::path& path, const SaveOptions& options) {
  const std::filesystem::path data_path = data_path_for(model, path, options);
  if (!has_weights_in(path, data_path.filename())) return save_pair(model, path, data_path, options.progress);

  std::error_code failure;
  std::filesystem::path spare = data_path;
  for (int i = 1;
       spare == data_path || std::filesystem::exists(spare, failure) || has_weights_in(path, spare.filename()); ++i)
    spare = numbered_data_path(path, i);
  OutputFile last(path);
  const bool has_data = write_external(model, data_path.filename().string(), last, nullptr) > 0;
  save_pair(model, path, spare, options.progress);
  if (const auto old = std::filesystem::status(data_path, failure); !failure && has_data)
    std::filesystem::permissions(spare, old.permissions(), failure);
  std::filesystem::remove(data_path, failure);
  if (!failure && has_data) std::filesystem::create_hard_link(spare, data_path, failure);
  if (failure || !has_data) return;  // without hard links, the spare name stays
  sync_folder_of(data_path);
  try {
    last.commit();
    std::filesystem::remove(spare, failure);
  } catch (const Error&) {
    std::filesystem::remove(data_path, failure);
  }
}

inline void sort_graphs(Model& model) {
  for (Graph* graph : model.graphs()) sort_nodes(*graph);
}

inline bool has_too_many_weights(const Model& model) {
  size_t bytes = 0;
  for (Value value : model.graph().initializers()) bytes += value->tensor ? value->tensor->byte_size() : 0;
  return bytes >= largest_message;
}

}  // namespace detail

/// Whatever stops it, `path` holds the old model or the new one, each with its own weights. It may be the file that
/// the model was loaded from.
inline void save(Model& model, const std::filesystem::path& path, const SaveOptions& options = {}) {
  if (detail::reads_file(model, path) && !same_file(path, model.source_files[0])) {
    throw Error("cannot write {:?}: it holds the weights of the input", path.string());
  }
  detail::sort_graphs(model);
  if (!options.external_data && !detail::has_too_many_weights(model)) {
    if (const auto message = detail::ModelWriter().write(model); message.size() < detail::largest_message) {
      OutputFile file(path);
      detail::write_message(message, file);
      file.finish(options.progress);
      return file.commit();
    }
  }
  detail::save_with_external_data(model, path, options);
}

/// The bytes of a ModelProto with all weights inside.
inline std::string serialize(Model& model) {
  detail::sort_graphs(model);
  const detail::MessageWriter message = detail::ModelWriter().write(model);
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
