#pragma once

#include <graft/ir/model.hpp>

namespace graft {

struct Float16Options {
  /// Whether all inputs and outputs keep their types; and the names of individual ones that do.
  bool keep_io_types = false;
  List<std::string> float32_io{};
  /// Operator types (without a domain) and node names that stay in float32, with their subgraphs and callees.
  List<std::string> float32_ops{};
  List<std::string> float32_nodes{};
  /// Given the float32 model, returns the values that overflow or underflow float16. They stay in float32, with their
  /// producers and users. `graft::find_overflows` can be used here.
  std::function<Values(const Model&)> overflows{};
};

struct Float16Note {
  /// As in a Report; empty for a note on the whole model.
  std::string node;
  std::string scope;
  std::string text;
};

}  // namespace graft
