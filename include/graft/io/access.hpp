#pragma once
// The permissions of an output file or folder.

#include <optional>

#include <graft/io/mapped_file.hpp>

namespace graft::detail {

struct Access {
  mode_t mode = 0666;
  /// The group that the group permission bits are meant for.
  std::optional<gid_t> group{};
  /// If false, the umask applies.
  bool is_exact = false;

  static Access of(const struct stat& status) { return {status.st_mode & 0777U, status.st_gid, true}; }
  static Access of(const std::filesystem::path& path) {
    struct stat status{};
    if (::stat(path.c_str(), &status) != 0) throw Error("cannot open {:?}: {}", path.string(), last_system_error());
    return of(status);
  }

  /// These permissions, minus access for anyone who cannot read one of `files`.
  Access as_private_as(const List<std::string>& files) const {
    Access narrowed = *this;
    for (const std::string& file : files) {
      struct stat status{};
      if (::stat(file.c_str(), &status) != 0 || (status.st_mode & S_IROTH) != 0) continue;
      const bool group_reads =
          (status.st_mode & S_IRGRP) != 0 && narrowed.group.value_or(status.st_gid) == status.st_gid;
      narrowed.mode &= group_reads ? 0770U : 0700U;
      if (group_reads) narrowed.group = status.st_gid;
    }
    return narrowed;
  }

  /// The mode to create a file with, before `give_to` sets these permissions.
  mode_t first_mode() const { return is_exact ? 0600 : mode; }

  /// Applies the permissions. Failures are ignored: a file system without owners and modes has no privacy to keep.
  void give_to(int descriptor) const {
    struct stat status{};
    if (::fstat(descriptor, &status) != 0) return;
    mode_t wanted = is_exact ? mode : status.st_mode & 0777U;
    if (group && *group != status.st_gid && ::fchown(descriptor, static_cast<uid_t>(-1), *group) != 0)
      wanted = (wanted & 0707U) | ((wanted & 7U) << 3U);  // a different group gets only the "other" bits
    if (wanted != (status.st_mode & 0777U)) ::fchmod(descriptor, wanted);
  }
  void give_to(const std::filesystem::path& path) const {
    give_to(FileDescriptor(::open(path.c_str(), O_RDONLY | O_CLOEXEC)).get());
  }
};

}  // namespace graft::detail
