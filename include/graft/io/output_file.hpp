#pragma once

#include <atomic>

#include <graft/io/mapped_file.hpp>

namespace graft::detail {

inline std::filesystem::path temporary_beside(const std::filesystem::path& path) {
  static std::atomic<unsigned> counter = 0;
  return path.parent_path() / fmt::format(".graft-{}-{}.partial", ::getpid(), ++counter);
}

/// A file that appears whole, on `commit`, or not at all.
class OutputFile {
 public:
  explicit OutputFile(std::filesystem::path path)
      : path_(std::move(path)), temporary_(temporary_beside(path_)), file_(create()) {}
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile() {
    if (!committed_) ::unlink(temporary_.c_str());
  }

  void write(std::string_view bytes) {
    size_ += bytes.size();
    if (buffer_.size() + bytes.size() > buffer_size) write_through(std::exchange(buffer_, {}));
    if (bytes.size() > buffer_size) {
      write_through(bytes);
    } else {
      buffer_ += bytes;
    }
  }

  /// In pieces, so that neither a mapped weight nor a recipe's result is resident all at once.
  void write(const Tensor& tensor) {
    constexpr size_t wanted = size_t{4} << 20U;
    const size_t piece = std::max<size_t>(wanted / tensor.granule(), 1) * tensor.granule();
    for (size_t offset = 0; offset < tensor.byte_size(); offset += piece) {
      write(tensor.read(offset, std::min(piece, tensor.byte_size() - offset)).text());
    }
  }

  void pad_to(size_t offset) { write(std::string(offset - size_, '\0')); }

  /// After this, only the rename is left to fail. A file that replaces another goes to the disk first.
  void finish() {
    if (std::exchange(finished_, true)) return;
    write_through(buffer_);
    if (::access(path_.c_str(), F_OK) == 0 && ::fsync(file_.get()) != 0) fail();
  }

  void commit() {
    finish();
    if (::rename(temporary_.c_str(), path_.c_str()) != 0) fail();
    committed_ = true;
  }

 private:
  static constexpr size_t buffer_size = size_t{1} << 18U;

  int create() const {
    struct stat status{};
    if (path_.filename().empty() || (::stat(path_.c_str(), &status) == 0 && !S_ISREG(status.st_mode))) {
      throw Error("cannot write {:?}: it is not a regular file", path_.string());
    }
    const int descriptor = ::open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor < 0) fail();
    return descriptor;
  }

  void write_through(std::string_view bytes) const {
    while (!bytes.empty()) {
      const ssize_t written = ::write(file_.get(), bytes.data(), bytes.size());
      if (written < 0 && errno != EINTR) fail();
      bytes.remove_prefix(static_cast<size_t>(std::max<ssize_t>(written, 0)));
    }
  }

  [[noreturn]] void fail() const { throw Error("cannot write {:?}: {}", path_.string(), last_system_error()); }

  std::filesystem::path path_;
  std::filesystem::path temporary_;
  FileDescriptor file_;
  std::string buffer_;
  size_t size_ = 0;
  bool finished_ = false;
  bool committed_ = false;
};

inline bool same_file(const std::filesystem::path& a, const std::filesystem::path& b) {
  std::error_code ignored;
  return std::filesystem::equivalent(a, b, ignored) || std::filesystem::absolute(a, ignored).lexically_normal() ==
                                                           std::filesystem::absolute(b, ignored).lexically_normal();
}

}  // namespace graft::detail
