#pragma once

#include <graft/rules/attention/masks.hpp>

namespace graft::rules::detail::attention {

/// The combined effect of the nodes between attention's two MatMuls.
struct Logits {
  double scale = 1;
  double softcap = 0;
  List<Mask> masks;
  /// The leading axes that queries and keys broadcast over.
  Shape leading;
  bool guarded = false;
  /// A scale factor that is not a finite, positive number, if there is one.
  Culprit negated_by;

  /// `chain` runs from the left operand of the second MatMul back to the result of the first.
  Logits(const Values& chain, Value result, const Builder& b) : leading(leading_axes(result)) {
    bool below_softmax = false;
    for (size_t i = 0; i < chain.size(); ++i) {
      Node node = chain[i]->producer();
      b.require_unshared(chain[i], below_softmax ? "the logits" : "the probabilities");
      b.require(
          can_represent(chain[i]->type(), result->type()) || can_represent(chain[i]->type(), chain.back()->type()),
          node, "it rounds to {}", name_of(chain[i]->type()));
      if (is_reshape(node)) {
        regroup(chain[i], chain[i + 1], b);
      } else if (node->is("Where") && !below_softmax) {
        guarded = true;
      } else if (node->is("Tanh")) {
        b.require(softcap == 0 && scale > 0, scale > 0 ? Culprit(node) : negated_by, "{} is not a soft cap",
                  node->describe());
        softcap = scale;  // c · tanh(x) caps c · x, so the factor stays in the scale
      } else if (!node->is("Cast") && !node->is("Softmax") && !node->is("MatMul")) {
        size_t logits_read = 0;
        for (Value input : node->inputs()) logits_read += chain.contains(input) ? 1U : 0U;
        b.require(logits_read == 1, node, "it takes the logits for their own bias");
        combine(node, chain[i + 1], b);
      }
      below_softmax = below_softmax || node->is("Softmax");
    }
  }

 private:
  void regroup(Value outer, Value inner, const Builder& b) {
    b.require(inner->rank() >= 2 && outer->shape() == joined(leading, {inner->dim(-2), inner->dim(-1)}),
              outer->producer(), "it does more than regroup batch and heads");
    leading = leading_axes(inner);
  }

  void combine(Node node, Value inner, const Builder& b) {
    const size_t first = node->is("Where") ? 1 : 0;
    const bool inner_first = node->input(first) == inner;
    Value other = node->input(inner_first ? first + 1 : first);
    // Subtracting the row maximum changes nothing. The ReduceMax reads the logits, so it passes `require_unshared` only
    // as part of the pattern.
    if (node->is("Sub") && other->producer() && other->producer()->is("ReduceMax") &&
        other->producer()->input(0) == inner)
      return;
    b.require(softcap == 0 || node->is("Mul") || node->is("Div"), node, "it comes before the soft cap");
    if (node->is("Add") || node->is("Sub")) {
      masks.insert(masks.begin(), {node, other, leading, node->is("Sub") ? -scale : scale});
      return;
    }
    const auto uniform = uniform_number(other);
    if (!uniform) b.refuse(node, "it reads {:?}, which is not one constant number", other->name);
    const double number = *uniform;
    if (node->is("Where")) {
      masks.insert(masks.begin(), {node, node->input(0), leading, 1, number * scale, !inner_first});
    } else {
      scale = node->is("Div") ? scale / number : scale * number;
      if (number <= 0 || !std::isfinite(number)) negated_by = Use{node, inner_first ? 1U : 0U};
    }
  }
};

}  // namespace graft::rules::detail::attention
