#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <utility>

namespace graft {

/// Bad input or bad usage. Text that comes from a model is formatted with `{:?}`, which escapes control characters.
class Error : public std::runtime_error {
 public:
  template <class... Args>
  explicit Error(fmt::format_string<Args...> message, Args&&... args)
      : std::runtime_error(fmt::format(message, std::forward<Args>(args)...)) {}
};

}  // namespace graft
