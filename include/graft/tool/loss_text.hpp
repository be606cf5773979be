#pragma once
// What quantisation lost, for a terminal.

#include <graft/rewrite/report.hpp>
#include <graft/support/error.hpp>
#include <graft/support/map.hpp>

namespace graft::detail {

/// `layers.12.mlp` gives `layers.N.mlp`.
inline std::string without_numbers(std::string_view name) {
  std::string text;
  for (bool is_in_number = false; const char letter : name) {
    const bool is_digit = letter >= '0' && letter <= '9';
    if (!std::exchange(is_in_number, is_digit) || !is_digit) text += is_digit ? 'N' : letter;
  }
  return text;
}

/// A line for each kind of layer, with the errors of its layers in the model's order.
inline std::string loss_text(const Report& report) {
  if (report.quantized.empty()) return {};
  const auto is_narrow = [](const Report::Quantized& weight) { return weight.bits == 4; };
  const bool has_narrow = std::any_of(report.quantized.begin(), report.quantized.end(), is_narrow);
  Map<std::string, std::string> lines;
  for (const Report::Quantized& weight : report.quantized) {
    const std::string kind = escaped(without_numbers(weight.scope));
    lines.add(kind, fmt::format("  {}:", kind));
    lines[kind] += fmt::format(" {:.1f}{}", 100 * weight.error, has_narrow && !is_narrow(weight) ? "*" : "");
  }
  std::string text = fmt::format("quantised {}, which changes the answers; the error of each, in percent{}:\n",
                                 counted(report.quantized.size(), "weight"), has_narrow ? " (* has 8 bits)" : "");
  for (const std::string& line : lines.entries()) text += line + '\n';
  if (!report.agreement) return text;
  const auto& [error, tokens, same, has_given_inputs] = *report.agreement;
  text += fmt::format("on {} inputs, that moves the first output by {:.1e}", has_given_inputs ? "the given" : "random",
                      error);
  if (tokens > 0) text += fmt::format(", and the top token is the same at {} of {} places", same, tokens);
  return text + '\n';
}

}  // namespace graft::detail
