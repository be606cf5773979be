#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <string>
#include <utility>

#include <graft/support/list.hpp>

namespace graft {

/// Bad input or bad usage, and the base of the kinds below. Text that comes from a model is formatted with `{:?}`,
/// which escapes control characters.
class Error : public std::runtime_error {
 public:
  template <class... Args>
  explicit Error(fmt::format_string<Args...> message, Args&&... args)
      : std::runtime_error(fmt::format(message, std::forward<Args>(args)...)) {}
};

/// A rule or a proof gives up on one place, and says why. Nothing is wrong with the model.
class Refusal : public Error {
 public:
  using Error::Error;
};

/// What was asked for is known only when the model runs: a shape, or the value of an attribute.
class NotKnown : public Error {
 public:
  using Error::Error;
};

/// An axis or index that is not there. While a model is read or run, that is bad input. In a rule's body it is a Bug,
/// since the rule has not checked what it relies on.
class OutOfRange : public Error {
 public:
  using Error::Error;
};

/// A mistake in the program and not in its input. It is no Error, so nothing takes it for a refusal.
class Bug : public std::logic_error {
 public:
  template <class... Args>
  explicit Bug(fmt::format_string<Args...> message, Args&&... args)
      : std::logic_error(fmt::format(message, std::forward<Args>(args)...)) {}
};

namespace detail {

template <class... Args>
void require(bool condition, fmt::format_string<Args...> message, Args&&... args) {
  if (!condition) throw Error(message, std::forward<Args>(args)...);
}

inline std::string comma_separated(const List<std::string>& names) {
  std::string text;
  for (const std::string& name : names) text += (text.empty() ? "" : ", ") + name;
  return text;
}

/// `a, b or c`
inline std::string listed(const List<std::string>& entries, std::string_view conjunction) {
  std::string text;
  for (size_t i = 0; i < entries.size(); ++i) {
    if (i > 0) text += i + 1 == entries.size() ? fmt::format(" {} ", conjunction) : ", ";
    text += entries[i];
  }
  return text;
}

inline std::string counted(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

/// As `{:?}` writes it, without the quotes.
inline std::string escaped(std::string_view text) {
  bool is_plain = true;
  for (const char letter : text)
    is_plain = is_plain && letter >= ' ' && letter <= '~' && letter != '"' && letter != '\\';
  if (is_plain) return std::string(text);
  const std::string quoted = fmt::format("{:?}", text);
  return quoted.substr(1, quoted.size() - 2);
}

}  // namespace detail

}  // namespace graft
