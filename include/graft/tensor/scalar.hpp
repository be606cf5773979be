#pragma once
// The arithmetic of single elements. Proofs, constant folding and the runner, on the CPU and on CUDA, all use this.

#include <array>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string_view>
#include <type_traits>

// Must come after all other headers, since they undefine its macro.
#include <graft/support/host_device.inc>

namespace graft::detail {

/// Named after the standard's operators. Comparisons give 0 or 1.
// clang-format off
enum class ScalarOp : uint8_t {
  // For any number.
  Add, Sub, Mul, Div, Min, Max, Neg, Abs, Sign, Mod, FMod, Pow, MulAdd, PRelu,
  Equal, Less, LessOrEqual, Greater, GreaterOrEqual, Not, And, Or, Xor, Where,
  // For integers.
  BitwiseNot, BitwiseAnd, BitwiseOr, BitwiseXor, ShiftLeft, ShiftRight,
  // For floats.
  Reciprocal, Sqrt, Floor, Ceil, Round, Exp, Log, Erf, Sigmoid, Softplus, Expm1, Log1p, Gelu, FastGelu, Swish, IsNaN,
  Sin, Cos, Tan, Asin, Acos, Atan, Sinh, Cosh, Tanh, Asinh, Acosh, Atanh,
};

inline constexpr auto scalar_op_names = std::to_array<std::string_view>({
  "Add", "Sub", "Mul", "Div", "Min", "Max", "Neg", "Abs", "Sign", "Mod", "FMod", "Pow", "MulAdd", "PRelu",
  "Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Not", "And", "Or", "Xor", "Where",
  "BitwiseNot", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "ShiftLeft", "ShiftRight",
  "Reciprocal", "Sqrt", "Floor", "Ceil", "Round", "Exp", "Log", "Erf", "Sigmoid", "Softplus", "Expm1", "Log1p",
  "Gelu", "FastGelu", "Swish", "IsNaN",
  "Sin", "Cos", "Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Tanh", "Asinh", "Acosh", "Atanh",
});
// clang-format on
static_assert(scalar_op_names.size() == static_cast<size_t>(ScalarOp::Atanh) + 1);

constexpr std::optional<ScalarOp> find_scalar_op(std::string_view name) {
  for (size_t index = 0; index < scalar_op_names.size(); ++index) {
    if (scalar_op_names[index] == name) return static_cast<ScalarOp>(index);
  }
  return std::nullopt;
}

constexpr bool needs_floats(ScalarOp op) { return op >= ScalarOp::Reciprocal; }
constexpr bool needs_integers(ScalarOp op) { return op >= ScalarOp::BitwiseNot && op < ScalarOp::Reciprocal; }
constexpr bool gives_truth(ScalarOp op) {
  return (op >= ScalarOp::Equal && op <= ScalarOp::Xor) || op == ScalarOp::IsNaN;
}

template <class T>
GRAFT_HOST_DEVICE bool is_negative(T x) {
  if constexpr (std::is_unsigned_v<T>) {
    return false;
  } else {
    return x < 0;
  }
}

template <class T>
GRAFT_HOST_DEVICE bool is_nan(T x) {
  if constexpr (std::is_integral_v<T>) {
    return false;
  } else {
    return std::isnan(x);
  }
}

/// The result has the sign of `y`.
template <class T>
GRAFT_HOST_DEVICE T floored_remainder(T x, T y) {
  const T rest = std::fmod(x, y);
  return rest == 0 ? std::copysign(rest, y) : (rest < 0) != (y < 0) ? rest + y : rest;
}

template <class T>
GRAFT_HOST_DEVICE T on_floats(ScalarOp op, T x, T y) {
  constexpr T half = 0.5;
  switch (op) {
    case ScalarOp::Div: return x / y;
    case ScalarOp::Mod: return floored_remainder(x, y);
    case ScalarOp::FMod: return std::fmod(x, y);
    case ScalarOp::Pow: return y == 2 ? x * x : std::pow(x, y);
    case ScalarOp::Reciprocal: return 1 / x;
    case ScalarOp::Sqrt: return std::sqrt(x);
    case ScalarOp::Floor: return std::floor(x);
    case ScalarOp::Ceil: return std::ceil(x);
    case ScalarOp::Round: return std::nearbyint(x);
    case ScalarOp::Exp: return std::exp(x);
    case ScalarOp::Log: return std::log(x);
    case ScalarOp::Erf: return std::erf(x);
    case ScalarOp::Sigmoid: return 1 / (1 + std::exp(-x));
    case ScalarOp::Softplus: return (x > 0 ? x : 0) + std::log1p(std::exp(-std::fabs(x)));
    case ScalarOp::Expm1: return std::expm1(x);
    case ScalarOp::Log1p: return std::log1p(x);
    case ScalarOp::Gelu: return half * x * (1 + std::erf(x * std::sqrt(half)));
    case ScalarOp::FastGelu: return half * x * (1 + std::tanh(T(0.7978845608028654) * (x + T(0.044715) * x * x * x)));
    case ScalarOp::Swish: return x / (1 + std::exp(-y * x));
    case ScalarOp::IsNaN: return std::isnan(x) ? 1 : 0;
    case ScalarOp::Sin: return std::sin(x);
    case ScalarOp::Cos: return std::cos(x);
    case ScalarOp::Tan: return std::tan(x);
    case ScalarOp::Asin: return std::asin(x);
    case ScalarOp::Acos: return std::acos(x);
    case ScalarOp::Atan: return std::atan(x);
    case ScalarOp::Sinh: return std::sinh(x);
    case ScalarOp::Cosh: return std::cosh(x);
    case ScalarOp::Tanh: return std::tanh(x);
    case ScalarOp::Asinh: return std::asinh(x);
    case ScalarOp::Acosh: return std::acosh(x);
    case ScalarOp::Atanh: return std::atanh(x);
    default: return x;
  }
}

template <class T>
GRAFT_HOST_DEVICE T integer_power(T base, T exponent) {
  if (is_negative(exponent) && base != 1 && base != T(-1)) return 0;
  uint64_t result = 1;
  auto square = static_cast<uint64_t>(base);
  for (auto bits = static_cast<uint64_t>(exponent); bits != 0; bits >>= 1U, square *= square) {
    if ((bits & 1U) != 0) result *= square;
  }
  return static_cast<T>(result);
}

/// Nothing here traps: a division by zero gives 0, and the caller must reject one.
template <class T>
GRAFT_HOST_DEVICE T on_integers(ScalarOp op, T x, T y) {
  const auto bits = static_cast<uint64_t>(x);
  const auto other = static_cast<uint64_t>(y);
  const bool by_minus_one = is_negative(y) && y == T(-1);
  switch (op) {
    case ScalarOp::Div: return y == 0 ? 0 : by_minus_one ? static_cast<T>(0 - bits) : x / y;
    case ScalarOp::Mod:
    case ScalarOp::FMod: {
      const T rest = y == 0 || by_minus_one ? 0 : x % y;
      return op == ScalarOp::Mod && rest != 0 && is_negative(rest) != is_negative(y) ? rest + y : rest;
    }
    case ScalarOp::Pow: return integer_power(x, y);
    case ScalarOp::BitwiseNot: return static_cast<T>(~bits);
    case ScalarOp::BitwiseAnd: return static_cast<T>(bits & other);
    case ScalarOp::BitwiseOr: return static_cast<T>(bits | other);
    case ScalarOp::BitwiseXor: return static_cast<T>(bits ^ other);
    case ScalarOp::ShiftLeft: return static_cast<T>(other < 64 ? bits << other : 0);
    case ScalarOp::ShiftRight: return other < 64 ? x >> other : is_negative(x) ? T(-1) : 0;
    default: return x;
  }
}

/// T is float, double, int64_t or uint64_t. Integers wrap, and Min and Max propagate NaN.
template <class T>
GRAFT_HOST_DEVICE inline T apply_scalar(ScalarOp op, T x, T y = 0, T z = 0) {
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  const auto a = static_cast<Wrapping>(x);
  const auto b = static_cast<Wrapping>(y);
  const auto negated = static_cast<T>(std::is_integral_v<T> ? 0 - a : a * Wrapping(-1));
  switch (op) {
    case ScalarOp::Add: return static_cast<T>(a + b);
    case ScalarOp::Sub: return static_cast<T>(a - b);
    case ScalarOp::Mul: return static_cast<T>(a * b);
    case ScalarOp::MulAdd: return static_cast<T>(a * b + static_cast<Wrapping>(z));
    case ScalarOp::PRelu: return is_negative(x) ? static_cast<T>(a * b) : x;
    case ScalarOp::Min: return is_nan(y) || y < x ? y : x;
    case ScalarOp::Max: return is_nan(y) || y > x ? y : x;
    case ScalarOp::Neg: return negated;
    case ScalarOp::Abs: return x == 0 ? 0 : is_negative(x) ? negated : x;
    case ScalarOp::Sign: return is_negative(x) ? T(-1) : x > 0 ? 1 : x;
    case ScalarOp::Equal: return static_cast<T>(x == y);
    case ScalarOp::Less: return static_cast<T>(x < y);
    case ScalarOp::LessOrEqual: return static_cast<T>(x <= y);
    case ScalarOp::Greater: return static_cast<T>(x > y);
    case ScalarOp::GreaterOrEqual: return static_cast<T>(x >= y);
    case ScalarOp::Not: return static_cast<T>(x == 0);
    case ScalarOp::And: return static_cast<T>(x != 0 && y != 0);
    case ScalarOp::Or: return static_cast<T>(x != 0 || y != 0);
    case ScalarOp::Xor: return static_cast<T>((x != 0) != (y != 0));
    case ScalarOp::Where: return x != 0 ? y : z;
    default: break;
  }
  if constexpr (std::is_integral_v<T>) {
    return on_integers(op, x, y);
  } else {
    return on_floats(op, x, y);
  }
}

}  // namespace graft::detail

#undef GRAFT_HOST_DEVICE
