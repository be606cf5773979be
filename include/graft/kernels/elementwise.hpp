#pragma once
// Operators that work element by element. Floats are computed as doubles and rounded once.

#include <graft/ir/recipes.hpp>

namespace graft::detail {

/// An operator on up to three operands; either function may be missing.
struct ElementKernel {
  std::string_view op;
  double (*on_floats)(const double*);
  int64_t (*on_integers)(const int64_t*) = nullptr;
};

constexpr uint64_t wrapping(int64_t value) { return static_cast<uint64_t>(value); }

template <class Comparison, class T>
T compare_operands(const T* x) {
  return Comparison()(x[0], x[1]) ? 1 : 0;
}

template <class Comparison>
consteval ElementKernel comparison(std::string_view op) {
  return {op, compare_operands<Comparison, double>, compare_operands<Comparison, int64_t>};
}

inline const ElementKernel* find_element_kernel(std::string_view op) {
  using Floats = const double*;
  using Integers = const int64_t*;
  static constexpr auto kernels = std::to_array<ElementKernel>({
      {"Add", [](Floats x) { return x[0] + x[1]; },
       [](Integers x) { return static_cast<int64_t>(wrapping(x[0]) + wrapping(x[1])); }},
      {"Sub", [](Floats x) { return x[0] - x[1]; },
       [](Integers x) { return static_cast<int64_t>(wrapping(x[0]) - wrapping(x[1])); }},
      {"Mul", [](Floats x) { return x[0] * x[1]; },
       [](Integers x) { return static_cast<int64_t>(wrapping(x[0]) * wrapping(x[1])); }},
      {"Neg", [](Floats x) { return -x[0]; }, [](Integers x) { return static_cast<int64_t>(0 - wrapping(x[0])); }},
      {"Div", [](Floats x) { return x[0] / x[1]; }},
      {"Pow", [](Floats x) { return std::pow(x[0], x[1]); }},
      {"Min", [](Floats x) { return std::isnan(x[1]) ? x[1] : std::min(x[0], x[1]); },
       [](Integers x) { return std::min(x[0], x[1]); }},
      {"Max", [](Floats x) { return std::isnan(x[1]) ? x[1] : std::max(x[0], x[1]); },
       [](Integers x) { return std::max(x[0], x[1]); }},
      {"Abs", [](Floats x) { return std::abs(x[0]); }},
      {"Reciprocal", [](Floats x) { return 1 / x[0]; }},
      {"Sqrt", [](Floats x) { return std::sqrt(x[0]); }},
      {"Floor", [](Floats x) { return std::floor(x[0]); }},
      {"Ceil", [](Floats x) { return std::ceil(x[0]); }},
      {"Exp", [](Floats x) { return std::exp(x[0]); }},
      {"Log", [](Floats x) { return std::log(x[0]); }},
      {"Sin", [](Floats x) { return std::sin(x[0]); }},
      {"Cos", [](Floats x) { return std::cos(x[0]); }},
      {"Tanh", [](Floats x) { return std::tanh(x[0]); }},
      {"Not", nullptr, [](Integers x) { return 1 - x[0]; }},
      {"And", nullptr, [](Integers x) { return x[0] * x[1]; }},
      {"Or", nullptr, [](Integers x) { return x[0] + x[1]; }},
      comparison<std::equal_to<>>("Equal"),
      comparison<std::less<>>("Less"),
      comparison<std::less_equal<>>("LessOrEqual"),
      comparison<std::greater<>>("Greater"),
      comparison<std::greater_equal<>>("GreaterOrEqual"),
      {"Where", [](Floats x) { return x[0] != 0 ? x[1] : x[2]; }, [](Integers x) { return x[0] != 0 ? x[1] : x[2]; }},
  });
  for (const ElementKernel& kernel : kernels) {
    if (kernel.op == op) return &kernel;
  }
  return nullptr;
}

inline Tensor broadcast_to(const Tensor& input, const Ints& shape) {
  if (input.rank() > shape.size()) throw Error("cannot broadcast to a lower rank");
  Ints strides(shape.size());
  const Ints own = strides_of(input.shape());
  for (size_t axis = 0, place = shape.size() - input.rank(); axis < input.rank(); ++axis, ++place) {
    if (input.shape()[axis] != 1 && input.shape()[axis] != shape[place]) throw Error("the shapes do not broadcast");
    strides[place] = input.shape()[axis] == 1 ? 0 : own[axis];
  }
  return count_elements(shape) == input.count() ? input.reshaped(shape) : strided(input, shape, strides);
}

template <class T>
Tensor map_elements(T (*function)(const T*), const List<Tensor>& operands, ElementType type, const Ints& shape) {
  if (!function) throw Error("no kernel for this type");
  const size_t width = bits_of(type) / 8;
  return Tensor::computed(type, shape, operands, width, [=](size_t offset, size_t size, std::byte* out) {
    List<List<T>> columns;
    for (const Tensor& operand : operands) columns.push_back(operand.values<T>(offset / width, size / width));
    std::array<T, 3> x{};
    for (size_t i = 0; i < size / width; ++i) {
      for (size_t k = 0; k < columns.size(); ++k) x[k] = columns[k][i];
      store_element(type, out, i, function(x.data()));
    }
  });
}

inline Tensor apply_element_kernel(const ElementKernel& kernel, List<Tensor> operands, ElementType type,
                                   const Ints& shape) {
  const bool extremum = kernel.op == "Min" || kernel.op == "Max";
  if (extremum ? operands.size() != 2 : operands.size() > 3) throw Error("no kernel for this many inputs");
  const bool floats = is_float(operands[kernel.op == "Where" ? 1 : 0].type());
  for (Tensor& operand : operands) {
    if (!floats && is_float(operand.type())) throw Error("the operands differ in type");
    operand = broadcast_to(operand, shape);
  }
  if (floats && is_integer(type)) throw Error("the operands differ in type");
  return floats ? map_elements(kernel.on_floats, operands, type, shape)
                : map_elements(kernel.on_integers, operands, type, shape);
}

}  // namespace graft::detail
