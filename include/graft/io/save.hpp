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
  /// Replace that file if its contents differ; by default the weights then get the next free name. Also replace a file
  /// at `path` that is not a model.
  bool overwrite = false;
  /// What else the model was made from, such as adapters: see `OutputOptions::inputs`.
  List<std::string> other_inputs{};
};

struct Saved {
  /// The external data file; empty if the weights are embedded.
  std::string data_file{};
  /// Data files that remain although the model does not use them: those of the model that it replaced, and one that has
  /// the preferred name. Another model may still use them.
  List<std::string> left_over{};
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

/// Throws unless the model may be saved there.
inline OutputFile open_model_file(const Model& model, const std::filesystem::path& path, const SaveOptions& options) {
  OutputOptions output{options.other_inputs, options.overwrite};
  const bool is_in_place = !model.source_files.empty() && same_file(path, model.source_files[0]);
  if (!is_in_place && reads_file(model, path))
    throw Error("cannot write {:?}: it holds the weights of the input", path.string());
  if (!is_in_place) output.inputs.append(model.source_files);
  return OutputFile(path, output, {"an ONNX model", is_model_file});
}

/// Shape inference cannot read external data, and it needs lists of integers such as the sizes of a Split.
inline bool stays_inline(const Tensor& tensor) {
  const bool may_be_sizes =
      tensor.rank() == 1 && (tensor.type() == ElementType::Int64 || tensor.type() == ElementType::Int32);
  return tensor.byte_size() < (may_be_sizes ? size_t{1} << 20U : 1024);
}

/// Serialises the model with its weights in the external file `name`. They are written to `data` unless it is null, and
/// `end` gets their total size.
inline MessageWriter with_external_data(const Model& model, const std::string& name, OutputFile* data, size_t& end) {
  end = 0;
  const auto externalize = [&](const Tensor& tensor, MessageWriter& proto) {
    if (stays_inline(tensor)) return false;
    // Large tensors are aligned so that any system can memory-map them.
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
  MessageWriter message = ModelWriter(externalize).write(model);
  if (message.size() > largest_message) throw Error("the model is larger than 2 GB even without its weights");
  return message;
}

/// Saves a model and its data file. The data is committed first, under an unused name, so the model on disk is complete
/// after every step. Other models may use an existing data file, so only `overwrite` replaces one.
class PairWriter {
 public:
  PairWriter(const Model& model, const std::filesystem::path& path, const SaveOptions& options)
      : model_(&model), path_(path), options_(&options) {
    const std::filesystem::path name = options.data_name;
    if (name.has_parent_path() || (!name.empty() && name == path.filename()))
      throw Error("the weights cannot go to {:?}", options.data_name);
    wanted_ = name.empty() ? std::filesystem::path(path.string() + ".data") : path.parent_path() / name;
  }

  Saved save(OutputFile& file, const List<std::string>& old_data) {
    std::error_code ignored;
    OutputFile data(wanted_, file.access().as_private_as(old_data), std::filesystem::exists(path_, ignored));
    size_t size = 0;
    write_message(with_external_data(*model_, wanted_.filename().string(), &data, size), file);
    file.finish();
    if (size == 0) {
      file.commit();
      return {};
    }
    data.finish(options_->progress);
    const os::FolderLock lock(folder_of(path_));  // other processes may save there too
    for (int number = 0;; ++number) {
      const std::filesystem::path name = number == 0 ? wanted_ : numbered(number);
      const bool is_new = data.commit_as_new(name);
      if (!is_new && !data.equals(name)) continue;
      try {
        number == 0 ? file.commit() : commit_model_that_reads(name);
      } catch (const Error&) {
        if (is_new) std::filesystem::remove(name, ignored);
        throw;
      }
      if (number == 0 || (may_overwrite() && take_wanted_name(name, is_new, file))) return {wanted_.string()};
      return {name.string(), {wanted_.string()}};
    }
  }

 private:
  std::filesystem::path numbered(int number) const { return fmt::format("{}.{}.data", path_.string(), number); }

  void commit_model_that_reads(const std::filesystem::path& data) const {
    OutputFile file = open_model_file(*model_, path_, *options_);
    size_t size = 0;
    write_message(with_external_data(*model_, data.filename().string(), nullptr, size), file);
    file.commit();
  }

  /// Never overwrites the weights of an input that remains. Replacing a link to the input leaves the input in place.
  bool may_overwrite() const {
    const auto place = [](const std::filesystem::path& file) { return resolved(folder_of(file)) / file.filename(); };
    const bool replaces_input = !model_->source_files.empty() && place(model_->source_files[0]) == place(path_);
    for (const std::string& input : options_->other_inputs) {
      if (same_file(input, wanted_)) return false;
    }
    return options_->overwrite && (replaces_input || !reads_file(*model_, wanted_));
  }

  /// The saved model now uses `spare`, so the old data can be replaced. Without hard links, the spare name is kept.
  bool take_wanted_name(const std::filesystem::path& spare, bool is_ours, OutputFile& model_file) const {
    const std::filesystem::path link = temporary_beside(wanted_);
    std::error_code failure;
    std::filesystem::create_hard_link(spare, link, failure);
    if (failure) return false;
    if (!os::replace(link, wanted_)) {
      std::filesystem::remove(link, failure);
      return false;
    }
    sync_folder_of(wanted_);
    model_file.commit();
    if (is_ours) std::filesystem::remove(spare, failure);
    return true;
  }

  const Model* model_;
  std::filesystem::path path_;
  const SaveOptions* options_;
  std::filesystem::path wanted_;
};

/// Whether `file` has a name that `save` could give to the data of a model at `path`.
inline bool is_data_name_of(const std::filesystem::path& file, const std::filesystem::path& path) {
  const std::filesystem::path target = resolved(file);
  return target.parent_path() == resolved(folder_of(path)) && target.extension() == ".data" &&
         target.filename().string().starts_with(path.filename().string() + '.');
}

inline void sort_graphs(Model& model) {
  for (Graph* graph : model.graphs()) sort_nodes(*graph);
}

inline bool has_too_many_weights(const Model& model) {
  size_t bytes = 0;
  for (Value value : model.graph().initializers()) bytes += value->tensor ? value->tensor->byte_size() : 0;
  return bytes >= largest_message;
}

/// Returns false if the model is too large for one file.
inline bool save_in_one_file(const Model& model, OutputFile& file, const Progress& progress) {
  if (has_too_many_weights(model)) return false;
  const MessageWriter message = ModelWriter().write(model);
  if (message.size() >= largest_message) return false;
  write_message(message, file);
  file.finish(progress);
  file.commit();
  return true;
}

}  // namespace detail

/// Throws the errors that `save` would throw about the path, so that a caller can fail before doing long work.
inline void check_output(const Model& model, const std::filesystem::path& path, const SaveOptions& options = {}) {
  detail::open_model_file(model, path, options);
}

/// Atomic: however it is interrupted, `path` has the old model or the new one, each with its own weights. `path` may be
/// the file that the model was loaded from.
inline Saved save(Model& model, const std::filesystem::path& path, const SaveOptions& options = {}) {
  OutputFile file = detail::open_model_file(model, path, options);
  const List<std::string> old_data = detail::data_files_of(path);
  detail::sort_graphs(model);
  Saved saved;
  if (options.external_data || !detail::save_in_one_file(model, file, options.progress))
    saved = detail::PairWriter(model, path, options).save(file, old_data);
  const List<std::string> in_the_way = saved.left_over;
  for (const std::string& old : old_data) {
    if (old != saved.data_file && !in_the_way.contains(old)) saved.left_over.push_back(old);
  }
  return saved;
}

/// Lists left-over data files, for a terminal; empty if there are none.
inline std::string summarize(const Saved& saved) {
  if (saved.left_over.empty()) return {};
  const size_t more = saved.left_over.size() - 1;
  return fmt::format("{}left over: {:?}{}; delete what no other model reads\n",
                     saved.data_file.empty() ? "" : fmt::format("the weights are in {:?}\n", saved.data_file),
                     saved.left_over[0], more > 0 ? fmt::format(" and {} more", more) : "");
}

/// The bytes of a ModelProto with all weights embedded.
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
