#pragma once
// The names of the standard's and ONNX Runtime's operators and attributes, for checks at compile time. Unlike the
// records, a row covers all opsets at once.

#include <graft/ir/attribute.hpp>
#include <graft/support/nearest_name.hpp>
#include <graft/support/words.hpp>

namespace graft::detail {

struct NameRow {
  std::string_view op;
  size_t least_inputs;
  size_t most_inputs;
  /// `name:kind`, between spaces. A name comes twice if its kind has changed.
  std::string_view attributes;

  /// ONNX Runtime gains attributes faster than this table, so only a near miss is an error there.
  constexpr bool is_complete() const { return !op.starts_with("com.microsoft::"); }

  /// The attribute's newest kind; empty if it has no such attribute.
  constexpr std::string_view kind_of(std::string_view name) const {
    std::string_view kind;
    for (std::string_view rest = attributes; !rest.empty();) {
      std::string_view entry = take_word(rest);
      if (take_word(entry, ':') == name) kind = entry;
    }
    return kind;
  }
};

#include <graft/schema/operator_names.inc>

/// In front of an operator's name: take the rest literally, and do not check it.
inline constexpr char verbatim_mark = '=';

constexpr std::string_view without_mark(std::string_view op) {
  return op.substr(op.starts_with(verbatim_mark) ? 1 : 0);
}

constexpr const NameRow* find_name_row(std::string_view op) {
  size_t low = 0;
  for (size_t high = name_rows.size(); low < high;) {
    const size_t middle = (low + high) / 2;
    if (name_rows[middle].op == op) return &name_rows[middle];
    if (name_rows[middle].op < op) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return nullptr;
}

constexpr bool has_domain(std::string_view op) {
  for (size_t index = 1; index < op.size(); ++index) {
    if (op[index - 1] == ':' && op[index] == ':') return true;
  }
  return false;
}

/// Keeps the candidate that is nearest to a name.
struct NearestName {
  std::string_view typed;
  std::string_view name{};
  size_t distance = SIZE_MAX;

  /// `compared` is the part of the candidate that was meant to be typed.
  constexpr void offer(std::string_view candidate, std::string_view compared) {
    const size_t apart = std::max(typed.size(), compared.size()) - std::min(typed.size(), compared.size());
    const size_t found = apart < distance ? typing_distance(typed, compared) : apart;
    if (found < distance) *this = {typed, candidate, found};
  }
  constexpr bool is_typo() const { return distance <= 1; }
};

/// The operator that was probably meant; empty if the name is right. In the standard's domain, any unknown name is
/// wrong. Elsewhere it is taken for the user's own, unless it is one typo away from ONNX Runtime's.
constexpr std::string_view correction_of_operator(std::string_view op) {
  constexpr std::string_view microsoft = "com.microsoft::";
  if (op.starts_with(verbatim_mark) || op.starts_with("::") || find_name_row(op)) return {};
  const bool is_qualified = has_domain(op);
  NearestName nearest{op, {}, is_qualified ? 2 : SIZE_MAX};
  for (const NameRow& row : name_rows) {
    if (!is_qualified || !row.is_complete()) nearest.offer(row.op, row.op);
    if (!is_qualified && !row.is_complete()) nearest.offer(row.op, row.op.substr(microsoft.size()));
  }
  return nearest.name;
}

/// Likewise. It is `(none)` for an operator without attributes.
constexpr std::string_view correction_of_attribute(const NameRow& row, std::string_view name) {
  if (!row.kind_of(name).empty()) return {};
  NearestName nearest{name, "(none)"};
  for (std::string_view rest = row.attributes; !rest.empty();) {
    std::string_view entry = take_word(rest);
    const std::string_view known = take_word(entry, ':');
    nearest.offer(known, known);
  }
  return row.is_complete() || nearest.is_typo() ? nearest.name : std::string_view();
}

}  // namespace graft::detail
