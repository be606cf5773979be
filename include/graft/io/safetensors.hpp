#pragma once
// A length, a JSON header and the tensors' bytes.

#include <graft/io/file_kind.hpp>
#include <graft/io/json.hpp>
#include <graft/io/output_file.hpp>
#include <graft/tensor/named_tensors.hpp>

namespace graft {

struct Safetensors {
  NamedTensors tensors;
  List<std::pair<std::string, std::string>> metadata{};
};

namespace detail {

inline constexpr auto safetensors_types = std::to_array<std::pair<std::string_view, ElementType>>({
    {"F32", ElementType::Float32},
    {"F16", ElementType::Float16},
    {"BF16", ElementType::BFloat16},
    {"F64", ElementType::Float64},
    {"I64", ElementType::Int64},
    {"I32", ElementType::Int32},
    {"I16", ElementType::Int16},
    {"I8", ElementType::Int8},
    {"U8", ElementType::UInt8},
    {"BOOL", ElementType::Bool},
});

inline Ints sizes_in(const nlohmann::ordered_json& entry, const char* key) {
  if (!entry.contains(key) || !entry[key].is_array()) throw Error("it has no {}", key);
  Ints sizes;
  for (const auto& size : entry[key]) {
    if (!size.is_number_unsigned() || sizes.push_back(size.get<int64_t>()) < 0) throw Error("its {} is malformed", key);
  }
  return sizes;
}

inline Tensor read_safetensor(const nlohmann::ordered_json& entry, const ByteSource& file, size_t start) {
  const Ints shape = sizes_in(entry, "shape");
  const Ints range = sizes_in(entry, "data_offsets");
  const std::string name =
      entry.contains("dtype") && entry["dtype"].is_string() ? entry["dtype"].get<std::string>() : "";
  const auto* type = std::find_if(safetensors_types.begin(), safetensors_types.end(),
                                  [&](const auto& row) { return row.first == name; });
  if (type == safetensors_types.end()) throw Error("its type {:?} is not supported", name);
  const auto count = count_elements(shape);
  if (range.size() != 2 || !count || !std::cmp_equal(range[1] - range[0], *count * bits_of(type->second) / 8))
    throw Error("its data_offsets do not fit its shape");
  if (std::cmp_greater(range[1], file.bytes.span.size() - start)) throw Error("the file ends before its data does");
  return Tensor::stored(type->second, shape, static_cast<size_t>(range[1] - range[0]),
                        file.reader(start + static_cast<size_t>(range[0])));
}

inline Safetensors read_safetensors(const ByteSource& file) {
  constexpr size_t length_bytes = 8;
  const std::string_view bytes = file.bytes.text();
  if (bytes.size() <= length_bytes || bytes[length_bytes] != '{') {
    if (is_lfs_pointer(bytes)) throw Error("it is {}", lfs_pointer);
    if (bytes.starts_with("PK\3\4") || bytes.starts_with('\x80')) {
      throw Error(
          "it is a pickle, which can run code when it is read. If you trust it, convert it in Python: "
          "safetensors.torch.save_file(torch.load(PATH, weights_only=True), \"adapter.safetensors\")");
    }
    throw Error("it is not a safetensors file");
  }
  const auto length = load_as<uint64_t>(bytes.data(), 0);
  if (length > bytes.size() - length_bytes) throw Error("the file ends before its header does");
  const nlohmann::ordered_json header = parse_json_object(bytes.substr(length_bytes, length), "its header");
  Safetensors result;
  for (const auto& [name, entry] : header.items()) {
    try {
      if (name != "__metadata__") result.tensors.push_back({name, read_safetensor(entry, file, length_bytes + length)});
    } catch (const Error& error) {
      throw Error("tensor {:?}: {}", name, error.what());
    }
    if (name != "__metadata__" || !entry.is_object()) continue;
    for (const auto& [key, text] : entry.items()) {
      if (!text.is_string()) throw Error("its metadata {:?} is not text", key);
      result.metadata.push_back({key, text.get<std::string>()});
    }
  }
  return result;
}

}  // namespace detail

/// The tensors are mapped, not read.
inline Safetensors load_safetensors(const std::filesystem::path& path) {
  const detail::ByteSource file = detail::map_file(path);
  try {
    return detail::read_safetensors(file);
  } catch (const Error& error) {
    throw Error("cannot load {:?}: {}", path.string(), error.what());
  }
}

/// The file is written atomically.
inline void save_safetensors(const Safetensors& contents, const std::filesystem::path& path,
                             const OutputOptions& options = {}) {
  using Json = nlohmann::ordered_json;
  Json header = Json::object();
  for (const auto& [key, text] : contents.metadata) header["__metadata__"][key] = text;
  for (size_t end = 0; const auto& [name, tensor] : contents.tensors) {
    Json& entry = header[name];
    for (const auto& [type_name, type] : detail::safetensors_types) {
      if (type == tensor.type()) entry["dtype"] = type_name;
    }
    if (!entry.contains("dtype"))
      throw Error("safetensors cannot hold {:?}, which is {}", name, name_of(tensor.type()));
    entry["shape"] = std::vector(tensor.shape().begin(), tensor.shape().end());
    entry["data_offsets"] = {end, end + tensor.byte_size()};
    end += tensor.byte_size();
  }
  std::string text = header.dump(-1, ' ', false, Json::error_handler_t::replace);
  text.resize((text.size() + 7) / 8 * 8, ' ');
  const auto is_safetensors = [](const detail::ByteSource& old) {
    return old.bytes.text().substr(0, 9).ends_with(std::string_view("\0\0\0{", 4));
  };
  OutputFile file(path, options, {"a safetensors file", is_safetensors});
  file.write(Tensor::of(Ints{std::ssize(text)}));
  file.write(text);
  for (const NamedTensor& entry : contents.tensors) file.write(entry.tensor);
  file.commit();
}

}  // namespace graft
