#pragma once

#include <string>

#include <fmt/format.h>

#include <graft/support/list.hpp>

namespace graft::detail {

/// A line for each row, with two spaces between columns. A row's last cell widens no column, so it may be a heading.
inline std::string in_columns(const List<List<std::string>>& rows) {
  List<size_t> widths;
  for (const List<std::string>& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t index = 0; index + 1 < row.size(); ++index) widths[index] = std::max(widths[index], row[index].size());
  }
  std::string text;
  for (const List<std::string>& row : rows) {
    for (size_t index = 0; index + 1 < row.size(); ++index) text += fmt::format("{:{}}  ", row[index], widths[index]);
    text += row.back() + '\n';
  }
  return text;
}

}  // namespace graft::detail
