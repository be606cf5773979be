#pragma once
// Recipes that derive new weights from existing ones. Nothing is computed until the result is read.

#include <graft/ir/dim.hpp>
#include <graft/tensor/float_rows.hpp>
#include <graft/tensor/strided_copy.hpp>

namespace graft {

/// Element `index` of the result is element `start + index · strides` of the input: a transpose, slice or broadcast.
inline Tensor strided(const Tensor& input, const Ints& shape, const Ints& strides, int64_t start = 0) {
  constexpr size_t transposed_piece = size_t{24} << 20U;  // each piece scans the whole input
  const size_t width = bits_of(input.type()) / 8;
  if (width == 0) throw Error("the elements of {} cannot be moved one by one", name_of(input.type()));
  const detail::StridedCopy copy(input, shape, strides, start);
  const Tensor result = Tensor::computed(input.type(), shape, {input}, width, copy);
  const bool is_cheap = copy.keeps_order() || input.byte_size() <= input.piece_size() / 2;
  return is_cheap ? result : result.best_read_by(std::min(transposed_piece, result.byte_size()));
}

inline Tensor transposed(const Tensor& input, const Ints& permutation = {1, 0}) {
  const Ints input_strides = strides_of(input.shape());
  Ints shape;
  Ints strides;
  for (const int64_t axis : permutation) {
    shape.push_back(input.shape().at(static_cast<size_t>(axis)));
    strides.push_back(input_strides[static_cast<size_t>(axis)]);
  }
  return strided(input, shape, strides);
}

inline Tensor converted(const Tensor& input, ElementType type) {
  if (input.type() == type) return input;
  const size_t width = bits_of(type) / 8;
  return Tensor::computed(type, input.shape(), {input}, width, [=](size_t offset, size_t size, std::byte* out) {
    const auto store = [&](const auto& values) {
      for (size_t i = 0; i < values.size(); ++i) detail::store_element(type, out, i, values[i]);
    };
    if (is_float(type) && can_represent(ElementType::Float32, input.type())) {
      const size_t from = bits_of(input.type()) / 8;
      const Bytes bytes = input.read(offset / width * from, size / width * from);
      const bool halves =
          type == ElementType::Float16 && input.type() == ElementType::Float32 && detail::has_wide_vectors();
      std::array<float, 1024> some{};
      for (size_t done = halves ? detail::round_to_halves(bytes.data(), size / width, out) : 0; done < size / width;
           done += some.size()) {
        const size_t count = std::min(some.size(), size / width - done);
        detail::load_floats(input.type(), bytes.data() + done * from, count, some.data());
        detail::store_floats(type, some.data(), count, out + done * width);
      }
    } else if (is_float(input.type())) {
      store(input.values<double>(offset / width, size / width));
    } else {
      store(input.values<int64_t>(offset / width, size / width));
    }
  });
}

namespace detail {

inline Tensor end_to_end(const List<Tensor>& parts, const Ints& shape) {
  return Tensor::computed(parts[0].type(), shape, parts, std::max<size_t>(bits_of(parts[0].type()) / 8, 1),
                          [parts](size_t offset, size_t size, std::byte* out) {
                            for (const Tensor& part : parts) {
                              const size_t skipped = std::min(offset, part.byte_size());
                              const size_t length = std::min(size, part.byte_size() - skipped);
                              if (length > 0) std::memcpy(out, part.read(skipped, length).data(), length);
                              offset -= skipped;
                              size -= length;
                              out += length;
                            }
                          });
}

}  // namespace detail

inline Tensor concatenated(const List<Tensor>& parts, size_t axis) {
  const ElementType type = parts.at(0).type();
  Ints shape = parts[0].shape();
  shape.at(axis) = 0;
  const Ints others = shape;
  for (const Tensor& part : parts) {
    Ints rest = part.shape();
    shape[axis] += std::exchange(rest.at(axis), 0);
    if (part.type() != type || rest != others) throw Error("cannot concatenate tensors of other types or shapes");
  }
  if (std::all_of(shape.begin(), shape.begin() + axis, [](int64_t size) { return size == 1; }))
    return detail::end_to_end(parts, shape);
  // A row is everything from `axis` on; it contains one row of each part.
  const size_t step = static_cast<size_t>(strides_of(shape)[axis]) * bits_of(type) / 8;
  const size_t row = static_cast<size_t>(shape[axis]) * step;
  return Tensor::computed(type, shape, parts, row, [=](size_t offset, size_t size, std::byte* out) {
    for (const Tensor& part : parts) {
      const size_t length = static_cast<size_t>(part.shape()[axis]) * step;
      if (length == 0) continue;
      const Bytes bytes = part.read(offset / row * length, size / row * length);
      for (size_t i = 0; i < size / row; ++i) std::memcpy(out + i * row, bytes.data() + i * length, length);
      out += length;
    }
  });
}

/// Tensors of one type and shape, along a new first axis. Any number of them stay lazy, and each is read in its own
/// pieces.
inline Tensor stacked(const List<Tensor>& parts) {
  const size_t each = parts.at(0).byte_size();
  size_t granule = 1;
  for (const Tensor& part : parts) {
    if (part.type() != parts[0].type() || part.shape() != parts[0].shape())
      throw Error("cannot stack tensors of other types or shapes");
    granule = std::max(granule, part.granule());
  }
  Ints shape{std::ssize(parts)};
  shape.append(parts[0].shape());
  const auto read = [parts, each](size_t offset, size_t size) {
    if (offset % each + size <= each) return parts[offset / each].read(offset % each, size);
    std::string bytes;
    bytes.reserve(size);
    for (size_t next = offset; next < offset + size; next = offset + bytes.size())
      bytes += parts[next / each].read(next % each, std::min(each - next % each, offset + size - next)).text();
    return Bytes::own(std::move(bytes));
  };
  return Tensor::stored(parts[0].type(), shape, each * parts.size(), read).best_read_by(granule);
}

namespace detail {

inline std::string shape_text(const Ints& shape) { return to_string(to_shape(shape)); }

/// The strides that broadcast an array of shape `from` to shape `to`.
inline Ints broadcast_strides(const Ints& from, const Ints& to) {
  const Ints own = strides_of(from);
  Ints strides(to.size());
  for (size_t axis = 0, place = to.size() - from.size(); axis < from.size(); ++axis, ++place) {
    if (from.size() > to.size() || (from[axis] != 1 && from[axis] != to[place]))
      throw Error("{} does not broadcast to {}", shape_text(from), shape_text(to));
    strides[place] = from[axis] == 1 ? 0 : own[axis];
  }
  return strides;
}

template <class Real>
void add_low_rank_rows(const Tensor& base, const Tensor& left, const Tensor& right, double scale, size_t first,
                       size_t rows, std::byte* out) {
  const auto rank = static_cast<size_t>(right.shape()[0]);
  const auto columns = static_cast<size_t>(right.shape()[1]);
  const size_t width = bits_of(base.type()) / 8;
  const Bytes weights = base.read(first * columns * width, rows * columns * width);
  const auto lefts = left.values<Real>(first * rank, rows * rank);
  const auto rights = right.values<Real>();
  List<Real> sums(product_rows * columns);
  List<Real> old(sums.size());
  for (size_t row = 0; row < rows; row += product_rows) {
    const size_t count = std::min(product_rows, rows - row) * columns;
    const size_t offset = row * columns * width;
    load_floats(base.type(), weights.data() + offset, count, old.data());
    const bool is_small = add_product<Real>({old.data(), lefts.data() + row * rank, rights.data(), sums.data(),
                                             count / columns, rank, columns, static_cast<Real>(scale)});
    store_floats(base.type(), sums.data(), count, out + offset);
    for (size_t i = 0; !is_small && i < count; ++i) {
      if (std::isfinite(sums[i]) && !std::isfinite(load_element<Real>(base.type(), out + offset, i)))
        throw Error("a merged weight, {}, overflows {}", sums[i], name_of(base.type()));
    }
  }
}

}  // namespace detail

/// The float tensor `input` times `factors`, which broadcast to its shape. Each product is rounded once.
inline Tensor multiplied(const Tensor& input, const Tensor& factors) {
  const size_t width = bits_of(input.type()) / 8;
  const Tensor spread = strided(converted(factors, ElementType::Float64), input.shape(),
                                detail::broadcast_strides(factors.shape(), input.shape()));
  return Tensor::computed(input.type(), input.shape(), {input}, width, [=](size_t offset, size_t size, std::byte* out) {
    List<double> numbers(size / width);
    detail::load_floats(input.type(), input.read(offset, size).data(), numbers.size(), numbers.data());
    const Bytes own = spread.read(offset / width * sizeof(double), numbers.size() * sizeof(double));
    for (size_t i = 0; i < numbers.size(); ++i) numbers[i] *= detail::load_as<double>(own.data(), i);
    detail::store_floats(input.type(), numbers.data(), numbers.size(), out);
  });
}

/// `base + scale · left · right` in the type of `base`, computed in float32 at least and rounded once.
inline Tensor plus_low_rank(const Tensor& base, const Tensor& left, const Tensor& right, double scale) {
  if (left.rank() != 2 || right.rank() != 2 || left.shape()[1] != right.shape()[0] ||
      base.shape() != Ints{left.shape()[0], right.shape()[1]}) {
    throw Error("the low-rank factors do not fit the weight");
  }
  const size_t row = static_cast<size_t>(base.shape()[1]) * bits_of(base.type()) / 8;
  const auto add_rows =
      base.type() == ElementType::Float64 ? detail::add_low_rank_rows<double> : detail::add_low_rank_rows<float>;
  return Tensor::computed(base.type(), base.shape(), {base}, row,
                          [=](size_t offset, size_t size, std::byte* out) {
                            add_rows(base, left, right, scale, offset / row, size / row, out);
                          },
                          {left, right});
}

}  // namespace graft
