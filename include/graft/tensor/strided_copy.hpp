#pragma once
// The recipe for a transpose, slice or broadcast. It reads its input in chunks of bounded size.

#include <graft/tensor/tensor.hpp>

namespace graft::detail {

class StridedCopy {
 public:
  StridedCopy(Tensor input, const Ints& shape, const Ints& strides, int64_t start)
      : input_(std::move(input)), width_(static_cast<int64_t>(bits_of(input_.type()) / 8)), start_(start) {
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == 1) continue;
      if (!axes_.empty() && axes_.back().from == strides[axis] * shape[axis]) {
        axes_.back() = {axes_.back().size * shape[axis], strides[axis]};
      } else {
        axes_.push_back({shape[axis], strides[axis]});
      }
    }
    if (axes_.empty()) axes_.push_back({1, 1});
    for (size_t axis = axes_.size() - 1; axis > 0; --axis) axes_[axis - 1].to = axes_[axis].to * axes_[axis].size;
  }

  /// Whether consecutive parts of the result come from consecutive parts of the input.
  bool keeps_order() const { return span({axes_.begin() + 1, axes_.end()}) <= std::abs(axes_[0].from); }

  /// Splits the range into boxes: a partial row, whole rows, whole planes, then whole rows and a partial row again.
  void operator()(size_t offset, size_t size, std::byte* out) const {
    const int64_t end = static_cast<int64_t>(offset + size) / width_;
    for (int64_t next = static_cast<int64_t>(offset) / width_; next < end;) {
      size_t outer = 0;
      while (next % axes_[outer].to != 0 || axes_[outer].to > end - next) ++outer;
      Box box(axes_.begin() + outer, axes_.end());
      box[0].size = std::min(box[0].size - next / box[0].to % box[0].size, (end - next) / box[0].to);
      int64_t first = start_;
      for (const Axis& axis : axes_) first += next / axis.to % axis.size * axis.from;
      copy(box, first, out);
      next += box[0].size * box[0].to;
      out += box[0].size * box[0].to * width_;
    }
  }

 private:
  /// A size, and its strides in the input and in the result, in elements.
  struct Axis {
    int64_t size;
    int64_t from;
    int64_t to = 1;

    int64_t reach() const { return (size - 1) * std::abs(from); }
  };
  using Box = List<Axis>;

  static int64_t span(const Box& box) {
    int64_t elements = 1;
    for (const Axis& axis : box) elements += axis.reach();
    return elements;
  }

  void copy(Box box, int64_t first, std::byte* out) const {
    const int64_t elements = span(box);
    if (std::cmp_greater(elements * width_, 2 * input_.piece_size())) {
      Axis* widest = box.begin();
      for (Axis& axis : box) widest = axis.reach() > widest->reach() ? &axis : widest;
      const int64_t half = widest->size / 2;
      const int64_t rest = std::exchange(widest->size, half) - half;
      copy(box, first, out);
      widest->size = rest;
      return copy(box, first + half * widest->from, out + half * widest->to * width_);
    }
    int64_t lowest = first;
    for (const Axis& axis : box) lowest -= axis.from < 0 ? axis.reach() : 0;
    const Bytes bytes = input_.read(static_cast<size_t>(lowest * width_), static_cast<size_t>(elements * width_));
    const Axis row = box.pop_back();
    // The inner loops cover the input's fastest axis and the result's row, so both sides use whole cache lines.
    const Axis* along = nullptr;
    for (const Axis& axis : box) along = !along || std::abs(axis.from) < std::abs(along->from) ? &axis : along;
    const Axis column = along ? *along : Axis{1, 0};
    if (along) box.erase(along);
    copy_planes({box.begin(), box.end()}, column, row, bytes.data() + (first - lowest) * width_, out);
  }

  void copy_planes(std::span<const Axis> outer, Axis column, Axis row, const std::byte* in, std::byte* out) const {
    for (int64_t i = 0; !outer.empty() && i < outer[0].size; ++i)
      copy_planes(outer.subspan(1), column, row, in + i * outer[0].from * width_, out + i * outer[0].to * width_);
    if (!outer.empty()) return;
    switch (width_) {
      case 1: return copy_plane<1>(column, row, in, out);
      case 2: return copy_plane<2>(column, row, in, out);
      case 4: return copy_plane<4>(column, row, in, out);
      case 8: return copy_plane<8>(column, row, in, out);
      default: return copy_plane<16>(column, row, in, out);
    }
  }

  template <int64_t width>
  static void copy_plane(Axis column, Axis row, const std::byte* in, std::byte* out) {
    const int64_t block = std::abs(row.from) * width <= 64 ? row.size : 64 / width;
    for (int64_t begin = 0; begin < row.size; begin += block) {
      const int64_t count = std::min(block, row.size - begin);
      for (int64_t i = 0; i < column.size; ++i) {
        const std::byte* source = in + (i * column.from + begin * row.from) * width;
        std::byte* target = out + (i * column.to + begin) * width;
        if (row.from == 1) {
          std::memcpy(target, source, static_cast<size_t>(count * width));
          continue;
        }
#ifdef __GNUC__
#pragma GCC unroll 8
#endif
        for (int64_t k = 0; k < count; ++k) std::memcpy(target + k * width, source + k * row.from * width, width);
      }
    }
  }

  Tensor input_;
  int64_t width_;
  int64_t start_;
  Box axes_;
};

}  // namespace graft::detail
