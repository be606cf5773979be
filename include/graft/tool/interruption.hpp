#pragma once

#include <atomic>
#include <csignal>

#include <graft/tool/progress_bar.hpp>

namespace graft {

/// A scope guard that defers SIGINT, SIGTERM and SIGHUP while a command writes. The next progress callback throws, so
/// that unwinding removes half-written files. The destructor raises the signal again. A program that gives
/// the bar a callback of its own keeps its signals too.
class Interruption {
 public:
  explicit Interruption(ProgressBar& bar) : bar_(&bar) {
    if (!bar.instead_ && !in_use.exchange(true)) deferral_ = detail::os::defer_signals();
  }
  Interruption(const Interruption&) = delete;
  Interruption& operator=(const Interruption&) = delete;
  ~Interruption() {
    bar_->clear();
    if (!deferral_) return;
    deferral_.reset();
    in_use = false;
    if (const int signal = detail::os::deferred_signal.exchange(0); signal != 0) std::raise(signal);
  }

  /// For `SaveOptions::progress`. It also draws the bar.
  Progress progress() const {
    return [bar = bar_](const std::string& step, size_t done, size_t total) {
      if (detail::os::deferred_signal != 0) throw Error("interrupted");
      (*bar)(step, done, total);
    };
  }

 private:
  static inline std::atomic<bool> in_use = false;

  ProgressBar* bar_;
  std::shared_ptr<void> deferral_;
};

}  // namespace graft
