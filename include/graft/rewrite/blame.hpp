#pragma once
// Builds the report entry for a match, and finds the node to blame for a refusal.

#include <graft/rewrite/report.hpp>
#include <graft/rewrite/staging.hpp>

namespace graft::detail {

inline void lay_at(Node node, Report::Event& event) {
  constexpr size_t most = 32;  // a node that CSE merged across all layers has many
  event.node = node->describe();
  event.at_fault = node->provenance.sources;
  event.at_fault.truncate(most);
  event.origins_at_fault = node->provenance.origins;
  event.origins_at_fault.truncate(most);
}

inline Report::Event event_for(std::string_view rule, Value root, const List<Node>& matched) {
  Report::Event event{std::string(rule), root->producer()->describe(), scope_of(matched), {}};
  for (Node node : matched) {
    if (!node->provenance.sources.empty()) event.matched.push_back(node->provenance.sources[0]);
    if (!node->provenance.origins.empty()) event.matched_origins.push_back(node->provenance.origins[0]);
  }
  return event;
}

/// Walks upstream from `value` to the first value whose shape is unknown.
inline Value where_shapes_end(Value value) {
  constexpr size_t farthest = 10'000;
  for (size_t steps = 0; value->producer() && steps < farthest; ++steps) {
    Value earlier = nullptr;
    for (Value input : value->producer()->inputs())
      earlier = !earlier && input && !input->has_shape() ? input : earlier;
    if (!earlier) break;
    value = earlier;
  }
  return value;
}

inline std::string why_shapeless(Value value) {
  Node node = value->producer();
  if (!node) return fmt::format("the input {:?} has no declared shape", value->name);
  if (!has_shape_rule(node)) return "no shape is known or declared for its result";
  List<std::string> inputs;
  for (Value input : node->inputs()) {
    if (input && input->has_shape()) inputs.push_back(shape_and_origin(input));
  }
  return "no shape follows for its result from " + listed(inputs, "and");
}

/// The text of an unknown size is `?` and a serial number.
inline constexpr size_t serial_digits = 12;

inline size_t find_unknown(std::string_view text, size_t from = 0) {
  for (size_t mark = text.find('?', from); mark != text.npos; mark = text.find('?', mark + 1)) {
    const std::string_view serial = text.substr(mark + 1, serial_digits);
    if (serial.size() == serial_digits && serial.find_first_not_of("0123456789") == text.npos) return mark;
  }
  return text.npos;
}

inline std::string with_plain_unknowns(std::string text) {
  for (size_t mark = find_unknown(text); mark != text.npos; mark = find_unknown(text, mark + 1))
    text.erase(mark + 1, serial_digits);
  return text;
}

/// The first node up from `last` whose result has the first unknown size that `text` mentions; or null.
inline Node where_size_is_lost(std::string_view text, Node last) {
  constexpr size_t farthest = 2'000;
  const size_t mark = find_unknown(text);
  if (mark == text.npos || !last) return nullptr;
  const auto has_it = [name = text.substr(mark, serial_digits + 1)](Value value) {
    return value &&
           (to_string(value->facts.shape.value_or(Shape{})) + to_string(value->facts.elements.value_or(Shape{})))
                   .find(name) != std::string::npos;
  };
  List<Node> pending{last};
  Set<Node> seen;
  for (size_t next = 0; next < std::min(pending.size(), farthest); ++next) {
    Node node = pending[next];
    if (std::any_of(node->outputs().begin(), node->outputs().end(), has_it) &&
        std::none_of(node->inputs().begin(), node->inputs().end(), has_it))
      return node;
    for (Value input : node->inputs()) {
      if (input && input->producer() && seen.add(input->producer())) pending.push_back(input->producer());
    }
  }
  return nullptr;
}

/// Sets the event's reason, and its node if the error names one.
inline void blame(const Error& error, const Staging* staging, Report::Event& event) {
  event.reason = error.what();
  Node node = nullptr;
  const auto* laid = dynamic_cast<const NodeError*>(&error);
  if (laid) node = laid->culprit.node;
  if (const auto* unknown = dynamic_cast<const UnknownShape*>(&error)) {
    Value first = where_shapes_end(unknown->value);
    node = first->producer();
    event.reason = fmt::format("{}, and {} needs shapes", why_shapeless(first), event.rule);
  }
  // A node that the rule staged is not in the user's file, unless it is a copy, so the blame moves upstream.
  while (node && staging && node->written_as.empty() && node->output() && staging->is_staged(node->output()))
    node = node->input(0) ? node->input(0)->producer() : nullptr;
  if (Node origin =
          where_size_is_lost(event.reason, staging && !staging->matched().empty() ? staging->matched()[0] : node)) {
    event.reason = fmt::format("a size of its result, ?, is known only at run time, so at {}: {}",
                               node ? node->describe() : event.node, event.reason);
    node = origin;
  }
  event.reason = with_plain_unknowns(event.reason);
  if (node) lay_at(node, event);
  if (laid && node == laid->culprit.node) event.input_at_fault = laid->culprit.input;
}

}  // namespace graft::detail
