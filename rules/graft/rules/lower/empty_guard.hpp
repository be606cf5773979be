#pragma once
// Attention on an empty batch or sequence. MatMul and Softmax accept one, and the fused operators mostly do not.

#include <graft/rules/attention/sdpa.hpp>

namespace graft::rules::detail::attention {

inline constexpr std::string_view non_empty = "non-empty";

/// Pads empty operands to sizes that the operator accepts, and slices its result back. Most exports need no guard,
/// since a Reshape with -1 fails on an empty tensor before attention could.
class EmptyGuard {
 public:
  enum class Kernel : uint8_t {
    /// MultiHeadAttention with a bias or a past: it needs a non-empty batch, and writes no result for zero keys.
    Plain,
    /// MultiHeadAttention without them: it also crashes on zero queries.
    Tiled,
    /// The standard's Attention, for which ONNX Runtime refuses every size of 0.
    Standard,
  };

  EmptyGuard(const Sdpa& a, Kernel kernel, Builder& b)
      : kernel_(kernel),
        no_batch_(b.may_be_zero(a.batch)),
        no_queries_(kernel != Kernel::Plain && (no_batch_ || b.may_be_zero(a.queries))),
        no_keys_(b.may_be_zero(a.keys()) &&
                 (kernel == Kernel::Standard || !b.simplest(a.keys() - a.queries).at_least(0))),
        batch_(a.batch),
        keys_(a.keys()) {
    if (!is_needed()) return;
    if ((kernel != Kernel::Standard && b.uses("MultiHeadAttention/empty", a.precision)) || b.assume(non_empty)) {
      no_batch_ = no_queries_ = no_keys_ = false;
      return;
    }
    b.require_opset(12, "its batch or a length may be 0");
    b.note("nodes around attention allow for an empty batch or sequence; --assume non-empty leaves them out");
  }

  bool is_needed() const { return no_batch_ || no_queries_ || no_keys_; }
  bool slices_result() const { return no_queries_; }

  /// Pads query, key, value and bias, whose lengths are on the second-to-last axis. The bias may be null.
  Values widened(Values operands, Builder& b) const {
    for (size_t index = 0; index < operands.size(); ++index) {
      Value& x = operands[index];
      if (!x) continue;
      const bool is_bias = index == 3;
      // The standard's operator needs padding on each axis, and so gets no view first.
      const bool pads_all = kernel_ == Kernel::Standard;
      if (no_batch_ && !pads_all) x = with_batch(x, is_bias, b);
      Shape shape = x->shape();
      const auto fill = [&](Dim& size) { size = !pads_all || b.may_be_zero(size) ? larger(size, 1) : size; };
      if (index == 0 || is_bias ? no_queries_ : pads_all && no_keys_) fill(shape[shape.size() - 2]);
      if (pads_all && no_keys_ && is_bias) fill(shape.back());
      if (pads_all && no_batch_) fill(shape[0]);
      x = padded(x, shape, b);
    }
    return operands;
  }

  /// `shape` is that of the result without the guard: `[batch, queries, width]`.
  Value narrowed(Value result, const Shape& shape, Builder& b) const {
    if (no_keys_ && kernel_ != Kernel::Standard) {
      Value has_keys = b.cast(b.sizes({keys_}), ElementType::Bool);
      result = b.op("Where", {has_keys, result, b.scalar(result->type(), 0)});
    }
    if (no_queries_) result = b.op("Slice", {result, b.sizes({0, 0}), b.sizes({shape[0], shape[1]})});
    return b.reshape(result, shape);
  }

 private:
  /// An empty batch becomes one sequence without tokens. That is a view, so a KV cache is not copied.
  Value with_batch(Value x, bool is_bias, Builder& b) const {
    const Dim any = smaller(batch_, 1);
    Shape shape = x->shape();
    if (is_bias && shape[0] != batch_) x = b.expand(x, joined({shape[0] * any}, sub_shape(shape, 1)));
    shape[0] = larger(shape[0], 1);
    shape[shape.size() - 2] = shape[shape.size() - 2] * any;
    if (is_bias) shape.back() = shape.back() * any;
    return b.reshape(x, shape);
  }

  static Value padded(Value x, const Shape& shape, Builder& b) {
    if (shape == x->shape()) return x;
    Shape pads(shape.size());
    for (size_t axis = 0; axis < shape.size(); ++axis) pads.push_back(shape[axis] - x->shape()[axis]);
    return b.op("Pad", {x, b.sizes(pads)});
  }

  Kernel kernel_;
  bool no_batch_;
  bool no_queries_;
  bool no_keys_;
  Dim batch_;
  Dim keys_;
};

}  // namespace graft::rules::detail::attention
