#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <string>
#include <utility>

#include <graft/ir/list.hpp>

namespace graft {

/// Bad input or bad usage. Text that comes from a model is formatted with `{:?}`, which escapes control characters.
class Error : public std::runtime_error {
 public:
  template <class... Args>
  explicit Error(fmt::format_string<Args...> message, Args&&... args)
      : std::runtime_error(fmt::format(message, std::forward<Args>(args)...)) {}
};

namespace detail {

inline std::string comma_separated(const List<std::string>& names) {
  std::string text;
  for (const std::string& name : names) text += (text.empty() ? "" : ", ") + name;
  return text;
}

}  // namespace detail

}  // namespace graft
