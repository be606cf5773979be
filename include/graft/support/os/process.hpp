#pragma once
// The terminal, signals, shared libraries and child processes.

#include <atomic>
#include <functional>

#include <graft/support/error.hpp>
#include <graft/support/os/files.hpp>

namespace graft::detail::os {

/// The width of the terminal on stderr; 0 if that is none.
inline size_t terminal_columns();

/// While the result lives, a signal that asks the process to end is only stored in `deferred_signal`.
inline std::shared_ptr<void> defer_signals();
inline std::atomic<int> deferred_signal = 0;

/// Loads the library for good. Throws an Error with the system's reason.
inline void* find_symbol(const Path& library, const char* name);

/// The most bytes that this process has had resident. Only child processes ask, so it is 0 on Windows.
inline size_t peak_memory();

/// What a shell command prints.
inline std::string output_of(const char* command);

/// One end of the connection to a ChildProcess. Each call returns false once the other end is closed.
struct Socket {
  File file;

  inline bool send(std::string_view bytes) const;
  inline bool receive(std::span<char> bytes) const;
};

/// A fork of this process, which is killed with the object. It leaves no core file, and its stdout is stderr.
class ChildProcess {
 public:
  struct End {
    int status = 0;
    /// The description of the signal that ended it, if one did.
    std::string signal{};
    bool was_killed = false;
  };

  /// Throws an Error with the system's reason, as always on Windows.
  inline explicit ChildProcess(const std::function<void(const Socket&)>& work);
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  inline ~ChildProcess();

  const Socket& socket() const { return socket_; }
  bool is_alive() const { return id_ > 0; }
  inline End wait();

 private:
  Socket socket_;
  int id_ = -1;
};

}  // namespace graft::detail::os

#include <graft/support/os/posix_process.hpp>
#include <graft/support/os/windows_process.hpp>
