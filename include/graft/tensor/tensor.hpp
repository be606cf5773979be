#pragma once

#include <algorithm>
#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include <graft/support/hash.hpp>
#include <graft/support/intrinsics.hpp>
#include <graft/support/list.hpp>
#include <graft/tensor/encoding.hpp>

namespace graft {

using Ints = List<int64_t>;

namespace detail {
inline constexpr size_t fingerprinted_bytes = 64;
}  // namespace detail

/// A run of bytes, valid for as long as this object lives.
struct Bytes {
  std::shared_ptr<const void> owner;
  std::span<const std::byte> span;

  static Bytes own(std::string bytes) {
    auto owner = std::make_shared<const std::string>(std::move(bytes));
    return {owner, std::as_bytes(std::span(*owner))};
  }
  Bytes part(size_t offset, size_t size) const { return {owner, span.subspan(offset, size)}; }
  const std::byte* data() const { return span.data(); }
  std::string_view text() const { return {reinterpret_cast<const char*>(span.data()), span.size()}; }
};

/// The number of elements; nullopt if a size is negative or the product is too large to address.
inline std::optional<size_t> count_elements(const Ints& shape) {
  int64_t count = 1;
  for (const int64_t size : shape) {
    if (size < 0 || detail::multiply_overflows(count, size, count) || count > (int64_t{1} << 56)) return std::nullopt;
  }
  return static_cast<size_t>(count);
}

/// The row-major strides, in elements.
inline Ints strides_of(const Ints& shape) {
  Ints strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

/// An immutable array that is cheap to copy. Its bytes are in memory, in a mapped file, or made by a recipe each time
/// they are read, so a weight costs no memory until it is saved.
class Tensor {
 public:
  using Reader = std::function<Bytes(size_t offset, size_t size)>;
  /// Writes `size` bytes of the tensor, from `offset` on, to `out`. Several threads may call it at once.
  using Recipe = std::function<void(size_t offset, size_t size, std::byte* out)>;

  Tensor() = default;

  /// A tensor over `size` bytes that are stored somewhere.
  static Tensor stored(ElementType type, Ints shape, size_t size, Reader reader) {
    return {type, std::move(shape), {.size = size, .read = std::move(reader)}};
  }
  static Tensor from_bytes(ElementType type, Ints shape, const Bytes& bytes) {
    return stored(type, std::move(shape), bytes.span.size(),
                  [bytes](size_t offset, size_t size) { return bytes.part(offset, size); });
  }
  static Tensor from_bytes(ElementType type, Ints shape, std::string bytes) {
    const size_t size = bytes.size();
    return {type, std::move(shape), {.size = size, .own = std::move(bytes)}};
  }
  template <class T>
  static Tensor of(ElementType type, Ints shape, const List<T>& values) {
    if (count_elements(shape) != values.size()) throw Error("{} values do not fill the tensor's shape", values.size());
    if (!is_arithmetic(type)) throw Error("cannot write numbers as {} elements", name_of(type));
    std::string bytes(values.size() * bits_of(type) / 8, '\0');
    for (size_t i = 0; i < values.size(); ++i) {
      detail::store_number(type, reinterpret_cast<std::byte*>(bytes.data()), i, values[i]);
    }
    return from_bytes(type, std::move(shape), std::move(bytes));
  }
  static Tensor of(const Ints& values) { return of(ElementType::Int64, {std::ssize(values)}, values); }
  static Tensor scalar(ElementType type, double value) { return of(type, {}, List{value}); }

  /// A tensor computed from `inputs`. The recipe is called for whole multiples of `granule` bytes (0: for the whole
  /// tensor). `small_inputs` are cheap enough to read again for each piece.
  static Tensor computed(ElementType type, Ints shape, const List<Tensor>& inputs, size_t granule, Recipe recipe,
                         const List<Tensor>& small_inputs = {});

  ElementType type() const { return type_; }
  const Ints& shape() const& { return shape_; }
  /// A copy, so that a loop over the shape of a temporary does not dangle.
  Ints shape() && { return shape_; }
  size_t rank() const { return shape_.size(); }
  size_t count() const { return count_elements(shape_).value_or(0); }
  size_t byte_size() const { return storage_ ? storage_->size : 0; }
  /// False for strings, and for types that this release does not know and the file stores in a typed field.
  bool has_bytes() const { return storage_ != nullptr; }
  bool is_readable() const { return has_bytes() && is_arithmetic(type_); }
  /// Reading fewer bytes than this at a time repeats work.
  size_t granule() const { return storage_ ? storage_->granule : 1; }
  /// How many bytes to read at a time, so that neither memory nor work is wasted.
  size_t piece_size() const { return std::max<size_t>(usual_piece / granule(), 1) * granule(); }
  /// Raises the granule, for a recipe that can compute any part but scans all of its input to do so.
  Tensor best_read_by(size_t bytes) const {
    Tensor result = *this;
    if (!storage_ || !storage_->read || bytes <= granule()) return result;
    result.storage_ = std::make_shared<const Storage>(
        Storage{.size = byte_size(), .read = storage_->read, .granule = bytes, .steps = storage_->steps});
    return result;
  }

  Bytes read() const { return read(0, byte_size()); }
  Bytes read(size_t offset, size_t size) const {
    if (offset > byte_size() || size > byte_size() - offset) throw OutOfRange("read past the end of a tensor");
    if (size == 0) return {};
    if (storage_->read) return storage_->read(offset, size);
    return {storage_, {reinterpret_cast<const std::byte*>(storage_->own.data()) + offset, size}};
  }

  /// Elements [first, first + count), converted to T.
  template <class T>
  List<T> values(size_t first, size_t count) const {
    const size_t width = bits_of(type_) / 8;
    const Bytes bytes = read(first * width, count * width);
    List<T> result(count);
    for (size_t i = 0; i < count; ++i) result[i] = detail::load_element<T>(type_, bytes.data(), i);
    return result;
  }
  template <class T>
  List<T> values() const {
    return values<T>(0, count());
  }
  /// The element of a one-element tensor of any rank.
  std::optional<double> only_value() const {
    if (byte_size() > sizeof(double) || !is_readable() || count() != 1) return std::nullopt;
    return detail::load_element<double>(type_, read().data(), 0);
  }

  Tensor reshaped(Ints shape) const {
    if (count_elements(shape) != count()) throw Error("a reshape must keep the number of elements");
    Tensor result = *this;
    result.shape_ = std::move(shape);
    return result;
  }

  /// A hash of the first bytes, which tell most tensors apart. It is cached, so a recipe computes them only once.
  size_t fingerprint() const {
    if (!storage_) return 0;
    const std::atomic_ref kept(storage_->fingerprint);  // copies of a model share it, on any thread
    if (kept == 0) kept = detail::hash_of(read(0, std::min(byte_size(), detail::fingerprinted_bytes)).text()) | 1U;
    return kept;
  }

  /// Serialised fields of the file's tensor that the library does not interpret.
  std::string passthrough;

  /// A tensor whose data, if any, is in `passthrough`.
  static Tensor opaque(ElementType type, Ints shape) {
    Tensor result;
    result.type_ = type;
    result.shape_ = std::move(shape);
    return result;
  }

 private:
  static constexpr size_t usual_piece = size_t{2} << 20U;

  struct Storage {
    size_t size = 0;
    mutable size_t fingerprint = 0;
    std::string own{};  // the bytes, where there is no reader
    Reader read{};
    size_t granule = 1;
    size_t steps = 0;  // how many recipes one read runs
  };

  Tensor(ElementType type, Ints shape, Storage storage)
      : type_(type), shape_(std::move(shape)), storage_(std::make_shared<const Storage>(std::move(storage))) {}

  ElementType type_ = ElementType::Unknown;
  Ints shape_;
  std::shared_ptr<const Storage> storage_;
};

inline Tensor Tensor::computed(ElementType type, Ints shape, const List<Tensor>& inputs, size_t granule, Recipe recipe,
                               const List<Tensor>& small_inputs) {
  constexpr size_t eager_bytes = 1024;
  constexpr size_t most_steps = 64;  // bounds the recursion of a read, and the repeated work in a DAG of recipes

  const std::optional<size_t> count = count_elements(shape);
  if (!count) throw Error("a computed tensor would have an impossible size");
  const size_t total = *count * bits_of(type) / 8;
  size_t steps = 1;
  for (const Tensor& input : small_inputs) steps += input.storage_ ? input.storage_->steps : 0;
  if (granule == 0) granule = std::max<size_t>(total, 1);
  size_t best = granule;
  for (const Tensor& input : inputs) {
    steps += input.storage_ ? input.storage_->steps : 0;
    if (input.granule() <= usual_piece) continue;
    const size_t pieces = (input.byte_size() + input.granule() - 1) / input.granule();
    best = std::max(best, (total / std::max<size_t>(pieces, 1) + granule - 1) / granule * granule);
  }
  auto reader = [granule, recipe = std::move(recipe)](size_t offset, size_t size) {
    const size_t begin = offset / granule * granule;
    std::string bytes((offset + size + granule - 1) / granule * granule - begin, '\0');
    recipe(begin, bytes.size(), reinterpret_cast<std::byte*>(bytes.data()));
    return Bytes::own(std::move(bytes)).part(offset - begin, size);
  };
  const Tensor lazy(type, shape, {.size = total, .read = std::move(reader), .granule = best, .steps = steps});
  return total <= eager_bytes || steps > most_steps ? from_bytes(type, std::move(shape), lazy.read()) : lazy;
}

namespace detail {

inline Bytes piece_at(const Tensor& tensor, size_t offset, size_t size) {
  return tensor.read(offset, std::min(size, tensor.byte_size() - offset));
}

inline bool have_equal_bytes(const Tensor& a, const Tensor& b) {
  const size_t piece = std::max(a.piece_size(), b.piece_size());
  bool equal = a.byte_size() == b.byte_size() && (a.has_bytes() || a.passthrough == b.passthrough);
  for (size_t offset = 0; equal && offset < a.byte_size(); offset += piece)
    equal = piece_at(a, offset, piece).text() == piece_at(b, offset, piece).text();
  return equal;
}

inline bool are_equal(const Tensor& a, const Tensor& b) {
  return a.type() == b.type() && a.shape() == b.shape() && have_equal_bytes(a, b);
}

}  // namespace detail

}  // namespace graft
