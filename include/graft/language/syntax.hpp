#pragma once
// Expressions, before they are read as patterns, replacements or conditions.

#include <array>
#include <vector>

#include <graft/language/source.hpp>
#include <graft/support/words.hpp>

namespace graft::detail {

struct Syntax {
  enum class Kind : uint8_t { Name, Number, Text, Call, QuotedCall, List, Operator };

  Kind kind = Kind::Name;
  /// The name, the number, the text, what is called, or the operator.
  std::string text;
  Span span;
  std::vector<Syntax> parts{};

  bool is(Kind wanted, std::string_view its_text) const { return kind == wanted && text == its_text; }
};

inline constexpr std::string_view keywords = "rule let version if and or not in";

class SyntaxParser {
 public:
  static constexpr size_t deepest = 100;

  explicit SyntaxParser(const Source& source) : source_(&source), tokens_(source.tokens()) {}

  const Token& next() const { return tokens_[place_]; }
  bool at_end() const { return next().kind == Token::Kind::End; }
  bool is_at(std::string_view word) const { return next().kind != Token::Kind::Text && next().text == word; }
  Token take() { return tokens_[at_end() ? place_ : place_++]; }
  bool take(std::string_view word) {
    const bool found = is_at(word);
    place_ += found ? 1 : 0;
    return found;
  }
  void expect(std::string_view word) {
    if (!take(word)) fail_for(fmt::format("`{}`", word));
  }
  [[noreturn]] void fail_for(std::string_view expected) const {
    source_->fail(next().span, "expected {}, not {}", expected,
                  at_end() ? "the end" : fmt::format("{:?}", source_->at(next().span)));
  }

  Syntax expression(size_t depth = 0) { return binary(0, depth); }

  /// After the opening bracket. An entry may be `name = expression`, and a comma may follow the last.
  std::vector<Syntax> entries(std::string_view closing, size_t depth = 0) {
    std::vector<Syntax> entries;
    while (!take(closing)) {
      Syntax entry = expression(depth + 1);
      if (take("=")) entry = joined("=", std::move(entry), expression(depth + 1));
      entries.push_back(std::move(entry));
      if (!is_at(closing) && !take(",")) fail_for(fmt::format("`,` or `{}`", closing));
    }
    return entries;
  }

 private:
  /// From the loosest to the tightest. `not` is a prefix.
  static constexpr std::array<std::string_view, 8> levels{":",   "|",    "or", "and", "not", "== != < <= > >= in",
                                                          "+ -", "* / %"};

  static Syntax joined(const std::string& symbol, Syntax left, Syntax right) {
    Syntax both{Syntax::Kind::Operator, symbol, {left.span.begin, right.span.end}};
    both.parts.push_back(std::move(left));
    both.parts.push_back(std::move(right));
    return both;
  }

  static Syntax prefixed(const Token& symbol, Syntax operand) {
    Syntax result{Syntax::Kind::Operator, symbol.text, {symbol.span.begin, operand.span.end}};
    result.parts.push_back(std::move(operand));
    return result;
  }

  void check(size_t depth) const {
    if (depth > deepest) source_->fail(next().span, "it is nested more than {} deep", deepest);
  }

  Syntax binary(size_t level, size_t depth) {
    check(depth);
    if (level == levels.size()) return operand(depth);
    if (levels[level] == "not") {
      if (!is_at("not")) return binary(level + 1, depth);
      const Token symbol = take();
      return prefixed(symbol, binary(level, depth + 1));
    }
    Syntax left = binary(level + 1, depth);
    for (size_t count = 0; next().kind != Token::Kind::Text && !at_end() && has_word(levels[level], next().text);
         ++count) {
      const std::string symbol = take().text;
      if (symbol == "|" && count > 0) {
        left.span.end = left.parts.emplace_back(binary(level + 1, depth)).span.end;
      } else {
        left = joined(symbol, std::move(left), binary(symbol == ":" ? level : level + 1, ++depth));
      }
    }
    return left;
  }

  Syntax operand(size_t depth) {
    using enum Syntax::Kind;
    check(depth);
    const bool is_symbol = next().kind == Token::Kind::Symbol && !is_at("-") && !is_at("(") && !is_at("[");
    if (at_end() || is_symbol || (next().kind == Token::Kind::Name && has_word(keywords, next().text)))
      fail_for("a name, a number or an operator's call");
    const Token token = take();
    Syntax result{token.kind == Token::Kind::Text ? Text : Name, token.text, token.span};
    if (token.kind == Token::Kind::Number) {
      result.kind = Number;
    } else if (token.kind != Token::Kind::Symbol) {
      if (take("(")) result = {result.kind == Text ? QuotedCall : Call, token.text, {}, entries(")", depth)};
    } else if (token.text == "[") {
      result = {List, {}, {}, entries("]", depth)};
    } else if (token.text == "(") {
      result = expression(depth + 1);
      expect(")");
    } else if (next().kind == Token::Kind::Number || is_at("inf")) {
      result = {Number, '-' + take().text, {}};
    } else {
      result = prefixed(token, operand(depth + 1));
    }
    if (result.is(Name, "inf")) result.kind = Number;
    result.span = {token.span.begin, tokens_[place_ - 1].span.end};
    return result;
  }

  const Source* source_;
  graft::List<Token> tokens_;
  size_t place_ = 0;
};

}  // namespace graft::detail
