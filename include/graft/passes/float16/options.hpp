#pragma once

#include <graft/ir/model.hpp>

namespace graft {

struct Float16Options {
  /// Whether all inputs and outputs keep their types; and the names of some that do.
  bool keep_io_types = false;
  List<std::string> float32_io{};
  /// Operator types, without a domain, and names of nodes that stay in float32, with any graphs or functions in them.
  List<std::string> float32_ops{};
  List<std::string> float32_nodes{};
  /// Given the float32 model, the values that are too large or small for float16. They stay in float32, with the nodes
  /// that make and read them. `graft::find_overflows` fits.
  std::function<Values(const Model&)> overflows{};
};

struct Float16Note {
  /// As in a Report; empty for a note on the whole model.
  std::string node;
  std::string scope;
  std::string text;
};

}  // namespace graft
