#pragma once
// Single elements, to and from their little-endian bytes. The bytes need no alignment: mapped files give none.

#include <bit>
#include <cmath>
#include <cstring>

#include <graft/ir/element_type.hpp>
#include <graft/ir/error.hpp>

namespace graft::detail {

static_assert(std::endian::native == std::endian::little, "ONNX tensors are mapped as they are: little-endian");

inline float from_float16(uint16_t bits) {
  const uint32_t sign = (bits & 0x8000U) << 16U;
  const uint32_t magnitude = (bits & 0x7FFFU) << 13U;
  if (magnitude >= 0x0F800000U) return std::bit_cast<float>(sign | magnitude | 0x7F800000U);
  // The product moves the exponent to float32's bias, and normalises subnormals on the way.
  return std::bit_cast<float>(sign | std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) * 0x1p112F));
}

/// Drops the low bits, rounding to nearest and ties to even.
inline uint32_t shift_rounded(uint32_t bits, uint32_t shift) {
  return (bits + (1U << (shift - 1)) - 1 + ((bits >> shift) & 1U)) >> shift;
}

inline uint16_t to_float16(float value) {
  const uint32_t sign = (std::bit_cast<uint32_t>(value) >> 16U) & 0x8000U;
  const float magnitude = std::fabs(value);
  uint32_t bits = 0;
  if (std::isnan(value)) {
    bits = 0x7E00U;
  } else if (magnitude >= 65520.0F) {
    bits = 0x7C00U;
  } else if (magnitude < 0x1p-14F) {
    bits = static_cast<uint32_t>(std::nearbyint(magnitude * 0x1p24F));
  } else {
    bits = shift_rounded(std::bit_cast<uint32_t>(magnitude) - (112U << 23U), 13);
  }
  return static_cast<uint16_t>(sign | bits);
}

inline float from_bfloat16(uint16_t bits) { return std::bit_cast<float>(static_cast<uint32_t>(bits) << 16U); }

inline uint16_t to_bfloat16(float value) {
  return static_cast<uint16_t>(std::isnan(value) ? 0x7FC0U : shift_rounded(std::bit_cast<uint32_t>(value), 16));
}

template <class Stored>
Stored load_as(const std::byte* bytes, size_t index) {
  Stored stored{};
  std::memcpy(&stored, bytes + index * sizeof stored, sizeof stored);
  return stored;
}

template <class Stored>
void store_as(std::byte* bytes, size_t index, Stored stored) {
  std::memcpy(bytes + index * sizeof stored, &stored, sizeof stored);
}

template <class T>
T load_element(ElementType type, const std::byte* bytes, size_t index) {
  switch (type) {
    case ElementType::Float32: return static_cast<T>(load_as<float>(bytes, index));
    case ElementType::Float64: return static_cast<T>(load_as<double>(bytes, index));
    case ElementType::Float16: return static_cast<T>(from_float16(load_as<uint16_t>(bytes, index)));
    case ElementType::BFloat16: return static_cast<T>(from_bfloat16(load_as<uint16_t>(bytes, index)));
    case ElementType::Bool: return static_cast<T>(load_as<uint8_t>(bytes, index) != 0);
    case ElementType::UInt8: return static_cast<T>(load_as<uint8_t>(bytes, index));
    case ElementType::Int8: return static_cast<T>(load_as<int8_t>(bytes, index));
    case ElementType::UInt16: return static_cast<T>(load_as<uint16_t>(bytes, index));
    case ElementType::Int16: return static_cast<T>(load_as<int16_t>(bytes, index));
    case ElementType::UInt32: return static_cast<T>(load_as<uint32_t>(bytes, index));
    case ElementType::Int32: return static_cast<T>(load_as<int32_t>(bytes, index));
    case ElementType::Int64: return static_cast<T>(load_as<int64_t>(bytes, index));
    default: throw Error("cannot read {} elements as numbers", name_of(type));
  }
}

/// Integers wrap, as ONNX's Cast does.
template <class T>
void store_element(ElementType type, std::byte* bytes, size_t index, T value) {
  if (type == ElementType::Float32) {
    store_as(bytes, index, static_cast<float>(value));
  } else if (type == ElementType::Float64) {
    store_as(bytes, index, static_cast<double>(value));
  } else if (type == ElementType::Float16) {
    store_as(bytes, index, to_float16(static_cast<float>(value)));
  } else if (type == ElementType::BFloat16) {
    store_as(bytes, index, to_bfloat16(static_cast<float>(value)));
  } else if (type == ElementType::Bool) {
    store_as(bytes, index, static_cast<uint8_t>(value != 0));
  } else if (is_integer(type)) {
    const auto integer = static_cast<int64_t>(value);
    const size_t width = bits_of(type) / 8;
    std::memcpy(bytes + index * width, &integer, width);
  } else {
    throw Error("cannot write numbers as {} elements", name_of(type));
  }
}

/// The nearest value of a float type.
inline double rounded_to(ElementType type, double value) {
  std::array<std::byte, sizeof(double)> bytes{};
  store_element(type, bytes.data(), 0, value);
  return load_element<double>(type, bytes.data(), 0);
}

}  // namespace graft::detail
