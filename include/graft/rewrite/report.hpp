#pragma once

#include <string>

#include <graft/ir/list.hpp>

namespace graft {

/// What the rules did.
struct Report {
  struct Event {
    std::string rule;
    /// The node at the root of the match, as `Add "/to_q/Add"`.
    std::string node;
    /// The module that holds the matched nodes.
    std::string scope;
    /// Why the rule refused, or the text of a note; empty when it fired.
    std::string reason;
  };

  /// In the order in which they happened.
  List<Event> fired;
  /// The places in the final model where a pattern matches and its rule refuses or throws.
  List<Event> refused;
  /// What a rule had to tell about a rewrite, and why it refused a place that a later rule then took.
  List<Event> notes;
  size_t nodes_before = 0;
  size_t nodes_after = 0;

  size_t count(std::string_view rule) const {
    size_t total = 0;
    for (const Event& event : fired) total += event.rule == rule ? 1U : 0U;
    return total;
  }
};

}  // namespace graft
