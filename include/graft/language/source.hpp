#pragma once
// The text of a rules file, its tokens, and errors that point into it.

#include <graft/support/error.hpp>

namespace graft::detail {

/// A range of a Source, in bytes.
struct Span {
  size_t begin = 0;
  size_t end = 0;
};

struct Token {
  enum class Kind : uint8_t { Name, Number, Text, Symbol, End };

  Kind kind;
  /// For a Text, without its quotes and escapes.
  std::string text;
  Span span;
};

constexpr bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }
constexpr bool is_capital(char letter) { return letter >= 'A' && letter <= 'Z'; }
constexpr bool starts_name(char letter) {
  return is_capital(letter) || (letter >= 'a' && letter <= 'z') || letter == '_';
}

/// The length of the name that `text` starts with. It may have dots and a `::`, as that of an operator does.
constexpr size_t name_length(std::string_view text, bool takes_hyphens = false) {
  size_t length = 0;
  while (length < text.size()) {
    const std::string_view rest = text.substr(length);
    const size_t joint = length == 0 ? 0 : rest.starts_with("::") ? 2 : rest[0] == '.' ? 1 : 0;
    const bool goes_on = length > 0 && (is_digit(rest[0]) || (takes_hyphens && rest[0] == '-'));
    if (!goes_on && (joint == rest.size() || !starts_name(rest[joint]))) break;
    length += joint + 1;
  }
  return length;
}

class Source {
 public:
  static constexpr size_t most_bytes = size_t{1} << 20U;

  /// Without a name, as for a text that a program has made, errors give no place.
  Source(std::string_view text, std::string name) : text_(text), name_(std::move(name)) {
    if (text_.starts_with("\xEF\xBB\xBF")) text_.remove_prefix(3);
    if (text_.size() > most_bytes) fail({}, "it has more than {} bytes", most_bytes);
    if (text_.starts_with("\xFF\xFE") || text_.starts_with("\xFE\xFF") || text_.find('\0') != std::string_view::npos)
      fail({}, "it is UTF-16, or no text; save it as UTF-8");
  }

  std::string_view at(Span span) const { return text_.substr(span.begin, span.end - span.begin); }

  /// `FILE:LINE:COLUMN: message`, with columns in characters.
  template <class... Args>
  [[noreturn]] void fail(Span span, fmt::format_string<Args...> message, Args&&... args) const {
    size_t line = 1;
    size_t column = 1;
    for (size_t index = 0; index < span.begin; ++index) {
      const bool ends_line = text_[index] == '\n' || (text_[index] == '\r' && !text_.substr(index).starts_with("\r\n"));
      line += ends_line ? 1 : 0;
      column = ends_line ? 1 : column + (is_continuation(text_[index]) ? 0 : 1);
    }
    throw Error("{}{}", name_.empty() ? "" : fmt::format("{}:{}:{}: ", name_, line, column),
                fmt::format(message, std::forward<Args>(args)...));
  }

  /// The last is an End.
  List<Token> tokens() const {
    List<Token> tokens;
    for (size_t place = after_blanks(0); place < text_.size(); place = after_blanks(tokens.back().span.end)) {
      const bool names_rule =
          !tokens.empty() && tokens.back().kind == Token::Kind::Name && tokens.back().text == "rule";
      tokens.push_back(token_at(place, names_rule));
    }
    const size_t end = tokens.empty() ? 0 : tokens.back().span.end;
    tokens.push_back({Token::Kind::End, {}, {end, end}});
    return tokens;
  }

 private:
  static bool is_continuation(char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) == 0x80U; }

  size_t after_blanks(size_t place) const {
    constexpr std::string_view no_break_space = "\xC2\xA0";  // as in text from a web page
    while (place < text_.size()) {
      if (text_[place] == '#') {
        place = std::min(text_.find_first_of("\r\n", place), text_.size());
      } else if (text_.substr(place).starts_with(no_break_space)) {
        place += no_break_space.size();
      } else if (std::string_view(" \t\r\n").find(text_[place]) != std::string_view::npos) {
        ++place;
      } else {
        break;
      }
    }
    return place;
  }

  Token token_at(size_t place, bool names_rule) const {
    const std::string_view rest = text_.substr(place);
    const auto token = [&](Token::Kind kind, size_t length) {
      return Token{kind, std::string(rest.substr(0, length)), {place, place + length}};
    };
    if (rest[0] == '"' || rest[0] == '\'') return quoted_at(place);
    if (starts_name(rest[0])) return token(Token::Kind::Name, name_length(rest, names_rule));
    if (rest.starts_with("...")) return token(Token::Kind::Name, 3);
    if (is_digit(rest[0]) || (rest[0] == '.' && rest.size() > 1 && is_digit(rest[1]))) {
      size_t length = 1;
      for (; length < rest.size(); ++length) {
        const bool in_exponent = (rest[length] == '-' || rest[length] == '+') && (rest[length - 1] | ' ') == 'e';
        if (!is_digit(rest[length]) && !starts_name(rest[length]) && rest[length] != '.' && !in_exponent) break;
      }
      return token(Token::Kind::Number, length);
    }
    for (const std::string_view symbol : {"=>", "==", "!=", "<=", ">=", "->"}) {
      if (rest.starts_with(symbol)) return token(Token::Kind::Symbol, symbol.size());
    }
    if (std::string_view("()[],:=|<>+-*/%").find(rest[0]) != std::string_view::npos)
      return token(Token::Kind::Symbol, 1);
    size_t length = 1;
    while (length < std::min<size_t>(rest.size(), 4) && is_continuation(rest[length])) ++length;
    fail({place}, "{:?} belongs only in a comment or between straight quotes", rest.substr(0, length));
  }

  Token quoted_at(size_t begin) const {
    constexpr std::string_view escapes = "\"'\\nrt";
    constexpr std::string_view meanings = "\"'\\\n\r\t";
    constexpr std::string_view digits = "0123456789abcdef";
    std::string text;
    for (size_t place = begin + 1; place < text_.size() && text_[place] != '\n' && text_[place] != '\r'; ++place) {
      if (text_[place] == text_[begin]) return {Token::Kind::Text, text, {begin, place + 1}};
      const std::string_view rest = text_.substr(place + 1);
      const auto digit = [&](size_t index) { return digits.find(static_cast<char>(rest[index] | ' ')); };
      if (text_[place] != '\\') {
        text += text_[place];
      } else if (!rest.empty() && escapes.find(rest[0]) != std::string_view::npos) {
        text += meanings[escapes.find(rest[0])];
        place += 1;
      } else if (rest.size() > 2 && rest[0] == 'x' && digit(1) < digits.size() && digit(2) < digits.size()) {
        text += static_cast<char>(digit(1) * digits.size() + digit(2));
        place += 3;
      } else {
        fail({place}, R"(a backslash is followed by a quote, \, n, r, t or xHH)");
      }
    }
    fail({begin}, "this quote is not closed in its line");
  }

  std::string_view text_;
  std::string name_;
};

}  // namespace graft::detail
