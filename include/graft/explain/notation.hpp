#pragma once
// The two ways to write a suggested pattern.

#include <graft/language/print.hpp>

namespace graft {

/// Pattern types, or the language of rules files.
enum class Notation : uint8_t { Cpp, Text };

namespace detail {

class Speller {
 public:
  explicit Speller(Notation notation) : is_cpp_(notation == Notation::Cpp) {}

  std::string word(const char* in_cpp, const char* in_text) const { return is_cpp_ ? in_cpp : in_text; }
  std::string call(std::string_view in_cpp, std::string_view in_text, const List<std::string>& arguments) const {
    const std::string list = comma_separated(arguments);
    return is_cpp_ ? fmt::format("{}<{}>", in_cpp, list) : fmt::format("{}({})", in_text, list);
  }

  /// In C++ it uses octal escapes, which end after three digits whatever follows.
  std::string text(std::string_view letters) const {
    if (!is_cpp_) return quoted_text(letters);
    std::string literal = "\"";
    for (const char letter : letters) {
      const bool plain = letter >= ' ' && letter <= '~' && letter != '"' && letter != '\\' && letter != '?';
      literal += plain ? std::string(1, letter) : fmt::format("\\{:03o}", static_cast<uint8_t>(letter));
    }
    return literal + '"';
  }
  std::string name(std::string_view letters) const { return is_cpp_ ? text(letters) : name_source(letters); }

  std::string integer(int64_t number) const {
    if (is_cpp_ && (number == INT64_MIN || number == INT64_MAX)) return number < 0 ? "INT64_MIN" : "INT64_MAX";
    return std::to_string(number);
  }
  /// `single` prints it with float32 precision.
  std::string real(double number, bool single) const {
    if (std::isinf(number)) return (number < 0 ? "-" : "") + word("HUGE_VAL", "inf");
    const std::string digits = single ? fmt::format("{}", static_cast<float>(number)) : fmt::format("{}", number);
    return digits.find_first_of(".e") == std::string::npos ? digits + ".0" : digits;
  }

  std::string scalar(const std::string& number) const { return is_cpp_ ? fmt::format("Scalar<{}>", number) : number; }
  std::string attribute(std::string_view key, const List<std::string>& literals) const {
    return is_cpp_ ? fmt::format("Attr<{}, {}>", text(key), comma_separated(literals))
                   : name(key) + '=' + list_text(literals);
  }
  std::string capture(const std::string& key, const std::string& pattern = {}) const {
    if (is_cpp_) return fmt::format("Var<{}{}{}>", text(key), pattern.empty() ? "" : ", ", pattern);
    return pattern.empty() ? key : key + ": " + pattern;
  }
  std::string op(const std::string& op_name, List<std::string> parts) const {
    if (is_cpp_) parts.insert(parts.begin(), text(op_name));
    return call("Op", is_plain_operator(op_name) ? op_name : text(op_name), parts);
  }

  std::string comment(std::string_view line) const { return fmt::format("{} {}\n", word("//", "#"), line); }
  std::string definition(const std::string& key, const std::string& pattern) const {
    constexpr size_t line_width = 120;
    const std::string head = word("struct ", "let ") + key;
    const std::string rest = is_cpp_ ? fmt::format(": {} {{}};\n", pattern) : fmt::format("= {}\n", pattern);
    return head + (head.size() + rest.size() < line_width ? " " : "\n    ") + rest;
  }

 private:
  bool is_cpp_;
};

}  // namespace detail

}  // namespace graft
