#pragma once

#include <atomic>

#include <graft/io/mapped_file.hpp>
#include <graft/ir/parallel_reader.hpp>
#include <graft/ir/progress.hpp>

namespace graft {

namespace detail {

inline std::filesystem::path temporary_beside(const std::filesystem::path& path) {
  static std::atomic<unsigned> counter = 0;
  return path.parent_path() / fmt::format(".graft-{}-{}.partial", ::getpid(), ++counter);
}

inline std::filesystem::path folder_of(const std::filesystem::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

/// Puts a change of names on the disk before the next one. Not every file system can.
inline void sync_folder_of(const std::filesystem::path& path) {
  const FileDescriptor folder(::open(folder_of(path).c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (folder.get() >= 0) ::fsync(folder.get());
}

inline std::filesystem::path resolved(const std::filesystem::path& path) {
  if (path.empty()) throw Error("a path is empty");
  const std::filesystem::path whole = std::filesystem::weakly_canonical(std::filesystem::absolute(path));
  return whole.has_filename() ? whole : whole.parent_path();
}

}  // namespace detail

/// A file that appears whole, on `commit`, or not at all. Until then it has no name, where the file system allows that,
/// so not even a killed process leaves it behind.
class OutputFile {
 public:
  /// A file that replaces another goes to the disk before it appears, and so does one that is `durable`.
  explicit OutputFile(std::filesystem::path path, bool durable = false)
      : path_(std::move(path)), temporary_(detail::temporary_beside(path_)), durable_(durable), file_(create()) {}
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile() {
    if (has_temporary_name_) ::unlink(temporary_.c_str());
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

  /// After this, only the naming is left to fail.
  void finish(const Progress& progress = {}) {
    if (finished_) return;
    flush();
    reserve();
    const std::string step = "writing " + path_.filename().string();
    tensors_.run([this](const Bytes& piece, size_t place) { write_piece(piece, place); },
                 [&](size_t done) {
                   if (progress) progress(step, done, tensors_.total());
                 });
    if (durable_ && ::fsync(file_.get()) != 0) fail();
    if (progress) progress(step, tensors_.total(), tensors_.total());
    finished_ = true;
  }

  void commit() {
    finish();
    if (has_temporary_name_ || !link_as(path_)) {
      if (!has_temporary_name_ && !link_as(temporary_)) fail();
      has_temporary_name_ = true;
      if (::rename(temporary_.c_str(), path_.c_str()) != 0) fail();
      has_temporary_name_ = false;
    }
    if (durable_) detail::sync_folder_of(path_);
  }

 private:
  static constexpr size_t buffer_size = size_t{1} << 18U;

  int create() {
    struct stat old{};
    const bool replaces = ::stat(path_.c_str(), &old) == 0;
    if (path_.filename().empty() || (replaces && !S_ISREG(old.st_mode)))
      throw Error("cannot write {:?}: it is not a regular file", path_.string());
    if (!replaces && errno == ENAMETOOLONG) fail();
    durable_ = durable_ || replaces;
    int descriptor = -1;
#ifdef O_TMPFILE
    if (::access("/proc/self/fd", X_OK) == 0)
      descriptor = ::open(detail::folder_of(path_).c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666);
#endif
    if (descriptor < 0) {
      descriptor = ::open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
      if (descriptor < 0) fail();
      has_temporary_name_ = true;
    }
    if (replaces) ::fchmod(descriptor, old.st_mode & 0777U);  // a private model stays private
    return descriptor;
  }

  bool link_as(const std::filesystem::path& name) const {
    const std::string self = fmt::format("/proc/self/fd/{}", file_.get());
    return ::linkat(AT_FDCWD, self.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0;
  }

  /// A full disk shows at once, and writing is faster.
  void reserve() const {
#ifdef __linux__
    if (tensors_.total() > 0 && ::fallocate(file_.get(), 0, 0, static_cast<off_t>(size_)) != 0 &&
        (errno == ENOSPC || errno == EDQUOT || errno == EFBIG))
      fail();
#endif
  }

  void flush() {
    write_at(buffer_, size_ - buffer_.size());
    buffer_.clear();
  }

  void write_piece(const Bytes& piece, size_t place) const {
    // A file takes one write at a time, so the pages of a mapped piece are faulted in before.
    constexpr size_t page = 4096;
    for (size_t offset = 0; offset < piece.span.size(); offset += page) [[maybe_unused]]
      const volatile std::byte touched = piece.span[offset];
    write_at(piece.text(), place);
#ifdef __linux__
    if (durable_)
      ::sync_file_range(file_.get(), static_cast<off_t>(place), std::ssize(piece.span), SYNC_FILE_RANGE_WRITE);
#endif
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
  bool durable_;
  bool has_temporary_name_ = false;
  detail::FileDescriptor file_;
  std::string buffer_;
  detail::ParallelReader tensors_;
  size_t size_ = 0;
  bool finished_ = false;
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
