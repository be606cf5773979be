#pragma once

#include <graft/io/file_kind.hpp>
#include <graft/io/mapped_file.hpp>
#include <graft/io/paths.hpp>
#include <graft/io/provenance_metadata.hpp>
#include <graft/support/map.hpp>

namespace graft::detail {

/// Turns TensorProtos into Tensors that refer to their bytes in place.
class TensorReader {
 public:
  /// Without a path, external data is an error.
  TensorReader(ByteSource model, const std::filesystem::path& path)
      : model_(std::move(model)),
        trail_(model_),
        path_(path),
        folder_(path.empty() ? "" : (std::filesystem::absolute(path).parent_path() / "").string()) {}

  /// Parses a part of the model that may contain tensors, releasing mapped pages on the way.
  Message open(std::string_view bytes) { return {bytes, std::ref(trail_)}; }

  Tensor read(Message proto) {
    using Field = field::Tensor;
    Header header{proto.peek_view(Field::name), static_cast<ElementType>(proto.integer(Field::data_type)),
                  proto.integers(Field::dims)};
    const auto count = count_elements(header.shape);
    if (!count) throw Error("tensor {:?} has a negative or impossibly large shape", header.name);
    if (header.type <= ElementType::Unknown) throw Error("tensor {:?} has no data type", header.name);
    header.count = *count;
    header.bytes = (*count * bits_of(header.type) + 7) / 8;

    const Message::Views external_entries = proto.all(Field::external_data);
    const std::string_view raw = proto.view(Field::raw_data);
    Tensor tensor;
    if (proto.integer(Field::data_location) == field::external_location) {
      tensor = external(header, external_entries);
    } else {
      tensor = raw.empty() ? from_typed_field(header, proto) : inline_view(header, raw);
    }
    tensor.passthrough = proto.rest();
    return tensor;
  }

  const List<std::string>& data_files() const { return data_files_; }

 private:
  /// Scalars and shapes are read again and again, and each read of a mapping costs a page fault. So they are copied.
  static constexpr size_t small = 512;

  struct Header {
    std::string_view name;
    ElementType type;
    Ints shape;
    size_t count = 0;
    size_t bytes = 0;
  };

  static void require_size(const Header& header, size_t size) {
    if (size != header.bytes && (bits_of(header.type) != 0 || header.type == ElementType::String)) {
      throw Error("tensor {:?} has {} bytes, but its shape and type need {}", header.name, size, header.bytes);
    }
  }

  static Tensor own(const Header& header, std::string bytes) {
    require_size(header, bytes.size());
    return Tensor::from_bytes(header.type, header.shape, std::move(bytes));
  }

  static Tensor view(const Header& header, const ByteSource& source, size_t offset, size_t size) {
    require_size(header, size);
    Tensor stored = Tensor::stored(header.type, header.shape, size, source.reader(offset));
    return !source.mapped || size > small ? stored : own(header, std::string(stored.read().text()));
  }

  Tensor inline_view(const Header& header, std::string_view bytes) {
    if (bytes.size() <= small) return own(header, std::string(bytes));
    return view(header, model_, static_cast<size_t>(bytes.data() - model_.bytes.text().data()), bytes.size());
  }

  Tensor external(const Header& header, const Message::Views& entries) {
    std::string location;
    size_t offset = 0;
    size_t length = 0;
    for (const std::string_view bytes : entries) {
      Message entry(bytes);
      const std::string_view key = entry.view(field::Entry::key);
      const std::string_view value = entry.view(field::Entry::value);
      if (key == "location") location = value;
      if (key != "offset" && key != "length") continue;
      const int64_t number = parse_integer(value).value_or(-1);
      if (number < 0) throw Error("tensor {:?} has the external {} {:?}", header.name, key, value);
      (key == "offset" ? offset : length) = static_cast<size_t>(number);
    }
    const ByteSource& file = data_file(header.name, location);
    const size_t size = file.bytes.span.size();
    if (length == 0) length = bits_of(header.type) != 0 ? header.bytes : size - std::min(offset, size);
    if (offset > size || length > size - offset) {
      throw Error("tensor {:?} lies past the end of its external data file {:?}", header.name, location);
    }
    return view(header, file, offset, length);
  }

  /// As in ONNX Runtime, a location must lie in the model's folder or, if the model is a symlink, into its target's.
  bool is_allowed(const std::string& location) const {
    const std::filesystem::path relative = location;
    if (relative.has_root_path() || location.find('\0') != std::string::npos) return false;
    const std::filesystem::path path = folder_ + location;
    if (!relative.has_parent_path() && !os::is_link(path)) return true;
    return is_within(path, folder_) || (path_.has_filename() && is_within(path, resolved(path_).parent_path()));
  }

  const ByteSource& data_file(std::string_view tensor, const std::string& location) {
    if (const ByteSource* mapped = files_.find(location)) return *mapped;
    if (folder_.empty()) throw Error("tensor {:?} has external data, but the model has no folder", tensor);
    if (!is_allowed(location))
      throw Error("the external data of tensor {:?} is at {:?}, which leads out of the model's folder", tensor,
                  location);
    const std::string path = folder_ + location;
    try {
      files_.add(location, map_file(path));
    } catch (const Error& error) {
      throw Error("the external data of tensor {:?} is missing: {}", tensor, error.what());
    }
    constexpr size_t longest_pointer = 1024;
    if (const std::string_view bytes = files_[location].bytes.text();
        bytes.size() < longest_pointer && is_lfs_pointer(bytes))
      throw Error("its external data file {:?} is {}", location, lfs_pointer);
    data_files_.push_back(path);
    return files_[location];
  }

  Tensor from_typed_field(const Header& header, Message& proto) {
    using Field = field::Tensor;
    const auto require_count = [&](size_t found, size_t needed) {
      if (found != needed) throw Error("tensor {:?} has {} values, but its shape needs {}", header.name, found, needed);
    };
    const size_t bits = bits_of(header.type);
    if (header.type == ElementType::String) require_count(proto.peek(Field::string_data).size(), header.count);
    if (bits == 0) return Tensor::opaque(header.type, header.shape);

    std::string bytes;
    const bool complex = name_of(header.type).starts_with("complex");
    if (complex || header.type == ElementType::Float32 || header.type == ElementType::Float64) {
      const Message::Views runs = bits == (complex ? 64U : 32U) ? proto.all(Field::float_data, WireType::Fixed32)
                                                                : proto.all(Field::double_data, WireType::Fixed64);
      if (runs.size() == 1) return inline_view(header, runs[0]);  // packed floats are laid out as raw data is
      for (const std::string_view run : runs) bytes += run;
    } else {
      int number = header.type == ElementType::Int64 ? Field::int64_data : Field::int32_data;
      if (header.type == ElementType::UInt32 || header.type == ElementType::UInt64) number = Field::uint64_data;
      // Each entry has one value in its low bytes, or one packed byte of a sub-byte type.
      const size_t width = (bits + 7) / 8;
      const Ints values = proto.integers(number);
      require_count(values.size(), header.bytes / width);
      for (const int64_t& value : values) bytes.append(reinterpret_cast<const char*>(&value), width);
    }
    return own(header, std::move(bytes));
  }

  ByteSource model_;
  PageTrail trail_;
  std::filesystem::path path_;
  std::string folder_;  // ends in a slash
  Map<std::string, ByteSource> files_;
  List<std::string> data_files_;
};

}  // namespace graft::detail
