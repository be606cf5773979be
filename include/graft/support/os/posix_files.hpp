#pragma once

#include <graft/support/os/files.hpp>

#ifndef _WIN32

// <sys/mman.h> defines MAP_TYPE on Linux, and onnx's parser has an enumerator of that name.
#pragma push_macro("MAP_TYPE")
#include <sys/mman.h>
#pragma pop_macro("MAP_TYPE")

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <string>

namespace graft::detail::os {

inline int descriptor(const File& file) { return static_cast<int>(file.handle()); }

inline Permissions permissions_in(const struct stat& status) { return {status.st_mode & 0777U, status.st_gid, true}; }

/// Calls `transfer` with the number of bytes done, until all are.
template <class Transfer>
bool transfer_all(size_t bytes, const Transfer& transfer) {
  for (size_t done = 0; done < bytes;) {
    const ssize_t moved = transfer(done);
    if (moved == 0 || (moved < 0 && errno != EINTR)) return false;
    done += static_cast<size_t>(std::max<ssize_t>(moved, 0));
  }
  return true;
}

inline std::error_code last_error() { return {errno, std::generic_category()}; }
inline int64_t process_id() { return ::getpid(); }

inline std::optional<Permissions> permissions_of(const Path& path) {
  struct stat status{};
  return ::stat(path.c_str(), &status) == 0 ? std::optional(permissions_in(status)) : std::nullopt;
}

inline File::~File() {
  if (*this) ::close(descriptor(*this));
}

inline File File::open(const Path& path) { return File(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)); }

inline File File::create(const Path& path, uint32_t mode) {
  return File(::open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode));
}

inline File File::create_unnamed([[maybe_unused]] const Path& folder, [[maybe_unused]] uint32_t mode) {
#ifdef O_TMPFILE
  if (::access("/proc/self/fd", X_OK) == 0) return File(::open(folder.c_str(), O_RDWR | O_TMPFILE | O_CLOEXEC, mode));
#endif
  return {};
}

inline std::optional<File> File::open_stream(const Path& path, bool names_descriptor) {
  struct stat target{};
  if (::stat(path.c_str(), &target) != 0) return std::nullopt;
  // Reopening a redirected stdout or stderr would give a separate offset, and one text would overwrite the other.
  for (const int standard : {STDOUT_FILENO, STDERR_FILENO}) {
    struct stat own{};
    if (::fstat(standard, &own) == 0 && own.st_dev == target.st_dev && own.st_ino == target.st_ino)
      return File(::fcntl(standard, F_DUPFD_CLOEXEC, 0));
  }
  if (!S_ISFIFO(target.st_mode) && !S_ISCHR(target.st_mode) && !names_descriptor) return std::nullopt;
  File stream(::open(path.c_str(), O_WRONLY | O_APPEND | O_NONBLOCK | O_CLOEXEC));  // a pipe needs a reader
  if (stream) ::fcntl(descriptor(stream), F_SETFL, O_APPEND);
  return stream;
}

inline std::optional<size_t> File::size() const {
  struct stat status{};
  if (::fstat(descriptor(*this), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  return static_cast<size_t>(status.st_size);
}

inline size_t File::read_at(std::span<char> bytes, size_t place) const {
  const ssize_t count = ::pread(descriptor(*this), bytes.data(), bytes.size(), static_cast<off_t>(place));
  return static_cast<size_t>(std::max<ssize_t>(count, 0));
}

inline std::shared_ptr<const void> File::map(size_t bytes) const {
  void* address = ::mmap(nullptr, bytes, PROT_READ, MAP_PRIVATE, descriptor(*this), 0);
  if (address == MAP_FAILED) return nullptr;
  return std::shared_ptr<void>(address, [bytes](void* mapping) { ::munmap(mapping, bytes); });
}

inline bool File::write(std::string_view bytes) const {
  return transfer_all(bytes.size(),
                      [&](size_t done) { return ::write(descriptor(*this), &bytes[done], bytes.size() - done); });
}

inline bool File::write_at(std::string_view bytes, size_t place) const {
  return transfer_all(bytes.size(), [&](size_t done) {
    constexpr size_t most = size_t{1} << 30U;  // macOS refuses 2 GB at once
    return ::pwrite(descriptor(*this), &bytes[done], std::min(bytes.size() - done, most),
                    static_cast<off_t>(place + done));
  });
}

inline bool File::reserve([[maybe_unused]] size_t bytes) const {
#ifdef __linux__
  if (::fallocate(descriptor(*this), 0, 0, static_cast<off_t>(bytes)) != 0)
    return errno != ENOSPC && errno != EDQUOT && errno != EFBIG;
#endif
  return true;
}

inline void File::start_sync([[maybe_unused]] size_t place, [[maybe_unused]] size_t bytes) const {
#ifdef __linux__
  ::sync_file_range(descriptor(*this), static_cast<off_t>(place), static_cast<off_t>(bytes), SYNC_FILE_RANGE_WRITE);
#endif
}

inline bool File::sync() const { return ::fsync(descriptor(*this)) == 0; }

inline bool File::link_as(const Path& path) const {
  const std::string self = "/proc/self/fd/" + std::to_string(handle_);
  return ::linkat(AT_FDCWD, self.c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW) == 0;
}

inline Permissions File::permissions() const {
  struct stat status{};
  return ::fstat(descriptor(*this), &status) == 0 ? permissions_in(status) : Permissions{0600, {}, true};
}

inline void File::set_permissions(const Permissions& wanted) const {
  const Permissions own = permissions();
  uint32_t mode = wanted.is_exact ? wanted.mode : own.mode;
  if (wanted.group && wanted.group != own.group &&
      ::fchown(descriptor(*this), static_cast<uid_t>(-1), *wanted.group) != 0)
    mode = (mode & 0707U) | ((mode & 7U) << 3U);  // a different group gets only the "other" bits
  if (mode != own.mode) ::fchmod(descriptor(*this), static_cast<mode_t>(mode));
}

inline void drop_pages(const void* first, size_t bytes) {
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): the pages are only dropped, not written
  ::madvise(const_cast<void*>(first), bytes, MADV_DONTNEED);
}

inline bool replace(const Path& from, const Path& to) { return ::rename(from.c_str(), to.c_str()) == 0; }

inline bool make_folder(const Path& path, uint32_t mode) {
  return ::mkdir(path.c_str(), static_cast<mode_t>(mode)) == 0;
}

inline bool is_link(const Path& path) {
  std::error_code missing;
  return std::filesystem::is_symlink(path, missing);
}

inline Path canonical(const Path& path, std::error_code& failure) {
  return std::filesystem::weakly_canonical(path, failure);
}

inline FolderLock::FolderLock(const Path& folder) {
  const auto opened = std::make_shared<File>(File::open(folder));
  while (::flock(descriptor(*opened), LOCK_EX) != 0 && errno == EINTR) continue;
  held_ = opened;
}

inline std::string_view reserved_letters() { return "/"; }

}  // namespace graft::detail::os

#endif
