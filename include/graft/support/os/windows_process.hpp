#pragma once

#include <graft/support/os/process.hpp>

#ifdef _WIN32

#include <csignal>

namespace graft::detail::os {

/// A console counts only if it takes the escape sequences of a terminal.
inline size_t terminal_columns() {
  HANDLE console = ::GetStdHandle(STD_ERROR_HANDLE);
  DWORD mode = 0;
  CONSOLE_SCREEN_BUFFER_INFO screen{};
  if (!::GetConsoleMode(console, &mode) || !::SetConsoleMode(console, mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING) ||
      !::GetConsoleScreenBufferInfo(console, &screen))
    return 0;
  return static_cast<size_t>(screen.srWindow.Right - screen.srWindow.Left + 1);
}

inline BOOL WINAPI note_interrupt(DWORD event) {
  if (event != CTRL_C_EVENT && event != CTRL_BREAK_EVENT) return FALSE;
  deferred_signal = SIGINT;
  return TRUE;
}

inline std::shared_ptr<void> defer_signals() {
  ::SetConsoleCtrlHandler(note_interrupt, TRUE);
  return {&deferred_signal, [](void* /*unowned*/) { ::SetConsoleCtrlHandler(note_interrupt, FALSE); }};
}

inline void* find_symbol(const Path& library, const char* name) {
  HMODULE loaded = ::LoadLibraryExW(library.c_str(), nullptr, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
  FARPROC symbol = loaded ? ::GetProcAddress(loaded, name) : nullptr;
  if (!symbol) throw Error("{}", last_error().message());
  return reinterpret_cast<void*>(symbol);
}

[[noreturn]] inline void throw_no_children() { throw Error("child processes are not supported on Windows"); }

inline size_t peak_memory() { return 0; }
inline std::string output_of(const char* /*command*/) { throw_no_children(); }
inline bool Socket::send(std::string_view /*bytes*/) const { return false; }
inline bool Socket::receive(std::span<char> /*bytes*/) const { return false; }
inline ChildProcess::ChildProcess(const std::function<void(const Socket&)>& /*work*/) { throw_no_children(); }
inline ChildProcess::~ChildProcess() = default;
inline ChildProcess::End ChildProcess::wait() { return {}; }

}  // namespace graft::detail::os

#endif
