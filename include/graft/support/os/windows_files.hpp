#pragma once

#include <graft/support/os/files.hpp>

#ifdef _WIN32

#include <algorithm>
#include <mutex>
#include <string>
#include <vector>

#include <graft/support/os/windows_api.hpp>

namespace graft::detail::os {

inline HANDLE handle_of(const File& file) { return reinterpret_cast<HANDLE>(file.handle()); }

/// Others may rename and remove the file meanwhile, as on POSIX.
inline File open_shared(const Path& path, DWORD access, DWORD creation) {
  return File(reinterpret_cast<intptr_t>(::CreateFileW(path.c_str(), access,
                                                       FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, nullptr,
                                                       creation, FILE_FLAG_BACKUP_SEMANTICS, nullptr)));
}

inline OVERLAPPED at_offset(size_t place) {
  OVERLAPPED position{};
  position.Offset = static_cast<DWORD>(place);
  position.OffsetHigh = static_cast<DWORD>(uint64_t{place} >> 32U);
  return position;
}

inline bool write_from(const File& file, std::string_view bytes, std::optional<size_t> place) {
  constexpr size_t most = size_t{1} << 30U;
  for (size_t done = 0; done < bytes.size();) {
    OVERLAPPED position = at_offset(place.value_or(0) + done);
    DWORD written = 0;
    if (!::WriteFile(handle_of(file), &bytes[done], static_cast<DWORD>(std::min(bytes.size() - done, most)), &written,
                     place ? &position : nullptr))
      return false;
    done += written;
  }
  return true;
}

/// A mapped file can be renamed, but neither replaced nor removed. One that is in the way waits here under another
/// name, until its last mapping is gone.
class ReplacedFiles {
 public:
  static void add(const Path& path) {
    const std::scoped_lock lock(mutex);
    paths.push_back(std::filesystem::absolute(path));
  }
  static void remove_unmapped() {
    const std::scoped_lock lock(mutex);
    std::erase_if(paths, [](const Path& path) { return ::DeleteFileW(path.c_str()) != 0; });
  }

 private:
  static inline std::mutex mutex;
  static inline std::vector<Path> paths;
};

inline std::error_code last_error() { return {static_cast<int>(::GetLastError()), std::system_category()}; }
inline int64_t process_id() { return ::GetCurrentProcessId(); }

inline std::optional<Permissions> permissions_of(const Path& path) {
  return ::GetFileAttributesW(path.c_str()) == INVALID_FILE_ATTRIBUTES ? std::nullopt : std::optional(Permissions{});
}

inline File::~File() {
  if (*this) ::CloseHandle(handle_of(*this));
}

inline File File::open(const Path& path) { return open_shared(path, GENERIC_READ, OPEN_EXISTING); }

inline File File::create(const Path& path, uint32_t /*mode*/) {
  return open_shared(path, GENERIC_READ | GENERIC_WRITE, CREATE_NEW);
}

inline File File::create_unnamed(const Path& /*folder*/, uint32_t /*mode*/) { return {}; }

inline std::optional<File> File::open_stream(const Path& path, bool /*names_descriptor*/) {
  File stream = open_shared(path, GENERIC_WRITE, OPEN_EXISTING);
  if (!stream || ::GetFileType(handle_of(stream)) == FILE_TYPE_DISK) return std::nullopt;
  return stream;
}

inline std::optional<size_t> File::size() const {
  BY_HANDLE_FILE_INFORMATION status{};
  if (::GetFileType(handle_of(*this)) != FILE_TYPE_DISK || !::GetFileInformationByHandle(handle_of(*this), &status) ||
      (status.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0)
    return std::nullopt;
  return static_cast<size_t>(uint64_t{status.nFileSizeHigh} << 32U | status.nFileSizeLow);
}

inline size_t File::read_at(std::span<char> bytes, size_t place) const {
  OVERLAPPED position = at_offset(place);
  DWORD count = 0;
  return ::ReadFile(handle_of(*this), bytes.data(), static_cast<DWORD>(bytes.size()), &count, &position) ? count : 0;
}

inline std::shared_ptr<const void> File::map(size_t bytes) const {
  HANDLE section = ::CreateFileMappingW(handle_of(*this), nullptr, PAGE_READONLY, 0, 0, nullptr);
  if (!section) return nullptr;
  const File owner(reinterpret_cast<intptr_t>(section));
  const void* address = ::MapViewOfFile(section, FILE_MAP_READ, 0, 0, bytes);
  if (!address) return nullptr;
  return {address, [](const void* view) {
            ::UnmapViewOfFile(view);
            ReplacedFiles::remove_unmapped();
          }};
}

inline bool File::write(std::string_view bytes) const { return write_from(*this, bytes, std::nullopt); }
inline bool File::write_at(std::string_view bytes, size_t place) const { return write_from(*this, bytes, place); }

inline bool File::reserve(size_t bytes) const {
  FILE_ALLOCATION_INFO room{};
  room.AllocationSize.QuadPart = static_cast<LONGLONG>(bytes);
  return ::SetFileInformationByHandle(handle_of(*this), FileAllocationInfo, &room, sizeof room) ||
         ::GetLastError() != ERROR_DISK_FULL;
}

inline void File::start_sync(size_t /*place*/, size_t /*bytes*/) const {}
inline bool File::sync() const { return ::FlushFileBuffers(handle_of(*this)) != 0; }

inline bool File::link_as(const Path& /*path*/) const {
  ::SetLastError(ERROR_NOT_SUPPORTED);
  return false;
}

inline Permissions File::permissions() const { return {}; }
inline void File::set_permissions(const Permissions& /*wanted*/) const {}

/// Unlocking pages that are not locked takes them out of the working set.
inline void drop_pages(const void* first, size_t bytes) { ::VirtualUnlock(const_cast<void*>(first), bytes); }

inline bool replace(const Path& from, const Path& to) {
  if (::MoveFileExW(from.c_str(), to.c_str(), MOVEFILE_REPLACE_EXISTING | MOVEFILE_WRITE_THROUGH)) return true;
  const DWORD cause = ::GetLastError();
  const DWORD attributes = ::GetFileAttributesW(to.c_str());
  if (attributes != INVALID_FILE_ATTRIBUTES && (attributes & FILE_ATTRIBUTE_DIRECTORY) != 0)
    return ::RemoveDirectoryW(to.c_str()) && ::MoveFileW(from.c_str(), to.c_str());  // only an empty one goes
  Path aside = from;
  aside.replace_extension(".old");
  if ((attributes & FILE_ATTRIBUTE_READONLY) == 0 && ::MoveFileW(to.c_str(), aside.c_str())) {
    if (::MoveFileExW(from.c_str(), to.c_str(), MOVEFILE_WRITE_THROUGH)) {
      ReplacedFiles::add(aside);
      ReplacedFiles::remove_unmapped();
      return true;
    }
    ::MoveFileW(aside.c_str(), to.c_str());
  }
  ::SetLastError(cause);
  return false;
}

inline bool make_folder(const Path& path, uint32_t /*mode*/) { return ::CreateDirectoryW(path.c_str(), nullptr) != 0; }

inline bool is_link(const Path& path) {
  const DWORD attributes = ::GetFileAttributesW(path.c_str());
  return attributes != INVALID_FILE_ATTRIBUTES && (attributes & FILE_ATTRIBUTE_REPARSE_POINT) != 0;
}

inline Path canonical(const Path& path, std::error_code& failure) {
  failure.clear();
  const Path normal = path.lexically_normal();
  const File file = open_shared(normal, 0, OPEN_EXISTING);
  std::wstring name(file ? ::GetFinalPathNameByHandleW(handle_of(file), nullptr, 0, 0) + 1 : 0, L'\0');
  if (file) name.resize(::GetFinalPathNameByHandleW(handle_of(file), name.data(), static_cast<DWORD>(name.size()), 0));
  if (name.starts_with(LR"(\\?\UNC\)")) return L'\\' + name.substr(7);
  if (name.starts_with(LR"(\\?\)")) return name.substr(4);
  return normal.has_relative_path() ? os::canonical(normal.parent_path(), failure) / normal.filename() : normal;
}

inline FolderLock::FolderLock(const Path& folder) {
  std::error_code ignored;
  const size_t key = std::filesystem::hash_value(os::canonical(std::filesystem::absolute(folder), ignored));
  HANDLE mutex = ::CreateMutexW(nullptr, FALSE, (L"onnx-graft-" + std::to_wstring(key)).c_str());
  if (!mutex) return;
  ::WaitForSingleObject(mutex, INFINITE);
  held_.reset(mutex, [](HANDLE held) {
    ::ReleaseMutex(held);
    ::CloseHandle(held);
  });
}

inline std::string_view reserved_letters() { return R"(/\:*?"<>|)"; }

}  // namespace graft::detail::os

#endif
