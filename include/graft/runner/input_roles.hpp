#pragma once
// Infers the role of each model input from its uses, or failing that from conventional names.

#include <graft/analysis/layout.hpp>
#include <graft/ir/model.hpp>

namespace graft::detail {

struct InputRole {
  enum class Kind : uint8_t {
    Data,
    /// Indices into a table of `size` rows.
    Indices,
    /// A padding mask `[batch, length]`: 1 for a real token.
    Padding,
    /// Any other mask of zeros and ones.
    Mask,
    Positions,
    /// A KV cache. `size` is the index of its length axis.
    Past,
    /// GroupQueryAttention's seqlens_k and total_sequence_length.
    LastSlots,
    TotalLength,
    /// A single bool.
    Switch,
  };

  Value input;
  Kind kind = Kind::Data;
  int64_t size = 0;
  /// The channels that a convolution needs on axis 1; 0 if none reads it.
  int64_t channels = 0;
  /// For Padding: its length is not shared with another input, so it covers the past and the new tokens.
  bool spans_past = false;
};

/// The uses of `value`, followed through nodes that pass its elements on, and with `through_arithmetic` through
/// arithmetic too.
inline List<Use> uses_downstream(Value value, bool through_arithmetic = false) {
  constexpr size_t most_values = 256;
  List<std::string_view> passing{"Cast", "CastLike", "Identity", "Slice", "Split", "Clip", "Tile"};
  if (through_arithmetic) passing.append({"Mul", "Div", "Add", "MatMul", "Einsum", "Concat"});
  List<Use> uses;
  Values values{value};
  for (size_t next = 0; next < values.size() && next < most_values; ++next) {
    for (const Use& use : values[next]->uses()) {
      Node node = uses.push_back(use).node;
      Value follower = nullptr;
      if (node->callee && use.index < node->callee->inputs().size()) follower = node->callee->inputs()[use.index];
      const bool passes =
          passing.contains(node->op) ? use.index == 0 || through_arithmetic : is_view(node) && use.index == 0;
      if (passes || (node->is("Where") && use.index > 0)) follower = node->output();
      if (follower && !values.contains(follower)) values.push_back(follower);
    }
  }
  return uses;
}

inline bool name_has(Value input, std::string_view word) {
  std::string name = input->name;
  for (char& letter : name) letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  return name.find(word) != std::string::npos;
}

inline bool is_named_as_ids(Value input) { return name_has(input, "ids") || name_has(input, "label"); }

/// The axis along which a KV cache grows; 0 if the input is not a cache.
inline int64_t past_axis(Value input) {
  if (!is_float(input->type()) || input->rank() < 3) return 0;
  const auto rank = std::ssize(input->shape());
  bool is_past = name_has(input, "past") && !name_has(input, "encoder");
  for (const Use& use : uses_downstream(input)) {
    if (role_of(use) == Parameter::Role::Past) return rank - 2;
    if (!use.node->is("Concat") || use.index != 0 || !use.node->output()->has_shape()) continue;
    const Attribute* axis = use.node->find_attribute("axis");
    if (!axis || axis->ints.size() != 1) continue;
    const Dim& joined = use.node->input(0)->dim(axis->ints[0]);
    is_past = is_past || (joined != input->dim(0) && joined != input->dim(-1) && input->shape().contains(joined) &&
                          (!joined.is_constant() || joined == input->dim(-2)));
  }
  for (int64_t axis = rank - 2; is_past && axis > 0; --axis) {
    if (!input->dim(axis).is_constant()) return axis;
  }
  return is_past ? rank - 2 : 0;
}

inline InputRole input_role(Value input) {
  using enum InputRole::Kind;
  InputRole role{input};
  const bool is_real = is_float(input->type());
  for (const Use& use : uses_downstream(input)) {
    Node node = use.node;
    if (role_of(use) == Parameter::Role::LastSlots) return {input, LastSlots};
    if (role_of(use) == Parameter::Role::TotalLength) return {input, TotalLength};
    if (node->is("Conv") && node->input(0)->facts.shape == input->shape() && use.index == 0 && input->rank() > 2 &&
        node->input(1)->has_shape() && node->input(1)->rank() > 1)
      role.channels = node->input(1)->dim(1).constant().value_or(0) * int_attribute(node, "group", 1);
    if (!node->op_type().starts_with("Gather") || node->is("GatherND") || use.index != 1 || is_real ||
        !node->input(0)->has_shape())
      continue;
    const Attribute* axis = node->find_attribute("axis");
    const int64_t rows = node->input(0)->dim(axis && axis->ints.size() == 1 ? axis->ints[0] : 0).constant().value_or(1);
    role.size = role.kind == Indices ? std::min(role.size, rows) : rows;
    role.kind = Indices;
  }
  if (input->type() == ElementType::Bool && product(input->shape()) == 1) return {input, Switch};
  if (name_has(input, "mask") || input->type() == ElementType::Bool)
    return {input, input->rank() == 2 ? Padding : Mask};
  if (const int64_t axis = past_axis(input)) return {input, Past, axis};
  if (is_real || input->rank() == 0) return role;
  bool is_position = name_has(input, "position");
  for (const Use& use : role.kind == Data && input->rank() > 1 ? uses_downstream(input, true) : List<Use>{})
    is_position = is_position || use.node->is("Sin") || use.node->op_type() == "RotaryEmbedding";
  if (is_position) return {input, Positions};
  return role.kind == Data && input->rank() == 2 && !is_named_as_ids(input) ? InputRole{input, Padding} : role;
}

/// Whether the axis is declared dynamic, whatever size inference gives it.
inline bool is_open_axis(Value input, size_t axis) {
  return !input->tensor && input->declared.shape && !input->declared.shape->at(axis).is_constant();
}

/// The roles of all inputs whose rank is known.
struct Interface {
  List<InputRole> roles;
  /// An input with an entry for each new token on axis 1; or null.
  Value tokens = nullptr;

  /// Whether axes with the same name get the same size, which is what most files intend.
  bool follows_names;
  bool has_growing_cache = false;

  explicit Interface(const Graph& graph, bool by_name = true) : follows_names(by_name) {
    using enum InputRole::Kind;
    for (Value input : graph.inputs()) {
      if (input->has_shape()) roles.push_back(input_role(input));
    }
    for (const auto kind : {Positions, Indices, Data}) {
      for (const InputRole& role : roles) {
        if (!tokens && role.kind == kind && role.input->rank() == (kind == Data ? 3 : 2)) tokens = role.input;
      }
    }
    // If some cache grows, a fixed-size one is a recurrent layer's state, and says nothing about the length.
    const auto grows = [](const InputRole& role) {
      return role.kind == Past && !role.input->dim(role.size).is_constant();
    };
    has_growing_cache = std::any_of(roles.begin(), roles.end(), grows);
    for (InputRole& role : roles) {
      if (has_growing_cache && role.kind == Past && !grows(role)) role.kind = Data;
    }
    for (InputRole& mask : roles) {
      // A matrix not named as a mask counts as one only beside tokens: as data, mostly ones would test little.
      const bool is_guess = mask.kind == Padding && !name_has(mask.input, "mask");
      if (is_guess && (!tokens || !shares_axis(mask.input, 0, tokens))) mask.kind = Data;
      mask.spans_past = mask.kind == Padding && !name_has(mask.input, "encoder");
      for (const InputRole& other : roles) {
        const bool is_shared = mask.spans_past && other.kind != Padding && other.kind != Mask &&
                               !mask.input->dim(1).is_constant() && shares_axis(mask.input, 1, other.input);
        if (is_shared) mask.spans_past = false;
      }
    }
  }

  bool shares_axis(Value input, size_t axis, Value other) const {
    const Shape names = input->declared.shape.value_or(Shape{});
    return other->shape().contains(input->shape()[axis]) ||
           (follows_names && axis < names.size() && other->declared.shape.value_or(Shape{}).contains(names[axis]));
  }

  const InputRole* first(InputRole::Kind kind) const {
    for (const InputRole& role : roles) {
      if (role.kind == kind) return &role;
    }
    return nullptr;
  }
};

}  // namespace graft::detail
