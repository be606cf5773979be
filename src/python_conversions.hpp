#pragma once
// Sizes, tensors and attributes, to and from Python.

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <graft/ir/recipes.hpp>
#include <graft/language/literals.hpp>

#include "python_handles.hpp"

namespace graft::python {

inline ElementType to_type(const std::string& name) {
  if (const auto type = detail::type_named(name)) return *type;
  raise_error("Error", fmt::format("there is no type {:?}; write it as float32 or int64", name));
}

inline nb::object from_size(const Dim& size) {
  const auto fixed = size.constant();
  return fixed ? nb::cast(*fixed) : nb::cast(size);
}

inline Shape to_shape(const std::vector<Dim>& sizes) { return {sizes.begin(), sizes.end()}; }

/// NumPy has no bfloat16, so that becomes float32.
inline nb::object to_array(Tensor tensor) {
  if (!tensor.is_readable()) raise_error("Refusal", fmt::format("NumPy does not take a constant of {}", tensor.type()));
  if (tensor.type() == ElementType::BFloat16) tensor = converted(tensor, ElementType::Float32);
  const std::vector<int64_t> shape(tensor.shape().begin(), tensor.shape().end());
  return from_package("_arrays", "to_array")(to_str(name_of(tensor.type())), shape, to_bytes(tensor.read().text()));
}

inline Tensor to_tensor(nb::handle array) {
  const nb::object parts = from_package("_arrays", "from_array")(array);
  const auto sizes = nb::cast<std::vector<int64_t>>(parts[1]);
  const Ints shape(sizes.begin(), sizes.end());
  const ElementType type = to_type(nb::cast<std::string>(parts[0]));
  return Tensor::from_bytes(type, shape, from_bytes(parts[2]));
}

inline nb::object from_attribute(const std::optional<Attribute>& attribute) {
  using enum Attribute::Kind;
  if (!attribute) return nb::none();
  nb::list entries;
  for (const int64_t number : attribute->ints) entries.append(number);
  for (const float number : attribute->floats) entries.append(number);
  for (const std::string& text : attribute->strings) entries.append(to_str(text));
  for (const auto& tensor : attribute->tensors) entries.append(to_array(tensor));
  if (List{IntList, FloatList, StringList, TensorList}.contains(attribute->kind)) return entries;
  if (entries.size() != 1)
    raise_error("Refusal", fmt::format("{} is {}", attribute->name, detail::attribute_text(*attribute)));
  return entries[0];
}

/// The operator's schema decides whether an integer is a float, and a type's name a number.
inline Attribute to_attribute(std::string_view op, const std::string& name, nb::handle value) {
  const detail::NameRow* row = detail::find_name_row(op);
  const std::string_view kind = row ? row->kind_of(name) : "";
  int64_t integer = 0;
  double real = 0;
  std::string text;
  std::vector<int64_t> integers;
  std::vector<float> reals;
  std::vector<std::string> texts;
  if (kind == "tensor") return {name, to_tensor(value)};
  if (nb::try_cast(value, text)) return kind == "int" ? Attribute(name, to_type(text)) : Attribute(name, text);
  const bool is_list = nb::hasattr(value, "__len__");
  const nb::object plain = nb::hasattr(value, "tolist") ? value.attr("tolist")() : nb::borrow(value);
  if (!is_list && kind != "float" && nb::isinstance<nb::int_>(plain) && nb::try_cast(plain, integer))
    return {name, integer};
  if (!is_list && nb::try_cast(plain, real)) return {name, real};
  if (nb::try_cast(plain, texts) && (!texts.empty() || kind == "strings")) {
    Attribute list(name, {"first"});
    list.strings = {texts.begin(), texts.end()};
    return list;
  }
  if (kind != "floats" && nb::try_cast(plain, integers, false)) return {name, Ints(integers.begin(), integers.end())};
  if (nb::try_cast(plain, reals)) return {name, List<float>(reals.begin(), reals.end())};
  throw nb::type_error(fmt::format("the attribute {:?} is no number, text or list of those", name).c_str());
}

/// One that is None is left out.
inline Attributes to_attributes(std::string_view op, const nb::kwargs& given) {
  Attributes attributes;
  for (const auto& [name, value] : given) {
    if (!value.is_none()) attributes.push_back(to_attribute(op, nb::cast<std::string>(name), value));
  }
  return attributes;
}

}  // namespace graft::python
