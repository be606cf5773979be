#pragma once

#include <graft/io/output_file.hpp>

namespace graft {

/// A folder that is created atomically, on `commit`.
class OutputFolder {
 public:
  /// `path` must be new or an empty folder, so that no file is ever replaced or removed. It gets the permissions of the
  /// folder `like`, but is never more readable than the empty folder was.
  explicit OutputFolder(const std::filesystem::path& path, const std::filesystem::path& like = {})
      : path_(detail::resolved(path)), temporary_(detail::temporary_beside(path_)) {
    require_free(path);
    if (!like.empty() || std::filesystem::exists(path_))
      access_ = access_of(like.empty() ? path_ : like).as_private_as({path_.string()});
    if (!detail::os::make_folder(temporary_, access_ ? 0700 : 0777)) fail();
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
  void add_folder(const std::filesystem::path& inner, const std::filesystem::path& like) const {
    std::filesystem::create_directory(*this / inner);
    access_of(like).give_to(*this / inner);
  }
  void commit() const {
    if (access_) access_->give_to(temporary_);
    if (!detail::os::replace(temporary_, path_)) fail();
  }

 private:
  /// Gives the owner full access, so that the copy of a read-only folder can be filled and removed.
  static detail::Access access_of(const std::filesystem::path& folder) {
    detail::Access access = detail::Access::of(folder);
    access.mode |= 0700U;
    return access;
  }

  [[noreturn]] void fail() const { throw Error("cannot write {:?}: {}", path_.string(), detail::last_system_error()); }

  std::filesystem::path path_;
  std::filesystem::path temporary_;
  std::optional<detail::Access> access_;
};

}  // namespace graft
