#pragma once

#include <graft/ir/recipes.hpp>
#include <graft/runner/backend.hpp>
#include <graft/schema/attributes.hpp>

namespace graft::detail {

inline bool is_runnable(ElementType type) { return is_arithmetic(type) || type == ElementType::UInt64; }

/// Integers of 4 or 2 bits. The runner accepts them only as quantised weights, and unpacks each to a byte.
inline bool is_packed(ElementType type) {
  return bits_of(type) < 8 && name_of(type).find("int") != std::string_view::npos;
}

/// The same elements, as int8 or uint8.
inline Tensor spread_to_bytes(const Tensor& packed) {
  const size_t bits = bits_of(packed.type());
  const bool is_signed = name_of(packed.type()).starts_with("int");
  const Bytes bytes = packed.read();
  std::string spread(packed.count(), '\0');
  for (size_t i = 0; i < spread.size(); ++i) {
    const auto on_top = static_cast<uint8_t>(load_as<uint8_t>(bytes.data(), i * bits / 8) << (8 - bits - i * bits % 8));
    spread[i] = static_cast<char>((is_signed ? static_cast<int8_t>(on_top) : on_top) >> (8 - bits));
  }
  return Tensor::from_bytes(is_signed ? ElementType::Int8 : ElementType::UInt8, packed.shape(),
                            Bytes::own(std::move(spread)));
}

inline int64_t count_of(const Ints& shape) {
  const auto count = count_elements(shape);
  if (!count) throw Error("no tensor has the shape {}", shape_text(shape));
  return static_cast<int64_t>(*count);
}

/// A dense tensor in a back end's memory, or a sequence of them. Copies share the memory, so nothing writes to an array
/// that it did not allocate. An empty Array is an omitted input.
class Array {
 public:
  Array() = default;

  /// Not initialised.
  Array(Backend& backend, ElementType type, Ints shape) : Array(backend, type, std::move(shape), nullptr) {
    memory_ = backend.allocate(bytes());
  }

  static Array of(Backend& backend, const Tensor& tensor) {
    const Bytes bytes = tensor.read();
    const bool aligned =
        reinterpret_cast<uintptr_t>(bytes.data()) % std::max<size_t>(bits_of(tensor.type()) / 8, 1) == 0;
    Array array(backend, tensor.type(), tensor.shape(), nullptr);
    require(bytes.span.size() == array.bytes(), "a tensor has too few or too many bytes for its shape");
    if (backend.reads_host_memory() && aligned) {
      // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): it is never written
      array.memory_ = {bytes.owner, const_cast<std::byte*>(bytes.data())};
    } else {
      array.memory_ = backend.allocate(array.bytes());
      if (array.count() > 0) backend.upload(array.data(), bytes.data(), array.bytes());
    }
    return array;
  }
  template <class T>
  static Array of(Backend& backend, ElementType type, Ints shape, const List<T>& values) {
    Array array(backend, type, std::move(shape));
    require(array.count() == std::ssize(values), "{} values do not fill the tensor's shape", values.size());
    std::string bytes(array.bytes(), '\0');
    for (size_t i = 0; i < values.size(); ++i) store_number(type, bytes.data(), i, values[i]);
    if (!bytes.empty()) backend.upload(array.data(), bytes.data(), bytes.size());
    return array;
  }
  static Array of(Backend& backend, const Ints& values) {
    return of(backend, ElementType::Int64, {std::ssize(values)}, values);
  }
  static Array sequence(List<Array> items) {
    Array array;
    array.items_ = std::make_shared<const List<Array>>(std::move(items));
    return array;
  }

  explicit operator bool() const { return backend_ != nullptr || is_sequence(); }
  bool is_sequence() const { return items_ != nullptr; }
  const List<Array>& items() const {
    require(is_sequence(), "a tensor stands where a sequence must");
    return *items_;
  }

  Backend& backend() const {
    require(backend_ != nullptr, "a tensor is missing, or a sequence stands in its place");
    return *backend_;
  }
  ElementType type() const { return type_; }
  const Ints& shape() const { return shape_; }
  int64_t rank() const { return std::ssize(shape_); }
  /// Both count a negative axis from the end, and throw for one that is out of range.
  size_t axis(int64_t index) const { return normal_axis(index, shape_.size()); }
  int64_t dim(int64_t index) const { return shape_[axis(index)]; }
  int64_t count() const { return count_; }
  size_t bytes() const { return static_cast<size_t>(count_) * bits_of(type_) / 8; }
  /// For kernels only.
  void* data(int64_t first = 0) const {
    return static_cast<char*>(memory_.get()) + first * static_cast<int64_t>(bits_of(type_) / 8);
  }
  int64_t* integers() const { return static_cast<int64_t*>(data()); }

  /// The same memory in another shape, or as another type of the same width.
  Array reshaped(Ints shape) const { return viewed(type_, std::move(shape)); }
  Array viewed(ElementType type, Ints shape) const {
    Array view(backend(), type, std::move(shape), memory_);
    if (view.count() != count_ || bits_of(type) != bits_of(type_))
      throw Error("{} {} cannot become {} {}", name_of(type_), shape_text(shape_), name_of(type),
                  shape_text(view.shape_));
    return view;
  }

  /// These synchronise with the back end, and copy to the host.
  Tensor tensor() const {
    std::string bytes(this->bytes(), '\0');
    if (Backend& source = backend(); !bytes.empty()) source.download(bytes.data(), data(), bytes.size());
    return Tensor::from_bytes(type_, shape_, std::move(bytes));
  }
  template <class T>
  List<T> values() const {
    require(std::is_floating_point_v<T> || !is_float(type_), "{} stands where integers must", name_of(type_));
    const Bytes bytes = tensor().read();
    List<T> result(static_cast<size_t>(count_));
    for (size_t i = 0; i < result.size(); ++i) result[i] = load_number<T>(type_, bytes.data(), i);
    return result;
  }
  template <class T>
  T only() const {
    require(count_ == 1, "{} elements stand where one must", count_);
    return values<T>()[0];
  }

 private:
  Array(Backend& backend, ElementType type, Ints shape, std::shared_ptr<void> memory)
      : backend_(&backend),
        type_(type),
        shape_(std::move(shape)),
        count_(count_of(shape_)),
        memory_(std::move(memory)) {
    require(is_runnable(type), "the type {} is not supported", name_of(type));
  }

  Backend* backend_ = nullptr;
  ElementType type_ = ElementType::Unknown;
  Ints shape_;
  int64_t count_ = 0;
  std::shared_ptr<void> memory_;
  std::shared_ptr<const List<Array>> items_;
};

using Arrays = List<Array>;

/// Runs `kernel` for each index below `count`, on the back end and in the type of `like`.
inline void launch(const Array& like, const kernels::Kernel& kernel, int64_t count, int64_t work) {
  if (count > 0 && work > 0) like.backend().launch({kernel, like.type(), count, work});
}

}  // namespace graft::detail
