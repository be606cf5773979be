#pragma once

#include <unistd.h>

#include <iostream>

#include <graft/io/model_folder.hpp>

namespace graft {

/// One line that is written over and over, and is gone at the end. Only a terminal gets it.
class ProgressLine {
 public:
  explicit ProgressLine(std::ostream& err)
      : err_(&err == &std::cerr && ::isatty(STDERR_FILENO) != 0 ? &err : nullptr) {}
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() { clear(); }

  void operator()(const std::string& step, size_t done, size_t total) const {
    constexpr size_t longest = 64;  // a line that wraps cannot be erased
    if (err_)
      *err_ << fmt::format("\r\033[K[{}/{}] {:.{}}", done + 1, total, detail::escaped(step), longest) << std::flush;
  }
  void clear() const {
    if (err_) *err_ << "\r\033[K" << std::flush;
  }

 private:
  std::ostream* err_;
};

}  // namespace graft
