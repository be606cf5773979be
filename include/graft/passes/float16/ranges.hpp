#pragma once
// Keeps in float32 what overflows or underflows float16, or may do so.

#include <unordered_map>

#include <graft/ir/float16_tensors.hpp>
#include <graft/passes/float16/masks.hpp>
#include <graft/passes/float16/plan.hpp>

namespace graft::detail::half {

/// Large enough to mask a key out, and still finite when a logit is added.
inline constexpr float mask_fill = 0x1p15F;

/// The constant or default at this input. For a ConstantOfShape it is the fill value.
inline std::optional<Tensor> float32_constant(const Use& use) {
  if (use.node->is("ConstantOfShape"))
    return is_float32(use.node->output()) && !depends_on_caller(use.node) ? std::optional(fill_of(use.node))
                                                                          : std::nullopt;
  Value value = use.node->input(use.index);
  return is_float32(value) && value->tensor && value->tensor->has_bytes() ? value->tensor : std::nullopt;
}

class RangeGuard {
 public:
  explicit RangeGuard(Plan& plan) : plan_(&plan), masks_(plan.flow) {}

  /// Propagates two things downstream. Values that a constant makes huge or tiny, until they are back in range. And
  /// statistics (sums of squares, counts, values that an epsilon guards), up to the Mul or Div that applies them.
  void keep_estimated() {
    for (Node node : plan_->flow.nodes()) {
      bool guards = false;
      for (size_t index = 0; index < node->inputs().size(); ++index) {
        if (!is_out_of_range({node, index})) continue;
        at_risk_.insert(node);
        guards = guards || (magnitude({node, index}) < 1 && is_one_of(node, {"Add", "Max", "Clip"}));
      }
      follow_statistics(node, has_extreme_attribute(node) || guards);
      if (!at_risk_.contains(node)) continue;
      plan_->kept.insert(node);
      const double size = estimate(node);
      if (size == 0 || (size < safe_factor && size > 1 / safe_factor)) continue;
      for (Value output : node->outputs()) {
        if (!is_float32(output)) continue;
        estimates_[output] = size;
        keep_uncast(output, at_risk_);
      }
    }
  }

  /// Keeps the values that were measured to be out of range. Masks are exempt, being large by design, and so are masked
  /// logits, unless they were out of range before masking.
  void keep_measured(const Values& misfits) {
    const std::unordered_set<Value> measured(misfits.begin(), misfits.end());
    std::unordered_set<Node> fed;
    for (const Port& port : plan_->flow.ports()) {
      if (port.entries.empty() && measured.contains(port.exits[0]) && !masks_.is_mask(port.exits[0]))
        keep_uncast(port.exits[0], fed);
    }
    for (Node node : plan_->flow.nodes()) {
      if (masks_.makes_a_mask(node) || (masks_.is_masked(node) && !is_layer(node) && !fed.contains(node))) continue;
      for (Value output : node->outputs()) {
        if (!measured.contains(output)) continue;
        note(node, fmt::format("{} stays in float32: its result is too large or small for float16", node->describe()));
        keep_uncast(output, fed);
      }
      if (!measured.contains(divisor_of(node))) continue;
      // The divisor is so close to 0 that rounding in the layer before it decides whether it is 0.
      std::unordered_set<Node> chain = keep_upstream(*plan_, node->inputs());
      chain.insert(node);
      for (Node step : plan_->flow.nodes()) {
        for (Value input : chain.contains(step) ? step->inputs() : Values{}) {
          if (is_float32(input) && input->producer()) plan_->kept.insert(input->producer());
        }
      }
    }
  }

  /// Whether this constant is a mask's fill value that must be clamped to `mask_fill`; if so, adds a note.
  bool shrinks(const Use& use) {
    if (!is_fill(use)) return false;
    if (!has_half_masks_) {
      has_half_masks_ = false;
      for (Node node : plan_->flow.nodes())
        has_half_masks_ = *has_half_masks_ || (masks_.is_masked(node) && plan_->is_half(node));
    }
    if (!*has_half_masks_ && !plan_->is_half(use.node)) return false;
    note(use.node,
         fmt::format("a mask's fill of magnitude {:.3g} is out of range, and becomes {}", magnitude(use), mask_fill));
    return true;
  }

 private:
  /// Numbers that are estimated to be this much larger or smaller than 1 are at risk.
  static constexpr double safe_factor = 4096;

  void note(Node node, std::string text) {
    if (said_.add(text)) plan_->notes.push_back({node->describe(), node->provenance.scope, std::move(text)});
  }

  /// The largest magnitude in the input; 0 if it is not a float32 constant.
  double magnitude(const Use& use) {
    const auto tensor = float32_constant(use);
    if (!tensor) return 0;
    const auto [entry, is_new] =
        magnitudes_.try_emplace(use.node->is("ConstantOfShape") ? use.node->output() : use.node->input(use.index));
    if (is_new) entry->second = largest_magnitude(*tensor);
    return entry->second;
  }

  /// Whether it is a mask's fill value. A huge positive number counts only where a Mul or Sub may negate it.
  bool is_fill(const Use& use) {
    const auto tensor = masks_.is_mask(use) && magnitude(use) > largest_float16 ? float32_constant(use) : std::nullopt;
    if (!tensor || use.node->input(use.index)->is_input()) return false;
    for (const float number : is_one_of(use.node, {"Mul", "Sub"}) ? List<float>{} : tensor->values<float>()) {
      if (std::isfinite(number) && number > largest_float16) return false;
    }
    return true;
  }

  /// Also adds a note. A tiny bias does not count, since it harmlessly rounds to 0.
  bool is_out_of_range(const Use& use) {
    Node node = use.node;
    Value value = node->input(use.index);
    const double size = magnitude(use);
    if (size == 0 || (size >= smallest_normal_float16 && size <= largest_float16) || is_fill(use)) return false;
    const bool is_small = size < 1;
    if (is_small && !is_single(value) && (use.index > 1 || is_one_of(node, {"Add", "Sub"}))) return false;
    const std::string what =
        node->is("ConstantOfShape") || value->name.empty() ? "a constant" : fmt::format("{:?}", value->name);
    if (can_be_half(node)) {
      note(node, fmt::format("{} stays in float32: {} is out of range, {} {:.3g}", node->describe(), what,
                             is_small ? "as small as" : "as large as", size));
    }
    if (value->is_input()) keep_uncast(value, at_risk_);
    if (const Port* port = plan_->flow.port_into(use)) plan_->kept_ports.insert(port);
    return true;
  }

  /// Before opset 11, the bounds of a Clip and the fill of a Pad are attributes. A huge bound only becomes infinite.
  bool has_extreme_attribute(Node node) {
    for (const Attribute& attribute : is_one_of(node, {"Clip", "Pad"}) ? node->attributes : Attributes{}) {
      const double size = attribute.floats.size() == 1 ? std::abs(attribute.floats[0]) : 0;
      const bool is_huge = node->is("Pad") && size > largest_float16 && std::isfinite(size);
      if (!is_float32(node->output()) || size == 0 || (size >= smallest_normal_float16 && !is_huge)) continue;
      note(node, fmt::format("{} stays in float32: its {} of {:.3g} is out of range", node->describe(),
                             escaped(attribute.name), attribute.floats[0]));
      return true;
    }
    return false;
  }

  /// A rough magnitude of the node's outputs, assuming that its other inputs are about 1.
  double estimate(Node node) {
    if (use_of(node) == Float16Use::Saturates || use_of(node) == Float16Use::Normalizes ||
        is_one_of(node, {"Sin", "Cos", "Log"}))
      return 1;
    List<double> sizes;
    double largest = 0;
    for (size_t index = 0; index < node->inputs().size(); ++index) {
      Value input = node->input(index);
      const double known = estimates_.contains(input) ? estimates_[input] : magnitude({node, index});
      sizes.push_back(known == 0 && is_float32(input) && !input->constant() ? 1 : known);
      const double limit = input ? input->scalar().value_or(0) : 0;
      const bool only_limits =
          (node->is("Clip") && index > 0) || (node->is("Max") && limit < 0) || (node->is("Min") && limit > 0);
      if (!only_limits) largest = std::max(largest, sizes.back());
    }
    sizes.resize(std::max<size_t>(sizes.size(), 3));
    if (is_one_of(node, {"Mul", "MatMul", "Gemm", "Conv", "ConvTranspose", "Einsum"}))
      return std::max(sizes[0] * sizes[1], sizes[2]);
    if (node->is("Div") || node->is("Reciprocal")) return node->is("Div") ? sizes[0] / sizes[1] : 1 / largest;
    return node->is("Sqrt") ? std::sqrt(largest) : largest;
  }

  /// Such as the int32 result of a quantised layer, before it is scaled.
  static bool is_integer_sum(Value value, int reach = 4) {
    Node node = value ? value->producer() : nullptr;
    if (!node || reach == 0 || !is_integer(value->type())) return false;
    return is_one_of(node, {"MatMulInteger", "ConvInteger", "MatMul", "ReduceSum"}) ||
           is_integer_sum(node->input(0), reach - 1) || is_integer_sum(node->input(1), reach - 1);
  }

  static bool starts_a_statistic(Node node) {
    const bool squares = node->is("Pow") || (node->is("Mul") && node->input(0) == node->input(1));
    for (const Use& use : squares ? node->output()->uses() : List<Use>{}) {
      if (is_one_of(use.node, {"ReduceMean", "ReduceSum"})) return true;
    }
    return is_one_of(node, {"ReduceL2", "ReduceSumSquare"}) ||
           (node->is("Cast") && is_integer(node->input(0)->type()) &&
            (is_single(node->output()) || is_integer_sum(node->input(0))));
  }

  void follow_statistics(Node node, bool starts) {
    bool reads_one = false;
    for (Value input : node->inputs())
      reads_one = reads_one || (is_float32(input) && statistics_.contains(input->producer()));
    const bool goes_on =
        reads_one && reads_only(node, statistics_) && !is_layer(node) && use_of(node) != Float16Use::Saturates;
    if (starts || goes_on || starts_a_statistic(node)) statistics_.insert(node);
    if (statistics_.contains(node) || (reads_one && is_one_of(node, {"Mul", "Div"}))) plan_->kept.insert(node);
  }

  /// Keeps the value and its users in float32, with no Cast between them, and adds the users to `readers`.
  void keep_uncast(Value value, std::unordered_set<Node>& readers) {
    const auto keep_port = [&](const Port& port) {
      if (plan_->kept_ports.insert(&port).second && port.owners.empty())
        plan_->notes.push_back(
            {"", "", fmt::format("{:?} stays in float32, as its numbers do not fit float16", port.name)});
    };
    if (const Port* port = plan_->flow.port_out_of(value)) keep_port(*port);
    if (value->producer()) plan_->kept.insert(value->producer());
    for (Node reader : plan_->flow.readers(value, keep_port)) {
      readers.insert(reader);
      plan_->kept.insert(reader);
    }
  }

  Plan* plan_;
  Masks masks_;
  std::optional<bool> has_half_masks_;
  std::unordered_set<Node> statistics_;
  std::unordered_set<Node> at_risk_;
  std::unordered_map<Value, double> magnitudes_;
  std::unordered_map<Value, double> estimates_;
  Set<std::string> said_;
};

}  // namespace graft::detail::half
