#pragma once
// Decides which nodes and ports stay in float32 for reasons other than range.

#include <graft/passes/float16/flow.hpp>
#include <graft/passes/float16/options.hpp>

namespace graft::detail::half {

struct Plan {
  Flow flow;
  std::unordered_set<Node> kept{};
  std::unordered_set<const Port*> kept_ports{};
  List<Float16Note> notes{};

  bool is_half(Node node) const { return !kept.contains(node) && can_be_half(node); }

  /// An inner port stays in float32 for a single number, such as a counter, and for a value computed in float32.
  bool is_half(const Port* port) const {
    if (!port || kept_ports.contains(port)) return false;
    for (const Use& entry : port->owners.empty() ? List<Use>{} : port->entries) {
      Value value = entry.node->input(entry.index);
      if (is_single(value) || (value->producer() && !flow.port_out_of(value) && !is_half(value))) return false;
    }
    return true;
  }

  /// Whether a float32 value will be made in float16.
  bool is_half(Value value) const {
    if (const Port* port = flow.port_out_of(value)) return is_half(port);
    return value->producer() && converts_output(value) && is_half(value->producer());
  }

  /// Whether a float32 input will be read in float16.
  bool is_half(const Use& use) const {
    if (const Port* port = flow.port_into(use)) return is_half(port);
    return converts_input(use.node, use.index) && is_half(use.node);
  }
};

inline void keep_asked(Plan& plan, const Float16Options& options, const std::function<bool(Node)>& is_asked) {
  const List<Node>& nodes = plan.flow.nodes();
  std::unordered_set<const Graph*> bodies;
  for (bool grew = true; std::exchange(grew, false);) {
    for (size_t index = nodes.size(); index-- > 0;) {
      Node node = nodes[index];
      if (!bodies.contains(node->graph()) && !is_asked(node)) continue;
      plan.kept.insert(node);
      for (const Graph* nested : node->subgraphs()) bodies.insert(nested);
      grew = (node->callee && bodies.insert(node->callee).second) || grew;
    }
  }
  for (const Port& port : plan.flow.ports()) {
    bool is_kept = port.owners.empty() && (options.keep_io_types || options.float32_io.contains(port.name));
    for (Node owner : port.owners) is_kept = is_kept || plan.kept.contains(owner);
    if (is_kept) plan.kept_ports.insert(&port);
  }
}

/// Whether each float32 input is a constant or made by one of `nodes`.
inline bool reads_only(Node node, const std::unordered_set<Node>& nodes) {
  for (Value input : node->inputs()) {
    if (is_float32(input) && !input->constant() && !nodes.contains(input->producer())) return false;
  }
  return true;
}

/// The inputs that are coordinates, sizes or indices, though they are floats.
inline Values coordinates_of(Node node) {
  Values coordinates;
  for (size_t index = 0; index < node->inputs().size(); ++index) {
    if (role_of({node, index}) == Parameter::Role::Coordinates) coordinates.push_back(node->input(index));
  }
  return coordinates;
}

/// Keeps the nodes that compute `values`, back to the layers or inputs that they come from.
inline std::unordered_set<Node> keep_upstream(Plan& plan, const Values& values) {
  const auto passes = [](Node node) { return !is_layer(node) && is_float32(node->output()); };
  auto found = plan.flow.upstream(values, passes, [&](const Port& port) { plan.kept_ports.insert(&port); });
  plan.kept.insert(found.begin(), found.end());
  return found;
}

/// Angles, coordinates and integers need more than float16's eleven bits of precision. For the last two, the model
/// inputs that they come from stay in float32 too.
inline void keep_precise(Plan& plan) {
  Values angles;
  Values exact;
  std::unordered_set<Node> counts;
  for (Node node : plan.flow.nodes()) {
    if (node->is("Range") || (node->is("Cast") && is_integer(node->input(0)->type()))) counts.insert(node);
    bool has_count = false;
    for (Value input : node->inputs())
      has_count = has_count || (is_float32(input) && counts.contains(input->producer()));
    has_count = has_count && !is_layer(node) && reads_only(node, counts);
    if (has_count) counts.insert(node);

    const bool compares = has_count && node->output() && node->output()->type() == ElementType::Bool;
    const bool is_angular = is_one_of(node, {"Sin", "Cos", "Tan"});
    if (compares || is_angular || (node->is("Cast") && is_integer(node->output()->type())) ||
        is_one_of(node, {"Floor", "Ceil", "Round", "Mod", "Range"})) {
      plan.kept.insert(node);
      (is_angular ? angles : exact).append(node->inputs());
    }
    exact.append(coordinates_of(node));
  }
  keep_upstream(plan, angles);
  for (Node node : keep_upstream(plan, exact)) exact.append(node->inputs());
  for (const Port& port : plan.flow.ports()) {
    if (port.entries.empty() && exact.contains(port.exits[0]) && plan.kept_ports.insert(&port).second) {
      plan.notes.push_back(
          {"", "", fmt::format("{:?} stays in float32, as it is read as whole numbers or coordinates", port.name)});
    }
  }
}

/// A quotient of two small numbers is ordinary in float32, and 0/0 or infinite in float16.
inline void keep_quotients(Plan& plan) {
  for (Node node : plan.flow.nodes()) {
    if (!divisor_of(node)) continue;
    plan.kept.insert(node);
    keep_upstream(plan, {divisor_of(node)});
  }
}

/// A Cast cannot be put on a function input that some call omits.
inline void keep_optional_arguments(Plan& plan) {
  Values optional;
  for (Node call : plan.flow.nodes()) {
    for (size_t index = 0; call->callee && index < call->callee->inputs().size(); ++index) {
      if (!call->input(index)) optional.push_back(call->callee->inputs()[index]);
    }
  }
  for (size_t next = 0; next < optional.size(); ++next) {
    if (const Port* port = plan.flow.port_out_of(optional[next])) plan.kept_ports.insert(port);
    for (const auto& [reader, index] : optional[next]->uses()) {
      const Graph* body = reader->callee;
      if (!body) plan.kept.insert(reader);
      if (body && index < body->inputs().size() && !optional.contains(body->inputs()[index]))
        optional.push_back(body->inputs()[index]);
    }
  }
}

/// Scalar arithmetic gains nothing from float16, and runtimes expect a DequantizeLinear right next to its layer.
inline void keep_unprofitable(Plan& plan) {
  for (Node node : plan.flow.nodes()) {
    bool all_single = node->output() && is_single(node->output());
    for (Value input : node->inputs()) {
      all_single = all_single && (!input || is_single(input));
      if (input && input->producer() && input->producer()->is("DequantizeLinear")) plan.kept.insert(node);
    }
    if (all_single) plan.kept.insert(node);
  }
}

/// What the model's author upcast from float16 stays in float32, up to the next layer with weights.
inline void keep_upcast(Plan& plan) {
  std::unordered_set<Node> upcast;
  for (Node node : plan.flow.nodes()) {
    bool follows = node->is("Cast") && node->input(0)->type() == ElementType::Float16;
    bool has_weights = false;
    for (Value input : node->inputs()) {
      follows = follows || (is_float32(input) && upcast.contains(input->producer()));
      has_weights = has_weights || (input && input->constant() && use_of(node) == Float16Use::SumsProducts);
    }
    if (follows && !has_weights && is_float32(node->output())) upcast.insert(node);
  }
  plan.kept.merge(upcast);
}

/// A data-movement node between two float32 nodes stays in float32: converting it only adds rounding and two Casts.
inline void keep_movement(Plan& plan) {
  constexpr size_t small_table = 4096;
  List<Node> candidates;
  for (Node node : plan.flow.nodes()) {
    bool from_wide = use_of(node) == Float16Use::MovesData && plan.is_half(node);
    for (Value input : node->inputs()) {
      if (from_wide && is_float32(input))
        from_wide = input->constant() ? input->constant()->count() <= small_table : !plan.is_half(input);
    }
    if (from_wide) plan.kept.insert(candidates.push_back(node));
  }
  while (!candidates.empty()) {
    Node node = candidates.pop_back();
    bool to_wide = node->is("Concat") && node->input(0) != node->inputs().back();  // one Cast then serves all
    for (Value output : node->outputs()) {
      for (const Use& use : output ? output->uses() : List<Use>{})
        to_wide = to_wide || (!plan.is_half(use) && !takes_any_type(use.node));
    }
    if (!to_wide) plan.kept.erase(node);
  }
}

}  // namespace graft::detail::half
