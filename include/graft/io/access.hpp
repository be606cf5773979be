#pragma once
// The permissions of an output file or folder.

#include <optional>

#include <graft/io/mapped_file.hpp>

namespace graft::detail {

struct Access : os::Permissions {
  static Access of(const std::filesystem::path& path) {
    if (const auto permissions = os::permissions_of(path)) return {*permissions};
    throw Error("cannot open {:?}: {}", path.string(), last_system_error());
  }

  /// These permissions, minus access for anyone who cannot read one of `files`.
  Access as_private_as(const List<std::string>& files) const {
    constexpr uint32_t others_read = 0004;
    constexpr uint32_t group_read = 0040;
    Access narrowed = *this;
    for (const std::string& file : files) {
      const auto source = os::permissions_of(file);
      if (!source || (source->mode & others_read) != 0) continue;
      const bool group_reads = (source->mode & group_read) != 0 && (!narrowed.group || narrowed.group == source->group);
      narrowed.mode &= group_reads ? 0770U : 0700U;
      if (group_reads) narrowed.group = source->group;
    }
    return narrowed;
  }

  /// The mode to create a file with, before it gets these permissions.
  uint32_t first_mode() const { return is_exact ? 0600 : mode; }

  void give_to(const std::filesystem::path& path) const { os::File::open(path).set_permissions(*this); }
};

}  // namespace graft::detail
