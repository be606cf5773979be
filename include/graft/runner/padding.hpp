#pragma once
// Which elements of a value belong to padded tokens.

#include <graft/runner/input_roles.hpp>
#include <graft/runner/movement.hpp>
#include <graft/tensor/named_tensors.hpp>

namespace graft::detail {

class PaddedTokens {
 public:
  PaddedTokens() = default;
  PaddedTokens(const Interface& interface, const NamedTensors& feed) {
    const Tensor* tokens = interface.tokens ? find_tensor(feed, interface.tokens->name) : nullptr;
    for (const InputRole& role : interface.roles) {
      const Tensor* mask = role.kind == InputRole::Kind::Padding ? find_tensor(feed, role.input->name) : nullptr;
      if (!mask || !mask->is_readable() || mask->count() == 0) continue;
      const int64_t length = mask->shape()[1];
      const int64_t fresh = role.spans_past && tokens ? std::min(tokens->shape()[1], length) : length;
      const bool is_open =
          !role.input->dim(1).is_constant() && !(interface.tokens && interface.tokens->dim(1).is_constant());
      masks_.push_back({mask->values<double>(), mask->shape()[0], length, fresh, is_open});
    }
  }

  /// A flag for each element of `value`, which has this shape. Empty if nothing is padded, or no token axis is found.
  List<uint8_t> flags(Value value, const Ints& shape) const {
    List<uint8_t> flags;
    for (const Mask& mask : masks_) {
      if (mask.real.contains(0) && count_of(shape) > 0) mark(mask, value, shape, flags);
    }
    return flags;
  }

 private:
  struct Mask {
    List<double> real;
    int64_t rows;
    int64_t length;
    /// The number of trailing columns that are new tokens.
    int64_t fresh;
    bool is_open;
  };

  static void mark(const Mask& mask, Value value, const Ints& shape, List<uint8_t>& flags) {
    const auto is_token_axis = [&](size_t axis) {
      const bool is_fixed = value->has_shape() && value->rank() == shape.size() && value->shape()[axis].is_constant();
      return axis < shape.size() && (shape[axis] == mask.fresh || shape[axis] == mask.length) &&
             !(is_fixed && mask.is_open);
    };
    const int64_t count = count_of(shape);
    const auto mark_by = [&](int64_t row_stride, int64_t token_stride, int64_t tokens) {
      flags.resize(static_cast<size_t>(count));
      for (int64_t i = 0; i < count; ++i) {
        const int64_t entry = (i / row_stride % mask.rows + 1) * mask.length - tokens + i / token_stride % tokens;
        if (mask.real.begin()[entry] == 0) flags.begin()[i] = 1;
      }
    };
    if (shape.size() < 2) return;
    const Ints strides = strides_of(shape);
    for (const size_t axis :
         {shape.size() - 2, size_t{1}, shape.size() - 1}) {  // batch first, perhaps folded with heads
      if (axis > 0 && shape[0] % mask.rows == 0 && is_token_axis(axis))
        return mark_by(count / mask.rows, strides[axis], shape[axis]);
    }
    if (shape[0] == mask.rows * mask.fresh) return mark_by(count / mask.rows, strides[0], mask.fresh);
    if (is_token_axis(0) && shape[1] == mask.rows) mark_by(strides[1], strides[0], shape[0]);
  }

  List<Mask> masks_;
};

}  // namespace graft::detail
