#pragma once

#include <functional>
#include <string>

namespace graft {

/// Hears how far a step has come, on the thread that began the work. What it throws ends that work.
using Progress = std::function<void(const std::string& step, size_t done, size_t total)>;

}  // namespace graft
