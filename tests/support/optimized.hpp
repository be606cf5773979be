#pragma once

#include <graft/passes/float16/options.hpp>

#include "support/models.hpp"
#include "support/runtime.hpp"

namespace graft::test {

struct Setting {
  std::string target = "ort-cpu";
  int opset = 17;
  double tolerance = float32_tolerance;
  std::vector<Feed> feeds{Feed{}};
  bool with_rules = true;
  List<std::string> skip{};
  List<std::string> assume{};
  std::optional<Float16Options> float16{};
};

/// For a test of the form that a rule writes where nothing is empty and the inputs' names tell the truth.
inline Setting with_plain_sizes(Setting setting = {}) {
  setting.assume.append({"equal-names", "non-empty"});
  return setting;
}

/// A model after `optimize` with the shipped rules, saved and loaded again. Making one checks what must always hold:
/// the result is valid ONNX, gives the same answers, comes out the same each time, and is not changed by a second run.
struct Optimized {
  Model model;
  Report report;
  std::string bytes;

  static Optimized from_text(const std::string& text, const Setting& setting = {});
  static Optimized from_bytes(const std::string& original, const Setting& setting = {});

  std::string ops() const { return ops_of(model.graph()); }
  /// The reasons of all refusals, a line each.
  std::string reasons() const;
  std::string notes() const;
};

}  // namespace graft::test
