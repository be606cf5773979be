#pragma once

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <functional>
#include <stdexcept>

namespace graft::test {

/// The child's process. It exits with 2 if `work` throws.
inline pid_t in_child(const std::function<void()>& work) {
  const pid_t child = ::fork();
  if (child != 0) return child;
  for (const int crash : {SIGSEGV, SIGABRT, SIGFPE}) std::signal(crash, SIG_DFL);  // Catch2 would report it
  try {
    work();
  } catch (const std::exception&) {
    ::_exit(2);
  }
  ::_exit(0);
}

inline int status_of(pid_t child) {
  int status = 0;
  ::waitpid(child, &status, 0);
  return status;
}

}  // namespace graft::test
