#pragma once

#include <graft/rules/attention/masks.hpp>
#include <graft/rules/attention/spelled_pattern.hpp>

namespace graft::rules::detail::attention {

/// The combined effect of the nodes between attention's two MatMuls.
struct Logits {
  double scale = 1;
  double softcap = 0;
  List<Mask> masks;
  /// The leading axes that queries and keys broadcast over.
  Shape leading;
  /// A scale factor that is not a finite, positive number, if there is one.
  Culprit negated_by;

  Logits(const Match<Spelled>& m, const Builder& b) : leading(leading_axes(m.root())) {
    const Values chain = m.values<"chain">();
    for (bool below_softmax = false; Value value : chain) {
      b.require_unshared(value, below_softmax ? "the logits" : "the probabilities");
      b.require(can_represent(value->type(), m.root()->type()) || can_represent(value->type(), chain.back()->type()),
                value->producer(), "it rounds to {}", value->type());
      below_softmax = below_softmax || value->producer() == m.node<"softmax">();
    }
    for (Value reshaped : m.values<"reshapes">()) regroup(reshaped, b);
    for (const Step& step : m.each<LogitStep>()) {
      const Values& inputs = step.root()->producer()->inputs();
      b.require(std::count_if(inputs.begin(), inputs.end(), [&](Value x) { return chain.contains(x); }) == 1,
                step.root()->producer(), "it takes the logits for their own bias");
      take(step, b);
    }
  }

 private:
  using Step = Match<LogitStep::Body>;

  void take(const Step& step, const Builder& b) {
    Node node = step.root()->producer();
    if (Value reshaped = step.maybe<"regrouped">()) regroup(reshaped, b);
    if (step.maybe<"capped">()) cap(node, b);
    if (Value factor = step.maybe<"factor">()) scale *= factor_in(node, factor, b);
    if (Value divisor = step.maybe<"divisor">()) scale /= factor_in(node, divisor, b);
    if (Value addend = step.maybe<"addend">()) add({node, addend, leading, scale}, b);
    if (Value subtrahend = step.maybe<"subtrahend">()) add({node, subtrahend, leading, -scale}, b);
    if (Value fill = step.maybe<"fill">()) {
      Value hidden = step.maybe<"hidden">();
      add({node, hidden ? hidden : step.maybe<"shown">(), leading, 1, number_in(node, fill, b) * scale,
           hidden != nullptr},
          b);
    }
  }

  void regroup(Value outer, const Builder& b) {
    Value inner = outer->producer()->input(0);
    b.require(inner->rank() >= 2 && outer->shape() == joined(leading, {inner->dim(-2), inner->dim(-1)}),
              outer->producer(), "it does more than regroup batch and heads");
    leading = leading_axes(inner);
  }

  void cap(Node tanh, const Builder& b) {
    b.require(softcap == 0 && scale > 0, scale > 0 ? Culprit(tanh) : negated_by, "{} is not a soft cap",
              tanh->describe());
    softcap = scale;  // c · tanh(x) caps c · x, so the factor stays in the scale
  }

  void add(const Mask& mask, const Builder& b) {
    b.require(softcap == 0, mask.node, "it comes before the soft cap");
    masks.insert(masks.begin(), mask);
  }

  static double number_in(Node node, Value operand, const Builder& b) {
    const auto number = uniform_number(operand);
    if (!number) b.refuse(node, "it reads {:?}, which is not one constant number", operand->name);
    return *number;
  }

  double factor_in(Node node, Value operand, const Builder& b) {
    const double number = number_in(node, operand, b);
    if (number <= 0 || !std::isfinite(number)) negated_by = Use{node, node->input(1) == operand ? 1U : 0U};
    return number;
  }
};

}  // namespace graft::rules::detail::attention
