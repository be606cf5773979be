#pragma once

#include <graft/analysis/shape_inference.hpp>
#include <graft/io/model_reader.hpp>

namespace graft {

namespace detail {

inline Model read_model(const ByteSource& source, const std::filesystem::path& path) {
  if (source.bytes.span.empty()) throw Error("it is empty");
  TensorReader tensors(source, path);
  Model model;
  try {
    model = ModelReader(tensors).read(Message(source.bytes.text()));
  } catch (const Error&) {
    const std::string_view kind = kind_of_file(source.bytes.text());
    if (kind.empty()) throw;
    throw Error("it is {}", kind);
  }
  model.source_files = tensors.data_files();
  if (!path.empty()) model.source_files.insert(model.source_files.begin(), std::filesystem::absolute(path).string());
  source.release(0, source.bytes.span.size());
  infer_shapes(model);
  return model;
}

}  // namespace detail

/// The model is validated and topologically sorted, and its shapes are inferred.
/// Weights are memory-mapped, not read: the model's files must not be changed in place while the Model lives.
inline Model load(const std::filesystem::path& path) {
  const detail::ByteSource file = detail::map_file(path);
  try {
    return detail::read_model(file, path);
  } catch (const Error& error) {
    throw Error("cannot load {:?}: {}", path.string(), error.what());
  }
}

/// From the bytes of a ModelProto. External data is looked for in `data_folder`; without one it is an error.
inline Model deserialize(std::string bytes, const std::filesystem::path& data_folder = {}) {
  try {
    return detail::read_model({Bytes::own(std::move(bytes))}, data_folder.empty() ? data_folder : data_folder / "");
  } catch (const Error& error) {
    throw Error("cannot load the model: {}", error.what());
  }
}

}  // namespace graft
