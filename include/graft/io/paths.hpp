#pragma once
// Path helpers that follow symbolic links.

#include <filesystem>

#include <graft/support/error.hpp>
#include <graft/support/os/files.hpp>

namespace graft {

namespace detail {

inline std::filesystem::path folder_of(const std::filesystem::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

/// `path`, then each successive symlink target of its last component. The last target need not exist.
inline List<std::filesystem::path> link_chain(const std::filesystem::path& path) {
  constexpr size_t most_links = 40;  // as in Linux
  List<std::filesystem::path> chain{path};
  for (std::error_code no_link; chain.size() <= most_links;) {
    const std::filesystem::path target = std::filesystem::read_symlink(chain.back(), no_link);
    if (no_link) break;
    chain.push_back(folder_of(chain.back()) / target);
  }
  return chain;
}

/// The absolute path, with symlinks resolved as far as possible.
inline std::filesystem::path resolved(const std::filesystem::path& path) {
  if (path.empty()) throw Error("a path is empty");
  const std::filesystem::path target = std::filesystem::absolute(link_chain(path).back());
  std::error_code failure;
  std::filesystem::path whole = os::canonical(target, failure);
  if (failure) whole = target.lexically_normal();
  return whole.has_filename() ? whole : whole.parent_path();
}

inline bool is_within(const std::filesystem::path& path, const std::filesystem::path& folder) {
  const std::filesystem::path way = resolved(path).lexically_relative(resolved(folder));
  return !way.empty() && *way.begin() != "..";  // there is none between two drives
}

/// Whether it names a file descriptor, such as `/dev/stdout`, which looks like a regular file when redirected to one.
inline bool names_descriptor(const std::filesystem::path& path) {
  for (const std::filesystem::path& link : link_chain(path)) {
    const std::filesystem::path folder = resolved(folder_of(link));
    if (folder == "/dev/fd" || folder.string().starts_with("/proc/")) return true;
  }
  return false;
}

}  // namespace detail

/// Neither has to exist yet.
inline bool same_file(const std::filesystem::path& a, const std::filesystem::path& b) {
  std::error_code missing;
  if (a.empty() || b.empty()) return false;
  if (std::filesystem::exists(a, missing) || std::filesystem::exists(b, missing))
    return std::filesystem::equivalent(a, b, missing);
  return detail::resolved(a) == detail::resolved(b);
}

}  // namespace graft
