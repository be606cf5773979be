#pragma once
// Numbers and texts of the rules language, in both directions.

#include <cmath>

#include <graft/language/syntax.hpp>
#include <graft/pattern/term.hpp>
#include <graft/support/parse_integer.hpp>
#include <graft/support/parse_real.hpp>

namespace graft::detail {

inline std::optional<ElementType> type_named(std::string_view name) {
  for (size_t index = 1; index < element_traits.size(); ++index) {
    if (element_traits[index].name == name) return static_cast<ElementType>(index);
  }
  return std::nullopt;
}

/// The number that a name stands for in an attribute.
inline std::optional<int64_t> number_named(std::string_view name) {
  if (has_word("true True false False", name)) return has_word("true True", name) ? 1 : 0;
  const auto type = type_named(name);
  return type ? std::optional(static_cast<int64_t>(*type)) : std::nullopt;
}

inline Literal read_number(const Syntax& number, const Source& source) {
  if (number.is(Syntax::Kind::Operator, "/"))
    return read_number(number.parts[0], source).real / read_number(number.parts[1], source).real;
  if (number.kind != Syntax::Kind::Number) source.fail(number.span, "expected a number");
  if (number.text == "inf" || number.text == "-inf") return number.text == "inf" ? HUGE_VAL : -HUGE_VAL;
  if (const auto integer = parse_integer(number.text)) return *integer;
  const auto real = number.text.find_first_of(".eE") != std::string::npos ? parse_real(number.text) : std::nullopt;
  if (!real) source.fail(number.span, "{:?} is no 64-bit number", number.text);
  return *real;
}

inline Literal read_literal(const Syntax& value, const Source& source) {
  if (const auto number = value.kind == Syntax::Kind::Name ? number_named(value.text) : std::nullopt) return *number;
  if (value.kind != Syntax::Kind::Text) {
    const Literal number = read_number(value, source);
    if (std::isnan(number.real)) source.fail(value.span, "this is NaN, which equals nothing");
    return number;
  }
  if (value.text.size() > Literal::longest_text || value.text.find('\0') != std::string::npos)
    source.fail(value.span, "the text of an attribute has at most {} bytes, and none is 0", Literal::longest_text);
  Literal text("");
  value.text.copy(text.text.data(), Literal::longest_text);
  return text;
}

/// What a terminal would not show as itself becomes `\xHH`.
inline std::string quoted_text(std::string_view text) {
  std::string quoted = "\"";
  const bool is_printable = escaped(text) == text;
  for (const char letter : text) {
    if (letter == '"' || letter == '\\') quoted += '\\';
    const bool is_kept = is_printable || (letter >= ' ' && letter <= '~');
    quoted += is_kept ? std::string(1, letter) : fmt::format("\\x{:02x}", static_cast<uint8_t>(letter));
  }
  return quoted + '"';
}

inline std::string literal_source(const Literal& literal) {
  if (literal.kind == Literal::Kind::Text) return quoted_text(literal.text.data());
  if (literal.kind == Literal::Kind::Integer) return std::to_string(literal.integer);
  const std::string text = fmt::format("{}", literal.real);
  return text.find_first_of(".ei") == std::string::npos ? text + ".0" : text;
}

/// Whether a capture or attribute of this name can be written without quotes.
inline bool is_plain_name(std::string_view name) {
  return !name.empty() && name_length(name) == name.size() && !is_capital(name[0]) && !has_word(keywords, name) &&
         !has_word("_ it none inf", name) && !number_named(name);
}

inline std::string name_source(std::string_view name) {
  return is_plain_name(name) ? std::string(name) : quoted_text(name);
}

/// An operator without a domain starts with a capital, and the language's own words do not.
inline bool is_plain_operator(std::string_view op) {
  return !op.empty() && name_length(op) == op.size() && (is_capital(op[0]) || op.find("::") != std::string_view::npos);
}

}  // namespace graft::detail
