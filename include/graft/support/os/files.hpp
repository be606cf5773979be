#pragma once
// The calls on files that std::filesystem lacks. One that fails returns false, null or a closed File, and
// `last_error` then says why.

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <system_error>
#include <utility>

namespace graft::detail::os {

using Path = std::filesystem::path;

inline std::error_code last_error();
/// For the names of temporary files.
inline int64_t process_id();

/// POSIX permissions. On Windows every file has the default ones, and inherits its folder's access list.
struct Permissions {
  uint32_t mode = 0666;
  /// The group that the group bits are meant for.
  std::optional<uint32_t> group{};
  /// If false, the umask applies.
  bool is_exact = false;
};

inline std::optional<Permissions> permissions_of(const Path& path);

class File {
 public:
  File() = default;
  /// Takes over a descriptor, or a Windows handle.
  explicit File(intptr_t handle) : handle_(handle) {}
  File(File&& other) noexcept : handle_(std::exchange(other.handle_, closed)) {}
  File& operator=(File&& other) noexcept {
    std::swap(handle_, other.handle_);
    return *this;
  }
  inline ~File();

  /// A file or folder, for reading. It does not wait for the writer of a pipe.
  static inline File open(const Path& path);
  /// Fails if the name is taken.
  static inline File create(const Path& path, uint32_t mode);
  /// A file that vanishes with the process unless `link_as` names it. Only Linux has those.
  static inline File create_unnamed(const Path& folder, uint32_t mode);
  /// For appending, if the path is a pipe, a terminal or one of this process's descriptors; else nullopt.
  static inline std::optional<File> open_stream(const Path& path, bool names_descriptor);

  explicit operator bool() const { return handle_ != closed; }
  intptr_t handle() const { return handle_; }

  /// Nullopt unless it is a regular file.
  inline std::optional<size_t> size() const;
  /// Returns how many bytes it read.
  inline size_t read_at(std::span<char> bytes, size_t place) const;
  /// Read-only. The mapping outlives the File.
  inline std::shared_ptr<const void> map(size_t bytes) const;

  inline bool write(std::string_view bytes) const;
  /// Several threads may call it at once.
  inline bool write_at(std::string_view bytes, size_t place) const;
  /// Preallocates, which finds a full disk early and makes writing faster. It fails only for lack of room.
  inline bool reserve(size_t bytes) const;
  /// Starts to write a range back to the disk, so that `sync` has less to wait for.
  inline void start_sync(size_t place, size_t bytes) const;
  inline bool sync() const;
  /// Fails if the name is taken.
  inline bool link_as(const Path& path) const;

  inline Permissions permissions() const;
  /// Failures are ignored: a file system without owners and modes has no privacy to keep.
  inline void set_permissions(const Permissions& wanted) const;

 private:
  static constexpr intptr_t closed = -1;

  intptr_t handle_ = closed;
};

/// Takes mapped pages out of the resident memory. They can still be read.
inline void drop_pages(const void* first, size_t bytes);

/// Renames over whatever is at `to`, even a file that is mapped.
inline bool replace(const Path& from, const Path& to);
inline bool make_folder(const Path& path, uint32_t mode);
inline bool is_link(const Path& path);
/// `std::filesystem::weakly_canonical`, which in MinGW follows no links.
inline Path canonical(const Path& path, std::error_code& failure);

/// An exclusive lock that all processes share, where the file system has locks.
class FolderLock {
 public:
  inline explicit FolderLock(const Path& folder);

 private:
  std::shared_ptr<void> held_;
};

/// Those that a file's name cannot have, beside control characters.
inline std::string_view reserved_letters();

}  // namespace graft::detail::os

#include <graft/support/os/posix_files.hpp>
#include <graft/support/os/windows_files.hpp>
