#pragma once
// The kinds of input that two models are compared on: typical ones, and edge cases that break rewrites.

#include <graft/ir/named_sizes.hpp>
#include <graft/runner/input_roles.hpp>

namespace graft::detail {

/// A set of dynamic input axes.
using Axes = List<std::pair<Value, size_t>>;

struct Scenario {
  enum class Step : uint8_t { Prompt, Chunk, Decode };
  /// How the last row is padded.
  enum class Padded : uint8_t { No, Right, Left, Wholly };
  /// What a mask contains in place of zeros and ones.
  enum class MaskValues : uint8_t { Binary, BelowOne, AboveOne, Additive };
  enum class Empty : uint8_t { No, Rows, Tokens, Lengths };

  std::string name;
  Step step = Step::Prompt;
  Padded padded = Padded::No;
  int64_t batch = 2;
  /// A bit for each Switch.
  unsigned switches = 0;
  MaskValues mask_values = MaskValues::Binary;
  /// Scales float data.
  double scale = 1;
  bool has_any_positions = false;
  Empty empty = Empty::No;
  /// These axes get size 1 if `broadcasts` is set, and otherwise grow by one.
  Axes resized{};
  bool broadcasts = false;
  /// The second model may fail on it, but must not give different outputs.
  bool may_refuse = false;
};

/// What a comparison leaves out, because the models record an assumption or round to 16 bits.
struct Exclusions {
  List<std::string> assumptions{};
  bool is_half = false;
  /// Whether the second model has a fused attention operator or RotaryEmbedding. Some of those reject an empty batch.
  bool has_fused_attention = false;

  bool assumes(std::string_view name) const { return assumptions.contains(std::string(name)); }
  /// An assumption from a user's rule, which may exclude any input; empty if there is none.
  std::string unknown_assumption() const {
    for (const std::string& name : assumptions) {
      if (name != "right-padding" && name != "non-empty" && name != equal_names) return name;
    }
    return {};
  }
  /// Otherwise, a rule that leaves padded tokens unspecified counts as changing the outputs.
  bool may_skip_padding() const { return is_half || assumes("right-padding") || !unknown_assumption().empty(); }
};

/// Left padding makes fully masked rows. With 16 bits those are exempt, but a fixed-size cache hides which they are.
inline bool may_pad_left(const Interface& interface, const Exclusions& exclusions) {
  const bool has_fixed_cache = interface.first(InputRole::Kind::Past) && !interface.has_growing_cache;
  return interface.first(InputRole::Kind::Padding) && !exclusions.assumes("right-padding") &&
         !(exclusions.is_half && has_fixed_cache);
}

inline List<Scenario> ordinary_scenarios(const Interface& interface, const Exclusions& exclusions) {
  using enum Scenario::Step;
  using enum Scenario::Padded;
  const bool is_padded = interface.first(InputRole::Kind::Padding) != nullptr;
  const bool pads_left = may_pad_left(interface, exclusions);
  const bool is_cached = interface.first(InputRole::Kind::Past) != nullptr;
  List<Scenario> all{{is_cached ? "a prompt" : "a batch"}};
  if (is_padded) all.push_back({"padded on the right", Prompt, Right});
  if (pads_left) all.push_back({"padded on the left", Prompt, Left});
  if (is_cached) all.append({{"a chunk", Chunk, No, 1, ~0U}, {"one token", Decode, No, 2, ~0U}});
  if (is_cached && pads_left) all.push_back({"one token after padding", Decode, Left, 2, ~0U});
  if (!is_cached) all.push_back({"one row", Prompt, No, 1});
  unsigned combinations = 1;
  for (const InputRole& role : interface.roles)
    combinations *= role.kind == InputRole::Kind::Switch && combinations < 8 ? 2 : 1;
  for (unsigned bits = 1; bits < combinations; ++bits)
    all.push_back({fmt::format("switches {:b}", bits), Prompt, No, 2, bits});
  return all;
}

/// Each dynamic axis alone, and together with the axes that the operators force to be equal to it. A decoder's KV
/// caches count as one input, and so does any large family of similar inputs.
inline List<Axes> axis_groups(const Interface& interface) {
  constexpr size_t most_alike = 3;
  List<Axes> groups;
  const auto add = [&](const Axes& axes) {
    if (!groups.contains(axes)) groups.push_back(axes);
  };
  for (const InputRole& role : interface.roles) {
    for (size_t axis = 0; !role.input->tensor && axis < role.input->rank(); ++axis) {
      if (!is_open_axis(role.input, axis)) continue;
      Axes alike;
      Axes equal;
      for (const InputRole& other : interface.roles) {
        if (other.kind == role.kind && other.input->type() == role.input->type() &&
            other.input->rank() == role.input->rank() && is_open_axis(other.input, axis))
          alike.push_back({other.input, axis});
        for (size_t index = 0; index < other.input->rank(); ++index) {
          if (is_open_axis(other.input, index) && other.input->shape()[index] == role.input->shape()[axis])
            equal.push_back({other.input, index});
        }
      }
      const bool is_one_of_many = role.kind == InputRole::Kind::Past || alike.size() > most_alike;
      add(is_one_of_many ? alike : Axes{{role.input, axis}});
      if (equal.size() > (is_one_of_many ? alike.size() : 1) && equal[0].first == role.input) add(equal);
    }
  }
  return groups;
}

inline void add_mask_scenarios(const Interface& interface, List<Scenario>& all) {
  using enum Scenario::MaskValues;
  const InputRole* mask = nullptr;
  for (const InputRole& role : interface.roles) {
    const bool is_mask = role.kind == InputRole::Kind::Padding || role.kind == InputRole::Kind::Mask;
    if (is_mask && (!mask || mask->input->type() == ElementType::Bool)) mask = &role;
  }
  if (!mask) return;
  all.push_back({.name = "a row that sees no key", .padded = Scenario::Padded::Wholly});
  if (mask->input->type() == ElementType::Bool) return;
  all.append({{.name = "mask values below 1", .mask_values = BelowOne},
              {.name = "mask values above 1", .mask_values = AboveOne}});
  if (is_float(mask->input->type()))
    all.push_back({.name = "an additive mask", .padded = Scenario::Padded::Wholly, .mask_values = Additive});
}

/// Edge cases that the original need not accept. Where it does, the second model must too.
inline List<Scenario> hostile_scenarios(const Interface& interface, const Exclusions& exclusions) {
  constexpr size_t most_groups = 16;
  using enum Scenario::Empty;
  const bool is_cached = interface.first(InputRole::Kind::Past) != nullptr;
  const Scenario usual = is_cached ? Scenario{"a chunk of two rows", Scenario::Step::Chunk, {}, 2, ~0U} : Scenario{};
  // Small inputs expose a norm's epsilon, and tame a model that is chaotic on typical ones.
  List<Scenario> all{{.name = "small numbers", .scale = 0.1}};
  if (!exclusions.unknown_assumption().empty()) return all;
  const auto add = [&](std::string name) -> Scenario& {
    all.push_back(usual).name = std::move(name);
    return all.back();
  };
  if (is_cached) all.push_back(usual).may_refuse = exclusions.assumes("right-padding");
  if (exclusions.assumes("right-padding")) return all;
  if (is_cached && may_pad_left(interface, exclusions)) add("a chunk after padding").padded = Scenario::Padded::Left;
  if (!exclusions.is_half) add_mask_scenarios(interface, all);
  if (interface.first(InputRole::Kind::Positions))
    all.push_back({.name = "positions in any order", .has_any_positions = true});
  for (const auto& [name, empty] : {std::pair{"no rows", Rows}, {"no tokens", Tokens}, {"no other lengths", Lengths}}) {
    if (!exclusions.assumes("non-empty")) add(name).empty = empty;
  }
  List<Axes> groups = axis_groups(interface);
  groups.truncate(std::min(groups.size(), most_groups));
  for (const Axes& axes : groups) {
    const auto has_mask = [&](const InputRole& role) {
      return role.kind == InputRole::Kind::Padding && axes.contains({role.input, 1});
    };
    // A model may pad a short mask with zeros, and then has fully masked rows.
    if (exclusions.is_half && std::any_of(interface.roles.begin(), interface.roles.end(), has_mask)) continue;
    const std::string place = fmt::format("axis {} of {:?}{}", axes[0].second, axes[0].first->name,
                                          axes.size() > 1 ? fmt::format(" and {} more", axes.size() - 1) : "");
    const Facts& declared = axes[0].first->declared;
    const bool is_fixed = declared.shape && numeral_of(declared.shape->at(axes[0].second));
    for (const bool broadcasts : {true, false}) {
      Scenario& resized = add((broadcasts ? "a size of 1 on " : "a larger size on ") + place);
      resized.resized = axes;
      resized.broadcasts = broadcasts;
      resized.may_refuse = is_fixed;
    }
  }
  return all;
}

}  // namespace graft::detail
