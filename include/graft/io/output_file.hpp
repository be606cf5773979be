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
  return path.parent_path() / fmt::format(".graft-{}-{}.partial", os::process_id(), ++counter);
}

/// Syncs the parent folder, so that a rename or link reaches the disk before the next one. Not every file system can.
inline void sync_folder_of(const std::filesystem::path& path) {
  if (const os::File folder = os::File::open(folder_of(path))) folder.sync();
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
    file_ = {};
    std::error_code ignored;
    if (has_temporary_name_) std::filesystem::remove(temporary_, ignored);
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
    if (tensors_.total() > 0 && !file_.reserve(size_)) fail();
    const std::string step = "writing " + path_.filename().string();
    tensors_.run([this](const Bytes& piece, size_t place) { write_piece(piece, place); },
                 [&](size_t done) {
                   if (progress) progress(step, done, tensors_.total());
                 });
    if (durable_ && !file_.sync()) fail();
    if (progress) progress(step, tensors_.total(), tensors_.total());
    finished_ = true;
  }

  void commit() {
    finish();
    if (has_temporary_name_ || !file_.link_as(path_)) {
      if (!has_temporary_name_ && !file_.link_as(temporary_)) fail();
      has_temporary_name_ = true;
      rename_to(path_);
    }
    if (durable_) detail::sync_folder_of(path_);
  }

  /// Commits under another name in the same folder. Returns false, and changes nothing, if that name is taken.
  bool commit_as_new(const std::filesystem::path& name) {
    finish();
    std::error_code failure;
    if (has_temporary_name_) {
      std::filesystem::create_hard_link(temporary_, name, failure);
    } else if (!file_.link_as(name)) {
      failure = detail::os::last_error();
    }
    if (failure == std::errc::file_exists) return false;
    if (failure) {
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
    const detail::os::File theirs = detail::os::File::open(other);
    if (detail::os::is_link(other) || !theirs || theirs.size() != size_) return false;
    std::string first(buffer_size, '\0');
    std::string second(buffer_size, '\0');
    for (size_t place = 0; place < size_; place += buffer_size) {
      const size_t count = std::min(size_ - place, buffer_size);
      if (file_.read_at(first, place) != count || theirs.read_at(second, place) != count || first != second)
        return false;
    }
    return true;
  }

  detail::Access access() const { return {file_.permissions()}; }

 private:
  static constexpr size_t buffer_size = size_t{1} << 18U;

  /// Returns the permissions for the new file. Throws unless whatever is at the path may be replaced.
  detail::Access admit(const OutputOptions& options, const FileKind& kind) {
    const std::optional<detail::os::Permissions> old = detail::os::permissions_of(path_);
    if (!old && detail::os::last_error() == std::errc::filename_too_long) fail();
    if (path_.filename().empty() || (old && !std::filesystem::is_regular_file(path_)) ||
        detail::names_descriptor(path_))
      throw Error("cannot write {:?}: it is not a regular file", path_.string());
    if (!old) return detail::Access().as_private_as(options.inputs);
    for (const std::string& input : options.inputs) {
      if (same_file(input, path_)) throw Error("cannot write {:?}: it is an input", path_.string());
    }
    if (kind.is_in && !options.overwrite && !std::filesystem::is_empty(path_) && !kind.is_in(detail::map_file(path_)))
      throw Error("cannot write {:?}: it exists, and is not {}; --overwrite replaces it", path_.string(), kind.name);
    durable_ = true;
    return {*old};
  }

  detail::os::File create(const detail::Access& access) {
    detail::os::File file = detail::os::File::create_unnamed(detail::folder_of(path_), access.first_mode());
    if (!file) {
      file = detail::os::File::create(temporary_, access.first_mode());
      if (!file) fail();
      has_temporary_name_ = true;
    }
    file.set_permissions(access);
    return file;
  }

  void rename_to(const std::filesystem::path& name) {
    if (!detail::os::replace(temporary_, name)) fail();
    has_temporary_name_ = false;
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
    if (durable_) file_.start_sync(place, piece.span.size());
  }

  void write_at(std::string_view bytes, size_t place) const {
    if (!file_.write_at(bytes, place)) fail();
  }

  [[noreturn]] void fail() const { throw Error("cannot write {:?}: {}", path_.string(), detail::last_system_error()); }

  std::filesystem::path path_;
  std::filesystem::path temporary_;
  bool durable_ = false;
  bool has_temporary_name_ = false;
  detail::os::File file_;
  std::string buffer_;
  detail::ParallelReader tensors_;
  size_t size_ = 0;
  bool finished_ = false;
};

}  // namespace graft
