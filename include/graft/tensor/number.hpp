#pragma once
// Loads and stores single numbers as little-endian bytes. No alignment is needed, since mapped files guarantee none.

#include <bit>
#include <cmath>
#include <cstring>

#include <graft/tensor/element_type.hpp>

// Must come after all other headers, since they undefine its macro.
#include <graft/support/host_device.inc>

namespace graft::detail {

GRAFT_HOST_DEVICE inline float from_float16(uint16_t bits) {
  const uint32_t sign = (bits & 0x8000U) << 16U;
  const uint32_t magnitude = (bits & 0x7FFFU) << 13U;
  if (magnitude >= 0x0F800000U) return std::bit_cast<float>(sign | magnitude | 0x7F800000U);
  // The product moves the exponent to float32's bias, and normalises subnormals on the way.
  return std::bit_cast<float>(sign | std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) * 0x1p112F));
}

/// Drops the low bits, rounding to nearest and ties to even.
GRAFT_HOST_DEVICE inline uint32_t shift_rounded(uint32_t bits, uint32_t shift) {
  return (bits + (1U << (shift - 1)) - 1 + ((bits >> shift) & 1U)) >> shift;
}

GRAFT_HOST_DEVICE inline uint16_t to_float16(float value) {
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

GRAFT_HOST_DEVICE inline float from_bfloat16(uint16_t bits) {
  return std::bit_cast<float>(static_cast<uint32_t>(bits) << 16U);
}

GRAFT_HOST_DEVICE inline uint16_t to_bfloat16(float value) {
  return static_cast<uint16_t>(std::isnan(value) ? 0x7FC0U : shift_rounded(std::bit_cast<uint32_t>(value), 16));
}

template <class Stored>
GRAFT_HOST_DEVICE Stored load_as(const void* bytes, size_t index) {
  Stored stored{};
  std::memcpy(&stored, static_cast<const char*>(bytes) + index * sizeof stored, sizeof stored);
  return stored;
}

template <class Stored, class T>
GRAFT_HOST_DEVICE void store_as(void* bytes, size_t index, T value) {
  const auto stored = static_cast<Stored>(value);
  std::memcpy(static_cast<char*>(bytes) + index * sizeof stored, &stored, sizeof stored);
}

template <class T>
GRAFT_HOST_DEVICE T load_number(ElementType type, const void* bytes, size_t index) {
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
    case ElementType::UInt64: return static_cast<T>(load_as<uint64_t>(bytes, index));
    default: return static_cast<T>(load_as<int64_t>(bytes, index));
  }
}

/// ONNX leaves the cast of an out-of-range float undefined; here it gives the lowest int64, on every device.
template <class T>
GRAFT_HOST_DEVICE uint64_t integer_bits(T value) {
  if constexpr (std::is_floating_point_v<T>) {
    if (value >= T(0x1p63) && value < T(0x1p64)) return static_cast<uint64_t>(value);
    if (!(std::fabs(value) < T(0x1p63))) return uint64_t{1} << 63U;
  }
  return static_cast<uint64_t>(static_cast<int64_t>(value));
}

/// Integers wrap, as ONNX's Cast does.
template <class T>
GRAFT_HOST_DEVICE void store_number(ElementType type, void* bytes, size_t index, T value) {
  switch (type) {
    case ElementType::Float32: return store_as<float>(bytes, index, value);
    case ElementType::Float64: return store_as<double>(bytes, index, value);
    case ElementType::Float16: return store_as<uint16_t>(bytes, index, to_float16(static_cast<float>(value)));
    case ElementType::BFloat16: return store_as<uint16_t>(bytes, index, to_bfloat16(static_cast<float>(value)));
    case ElementType::Bool: return store_as<uint8_t>(bytes, index, value != 0);
    case ElementType::UInt8:
    case ElementType::Int8: return store_as<uint8_t>(bytes, index, integer_bits(value));
    case ElementType::UInt16:
    case ElementType::Int16: return store_as<uint16_t>(bytes, index, integer_bits(value));
    case ElementType::UInt32:
    case ElementType::Int32: return store_as<uint32_t>(bytes, index, integer_bits(value));
    default: return store_as<uint64_t>(bytes, index, integer_bits(value));
  }
}

}  // namespace graft::detail

#undef GRAFT_HOST_DEVICE
