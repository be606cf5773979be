#pragma once

#include <atomic>

#include <graft/io/mapped_file.hpp>
#include <graft/io/parallel_writer.hpp>

namespace graft {

namespace detail {

inline std::filesystem::path temporary_beside(const std::filesystem::path& path) {
  static std::atomic<unsigned> counter = 0;
  return path.parent_path() / fmt::format(".graft-{}-{}.partial", ::getpid(), ++counter);
}

inline std::filesystem::path resolved(const std::filesystem::path& path) {
  if (path.empty()) throw Error("a path is empty");
  const std::filesystem::path whole = std::filesystem::weakly_canonical(std::filesystem::absolute(path));
  return whole.has_filename() ? whole : whole.parent_path();
}

}  // namespace detail

/// A file that appears whole, on `commit`, or not at all.
class OutputFile {
 public:
  explicit OutputFile(std::filesystem::path path)
      : path_(std::move(path)), temporary_(detail::temporary_beside(path_)), file_(create()) {}
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile() {
    if (!committed_) ::unlink(temporary_.c_str());
  }

  void write(std::string_view bytes) {
    if (buffer_.size() + bytes.size() > buffer_size) flush();
    if (bytes.size() > buffer_size) {
      write_at(bytes, size_);
    } else {
      buffer_ += bytes;
    }
    size_ += bytes.size();
  }

  /// A large one is read only by `finish`, and on other threads.
  void write(const Tensor& tensor) {
    if (tensor.byte_size() <= buffer_size) return write(tensor.read().text());
    flush();
    tensors_.add(tensor, size_);
    size_ += tensor.byte_size();
  }

  void pad_to(size_t offset) { write(std::string(offset - size_, '\0')); }

  /// After this, only the rename is left to fail. A file that replaces another goes to the disk first.
  void finish() {
    if (finished_) return;
    flush();
    tensors_.run([this](std::string_view bytes, size_t place) { write_at(bytes, place); });
    if (::access(path_.c_str(), F_OK) == 0 && ::fsync(file_.get()) != 0) fail();
    finished_ = true;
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

  void flush() {
    write_at(buffer_, size_ - buffer_.size());
    buffer_.clear();
  }

  void write_at(std::string_view bytes, size_t place) const {
    while (!bytes.empty()) {
      const ssize_t written = ::pwrite(file_.get(), bytes.data(), bytes.size(), static_cast<off_t>(place));
      if (written < 0 && errno != EINTR) fail();
      const auto done = static_cast<size_t>(std::max<ssize_t>(written, 0));
      bytes.remove_prefix(done);
      place += done;
    }
  }

  [[noreturn]] void fail() const { throw Error("cannot write {:?}: {}", path_.string(), detail::last_system_error()); }

  std::filesystem::path path_;
  std::filesystem::path temporary_;
  detail::FileDescriptor file_;
  std::string buffer_;
  detail::ParallelWriter tensors_;
  size_t size_ = 0;
  bool finished_ = false;
  bool committed_ = false;
};

/// A folder that appears whole, on `commit`, or not at all.
class OutputFolder {
 public:
  /// `path` must be new or an empty folder, so that no file is ever replaced or removed.
  explicit OutputFolder(const std::filesystem::path& path)
      : path_(detail::resolved(path)), temporary_(detail::temporary_beside(path_)) {
    require_free(path);
    if (::mkdir(temporary_.c_str(), 0777) != 0) fail();
  }
  OutputFolder(const OutputFolder&) = delete;
  OutputFolder& operator=(const OutputFolder&) = delete;
  ~OutputFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(temporary_, ignored);
  }

  static void require_free(const std::filesystem::path& path) {
    if (std::filesystem::exists(path) && !(std::filesystem::is_directory(path) && std::filesystem::is_empty(path)))
      throw Error("cannot write {:?}: it exists, and is not an empty folder", path.string());
  }

  std::filesystem::path operator/(const std::filesystem::path& inner) const { return temporary_ / inner; }
  void commit() const {
    if (::rename(temporary_.c_str(), path_.c_str()) != 0) fail();
  }

 private:
  [[noreturn]] void fail() const { throw Error("cannot write {:?}: {}", path_.string(), detail::last_system_error()); }

  std::filesystem::path path_;
  std::filesystem::path temporary_;
};

inline bool same_file(const std::filesystem::path& a, const std::filesystem::path& b) {
  std::error_code ignored;
  return std::filesystem::equivalent(a, b, ignored) || std::filesystem::absolute(a, ignored).lexically_normal() ==
                                                           std::filesystem::absolute(b, ignored).lexically_normal();
}

}  // namespace graft
