#pragma once
// A folder with a file for each input or output of a model.

#include <graft/io/npy.hpp>
#include <graft/io/save.hpp>
#include <graft/io/tensor_reader.hpp>
#include <graft/tensor/named_tensors.hpp>

namespace graft {

enum class TensorFormat : uint8_t {
  /// `input_N.pb` and `output_N.pb`, as in ONNX's test data.
  Proto,
  /// `NAME.npy`
  NumPy,
};

struct InputFolder {
  NamedTensors feed;
  TensorFormat format = TensorFormat::Proto;
  List<std::filesystem::path> files;
};

namespace detail {

/// Percent-encodes `%`, control characters and those that the system reserves, so that a name from a model is never
/// read as a path.
inline std::string npy_file_name(std::string_view name) {
  std::string file;
  for (const char letter : name) {
    const auto code = static_cast<unsigned char>(letter);
    const bool is_reserved = letter == '%' || os::reserved_letters().find(letter) != std::string_view::npos;
    file += is_reserved || code < 0x20 || code == 0x7F ? fmt::format("%{:02X}", code) : std::string(1, letter);
  }
  return file + ".npy";
}

inline NamedTensor read_tensor_file(const std::filesystem::path& path) {
  const ByteSource file = map_file(path);
  try {
    if (path.extension() != ".pb") return {{}, read_npy(file)};
    const Message proto(file.bytes.text());
    return {Message(proto).text(field::Tensor::name), TensorReader(file, path).read(proto)};
  } catch (const Error& error) {
    throw Error("cannot read {:?} as a tensor: {}", path.string(), error.what());
  }
}

}  // namespace detail

/// `input_N.pb` feeds the input that it names, or else the Nth input without a default. Other files in the folder are
/// ignored. Throws if an input without a default has no file.
inline InputFolder read_inputs(const Model& model, const std::filesystem::path& folder) {
  std::error_code ignored;
  if (!std::filesystem::is_directory(folder, ignored)) throw Error("{:?} is not a folder", folder.string());
  InputFolder found;
  List<std::string> names;
  List<std::string> required;
  for (Value input : model.graph().inputs()) {
    const std::filesystem::path path = folder / detail::npy_file_name(names.push_back(input->name));
    if (!input->tensor) required.push_back(input->name);
    if (!std::filesystem::exists(path, ignored)) continue;
    found.feed.push_back({input->name, detail::read_tensor_file(found.files.push_back(path)).tensor});
    found.format = TensorFormat::NumPy;
  }
  for (size_t index = 0;; ++index) {
    const std::filesystem::path path = folder / fmt::format("input_{}.pb", index);
    if (!std::filesystem::exists(path, ignored)) break;
    if (found.format == TensorFormat::NumPy) throw Error("{:?} has inputs both as .pb and as .npy", folder.string());
    NamedTensor input = detail::read_tensor_file(found.files.push_back(path));
    if (!names.contains(input.name) && index < required.size()) input.name = required[index];
    if (!names.contains(input.name) || detail::find_tensor(found.feed, input.name))
      throw Error("the model has no input left for {:?}", path.string());
    found.feed.push_back(input);
  }
  for (size_t index = 0; index < required.size(); ++index) {
    if (!detail::find_tensor(found.feed, required[index]))
      throw Error("{:?} has neither {:?} nor \"input_{}.pb\"", folder.string(), detail::npy_file_name(required[index]),
                  index);
  }
  return found;
}

/// Writes the outputs in the format of `inputs`, and returns the file names. Creates the folder if needed. No file is
/// committed until all are written, and none replaces an input file or a file of the model.
inline List<std::string> write_outputs(const Model& model, const List<Tensor>& outputs,
                                       const std::filesystem::path& folder, const InputFolder& inputs = {}) {
  using Field = detail::field::Tensor;
  constexpr size_t longest_name = 255;
  std::error_code failure;
  std::filesystem::create_directories(folder, failure);
  if (failure) throw Error("cannot make the folder {:?}: {}", folder.string(), failure.message());
  const bool is_numpy = inputs.format == TensorFormat::NumPy;
  List<std::string> names;
  OutputOptions options{model.source_files};
  for (const std::filesystem::path& input : inputs.files) options.inputs.push_back(input.string());
  List<std::unique_ptr<OutputFile>> files;
  for (const Tensor& tensor : outputs) {
    const std::string& name = model.graph().output_slots.at(names.size()).name;
    const std::filesystem::path path =
        folder / names.push_back(is_numpy ? detail::npy_file_name(name) : fmt::format("output_{}.pb", names.size()));
    if (names.back().size() > longest_name) throw Error("the name of the output {:?} is too long for a file", name);
    OutputFile& file = *files.push_back(std::make_unique<OutputFile>(path, options));
    detail::MessageWriter proto;
    if (is_numpy) {
      file.write(detail::npy_header(tensor));
      file.write(tensor);
    } else {
      for (const int64_t size : tensor.shape()) proto.integer(Field::dims, size);
      proto.integer(Field::data_type, static_cast<int64_t>(tensor.type()))
          .text(Field::name, name)
          .tensor(Field::raw_data, tensor);
      if (proto.size() > detail::largest_message)
        throw Error("the output {:?} is too large for a .pb file; give the inputs as .npy", name);
      detail::write_message(proto, file);
    }
    file.finish();
  }
  for (const auto& file : files) file->commit();
  return names;
}

}  // namespace graft
