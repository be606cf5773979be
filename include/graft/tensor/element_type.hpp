#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace graft {

/// Numbered as in ONNX. A number that is not listed here is carried through and never interpreted.
enum class ElementType : int32_t {  // NOLINT(performance-enum-size): it must fit any number that a file has
  Unknown = 0,
  Float32 = 1,
  UInt8 = 2,
  Int8 = 3,
  UInt16 = 4,
  Int16 = 5,
  Int32 = 6,
  Int64 = 7,
  String = 8,
  Bool = 9,
  Float16 = 10,
  Float64 = 11,
  UInt32 = 12,
  UInt64 = 13,
  BFloat16 = 16,
  Int4 = 22,
};

namespace detail {

struct ElementTraits {
  std::string_view name;
  size_t bits;
};

inline constexpr auto element_traits = std::to_array<ElementTraits>({
    {"unknown", 0},        {"float32", 32},  {"uint8", 8},        {"int8", 8},           {"uint16", 16},
    {"int16", 16},         {"int32", 32},    {"int64", 64},       {"string", 0},         {"bool", 8},
    {"float16", 16},       {"float64", 64},  {"uint32", 32},      {"uint64", 64},        {"complex64", 64},
    {"complex128", 128},   {"bfloat16", 16}, {"float8e4m3fn", 8}, {"float8e4m3fnuz", 8}, {"float8e5m2", 8},
    {"float8e5m2fnuz", 8}, {"uint4", 4},     {"int4", 4},         {"float4e2m1", 4},     {"float8e8m0", 8},
    {"uint2", 2},          {"int2", 2},
});

constexpr const ElementTraits& traits_of(ElementType type) {
  const auto index = static_cast<size_t>(type);
  return element_traits[index < element_traits.size() ? index : 0];
}

}  // namespace detail

constexpr std::string_view name_of(ElementType type) { return detail::traits_of(type).name; }

/// For fmt.
constexpr std::string_view format_as(ElementType type) { return name_of(type); }

/// 0 for strings and for types that this release does not know.
constexpr size_t bits_of(ElementType type) { return detail::traits_of(type).bits; }

constexpr bool is_float(ElementType type) {
  using enum ElementType;
  return type == Float32 || type == Float16 || type == Float64 || type == BFloat16;
}

/// Of a float type.
constexpr double largest_finite(ElementType type) {
  using enum ElementType;
  return type == Float16    ? 0x1.ffcp15
         : type == BFloat16 ? 0x1.fep127
         : type == Float32  ? 0x1.fffffep127
                            : 0x1.fffffffffffffp1023;
}

/// The integer types whose every value fits an int64_t.
constexpr bool is_integer(ElementType type) {
  using enum ElementType;
  return (type >= UInt8 && type <= Int64) || type == UInt32;
}

/// Whether the library can read and write single elements of this type.
constexpr bool is_arithmetic(ElementType type) {
  return is_float(type) || is_integer(type) || type == ElementType::Bool;
}

/// Whether both are float types and every value of `narrow` is a value of `wide`.
constexpr bool can_represent(ElementType wide, ElementType narrow) {
  return is_float(wide) && is_float(narrow) && (wide == narrow || bits_of(wide) > bits_of(narrow));
}

/// The smallest float type that can represent both.
constexpr ElementType common_float(ElementType a, ElementType b) {
  if (can_represent(a, b)) return a;
  return can_represent(b, a) ? b : ElementType::Float32;
}

}  // namespace graft
