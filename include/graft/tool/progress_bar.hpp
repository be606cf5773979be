#pragma once

#include <sys/ioctl.h>
#include <unistd.h>

#include <chrono>
#include <iostream>

#include <graft/support/error.hpp>
#include <graft/support/progress.hpp>

namespace graft {

namespace detail {

/// `[#####-----]  50% step`, narrower than `columns`: a line that wraps cannot be erased.
inline std::string progress_text(const std::string& step, size_t done, size_t total, size_t columns) {
  const size_t cells = std::min<size_t>(columns / 3, 30);
  const size_t percent = total == 0 ? 100 : 100 * std::min(done, total) / total;
  const std::string bar(cells * percent / 100, '#');
  return fmt::format("{:.{}}", fmt::format("[{:-<{}}] {:3}% {}", bar, cells, percent, escaped(step)), columns - 1);
}

}  // namespace detail

/// A Progress callback that redraws one line, and erases it at the end. It draws only on a terminal, after a delay.
class ProgressBar {
 public:
  explicit ProgressBar(std::ostream& err) : err_(&err == &std::cerr && ::isatty(STDERR_FILENO) != 0 ? &err : nullptr) {}
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { clear(); }

  void operator()(const std::string& step, size_t done, size_t total) {
    if (!err_ || Clock::now() < next_) return;
    next_ = Clock::now() + std::chrono::milliseconds(50);
    winsize window{};
    ::ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    const size_t columns = window.ws_col > 0 ? window.ws_col : 80U;
    *err_ << "\r" + detail::progress_text(step, done, total, columns) + "\033[K" << std::flush;
    is_drawn_ = true;
  }
  void clear() {
    if (std::exchange(is_drawn_, false)) *err_ << "\r\033[K" << std::flush;
  }

 private:
  using Clock = std::chrono::steady_clock;

  std::ostream* err_;
  Clock::time_point next_ = Clock::now() + std::chrono::milliseconds(300);
  bool is_drawn_ = false;
};

}  // namespace graft
