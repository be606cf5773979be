#pragma once

#include <atomic>
#include <csignal>

#include <graft/tool/progress_bar.hpp>

namespace graft {

/// A scope guard that defers SIGINT, SIGTERM and SIGHUP while a command writes. The next progress callback throws, so
/// that unwinding removes half-written files. The destructor raises the signal again.
class Interruption {
 public:
  explicit Interruption(ProgressBar& bar) : bar_(&bar), is_first_(!in_use.exchange(true)) {
    for (size_t i = 0; is_first_ && i < signals.size(); ++i) {
      struct sigaction action{};
      ::sigaction(signals[i], nullptr, &earlier_[i]);
      // Ignoring SIGXFSZ turns a file-size limit into a write error.
      action.sa_handler = signals[i] == SIGXFSZ || earlier_[i].sa_handler == SIG_IGN ? SIG_IGN : note;
      action.sa_flags = SA_RESTART;
      ::sigaction(signals[i], &action, nullptr);
    }
  }
  Interruption(const Interruption&) = delete;
  Interruption& operator=(const Interruption&) = delete;
  ~Interruption() {
    bar_->clear();
    if (!is_first_) return;
    for (size_t i = 0; i < signals.size(); ++i) ::sigaction(signals[i], &earlier_[i], nullptr);
    in_use = false;
    if (const int signal = received.exchange(0); signal != 0) std::raise(signal);
  }

  /// For `SaveOptions::progress`. It also draws the bar.
  Progress progress() const {
    return [bar = bar_](const std::string& step, size_t done, size_t total) {
      if (received != 0) throw Error("interrupted");
      (*bar)(step, done, total);
    };
  }

 private:
  static constexpr std::array signals{SIGINT, SIGTERM, SIGHUP, SIGXFSZ};
  static inline std::atomic<int> received = 0;
  static inline std::atomic<bool> in_use = false;

  static void note(int signal) { received = signal; }

  ProgressBar* bar_;
  bool is_first_;
  std::array<struct sigaction, signals.size()> earlier_{};
};

}  // namespace graft
