#pragma once

#include <graft/support/os/files.hpp>
#include <graft/tensor/tensor.hpp>

namespace graft::detail {

inline std::string last_system_error() { return os::last_error().message(); }

/// Bytes that tensors can refer to without a copy: a mapped file, or a buffer.
struct ByteSource {
  static constexpr size_t head_size = 512;  // a packed weight starts with one attention head of each part

  Bytes bytes;
  bool mapped = false;
  /// A copy of the first bytes. With one file per weight, it saves a page fault for each fingerprint.
  Bytes head{};

  /// Pages are released after each read, so resident memory does not grow with the model.
  Tensor::Reader reader(size_t start) const {
    return [source = *this, start](size_t offset, size_t size) {
      if (start + offset + size <= source.head.span.size()) return source.head.part(start + offset, size);
      Bytes part = source.bytes.part(start + offset, size);
      if (!source.mapped) return part;
      part.owner = std::shared_ptr<const void>(
          part.data(), [source, first = start + offset, size](const void*) { source.release(first, size); });
      return part;
    };
  }

  void release(size_t first, size_t size) const {
    if (!mapped) return;
    // A fault also maps the pages around it, up to a huge page.
    constexpr size_t huge_page = size_t{2} << 20U;
    const size_t begin = first - first % huge_page;
    const size_t end = std::min((first + size + huge_page - 1) / huge_page * huge_page, bytes.span.size());
    os::drop_pages(bytes.data() + begin, end - begin);
  }
};

/// A parser callback that releases the pages of a mapped file once the parser has passed them.
class PageTrail {
 public:
  explicit PageTrail(ByteSource source) : source_(std::move(source)) {}

  void operator()(const char* position) {
    constexpr size_t longest = size_t{16} << 20U;
    const auto offset = static_cast<size_t>(position - source_.bytes.text().data());
    if (offset >= begin_ && offset - begin_ < longest) return;
    source_.release(begin_, longest);
    begin_ = offset;
  }

 private:
  ByteSource source_;
  size_t begin_ = 0;
};

inline ByteSource map_file(const std::filesystem::path& path) {
  const os::File file = os::File::open(path);
  if (!file) throw Error("cannot open {:?}: {}", path.string(), last_system_error());
  const std::optional<size_t> size = file.size();
  if (!size) throw Error("cannot open {:?}: it is not a regular file", path.string());
  if (*size == 0) return {};
  const std::shared_ptr<const void> mapping = file.map(*size);
  if (!mapping) throw Error("cannot map {:?}: {}", path.string(), last_system_error());
  std::string head(std::min(*size, ByteSource::head_size), '\0');
  head.resize(file.read_at(head, 0));
  return {{mapping, {static_cast<const std::byte*>(mapping.get()), *size}}, true, Bytes::own(std::move(head))};
}

}  // namespace graft::detail
