#pragma once

#include <chrono>
#include <iostream>

#include <graft/support/os/process.hpp>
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
  /// With `instead`, it draws nothing and calls that.
  explicit ProgressBar(std::ostream& err, Progress instead = {})
      : err_(&err == &std::cerr && detail::os::terminal_columns() > 0 ? &err : nullptr), instead_(std::move(instead)) {}
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { clear(); }

  void operator()(const std::string& step, size_t done, size_t total) {
    if (instead_) return instead_(step, done, total);
    if (!err_ || Clock::now() < next_) return;
    next_ = Clock::now() + std::chrono::milliseconds(50);
    const size_t columns = std::max<size_t>(detail::os::terminal_columns(), 1);
    *err_ << "\r" + detail::progress_text(step, done, total, columns) + "\033[K" << std::flush;
    is_drawn_ = true;
  }
  void clear() {
    if (std::exchange(is_drawn_, false)) *err_ << "\r\033[K" << std::flush;
  }

 private:
  friend class Interruption;
  using Clock = std::chrono::steady_clock;

  std::ostream* err_;
  Progress instead_;
  Clock::time_point next_ = Clock::now() + std::chrono::milliseconds(300);
  bool is_drawn_ = false;
};

}  // namespace graft
