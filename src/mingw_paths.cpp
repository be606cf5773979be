// In MinGW's g++ 12.2, std::filesystem::path gives out UTF-8, but reads a narrow string through mbrtowc, which takes it
// for Latin-1. The command is linked with --wrap, so that it gets this one.

#ifdef __MINGW32__

#include <cwchar>
#include <utility>

#include <graft/support/os/windows_api.hpp>

/// A surrogate pair takes two calls. The second one gets the last byte.
extern "C" size_t __wrap_mbrtowc(wchar_t* out, const char* in, size_t size, mbstate_t* state) {
  wchar_t& pending = *reinterpret_cast<wchar_t*>(state);
  if (pending != 0) {
    *out = std::exchange(pending, L'\0');
    return 1;
  }
  for (size_t length = 1; length <= size && length <= 4; ++length) {
    wchar_t units[2]{};
    if (::MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, in, static_cast<int>(length), units, 2) == 0) continue;
    *out = units[0];
    pending = units[1];
    return pending != 0 ? length - 1 : length;
  }
  return static_cast<size_t>(-1);
}

#endif
