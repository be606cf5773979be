#pragma once

#include <functional>
#include <string>

namespace graft {

/// Progress callback, called on the thread that started the work. An exception from it aborts that work.
using Progress = std::function<void(const std::string& step, size_t done, size_t total)>;

}  // namespace graft
