#pragma once

#include <graft/support/os/process.hpp>

#ifndef _WIN32

#include <dlfcn.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstring>

namespace graft::detail::os {

inline size_t terminal_columns() {
  if (::isatty(STDERR_FILENO) == 0) return 0;
  winsize window{};
  ::ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
  return window.ws_col > 0 ? window.ws_col : 80U;
}

inline std::shared_ptr<void> defer_signals() {
  static constexpr std::array signals{SIGINT, SIGTERM, SIGHUP, SIGXFSZ};
  void (*const note)(int) = [](int signal) { deferred_signal = signal; };
  std::array<struct sigaction, signals.size()> earlier{};
  for (size_t i = 0; i < signals.size(); ++i) {
    struct sigaction action{};
    ::sigaction(signals[i], nullptr, &earlier[i]);
    // Ignoring SIGXFSZ turns a file-size limit into a write error.
    action.sa_handler = signals[i] == SIGXFSZ || earlier[i].sa_handler == SIG_IGN ? SIG_IGN : note;
    action.sa_flags = SA_RESTART;
    ::sigaction(signals[i], &action, nullptr);
  }
  return {&deferred_signal, [earlier](void* /*unowned*/) {
            for (size_t i = 0; i < signals.size(); ++i) ::sigaction(signals[i], &earlier[i], nullptr);
          }};
}

inline void* find_symbol(const Path& library, const char* name) {
  void* loaded = ::dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* symbol = loaded ? ::dlsym(loaded, name) : nullptr;
  if (!symbol) throw Error("{}", ::dlerror());
  return symbol;
}

inline size_t peak_memory() {
  rusage usage{};
  ::getrusage(RUSAGE_SELF, &usage);
#ifdef __APPLE__
  return static_cast<size_t>(usage.ru_maxrss);
#else
  return static_cast<size_t>(usage.ru_maxrss) * 1024;
#endif
}

inline std::string output_of(const char* command) {
  constexpr size_t longest = 1 << 16;
  std::string text(longest, '\0');
  FILE* output = ::popen(command, "r");  // NOLINT(bugprone-command-processor): callers pass a literal
  text.resize(output ? std::fread(text.data(), 1, text.size(), output) : 0);
  if (output) ::pclose(output);
  return text;
}

inline bool Socket::send(std::string_view bytes) const {
  return transfer_all(bytes.size(), [&](size_t done) {
    return ::send(descriptor(file), &bytes[done], bytes.size() - done, MSG_NOSIGNAL);
  });
}

inline bool Socket::receive(std::span<char> bytes) const {
  return transfer_all(bytes.size(),
                      [&](size_t done) { return ::recv(descriptor(file), &bytes[done], bytes.size() - done, 0); });
}

inline ChildProcess::ChildProcess(const std::function<void(const Socket&)>& work) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) != 0) throw Error("{}", last_error().message());
  socket_.file = File(ends[0]);
  const Socket theirs{File(ends[1])};
  id_ = ::fork();
  if (id_ < 0) throw Error("{}", last_error().message());
  if (id_ > 0) return;
  ::close(ends[0]);
  for (const int signal : {SIGSEGV, SIGABRT, SIGFPE, SIGBUS, SIGILL, SIGINT, SIGTERM}) std::signal(signal, SIG_DFL);
  const rlimit no_core_file{};
  ::setrlimit(RLIMIT_CORE, &no_core_file);
  ::dup2(STDERR_FILENO, STDOUT_FILENO);
  try {
    work(theirs);
  } catch (...) {
    ::_exit(1);
  }
  ::_exit(0);
}

inline ChildProcess::~ChildProcess() {
  if (is_alive() && ::kill(id_, SIGKILL) == 0) wait();
}

inline ChildProcess::End ChildProcess::wait() {
  int status = 0;
  while (::waitpid(id_, &status, 0) < 0 && errno == EINTR) continue;
  id_ = -1;
  if (!WIFSIGNALED(status)) return {WEXITSTATUS(status)};
  return {0, ::strsignal(WTERMSIG(status)), WTERMSIG(status) == SIGKILL};
}

}  // namespace graft::detail::os

#endif
