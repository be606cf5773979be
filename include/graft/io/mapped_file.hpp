#pragma once

// <sys/mman.h> defines MAP_TYPE on Linux, and onnx's parser has an enumerator of that name.
#pragma push_macro("MAP_TYPE")
#include <sys/mman.h>
#pragma pop_macro("MAP_TYPE")

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <system_error>

#include <graft/tensor/tensor.hpp>

namespace graft::detail {

inline std::string last_system_error() { return std::generic_category().message(errno); }

class FileDescriptor {
 public:
  explicit FileDescriptor(int descriptor) : descriptor_(descriptor) {}
  FileDescriptor(const FileDescriptor&) = delete;
  FileDescriptor& operator=(const FileDescriptor&) = delete;
  ~FileDescriptor() {
    if (descriptor_ >= 0) ::close(descriptor_);
  }
  int get() const { return descriptor_; }

 private:
  int descriptor_;
};

/// False, with `errno` set, if it fails.
inline bool write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    bytes.remove_prefix(static_cast<size_t>(std::max<ssize_t>(written, 0)));
  }
  return true;
}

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
    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): the pages are only dropped, not written
    ::madvise(const_cast<std::byte*>(bytes.data()) + begin, end - begin, MADV_DONTNEED);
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

inline ByteSource map_file(const std::string& path) {
  // O_NONBLOCK: opening a named pipe must not wait for a writer.
  const FileDescriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (file.get() < 0 || ::fstat(file.get(), &status) != 0) {
    throw Error("cannot open {:?}: {}", path, last_system_error());
  }
  if (!S_ISREG(status.st_mode)) throw Error("cannot open {:?}: it is not a regular file", path);
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return {};
  void* address = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (address == MAP_FAILED) throw Error("cannot map {:?}: {}", path, last_system_error());
  const std::shared_ptr<void> owner(address, [size](void* mapping) { ::munmap(mapping, size); });
  std::string head(std::min(size, ByteSource::head_size), '\0');
  head.resize(static_cast<size_t>(std::max<ssize_t>(::pread(file.get(), head.data(), head.size(), 0), 0)));
  return {{owner, {static_cast<const std::byte*>(address), size}}, true, Bytes::own(std::move(head))};
}

}  // namespace graft::detail
