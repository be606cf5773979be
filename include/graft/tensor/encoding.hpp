#pragma once
// Loads and stores single elements of a type that is only known at run time.

#include <graft/support/error.hpp>
#include <graft/tensor/number.hpp>

namespace graft::detail {

static_assert(std::endian::native == std::endian::little, "ONNX tensors are mapped as they are: little-endian");

template <class T>
T load_element(ElementType type, const std::byte* bytes, size_t index) {
  if (!is_arithmetic(type)) throw Error("cannot read {} elements as numbers", name_of(type));
  return load_number<T>(type, bytes, index);
}

template <class T>
void store_element(ElementType type, std::byte* bytes, size_t index, T value) {
  if (!is_arithmetic(type)) throw Error("cannot write numbers as {} elements", name_of(type));
  store_number(type, bytes, index, value);
}

/// The nearest value of a float type.
inline double rounded_to(ElementType type, double value) {
  std::array<std::byte, sizeof(double)> bytes{};
  store_element(type, bytes.data(), 0, value);
  return load_element<double>(type, bytes.data(), 0);
}

}  // namespace graft::detail
