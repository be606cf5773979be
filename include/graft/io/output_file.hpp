#pragma once

#include <atomic>

#include <graft/io/access.hpp>
#include <graft/io/paths.hpp>
#include <graft/support/progress.hpp>
#include <graft/tensor/parallel_reader.hpp>

namespace graft {

namespace detail {

inline std::filesystem::path temporary_beside(const std::filesystem::path& path) {
  static std::atomic<unsigned> counter = 0;
  return path.parent_path() / fmt::format(".graft-{}-{}.partial", ::getpid(), ++counter);
}

/// Syncs the parent folder, so that a rename or link reaches the disk before the next one. Not every file system can.
inline void sync_folder_of(const std::filesystem::path& path) {
  const FileDescriptor folder(::open(folder_of(path).c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (folder.get() >= 0) ::fsync(folder.get());
}

}  // namespace detail

struct OutputOptions {
  /// The files that the output is made from. It replaces none of them, and a new file is no more readable than they
  /// are.
  List<std::string> inputs{};
  /// Also replace a file of a different kind.
  bool overwrite = false;
};

/// The format of an output. Without `overwrite`, an output replaces only an empty file or one of the same kind.
struct FileKind {
  std::string_view name{};
  bool (*is_in)(const detail::ByteSource& file) = nullptr;
};

/// A file that is created atomically, on `commit`. Until then it is unnamed (O_TMPFILE) where the file system allows,
/// so not even a killed process leaves it behind.
class OutputFile {
 public:
  /// A file that replaces another keeps the old permissions, and is synced to disk before it is committed.
  explicit OutputFile(std::filesystem::path path, const OutputOptions& options = {}, const FileKind& kind = {})
      : path_(std::move(path)), temporary_(detail::temporary_beside(path_)), file_(create(admit(options, kind))) {}
  /// For a companion file, such as external data. It does not check what is at `path`.
  OutputFile(std::filesystem::path path, const detail::Access& access, bool durable)
      : path_(std::move(path)), temporary_(detail::temporary_beside(path_)), durable_(durable), file_(create(access)) {}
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

  /// A large tensor is not read until `finish`, which uses worker threads.
  void write(const Tensor& tensor) {
    if (tensor.byte_size() <= buffer_size) return write(tensor.read().text());
    flush();
    tensors_.add(tensor, size_);
    size_ += tensor.byte_size();
  }

  void pad_to(size_t offset) { write(std::string(offset - size_, '\0')); }

  /// Writes all pending data. After this, only the link or rename can still fail.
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
      rename_to(path_);
    }
    if (durable_) detail::sync_folder_of(path_);
  }

  /// Commits under another name in the same folder. Returns false, and changes nothing, if that name is taken.
  bool commit_as_new(const std::filesystem::path& name) {
    finish();
    if (has_temporary_name_ ? ::link(temporary_.c_str(), name.c_str()) != 0 : !link_as(name)) {
      if (errno == EEXIST) return false;
      if (!has_temporary_name_) fail();
      if (std::filesystem::exists(std::filesystem::symlink_status(name))) return false;
      rename_to(name);  // the file system has no hard links
    }
    if (durable_) detail::sync_folder_of(name);
    return true;
  }

  /// Whether `other` is a regular file, not a symlink, with the same bytes as were written.
  bool equals(const std::filesystem::path& other) {
    finish();
    const detail::FileDescriptor theirs(::open(other.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
    struct stat status{};
    if (::fstat(theirs.get(), &status) != 0 || !S_ISREG(status.st_mode) || std::cmp_not_equal(status.st_size, size_))
      return false;
    std::string first(buffer_size, '\0');
    std::string second(buffer_size, '\0');
    for (off_t place = 0; place < status.st_size; place += off_t{buffer_size}) {
      const ssize_t count = std::min<ssize_t>(status.st_size - place, buffer_size);
      if (::pread(file_.get(), first.data(), buffer_size, place) != count ||
          ::pread(theirs.get(), second.data(), buffer_size, place) != count || first != second)
        return false;
    }
    return true;
  }

  detail::Access access() const {
    struct stat status{};
    if (::fstat(file_.get(), &status) != 0) fail();
    return detail::Access::of(status);
  }

 private:
  static constexpr size_t buffer_size = size_t{1} << 18U;

  /// Returns the permissions for the new file. Throws unless whatever is at the path may be replaced.
  detail::Access admit(const OutputOptions& options, const FileKind& kind) {
    struct stat old{};
    const bool replaces = ::stat(path_.c_str(), &old) == 0;
    if (!replaces && errno == ENAMETOOLONG) fail();
    if (path_.filename().empty() || (replaces && !S_ISREG(old.st_mode)) || detail::names_descriptor(path_))
      throw Error("cannot write {:?}: it is not a regular file", path_.string());
    if (!replaces) return detail::Access().as_private_as(options.inputs);
    for (const std::string& input : options.inputs) {
      if (same_file(input, path_)) throw Error("cannot write {:?}: it is an input", path_.string());
    }
    if (kind.is_in && !options.overwrite && old.st_size > 0 && !kind.is_in(detail::map_file(path_)))
      throw Error("cannot write {:?}: it exists, and is not {}; --overwrite replaces it", path_.string(), kind.name);
    durable_ = true;
    return detail::Access::of(old);
  }

  int create(const detail::Access& access) {
    int descriptor = -1;
#ifdef O_TMPFILE
    if (::access("/proc/self/fd", X_OK) == 0)
      descriptor = ::open(detail::folder_of(path_).c_str(), O_RDWR | O_TMPFILE | O_CLOEXEC, access.first_mode());
#endif
    if (descriptor < 0) {
      descriptor = ::open(temporary_.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, access.first_mode());
      if (descriptor < 0) fail();
      has_temporary_name_ = true;
    }
    access.give_to(descriptor);
    return descriptor;
  }

  void rename_to(const std::filesystem::path& name) {
    if (::rename(temporary_.c_str(), name.c_str()) != 0) fail();
    has_temporary_name_ = false;
  }

  bool link_as(const std::filesystem::path& name) const {
    const std::string self = fmt::format("/proc/self/fd/{}", file_.get());
    return ::linkat(AT_FDCWD, self.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0;
  }

  /// Preallocates the file, which detects a full disk early and makes writing faster.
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
    // Writes to one file are serialised, so a mapped piece's pages are faulted in first.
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
  bool durable_ = false;
  bool has_temporary_name_ = false;
  detail::FileDescriptor file_;
  std::string buffer_;
  detail::ParallelReader tensors_;
  size_t size_ = 0;
  bool finished_ = false;
};

}  // namespace graft
